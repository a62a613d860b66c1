"""Exact leave-one-out, in a second pass: a row's error is `residual / (1 - leverage)`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastlin.errors import DataError, listing
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.model.fitted import FittedModel
from fastlin.model.objective import Objective
from fastlin.model.predictor import LinearPredictor
from fastlin.selection.grid import Grid
from fastlin.solvers.equations import NormalEquations
from fastlin.solvers.levels import plan
from fastlin.solvers.ridge_path import TOLERANCE, spectra
from fastlin.sources.chunk import Chunk
from fastlin.sources.source import Source, require_rows
from fastlin.stats.gram import Gram


class _Fits(NamedTuple):
    """The fits of one degree, for alphas whose leverages come from one basis."""

    cells: tuple[int, Ints]  # of the grid
    predictor: LinearPredictor
    basis: Floats
    shrinkage: Floats  # of each squared coordinate, with a column for each alpha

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
            each
            for row, degree in enumerate(grid.degrees)
            for each in _fits(gram.at_degree(degree), grid.penalised, alphas, row)
        ]
        row_cells = max(len(each.basis) for each in fits) + len(alphas) * gram.terms.n_targets
        segment_rows = max(256, tuning.TEMPORARY_CELLS // row_cells)
        empty = _Errors(fits, segment_rows, np.zeros((2, len(grid.degrees), len(alphas))))
        mean, mean_square = (source.accumulate(lambda _: empty) or empty).sums / gram.weight
        return mean, np.sqrt(np.maximum(mean_square - mean**2, 0.0))

    return grid.choose(gram, errors)


def _fits(gram: Gram, objective: Objective, alphas: Floats, row: int) -> Iterator[_Fits]:
    """Yield the fits of all the alphas: from spectra, or else one by one without a large factor."""
    terms = gram.terms
    factors = plan.for_inference(terms)
    if len(factors) > 1:
        names = [terms.factors[f].name for f in factors]
        raise DataError(
            f"leave-one-out needs each row's leverage, and {listing(names)} together have too many "
            "levels for that. Give an integer cv"
        )
    n_kept = plan.kept_size(terms)
    spectrum_is_smaller = terms.n_coef < min(len(alphas) * n_kept, tuning.MOST_KEPT_LEVELS)
    if not factors or spectrum_is_smaller:
        for spectrum, chosen in spectra(NormalEquations(gram, objective), alphas):
            predictor = LinearPredictor(terms, gram.shift, spectrum.solve(alphas[chosen]).hi.copy())
            yield _Fits(
                (row, chosen), predictor, spectrum.basis(), spectrum.shrinkage(alphas[chosen]).T
            )
        return
    terms.require_room(8 * len(alphas) * (n_kept + 1 + terms.n_targets) * terms.n_coef)
    for k, alpha in enumerate(alphas.tolist()):
        equations = NormalEquations.at(gram, objective, alpha, factors=factors)
        factor = equations.factor(alpha)
        coef = equations.solve(factor, np.arange(terms.n_targets)).hi.copy()
        basis = equations.leverage_basis(factor.whitener(TOLERANCE))
        predictor = LinearPredictor(terms, gram.shift, coef)
        yield _Fits((row, np.array([k])), predictor, basis, np.ones((len(basis), 1)))
