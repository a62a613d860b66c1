"""Exact leave-one-out: each row's residual over one minus its leverage, in a second pass."""

import operator

import numpy as np

from fastlin.errors import DataError
from fastlin.kernels.jit import Floats
from fastlin.model.objective import FittedModel
from fastlin.model.predictor import LinearPredictor
from fastlin.selection.k_fold import Grid, choose
from fastlin.solvers.ridge_path import Spectrum, bands
from fastlin.sources.chunk import Chunk
from fastlin.sources.source import Source, require_rows
from fastlin.stats.gram import Gram

SEGMENT_CELLS = 1 << 19


class _Band:
    """The fits for the alphas that one spectrum serves."""

    def __init__(self, spectrum: Spectrum, alphas: Floats) -> None:
        terms, shift = spectrum.equations.terms, spectrum.equations.gram.shift
        self.fits = LinearPredictor(
            terms, shift, spectrum.solve(alphas).hi[:, : terms.n_coef].copy()
        )
        self.basis, self.shrinkage = spectrum.basis(), spectrum.shrinkage(alphas).T

    def sums(self, rows: Chunk) -> Floats:
        """Return the weighted sums of the squared errors, and of their squares, for each alpha."""
        fits, weights = self.fits, rows.weights()
        y = rows.targets() - fits.shift[fits.terms.n_numeric :]
        residuals = fits.combine(rows, fits.coef).reshape(len(y), -1, y.shape[1]) - y[:, None]
        rest = 1 - weights[:, None] * (fits.combine(rows, self.basis) ** 2 @ self.shrinkage)
        rest[rest < 1e-10] = np.nan  # a row that alone fixes a coefficient has no such error
        squares = (residuals**2).mean(axis=2) / rest**2
        return np.array([weights @ squares, weights @ squares**2])


def leave_one_out(source: Source, gram: Gram, grid: Grid) -> FittedModel:
    """Choose by the error on each row of the fit to all the others, and fit all the rows."""
    if require_rows(gram).n_rows < 2:
        raise DataError("1 sample is too few to cross-validate")

    def errors(alphas: Floats) -> tuple[Floats, Floats]:
        size = max(256, SEGMENT_CELLS // (gram.terms.size + len(alphas) * gram.terms.n_targets))
        plan = [
            (d, chosen, _Band(spectrum, alphas[chosen]))
            for d, degree in enumerate(grid.degrees)
            for spectrum, chosen in bands(grid.equations(gram.at_degree(degree)), alphas)
        ]

        def work(part: Source) -> Floats:
            sums = np.zeros((2, len(grid.degrees), len(alphas)))
            for chunk in part:
                for segment in chunk.segments(size):
                    for d, chosen, band in plan:
                        sums[:, d, chosen] += band.sums(segment)
            return sums

        mean, mean_square = source.reduce(work, operator.add) / gram.weight
        return mean, np.sqrt(np.maximum(mean_square - mean**2, 0.0))

    return choose(gram, grid, errors)
