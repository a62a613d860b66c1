"""Inference from the moments alone."""

import functools

import numpy as np
from scipy.special import stdtrit

from fastlin.errors import DataError
from fastlin.kernels.jit import Floats
from fastlin.linalg.double_double import DD
from fastlin.linalg.ldl import PivotedLDL
from fastlin.model.objective import FittedModel
from fastlin.solvers.normal import NormalEquations
from fastlin.sources.chunk import Array, Chunk

SEGMENT_CELLS = 1 << 21


class Inference:
    """The factor of an unpenalised fit, as a basis in which its terms are orthonormal.

    Every covariance is formed in that basis, where it is well-conditioned, and then mapped to the
    user's terms. So neither an offset nor a column's units can change a test.
    """

    def __init__(self, solution: FittedModel, purpose: str) -> None:
        if not supports_inference(solution):
            raise DataError(
                f"{purpose} needs an unpenalised exact fit, from more rows than columns. "
                "Use LinearRegression"
            )
        assert solution.gram and solution.training
        self.solution, self.gram, self.rss = solution, solution.gram, solution.training.rss
        self.equations = NormalEquations(self.gram, solution.objective)
        self.factor = self.equations.factor(0.0)
        tolerance = 2e-14 if self.factor.rank < 256 else 2e-11  # more digits are dear on many terms
        self.whitener = self.equations.shifted(self.factor.whitener(tolerance))
        self.df_residual = self.gram.n_rows - self.factor.rank
        self.variance = self.rss / (self.df_residual if self.df_residual > 0 else np.nan)

    def to_raw(self) -> Floats:
        """Return each basis vector as coefficients of the user's own terms, the intercept first."""
        terms = self.gram.terms
        return terms.shifting(0.0, self.gram.shift).back(self.whitener).hi[:, : terms.n_coef]

    def effects(self, target: int) -> Floats:
        """Return the fit's coordinates in the basis."""
        terms, y = self.gram.terms, self.gram.terms.n_coef + target
        sums = self.gram.sums[y : y + 1]
        if not self.solution.objective.fit_intercept:
            sums += self.gram.sums[:1] * self.gram.shift[terms.n_numeric + target]
        return (sums @ self.whitener.T).hi[0]

    def leverage(self, chunk: Chunk) -> Floats:
        """Return `x' inv(X'WX) x` for the rows in use."""
        return self._squared_norms(chunk, self._basis)

    def intervals(self, chunk: Chunk, level: float, new_row: bool) -> Floats:
        """Return both bounds for each row and target, or NaN if the data cannot speak for it."""
        leverage = np.full(chunk.length, np.nan)
        leverage[chunk.index] = np.where(self._estimable(chunk), self.leverage(chunk), np.nan)
        deviation = np.sqrt(np.outer(leverage + new_row, self.variance))
        half = critical_value(level, self.df_residual) * deviation
        predicted = self.solution.linear.predict(chunk)
        return np.stack([predicted - half, predicted + half], axis=-1)

    def in_basis(self, sums: DD) -> Floats:
        """Return sums of products of the shifted terms as those of the basis."""
        return (self.whitener @ sums @ self.whitener.T).hi

    def _estimable(self, chunk: Chunk) -> Array | bool:
        """Tell which rows obey the fitted data's dependences. The fit is arbitrary elsewhere."""
        if not isinstance(self.factor, PivotedLDL) or not len(self.factor.dependent):
            return True
        null = self.factor.null_space()[0]
        noise = np.abs(null.hi) @ self.factor.noise
        rows = self.equations.shifted(null).hi[:, : self.gram.terms.n_coef] / noise[:, None] / 1e3
        with np.errstate(over="ignore"):
            return self._squared_norms(chunk, np.clip(rows, -1e100, 1e100)) <= 1

    @functools.cached_property
    def _basis(self) -> Floats:
        return self.whitener.hi[:, : self.gram.terms.n_coef].copy()

    def _squared_norms(self, chunk: Chunk, combinations: Floats) -> Floats:
        norms = [np.empty(0)]
        for segment in chunk.segments(max(256, SEGMENT_CELLS // self.gram.terms.size)):
            values = self.solution.linear.combine(segment, combinations)
            norms.append(np.einsum("ij,ij->i", values, values))
        return np.concatenate(norms)


def supports_inference(solution: FittedModel) -> bool:
    """Tell whether standard errors would mean what they seem to."""
    return solution.gram is not None and not any(solution.objective.alpha)


def critical_value(level: float, df: float) -> float:
    """Return the two-sided quantile of Student's t."""
    return -stdtrit(df, (1 - level) / 2)
