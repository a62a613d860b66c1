"""Filling in a summary."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import fdtrc, stdtr

from fastlin.errors import DataError
from fastlin.inference.classical import Inference, critical_value, supports_inference
from fastlin.inference.robust import LEVERAGE_POWERS, Meat, sandwich
from fastlin.inference.summary import Summaries, Summary
from fastlin.kernels.jit import Floats, Ints
from fastlin.model.objective import FittedModel
from fastlin.solvers.normal import NormalEquations
from fastlin.solvers.ridge_path import effective_df
from fastlin.sources.source import Source


def summarise(
    solution: FittedModel,
    method: str,
    counts: tuple[int, int],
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
    terms = solution.linear.terms
    summaries = [_describe(solution, k, method, counts, level) for k in range(terms.n_targets)]
    robust = clustered or cov_type in LEVERAGE_POWERS or (data is not None and cov_type is None)
    if robust or supports_inference(solution):
        inference = Inference(solution, "A robust covariance")
        if robust and not data:
            raise DataError(
                "robust and clustered errors need a second pass. "
                "Give the data again: summary(X, y, ...)"
            )
        meats: Sequence[Meat | None] = [None] * terms.n_targets
        if robust and data:
            meats = sandwich(inference, data(), cov_type or "HC1", clustered)
        summaries = [
            _with_inference(each, inference, k, meats[k]) for k, each in enumerate(summaries)
        ]
    return summaries[0] if terms.schema.flat else Summaries(summaries)


def _describe(
    solution: FittedModel, target: int, method: str, counts: tuple[int, int], level: float
) -> Summary:
    """Return the summary with no inference: coefficients and the quality of the fit."""
    terms, shown, training = solution.linear.terms, _shown(solution), solution.training
    nan = np.full(len(shown), np.nan)
    summary = Summary(
        method,
        terms.schema.targets[target],
        *counts,
        [terms.names[k] for k in shown],
        solution.raw[target, shown],
        nan,
        nan,
        nan,
        np.column_stack([nan, nan]),
        level,
    )
    summary = dataclasses.replace(summary, r2=float(training.r2[target]) if training else np.nan)
    if not (training and (gram := solution.gram)):
        return summary
    objective = solution.objective
    alpha = objective.alpha[target if len(objective.alpha) > 1 else 0]
    df_model, uncentred = np.nan, None
    if any(objective.alpha):
        df_model = effective_df(NormalEquations(gram, objective), alpha)
    if not objective.fit_intercept:
        mean = (gram.shift + gram.spread().mean)[terms.n_numeric + target]
        total = training.tss[target] + gram.weight * mean**2
        uncentred = float(1 - training.rss[target] / total) if total else 1.0
    df_residual = gram.n_rows - df_model - objective.fit_intercept
    return dataclasses.replace(
        summary, df_model=df_model, df_residual=df_residual, uncentred_r2=uncentred
    )


def _with_inference(
    summary: Summary, inference: Inference, target: int, meat: Meat | None
) -> Summary:
    """Return the summary with tests and intervals, under a robust or classical covariance."""
    shown = _shown(inference.solution)
    rank = inference.factor.rank
    intercept = inference.solution.objective.fit_intercept
    variance, df_residual = inference.variance[target], inference.df_residual
    matrix, df, label = meat or (variance * np.eye(rank), df_residual, "classical")
    to_raw = inference.to_raw()[:, shown]
    unknown = np.isin(shown, inference.equations.unidentified(inference.factor))
    cov = np.where(unknown | unknown[:, None], np.nan, to_raw.T @ matrix @ to_raw)
    with np.errstate(all="ignore"):  # a perfect fit has errors of zero
        stderr = np.sqrt(cov.diagonal())
        t, half = summary.coef / stderr, critical_value(summary.level, df) * stderr
        df_model = rank - intercept
        f = _wald(inference, target, matrix, df_model)
        adjusted = 1 - (1 - summary.r2) * (summary.n_samples - 1) / (df_residual or np.nan)
    return dataclasses.replace(
        summary,
        stderr=stderr,
        t=t,
        p=2 * stdtr(df, -np.abs(t)),
        ci=np.column_stack([summary.coef - half, summary.coef + half]),
        cov=cov,
        cov_type=label,
        adjusted_r2=float(adjusted),
        residual_sd=float(np.sqrt(variance)),
        f=f,
        f_p=float(fdtrc(df_model, df, f)),
        df_model=df_model,
        df_residual=df_residual,
    )


def _wald(inference: Inference, target: int, matrix: Floats, df_model: int) -> float:
    effects = inference.effects(target)
    if not df_model or not np.isfinite(matrix).all():
        return np.nan
    if not matrix.any():
        return np.inf if effects.any() else np.nan
    if inference.solution.objective.fit_intercept:  # test only the directions across the constant
        constant = (inference.whitener @ inference.gram.sums[:, :1]).hi
        across = np.linalg.qr(constant, mode="complete")[0][:, 1:]
        effects, matrix = effects @ across, across.T @ matrix @ across
    values, vectors = np.linalg.eigh(matrix)
    if not values[0] > 1e-13 * values[-1]:
        return np.nan
    return float(((effects @ vectors) ** 2 / values).sum() / df_model)


def _shown(solution: FittedModel) -> Ints:
    if solution.objective.fit_intercept or solution.objective.standardize:
        return np.concatenate(([0], solution.shown))
    return solution.shown
