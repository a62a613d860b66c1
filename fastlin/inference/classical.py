"""Inference from the moments alone."""

import functools
from typing import Any

import numpy as np
from scipy.special import stdtrit

from fastlin.errors import DataError, listing
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.linalg.ldl import NOISE_FLOOR
from fastlin.linalg.cholesky import EPSILON
from fastlin.linalg.double_double import DD
from fastlin.linalg.ldl import PivotedLDL
from fastlin.model.fitted import FittedModel
from fastlin.model.predictor import LinearPredictor
from fastlin.solvers.equations import NormalEquations, input_noise
from fastlin.sources.chunk import Array, Chunk
from fastlin.sources.columns.numbers import EXACT_INTEGERS


class Inference:
    """The factor of an unpenalised fit, as a basis in which its terms are orthonormal.

    Every covariance is formed in that basis, where it is well-conditioned, and then mapped to the
    user's terms. So neither an offset nor a column's units can change a test.

    If factors were eliminated, the basis spans what they leave of the other terms. The levels of a
    single one are orthogonal to it and to each other, so they complete it.
    """

    def __init__(self, model: FittedModel, purpose: str, *, whole: bool = False) -> None:
        if not supports_inference(model):
            raise DataError(
                f"{purpose} needs an unpenalised exact fit with free signs, that has its moments "
                "and more rows than columns. Use LinearRegression"
            )
        assert model.gram and model.sums_of_squares
        terms = model.terms
        self.model = model
        self.gram = model.gram
        self.rss = model.sums_of_squares.rss
        self.shown = shown_terms(model)
        if whole:
            self.equations = NormalEquations(self.gram, model.objective, model.references)
        else:
            self.equations = NormalEquations.unpenalised(model)
        self.elimination = self.equations.elimination
        self.factor = self.equations.factor(0.0)
        tolerance = 2e-14 if self.factor.rank < 256 else 2e-11  # more digits are dear on many terms
        self.kept_whitener = self.factor.whitener(tolerance)
        self.n_parameters = self.factor.rank + (self.elimination.rank if self.elimination else 0)
        if terms.absorbed:  # each one after the first shares the constant
            self.n_parameters += 1 + sum(self.n_levels(f) - 1 for f in terms.absorbed)
        self.df_residual = self.gram.n_rows - self.n_parameters
        self.variance = self.rss / (self.df_residual if self.df_residual > 0 else np.nan)

    def n_levels(self, factor: int) -> int:
        """Count the levels of a factor that have rows, which declared ones may not."""
        assert self.gram.levels
        return int(np.count_nonzero(self.gram.levels.squares(factor).hi))

    @functools.cached_property
    def whitener(self) -> DD:
        """Each basis vector as a combination of the shifted terms."""
        return self.equations.lifted(self.kept_whitener)

    @functools.cached_property
    def shows_eliminated(self) -> bool:
        """Whether some eliminated levels have coefficients to report."""
        return bool(
            self.elimination and set(self.elimination.factors) - set(self.gram.terms.absorbed)
        )

    @functools.cached_property
    def to_raw(self) -> Floats:
        """Each basis vector as coefficients of the terms that are shown."""
        change = self.gram.terms.shifting(0.0, self.gram.shift)
        if self.shows_eliminated:
            return change.back(self.whitener).hi[:, self.shown]
        kept = change.back(self.equations.shifted(self.kept_whitener)).hi
        return kept[:, np.searchsorted(self.equations.kept, self.shown)]

    @functools.cached_property
    def own_inverse(self) -> Floats:
        """One over the sum of squares of each shown term that was eliminated, and 0 for the others.

        It is NaN if several factors were.
        """
        elimination = self.elimination
        if not elimination or not self.shows_eliminated:
            return np.zeros(len(self.shown))
        inverse = np.zeros(elimination.n_coef)
        inverse[elimination.terms] = np.nan if elimination.inverse is None else elimination.inverse
        return inverse[self.shown]

    @functools.cached_property
    def relative_variance(self) -> Floats:
        """Each shown term's classical variance, for residuals of variance 1."""
        return np.einsum("ij,ij->j", self.to_raw, self.to_raw) + self.own_inverse

    @functools.cached_property
    def is_identified(self) -> Array:
        """Whether the data fixes each shown term's coefficient."""
        unidentified = self.equations.unidentified(self.factor)
        return (
            ~np.isin(self.shown, unidentified)
            if len(unidentified)
            else np.ones(len(self.shown), bool)
        )

    @functools.cached_property
    def has_constant(self) -> bool:
        """Whether the terms span a constant: an intercept, a column of ones, or all of a factor."""
        objective = self.model.objective
        if objective.fit_intercept or any(
            not each.numeric for each in self.gram.terms.factors if each.categorical
        ):
            return True
        with_intercept = objective._replace(fit_intercept=True)
        equations = NormalEquations(
            self.gram, with_intercept, self.model.references, self.elimination
        )
        return equations.factor(0.0).rank == self.factor.rank

    @functools.cached_property
    def df_model(self) -> int:
        """The number of directions that F tests: all but those of a constant or fixed effects."""
        rank = self.factor.rank + (self.elimination.rank if self.elimination else 0)
        return rank - 1 if self.has_constant and not self.gram.terms.absorbed else rank

    @functools.cached_property
    def tested(self) -> Floats:
        """Orthonormal columns for those directions, unless eliminated terms are shown."""
        if self.df_model == self.factor.rank:
            return np.eye(self.factor.rank)
        constant = (self.gram.expanded().xtx[:1] @ self.whitener.T).hi.T
        return np.linalg.qr(constant, mode="complete")[0][:, 1:]

    @functools.cached_property
    def effects(self) -> Floats:
        """Each target's fit, as coordinates along those directions."""
        if self.gram.terms.absorbed or not self.has_constant:
            return (self.equations.sums.xty @ self.kept_whitener.T).hi
        return (self.gram.xty() @ self.whitener.T).hi @ self.tested

    @property
    def has_leverage(self) -> bool:
        """Whether `leverage` is the whole of it, and not only the share of the kept terms."""
        return not self.elimination or self.elimination.inverse is not None

    def require_leverage(self, purpose: str, remedy: str) -> None:
        """Refuse what needs each row's leverage, if that is not known."""
        if self.elimination and not self.has_leverage:
            names = [self.gram.terms.factors[f].name for f in self.elimination.factors]
            raise DataError(
                f"{purpose} needs each row's leverage, which is not known once {listing(names)} "
                f"are partialled out together. {remedy}"
            )

    @functools.cached_property
    def leverage_basis(self) -> Floats:
        """Combinations of the shifted terms whose squares add up to the leverage."""
        return self.equations.leverage_basis(self.kept_whitener)

    @functools.cached_property
    def rounding(self) -> Floats:
        """For each target, the norm of the residuals that float64 alone could cause."""
        gram = self.gram
        coef = np.abs(self.model.coef.hi)
        norms = np.sqrt(gram.squares())
        of_terms = EPSILON * norms[: coef.shape[1]]
        of_terms[: gram.terms.n_dense] += input_noise(gram, np.minimum(gram.epsilon, EPSILON))
        offsets = np.abs(self.equations.target_shift)
        offsets[offsets >= EXACT_INTEGERS] = 0.0  # such targets are integers, and exact
        by_term = coef * of_terms
        of_fit = by_term[:, : gram.terms.n_dense].sum(axis=1)
        for span in gram.terms.spans:  # a factor's levels share no row
            of_fit += np.sqrt((by_term[:, span.start : span.stop] ** 2).sum(axis=1))
        if self.elimination:  # the residuals are then a difference of the sums
            of_fit += NOISE_FLOOR * norms[coef.shape[1] :]
        return of_fit + EPSILON * (norms[coef.shape[1] :] + offsets * np.sqrt(gram.weight))

    def coordinates(self, rows: Chunk) -> Floats:
        """Return the rows in use, in the basis."""
        return self.model.predictor.combine(rows, self.whitener.hi)

    def leverage(self, rows: Chunk) -> Floats:
        """Return `x' inv(X'WX) x` for the rows in use."""
        return _squared_norms(self.model.predictor, rows, self.leverage_basis)

    def intervals(
        self, predictor: LinearPredictor, chunk: Chunk, level: float, new_row: bool
    ) -> Floats:
        """Return both bounds for each row and target, or NaN if the data cannot speak for it."""
        relative_variance = np.full(chunk.length, np.nan)
        of_mean = _squared_norms(predictor, chunk, self.leverage_basis)
        relative_variance[chunk.index] = np.where(
            self._is_estimable(predictor, chunk), of_mean, np.nan
        )
        if new_row:
            relative_variance += 1.0
        deviation = np.sqrt(np.outer(relative_variance, self.variance))
        half_width = critical_value(level, self.df_residual) * deviation
        predicted = predictor.predict(chunk)
        return np.stack([predicted - half_width, predicted + half_width], axis=-1)

    def _is_estimable(self, predictor: LinearPredictor, chunk: Chunk) -> Array | bool:
        """Tell which rows obey the fitted data's dependences. The fit is arbitrary elsewhere."""
        if not isinstance(self.factor, PivotedLDL) or not len(self.factor.dependent):
            return True
        null = self.factor.null_space()[0]
        noise = np.abs(null.hi) @ self.factor.noise
        rows = self.equations.lifted(null).hi / noise[:, None] / 1e3
        with np.errstate(over="ignore"):
            return _squared_norms(predictor, chunk, np.clip(rows, -1e100, 1e100)) <= 1


def shown_terms(model: FittedModel) -> Ints:
    """Return the terms of a summary."""
    has_intercept = model.objective.fit_intercept or model.objective.penalty.standardize
    if has_intercept and not model.terms.absorbed:
        return np.concatenate(([0], model.reported))
    return model.reported


def supports_inference(model: FittedModel) -> bool:
    """Tell whether standard errors would mean what they seem to."""
    return model.gram is not None and model.objective.penalty.is_zero and model.objective.is_ridge


def critical_value(level: float, df: Any) -> Any:
    """Return the two-sided quantile of Student's t."""
    return -stdtrit(df, (1 - level) / 2)


def _squared_norms(predictor: LinearPredictor, chunk: Chunk, combinations: Floats) -> Floats:
    norms = [np.empty(0)]
    for segment in chunk.segments(max(256, 4 * tuning.TEMPORARY_CELLS // (len(combinations) or 1))):
        values = predictor.combine(segment, combinations)
        norms.append(np.einsum("ij,ij->i", values, values))
    return np.concatenate(norms)
