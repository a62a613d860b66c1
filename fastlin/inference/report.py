"""Filling in a summary."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import fdtrc, stdtr

from fastlin.errors import DataError, listing, option
from fastlin.inference.classical import Inference, critical_value, shown_terms, supports_inference
from fastlin.inference.newey_west import default_lags
from fastlin.inference.sandwich import LEVERAGE_POWERS, Errors, Kind, classical, sandwich
from fastlin.inference.summary import Summaries, Summary
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats
from fastlin.linalg.cholesky import has_eigenvalues_above
from fastlin.model.fitted import FittedModel
from fastlin.solvers.ridge_path import effective_df
from fastlin.sources.chunk import Array
from fastlin.sources.source import Source
from fastlin.stats.gram import Gram

Fields = dict[str, Any]  # of a `Summary`
LEAST_ERROR = 1e-7  # of the classical one. The coefficients' own error could account for less


def summarise(
    model: FittedModel,
    *,
    method: str,
    level: float,
    data: Callable[[], Source] | None,
    cov_type: str | None,
    clustered: bool,
    lags: int | None,
) -> Summary | Summaries:
    """Return the summary, or one for each target if `y` had two dimensions."""
    terms = model.terms
    kind = _kind(model, cov_type, clustered, lags, has_data=data is not None)
    shown = shown_terms(model)
    names = terms.names(shown)
    if kind or supports_inference(model):
        # A robust F, and Newey-West errors of levels, need the whole matrix.
        whole = bool(kind) and not terms.absorbed and terms.n_coef <= tuning.MOST_SPECTRUM_TERMS
        inference = Inference(model, "A robust covariance", whole=whole)
        if kind and not data:
            raise DataError(
                "robust and clustered errors need a second pass. "
                "Give the data again: summary(X, y, ...)"
            )
        errors = sandwich(inference, data(), kind) if kind and data else classical(inference)
        tests = [_tests(inference, errors, k, level, names) for k in range(terms.n_targets)]
    else:
        tests = _without_tests(model, len(shown))
    factors = {}
    for factor, span in zip(terms.factors, terms.spans, strict=True):
        if len(positions := np.flatnonzero((span.start <= shown) & (shown < span.stop))):
            factors[factor.name] = range(positions[0], positions[-1] + 1)
    summaries = Summaries(
        Summary(
            method=method,
            target=target,
            n_samples=model.n_rows,
            n_dropped=model.n_dropped,
            terms=list(names),
            factors=factors,
            references=tuple(terms.names(model.references)),
            absorbed={terms.factors[f].name: len(terms.spans[f]) for f in terms.absorbed},
            coef=model.raw[k, shown],
            level=level,
            **_quality(model, k),
            **tests[k],
        )
        for k, target in enumerate(terms.schema.targets)
    )
    return summaries[0] if terms.schema.flat else summaries


def _kind(
    model: FittedModel, cov_type: str | None, clustered: bool, lags: int | None, has_data: bool
) -> Kind | None:
    """Return the robust covariance that the options ask for, if any."""
    if cov_type not in (None, "classical", "HAC", *LEVERAGE_POWERS):
        raise ValueError(f"cov_type must be 'HC0', 'HC1', 'HC2', 'HC3' or 'HAC', not {cov_type!r}")
    if clustered and cov_type not in (None, "HC1"):
        raise ValueError(
            "clustered errors have their own correction, "
            f"so cov_type={cov_type!r} cannot be given too"
        )
    if cov_type == "HAC":
        return Kind("HAC", default_lags(model.n_rows) if lags is None else lags)
    if lags is not None:
        raise ValueError(f"{option('lags')} is for {option('cov_type', 'HAC')}")
    if clustered:
        return Kind("clustered")
    if cov_type == "classical" or not (cov_type or has_data):
        return None
    return Kind(cov_type or "HC1")


def _quality(model: FittedModel, target: int) -> Fields:
    sums = model.sums_of_squares
    gram = model.gram
    if not sums:
        return {}
    uncentred_r2 = None
    if gram and not model.objective.fit_intercept and not model.terms.absorbed:
        total = sums.tss[target] + _squares_of_mean(gram, target)
        uncentred_r2 = float(1 - sums.rss[target] / total) if total else 1.0
    within_r2 = float(model.within_r2[target]) if model.terms.absorbed else None
    return {"r2": float(sums.r2[target]), "uncentred_r2": uncentred_r2, "within_r2": within_r2}


def _without_tests(model: FittedModel, n_shown: int) -> list[Fields]:
    """Return what a penalised or iterative fit has in their place."""
    objective = model.objective
    df_model = np.full(model.terms.n_targets, np.nan)
    if not objective.is_ridge:
        if objective.penalty.l1_ratio == 1 or objective.penalty.is_zero:
            df_model = np.count_nonzero(model.raw[:, 1:], axis=1)
    elif model.gram:
        for alpha, targets in objective.penalty.by_alpha(len(df_model)):
            df_model[targets] = effective_df(model.gram, objective, alpha)
    n_free = model.n_rows - 1 if objective.fit_intercept else model.n_rows
    return [
        {
            **{name: np.full(n_shown, np.nan) for name in ("stderr", "t", "p")},
            "ci": np.full((n_shown, 2), np.nan),
            "df_model": float(df),
            "df_residual": float(n_free - df),
        }
        for df in df_model
    ]


def _tests(
    inference: Inference, errors: Errors, target: int, level: float, names: list[str]
) -> Fields:
    """Return one target's standard errors, tests and intervals, with NaN for any that mislead."""
    model = inference.model
    covariance = errors.covariances[target]
    variances = covariance.diagonal()
    is_perfect = bool(np.sqrt(inference.rss[target]) <= inference.rounding[target])
    least = LEAST_ERROR**2 * inference.variance[target] * inference.relative_variance
    is_lone = errors.rests_on_one_row
    is_out_of_reach = np.isnan(inference.own_inverse if covariance.own is None else covariance.own)
    unidentified = "the data does not identify them"
    if model.terms.absorbed:
        unidentified += ", given the fixed effects"
    faults = {
        unidentified: ~inference.is_identified,
        "there are too many levels to find them": is_out_of_reach & (inference.df_residual > 0),
        "they rest on a row that the fit passes through, whatever its value": is_lone,
        "their two-way variance is negative": (variances < -least) & (len(errors.clusters) > 1),
        "the residuals that they rest on cancel, which leaves only rounding": (variances < least)
        & (not is_perfect),
    }
    is_unknown, notes = _explain(faults, names)
    coef = model.raw[target, inference.shown]
    stderr = np.where(is_unknown, np.nan, np.sqrt(np.maximum(variances, 0.0)))
    if is_perfect:
        notes.append("No tests: the fit is exact, so the residuals are only rounding.")
    with np.errstate(all="ignore"):
        t = np.full(len(coef), np.nan) if is_perfect else coef / stderr
    half_width = critical_value(level, errors.df) * stderr
    df_model = inference.df_model
    df_residual = inference.df_residual
    f = np.nan
    if inference.shows_eliminated and errors.label != "classical":
        notes.append("No F: there are too many levels to test them all under these errors.")
    elif not is_perfect and not is_lone.any():
        f = (
            _f_of_sums(inference, target)
            if inference.shows_eliminated
            else _wald(inference, target, covariance.middle)
        )
    assert model.sums_of_squares
    unexplained = 1 - model.sums_of_squares.r2[target]
    return {
        "stderr": stderr,
        "t": t,
        "p": 2 * stdtr(errors.df, -np.abs(t)),
        "ci": np.column_stack([coef - half_width, coef + half_width]),
        "_covariance": covariance,
        "df": errors.df,
        "clusters": errors.clusters,
        "cov_type": errors.label,
        "adjusted_r2": float(
            1 - unexplained * (model.n_rows - 1) / (max(df_residual, 0) or np.nan)
        ),
        "residual_sd": float(np.sqrt(inference.variance[target])),
        "f": f,
        "f_p": float(fdtrc(df_model, errors.df, f)),
        "df_model": df_model,
        "df_residual": df_residual,
        "notes": tuple(notes),
    }


def _explain(faults: dict[str, Array], names: list[str]) -> tuple[Array, list[str]]:
    """Mark the terms that have any fault, and give the first reason for each."""
    is_faulty = np.zeros(len(names), bool)
    notes = []
    for reason, has_fault in faults.items():
        if affected := [names[k] for k in (has_fault & ~is_faulty).nonzero()[0].tolist()]:
            notes.append(f"No standard errors for {listing(affected)}: {reason}.")
            is_faulty |= has_fault
    return is_faulty, notes


def _f_of_sums(inference: Inference, target: int) -> float:
    """Return the classical F statistic, from the sum of squares that the tested terms explain."""
    model = inference.model
    assert model.sums_of_squares
    explained = model.sums_of_squares.explained[target]
    if model.within_tss is not None:
        explained = model.within_tss[target] - inference.rss[target]
    elif not inference.has_constant:
        explained += _squares_of_mean(inference.gram, target)
    return float(explained / (inference.df_model or np.nan) / inference.variance[target])


def _squares_of_mean(gram: Gram, target: int) -> float:
    mean = (gram.shift + gram.inputs().mean)[gram.terms.n_numeric + target]
    return float(gram.weight * mean**2)


def _wald(inference: Inference, target: int, matrix: Floats) -> float:
    """Return the F statistic of the test that the fit is no more than a constant."""
    tested = inference.tested
    if not tested.size or not np.isfinite(matrix).all():
        return np.nan
    matrix = tested.T @ matrix @ tested
    least = max(1e-13 * matrix.trace(), LEAST_ERROR**2 * inference.variance[target])
    if not has_eigenvalues_above(matrix, least):
        return np.nan
    effects = inference.effects[target]
    return float(effects @ np.linalg.solve(matrix, effects)) / len(effects)
