"""What each subcommand does."""

import dataclasses
import inspect
import itertools
import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

import fastlin
from fastlin.cli.models import estimator
from fastlin.errors import option
from fastlin.estimators.regressor import Regressor
from fastlin.inference.summary import Summaries, Summary
from fastlin.runtime.urls import as_local, is_url, public
from fastlin.sources.scan import Scan
from fastlin.storage.atomic import refuse_overwrite, replacing

SCAN_OPTIONS = set(inspect.signature(fastlin.scan).parameters) - {"target"}
# The attributes of a summary with standard errors that go into JSON.
OF_EACH_TERM = "stderr", "t", "p", "ci"
OF_THE_FIT = "level", "df", "df_model", "df_residual", "adjusted_r2", "residual_sd", "f", "f_p"


def fit(args: Namespace) -> None:
    """Fit a model, print its summary, and save it if asked."""
    rolls = args.window is not None or args.half_life is not None
    if not rolls and (args.min_rows or args.keep):
        raise ValueError("--min-rows and --keep need --window or --half-life")
    if args.by or rolls:
        return _fit_many(args, rolls)
    model = estimator(args)
    data = _scan(args)
    if args.cluster:
        has_a_role = {*args.categorical, *args.exclude, *itertools.chain(*args.absorb or ())}
        if not args.features and (
            unsure := [name for name in args.cluster if name not in has_a_role]
        ):
            raise ValueError(
                "say whether the cluster column is a feature: list the --features, "
                f"or pass {option('exclude', unsure)}"
            )
        # A row with no cluster must be left out of the fit too.
        data.roles = dataclasses.replace(data.roles, groups=tuple(args.cluster))
    model.fit(data)
    robust = args.cov_type or args.cluster
    summary = model.summary(
        data if robust else None, cov_type=args.cov_type, cluster=args.cluster, lags=args.lags
    )
    if args.output:
        model.save(args.output, moments=args.moments, storage_options=_storage_options(args))
    tuned = ("alpha", "l1_ratio", "degree") if args.l1_ratio else ("alpha", "degree")
    chosen = {name: _numbers(getattr(model, f"{name}_")) for name in tuned if args.cv is not None}
    if not args.json:
        if chosen:
            *first, last = (f"{name} {_spelt(value)}" for name, value in chosen.items())
            print(f"Cross-validation chose {', '.join(first)} and {last}.")
        print(summary)
    elif isinstance(summary, Summary):
        print(json.dumps(_record(summary, model, 0) | chosen, indent=2))
    else:
        print(json.dumps(_by_target(summary, model) | chosen, indent=2))


def predict(args: Namespace) -> None:
    """Stream predictions to Parquet or CSV."""
    from fastlin.cli.output import format_of, write_batches
    from fastlin.model.frames import Frames

    suffix = format_of(args.output)
    model = _load(args)
    data = _scan(args)
    frames = Frames(model._model.terms.schema.targets, args.keep)
    with replacing(args.output or sys.stdout.buffer, _storage_options(args)) as file:
        write_batches(model.predict_frames(data, args.keep), frames.empty_schema(), file, suffix)


def score(args: Namespace) -> None:
    """Print R² on the files."""
    r2 = _load(args).score(_scan(args))
    print(json.dumps({"r2": r2}) if args.json else f"R² {r2:.10f}")


def precompile(_: Namespace) -> None:
    """Fill the kernel cache."""
    fastlin.precompile()


def _fit_many(args: Namespace, rolls: bool) -> None:
    from fastlin.cli import many
    from fastlin.cli.output import format_of, write_batches

    suffix = format_of(args.output)
    many.require_agreement(args)
    table = many.table_of_fits(args, _scan(args), rolls)
    with replacing(args.output or sys.stdout.buffer, _storage_options(args)) as file:
        write_batches(iter(table.to_batches(many.BATCH_ROWS)), table.schema, file, suffix)


def _scan(args: Namespace) -> Scan:
    options = {name: value for name, value in vars(args).items() if name in SCAN_OPTIONS}
    target = args.target[0] if args.target and len(args.target) == 1 else args.target
    options["storage_options"] = _storage_options(args)
    data = fastlin.scan(args.files, target, **options)
    if output := getattr(args, "output", None):
        models = [args.model] if "model" in args else []
        refuse_overwrite(output, [*(file.name for file in data.files), *models])
        if not is_url(output) and not Path(as_local(output)).expanduser().parent.is_dir():
            raise ValueError(f"{output}: its folder does not exist")
    return data


def _storage_options(args: Namespace) -> dict[str, Any]:
    return {key: value for setting in args.storage_options for key, value in setting.items()}


def _load(args: Namespace) -> Regressor:
    model = fastlin.load(args.model, storage_options=_storage_options(args))
    if not isinstance(model, Regressor):
        raise ValueError(f"{public(args.model)}: this holds moments, not a fitted model")
    handle_unknown = args.handle_unknown or model.handle_unknown
    return model.set_params(n_jobs=args.jobs, handle_unknown=handle_unknown)


def _by_target(summaries: Summaries, model: Regressor) -> dict[str, Any]:
    records = {each.target: _record(each, model, k) for k, each in enumerate(summaries)}
    first = records[summaries[0].target]
    merged = {key: {target: record[key] for target, record in records.items()} for key in first}
    shared = {key: first[key] for key in ("rows", "rows_dropped")}
    return merged | shared | {"target": list(records)}


def _record(summary: Summary, model: Regressor, target: int) -> dict[str, Any]:
    n_intercepts = len(summary.terms) - len(model._model.reported)

    def by_term(values: Any) -> dict[str, Any]:
        return dict(zip(summary.terms[n_intercepts:], _numbers(values[n_intercepts:]), strict=True))

    record = {
        "target": summary.target,
        "intercept": float(model._model.raw[target, 0]),
        "coefficients": by_term(summary.coef),
        "r2": _numbers(summary.r2),
        "rows": summary.n_samples,
        "rows_dropped": summary.n_dropped,
    }
    if summary.absorbed:
        record |= {"absorbed": summary.absorbed, "within_r2": _numbers(summary.within_r2)}
    if summary.cov_type:
        record |= {name: by_term(getattr(summary, name)) for name in OF_EACH_TERM}
        record |= {name: _numbers(getattr(summary, name)) for name in OF_THE_FIT}
        record |= {"cov_type": summary.cov_type, "notes": summary.notes}
        if n_intercepts:
            record |= {
                f"intercept_{name}": _numbers(getattr(summary, name)[0]) for name in OF_EACH_TERM
            }
    if summary.clusters:
        record["clusters"] = summary.clusters
    if summary.references:
        record["references"] = summary.references
    return record


def _spelt(values: Any) -> str:
    return " / ".join(f"{value:.6g}" for value in np.ravel(values))


def _numbers(values: Any) -> Any:
    """Return a number or an array as JSON holds it, which is with null for NaN."""
    return np.where(np.isfinite(values), np.asarray(values).astype(object), np.array(None)).tolist()
