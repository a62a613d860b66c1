"""`fastlin fit` with `--by`, `--window` or `--half-life`."""

import dataclasses
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

import fastlin
from fastlin.errors import listing, option
from fastlin.model.frames import Frames
from fastlin.sources.roles import Request
from fastlin.sources.scan import Scan

BATCH_ROWS = 1 << 18
OF_ONE_MODEL = (
    "cv l1_ratio positive scoring alpha_per_target interactions absorb standardize cov_type lags "
    "cluster learning_rate max_epochs json"
)


def require_agreement(args: Namespace) -> None:
    """Refuse options that would be ignored."""
    unused = [option(name) for name in OF_ONE_MODEL.split() if getattr(args, name)]
    if unused := unused + [option("solver")] * (args.solver != "exact"):
        raise ValueError(f"{', '.join(unused)} cannot be used with --by, --window or --half-life")
    if len(args.alpha or ()) > 1 or len(args.degree) > 1:
        raise ValueError("many fits take one --alpha and one --degree")
    if isinstance(args.window, str) and args.window != "expanding":
        raise ValueError(f"--window takes a number of rows, or 'expanding', not {args.window!r}")


def table_of_fits(args: Namespace, data: Scan, rolls: bool) -> pa.Table:
    """Return a row for each group, or for each row's window."""
    keep = [name for name in args.keep if name not in (args.by or ())]
    if not args.features:  # a date that is only passed along is no feature
        data.roles = dataclasses.replace(data.roles, exclude=(*data.roles.exclude, *keep))
    options = {
        "by": args.by,
        "alpha": args.alpha[0] if args.alpha else 0.0,
        "fit_intercept": not args.no_intercept,
        "degree": args.degree[0],
        "interaction_only": args.interaction_only,
        "n_jobs": args.jobs,
    }
    if rolls:
        window = None if args.window == "expanding" else args.window
        options |= {"window": window, "half_life": args.half_life, "min_rows": args.min_rows}
    fit: Any = fastlin.fit_rolling if rolls else fastlin.fit_groups
    columns = fit(data, **options)._table()
    if clashes := [name for name in keep if name in columns]:
        raise ValueError(f"--keep cannot hold {listing(clashes)}, which is the table's own")
    kept = _kept(data, keep, args.by or ()) if keep else {}
    return pa.table(kept | {name: _as_arrow(values) for name, values in columns.items()})


def _kept(data: Scan, keep: list[str], by: Sequence[str]) -> dict[str, Any]:
    frames = Frames((), keep)
    chunks = data.open(Request(keep=frames.keep, groups=tuple(by)))
    table = pa.Table.from_batches(frames.of(each, np.empty((each.length, 0))) for each in chunks)
    return dict(zip(keep, table.columns, strict=True))


def _as_arrow(values: np.ndarray) -> pa.Array:
    try:
        return pa.array(values)
    except pa.ArrowException, OverflowError:  # labels that mix numbers and text
        return pa.array([each if each is None else str(each) for each in values])
