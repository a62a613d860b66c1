"""Filling in a summary."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import fdtrc, stdtr

from fastlin.errors import DataError, listing
from fastlin.inference.classical import Inference, critical_value, supports_inference
from fastlin.inference.sandwich import LEVERAGE_POWERS, Sandwich, sandwich
from fastlin.inference.summary import Summaries, Summary
from fastlin.kernels.jit import Floats, Ints
from fastlin.model.fitted import FittedModel
from fastlin.solvers.normal import NormalEquations
from fastlin.solvers.ridge_path import effective_df
from fastlin.sources.chunk import Array
from fastlin.sources.source import Source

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
) -> Summary | Summaries:
    """Return the summary, or one for each target if `y` had two dimensions."""
    if cov_type not in (None, "classical", *LEVERAGE_POWERS):
        raise ValueError(f"cov_type must be 'HC0', 'HC1', 'HC2' or 'HC3', not {cov_type!r}")
    if clustered and cov_type not in (None, "HC1"):
        raise ValueError(
            "clustered errors have their own correction, "
            f"so cov_type={cov_type!r} cannot be given too"
        )
    terms = model.terms
    shown = _shown(model)
    is_robust = clustered or cov_type in LEVERAGE_POWERS or (data is not None and cov_type is None)
    if is_robust or supports_inference(model):
        inference = Inference(model, "A robust covariance")
        if not is_robust:
            identity = np.eye(inference.factor.rank)
            matrices = [variance * identity for variance in inference.variance]
            errors = Sandwich(
                matrices, inference.df_residual, "classical", np.zeros(terms.n_coef, bool)
            )
        elif data:
            errors = sandwich(inference, data(), cov_type or "HC1", clustered)
        else:
            raise DataError(
                "robust and clustered errors need a second pass. "
                "Give the data again: summary(X, y, ...)"
            )
        tests = [_tests(inference, errors, k, level) for k in range(terms.n_targets)]
    else:
        tests = _without_tests(model)
    names = [terms.names[term] for term in shown]
    references = tuple(terms.names[term] for term in terms.first_levels(model.references))
    summaries = Summaries(
        Summary(
            method=method,
            target=target,
            n_samples=model.n_rows,
            n_dropped=model.n_dropped,
            terms=list(names),
            references=references,
            coef=model.raw[k, shown],
            level=level,
            **_quality(model, k),
            **tests[k],
        )
        for k, target in enumerate(terms.schema.targets)
    )
    return summaries[0] if terms.schema.flat else summaries


def _shown(model: FittedModel) -> Ints:
    if model.objective.fit_intercept or model.objective.penalty.standardize:
        return np.concatenate(([0], model.reported))
    return model.reported


def _quality(model: FittedModel, target: int) -> Fields:
    sums = model.sums_of_squares
    gram = model.gram
    if not sums:
        return {}
    uncentred_r2 = None
    if gram and not model.objective.fit_intercept:
        mean = (gram.shift + gram.inputs().mean)[model.terms.n_numeric + target]
        total = sums.tss[target] + gram.weight * mean**2
        uncentred_r2 = float(1 - sums.rss[target] / total) if total else 1.0
    return {"r2": float(sums.r2[target]), "uncentred_r2": uncentred_r2}


def _without_tests(model: FittedModel) -> list[Fields]:
    """Return what a penalised or iterative fit has in their place."""
    objective = model.objective
    n_shown = len(_shown(model))
    df_model = np.full(model.terms.n_targets, np.nan)
    if model.gram:
        equations = NormalEquations(model.gram, objective)
        for alpha, targets in objective.penalty.by_alpha(len(df_model)):
            df_model[targets] = effective_df(equations, alpha)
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


def _tests(inference: Inference, errors: Sandwich, target: int, level: float) -> Fields:
    """Return one target's standard errors, tests and intervals, with NaN for any that mislead."""
    model = inference.model
    matrix = errors.matrices[target]
    shown = _shown(model)
    to_raw = inference.to_raw[:, shown]
    cov = to_raw.T @ matrix @ to_raw
    is_perfect = bool(np.sqrt(inference.rss[target]) <= inference.rounding[target])
    classical = inference.variance[target] * (to_raw**2).sum(axis=0)
    is_lone = errors.rests_on_one_row[shown]
    is_rounding = (cov.diagonal() < LEAST_ERROR**2 * classical) & (not is_perfect)
    faults = {
        "the data does not identify them": ~inference.is_identified[shown],
        "they rest on a row that the fit passes through, whatever its value": is_lone,
        "the residuals that they rest on cancel, which leaves only rounding": is_rounding,
    }
    is_unknown, notes = _explain(faults, [model.terms.names[term] for term in shown])
    cov[is_unknown] = cov[:, is_unknown] = np.nan
    coef = model.raw[target, shown]
    stderr = np.sqrt(np.maximum(cov.diagonal(), 0.0))
    if is_perfect:
        notes.append("No tests: the fit is exact, so the residuals are only rounding.")
    with np.errstate(all="ignore"):
        t = np.full(len(coef), np.nan) if is_perfect else coef / stderr
    half_width = critical_value(level, errors.df) * stderr
    df_model = inference.tested.shape[1]
    df_residual = inference.df_residual
    f = np.nan if is_perfect or is_lone.any() else _wald(inference, target, matrix)
    assert model.sums_of_squares
    unexplained = 1 - model.sums_of_squares.r2[target]
    return {
        "stderr": stderr,
        "t": t,
        "p": 2 * stdtr(errors.df, -np.abs(t)),
        "ci": np.column_stack([coef - half_width, coef + half_width]),
        "cov": cov,
        "cov_type": errors.label,
        "adjusted_r2": float(1 - unexplained * (model.n_rows - 1) / (df_residual or np.nan)),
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
        if affected := [names[k] for k in has_fault.nonzero()[0] if not is_faulty[k]]:
            notes.append(f"No standard errors for {listing(affected)}: {reason}.")
            is_faulty |= has_fault
    return is_faulty, notes


def _wald(inference: Inference, target: int, matrix: Floats) -> float:
    """Return the F statistic of the test that the fit is no more than a constant."""
    tested = inference.tested
    if not tested.size or not np.isfinite(matrix).all():
        return np.nan
    values, vectors = np.linalg.eigh(tested.T @ matrix @ tested)
    if not values[0] > max(1e-13 * values[-1], LEAST_ERROR**2 * inference.variance[target]):
        return np.nan
    return float(((inference.effects[target] @ vectors) ** 2 / values).mean())
