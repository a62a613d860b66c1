"""A Jacobi preconditioner on the centred terms."""

import numpy as np

from fastlin.kernels.jit import Floats
from fastlin.linalg.double_double import DD
from fastlin.model.penalty import Norm
from fastlin.sources.source import Source
from fastlin.stats.summary import DataSummary, MonomialSummary


class Jacobi:
    """Centres each shifted term, and divides by its variance plus its penalty."""

    def __init__(
        self, source: Source, summary: DataSummary, alpha: float, norm: Norm, means: Floats
    ) -> None:
        terms = summary.terms
        self.variance, variance = _variances(source, summary, means)
        to_shifted = terms.shifting(norm.origin, norm.shift).absolute()
        norm_diagonal = to_shifted.of_terms(DD.of(norm.scale)).hi[0] ** 2
        relative = variance[1:] / norm_diagonal[1:]
        if summary.n_rows < terms.n_coef and relative.max() < 1e4 * np.median(relative):
            # One common scale keeps the steps in the row space.
            variance[1:] = relative.mean() * norm_diagonal[1:]
        self.means = np.concatenate([[0.0], means[1:]])
        self.penalty = alpha / summary.inputs.weight * norm_diagonal
        self.inverse_variance = np.concatenate([[1.0], 1 / (variance + self.penalty)[1:]])
        # What a diagonal penalty guarantees, however dependent the terms are.
        shares = (self.penalty * self.inverse_variance)[1:]
        self.least_curvature = float(shares.min(initial=1.0)) if terms.is_linear else 0.0

    def apply(self, gradients: Floats) -> Floats:
        """Return the preconditioned gradients."""
        steps = (gradients - gradients[:, :1] * self.means) * self.inverse_variance
        steps[:, 0] -= (steps * self.means).sum(axis=1)
        return steps


def _variances(source: Source, summary: DataSummary, means: Floats) -> tuple[Floats, Floats]:
    """Return the variance of each shifted term, and the same with a stand-in for constants."""
    terms = summary.terms
    inputs = summary.inputs
    monomials = inputs
    if not terms.is_linear:
        empty = MonomialSummary.empty(terms, inputs.mean)
        monomials = (source.accumulate(lambda _: empty) or empty).stats
    variance = means * (1 - means)  # which is right for the indicators
    for factor, span in zip(terms.factors, terms.spans, strict=True):
        if factor.numeric:
            own = slice(span.start, span.stop)
            even = summary.even_level_squares()[span.start - terms.n_dense :][: len(span)]
            variance[own] = even + means[own] ** 2
    variance[1 : terms.n_dense] = monomials.variance[: terms.n_dense - 1]
    # A term is constant if it varies by no more than its rounding. It matters only where it has to
    # stand in for the intercept, so it is made cheap to move.
    squares = inputs.mean[: terms.n_numeric] ** 2
    feature_variance = inputs.variance[: terms.n_numeric]
    varies = feature_variance > 1e-30 * squares
    size = terms.powers(np.where(varies, feature_variance, squares))
    is_variable = variance > 1e-30 * size
    stand_in = np.where(size > 0, 1e-6 * size, 1.0)
    return variance * is_variable, np.where(is_variable, variance, stand_in)
