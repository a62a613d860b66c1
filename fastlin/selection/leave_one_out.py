"""Exact leave-one-out, in a second pass: a row's error is `residual / (1 - leverage)`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastlin.errors import DataError
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.model.fitted import FittedModel
from fastlin.model.predictor import LinearPredictor
from fastlin.selection.grid import Grid
from fastlin.solvers.ridge_path import Spectrum, spectra
from fastlin.sources.chunk import Chunk
from fastlin.sources.source import Source, require_rows
from fastlin.stats.gram import Gram


class _Fits:
    """The fits of one degree, for the alphas that one spectrum serves."""

    def __init__(self, spectrum: Spectrum, alphas: Floats, cells: tuple[int, Ints]) -> None:
        gram = spectrum.equations.gram
        self.cells = cells  # of the grid
        self.predictor = LinearPredictor(gram.terms, gram.shift, spectrum.solve(alphas).hi.copy())
        self.basis = spectrum.basis()
        self.shrinkage = spectrum.shrinkage(alphas).T

    def squared_errors(self, rows: Chunk) -> Floats:
        """Return each row's squared error for each alpha, averaged over the targets."""
        predictor = self.predictor
        y = rows.targets(predictor.target_shift)
        predicted = predictor.combine(rows, predictor.coef).reshape(len(y), -1, y.shape[1])
        coordinates = predictor.combine(rows, self.basis)
        rest = 1 - rows.weights()[:, None] * (coordinates**2 @ self.shrinkage)
        rest[rest < 1e-10] = np.nan  # a row that alone fixes a coefficient has no such error
        return ((predicted - y[:, None]) ** 2).mean(axis=2) / rest**2


class _Errors(NamedTuple):
    """The weighted sums of the squared errors so far, and of their squares, over the grid."""

    fits: list[_Fits]
    segment_rows: int
    sums: Floats

    def update(self, chunk: Chunk) -> _Errors:
        sums = self.sums.copy()
        for segment in chunk.segments(self.segment_rows):
            weights = segment.weights()
            for fits in self.fits:
                errors = fits.squared_errors(segment)
                sums[0][fits.cells] += weights @ errors
                sums[1][fits.cells] += weights @ errors**2
        return self._replace(sums=sums)

    def merge(self, other: _Errors) -> _Errors:
        return self._replace(sums=self.sums + other.sums)


def leave_one_out(source: Source, gram: Gram, grid: Grid) -> FittedModel:
    """Choose by the error on each row of the fit to all the others, and fit all the rows."""
    if require_rows(gram).n_rows < 2:
        raise DataError("1 sample is too few to cross-validate")

    def errors(alphas: Floats) -> tuple[Floats, Floats]:
        fits = [
            _Fits(spectrum, alphas[chosen], (row, chosen))
            for row, degree in enumerate(grid.degrees)
            for spectrum, chosen in spectra(grid.equations(gram.at_degree(degree)), alphas)
        ]
        row_cells = gram.terms.n_coef + len(alphas) * gram.terms.n_targets
        segment_rows = max(256, tuning.TEMPORARY_CELLS // row_cells)
        empty = _Errors(fits, segment_rows, np.zeros((2, len(grid.degrees), len(alphas))))
        mean, mean_square = (source.accumulate(lambda _: empty) or empty).sums / gram.weight
        return mean, np.sqrt(np.maximum(mean_square - mean**2, 0.0))

    return grid.choose(gram, errors)
