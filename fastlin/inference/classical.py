"""Inference from the moments alone."""

import functools

import numpy as np
from scipy.special import stdtrit

from fastlin.errors import DataError
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats
from fastlin.linalg.cholesky import EPSILON
from fastlin.linalg.double_double import DD
from fastlin.linalg.ldl import PivotedLDL
from fastlin.model.fitted import FittedModel
from fastlin.model.predictor import LinearPredictor
from fastlin.solvers.normal import NormalEquations, input_noise
from fastlin.sources.chunk import Array, Chunk
from fastlin.sources.columns.numbers import EXACT_INTEGERS


class Inference:
    """The factor of an unpenalised fit, as a basis in which its terms are orthonormal.

    Every covariance is formed in that basis, where it is well-conditioned, and then mapped to the
    user's terms. So neither an offset nor a column's units can change a test.
    """

    def __init__(self, model: FittedModel, purpose: str) -> None:
        if not supports_inference(model):
            raise DataError(
                f"{purpose} needs an unpenalised exact fit, from more rows than columns. "
                "Use LinearRegression"
            )
        assert model.gram and model.sums_of_squares
        self.model = model
        self.gram = model.gram
        self.rss = model.sums_of_squares.rss
        self.equations = NormalEquations(self.gram, model.objective, model.references)
        self.factor = self.equations.factor(0.0)
        tolerance = 2e-14 if self.factor.rank < 256 else 2e-11  # more digits are dear on many terms
        self.whitener = self.equations.shifted(self.factor.whitener(tolerance))
        self.df_residual = self.gram.n_rows - self.factor.rank
        self.variance = self.rss / (self.df_residual if self.df_residual > 0 else np.nan)

    @functools.cached_property
    def to_raw(self) -> Floats:
        """Each basis vector as coefficients of the user's own terms, the intercept first."""
        return self.gram.terms.shifting(0.0, self.gram.shift).back(self.whitener).hi

    @functools.cached_property
    def is_identified(self) -> Array:
        """Whether the data fixes each term's coefficient."""
        is_identified = np.ones(self.gram.terms.n_coef, bool)
        is_identified[self.equations.unidentified(self.factor)] = False
        return is_identified

    @functools.cached_property
    def has_constant(self) -> bool:
        """Whether the terms span a constant: an intercept, a column of ones, or all of a factor."""
        objective = self.model.objective
        if objective.fit_intercept:
            return True
        with_intercept = NormalEquations(self.gram, objective._replace(fit_intercept=True))
        return with_intercept.factor(0.0).rank == self.factor.rank

    @functools.cached_property
    def tested(self) -> Floats:
        """Orthonormal columns for the directions that F tests: all but the constant's."""
        if not self.has_constant:
            return np.eye(self.factor.rank)
        constant = (self.whitener @ self.gram.sums.xtx[:, :1]).hi
        return np.linalg.qr(constant, mode="complete")[0][:, 1:]

    @functools.cached_property
    def effects(self) -> Floats:
        """Each target's fit, as coordinates along those directions."""
        xty = self.gram.sums.xty
        if not self.has_constant:
            xty = xty + DD.of(self.equations.target_shift).T @ self.gram.sums.xtx[:1]
        return (xty @ self.whitener.T).hi @ self.tested

    @functools.cached_property
    def rounding(self) -> Floats:
        """For each target, the norm of the residuals that float64 alone could cause."""
        gram = self.gram
        coef = np.abs(self.model.coef.hi)
        norms = np.sqrt(gram.sums.squares())
        of_terms = EPSILON * norms[: coef.shape[1]]
        of_terms += input_noise(gram, np.minimum(gram.epsilon, EPSILON))
        offsets = np.abs(self.equations.target_shift)
        offsets[offsets >= EXACT_INTEGERS] = 0.0  # such targets are integers, and exact
        return coef @ of_terms + EPSILON * (norms[coef.shape[1] :] + offsets * np.sqrt(gram.weight))

    def coordinates(self, rows: Chunk) -> Floats:
        """Return the rows in use, in the basis."""
        return self.model.predictor.combine(rows, self.whitener.hi)

    def leverage(self, rows: Chunk) -> Floats:
        """Return `x' inv(X'WX) x` for the rows in use."""
        return _squared_norms(self.model.predictor, rows, self.whitener.hi)

    def intervals(
        self, predictor: LinearPredictor, chunk: Chunk, level: float, new_row: bool
    ) -> Floats:
        """Return both bounds for each row and target, or NaN if the data cannot speak for it."""
        relative_variance = np.full(chunk.length, np.nan)
        of_mean = _squared_norms(predictor, chunk, self.whitener.hi)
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
        rows = self.equations.shifted(null).hi / noise[:, None] / 1e3
        with np.errstate(over="ignore"):
            return _squared_norms(predictor, chunk, np.clip(rows, -1e100, 1e100)) <= 1


def supports_inference(model: FittedModel) -> bool:
    """Tell whether standard errors would mean what they seem to."""
    return model.gram is not None and model.objective.penalty.is_zero


def critical_value(level: float, df: float) -> float:
    """Return the two-sided quantile of Student's t."""
    return -stdtrit(df, (1 - level) / 2)


def _squared_norms(predictor: LinearPredictor, chunk: Chunk, combinations: Floats) -> Floats:
    norms = [np.empty(0)]
    for segment in chunk.segments(max(256, 4 * tuning.TEMPORARY_CELLS // predictor.terms.n_coef)):
        values = predictor.combine(segment, combinations)
        norms.append(np.einsum("ij,ij->i", values, values))
    return np.concatenate(norms)
