"""Ridge's cross-validation for more columns than rows, from the spectrum of `Z Z'`."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastlin.design.polynomial import TermSpec
from fastlin.errors import DataError
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.tiles import Precision
from fastlin.model.fitted import FittedModel, Search
from fastlin.runtime import blas
from fastlin.selection import k_fold, leave_one_out
from fastlin.selection.folds import dealt
from fastlin.selection.grid import Candidate, Grid
from fastlin.selection.scoring import Tally
from fastlin.solvers.choose import fit_exactly, is_wide
from fastlin.solvers.dual import factored
from fastlin.solvers.dual.problem import Dual, pose
from fastlin.solvers.ridge_path import spanning
from fastlin.sources.chunk import Chunk
from fastlin.sources.schema import Label
from fastlin.sources.source import Source

LEAST_EIGENVALUE = 1e-8  # with the least alpha, as a share of the largest, for float64 to serve
NOISE = 1e-13  # of the largest eigenvalue


def suits(source: Source, leaves_one_out: bool) -> bool:
    """Tell whether the dual is the quicker way, or the more accurate.

    If the columns can fit every row, leverages are near 1, and only the dual keeps what is left.
    """
    can_fit_every_row = len(source.shape) == 2 and source.shape[1] + 1 >= source.shape[0]
    return is_wide(source) or (leaves_one_out and can_fit_every_row)


def cross_validate(
    source: Source, grid: Grid, rounds: Iterable[k_fold.Round] | None
) -> FittedModel | None:
    """Choose by some splits, or else by leave-one-out. Return None if only moments will do."""
    chunks = list(source)
    is_plain = grid.degrees == (1,) and len(chunks) == 1 and not chunks[0].categories
    if not is_plain or (grid.standardize and rounds is not None):  # each fold has its own scales
        return None
    problem = pose(chunks, grid.rows[0].objective)
    if not problem or problem.n_rows < 2 or not (found := _search(problem, grid, rounds)):
        return None
    best, search = found
    problem.objective = best.objective
    if is_wide(source):
        model = factored.solve(problem)
    else:  # the moments are cheap, and can be added to
        model = fit_exactly(source, TermSpec(), best.objective, "cholesky")
    return model and dataclasses.replace(model, search=search)


def _search(
    problem: Dual, grid: Grid, rounds: Iterable[k_fold.Round] | None
) -> tuple[Candidate, Search] | None:
    kernel = problem.kernel(Precision.FAST).hi
    with blas.limited(problem.n_rows):
        whole = _Spectrum(problem, kernel, np.arange(problem.n_rows))
        values = whole.values
        if not values[-1] > 0:
            return None
        least = values[values > NOISE * values[-1]][0]
        alphas = np.array(grid.alphas or spanning(least, values.sum()))
        if not values[0] + alphas.min() > LEAST_EIGENVALUE * values[-1]:
            return None
        if rounds is None:
            tally = _tally(problem, grid, whole.left_out(alphas), np.arange(problem.n_rows))
            return leave_one_out.choose(grid, alphas[None], [(0, np.arange(len(alphas)), tally)])
        errors = []
        for train, test in (rows for each in rounds for rows in _rows_of_splits(each)):
            residuals = _Spectrum(problem, kernel, train).held_out(alphas, test)
            errors.append([_tally(problem, grid, residuals, test).errors()])
    return grid.choose(alphas[None], errors, k_fold.REPORTED)


class _Spectrum:
    """The eigenvectors of the weighted kernel of some rows, less any intercept's direction."""

    def __init__(self, problem: Dual, kernel: Floats, rows: Ints) -> None:
        weights = problem.chunk.weights()[rows]
        self.rows = rows
        self.kernel = kernel
        self.roots = np.sqrt(weights)[:, None]
        self.shares = weights / weights.sum() * problem.objective.fit_intercept
        self.y = problem.chunk.targets(problem.shift[problem.targets])
        self.y -= self.shares @ self.y[rows]
        weighted = self.roots * kernel[np.ix_(rows, rows)] * self.roots.T
        if problem.objective.fit_intercept:
            mirror = self.roots / np.linalg.norm(self.roots)  # takes the ones to the first axis
            mirror[0] += 1.0
            reflected = _reflect(mirror, _reflect(mirror, weighted).T)
            self.values, vectors = np.linalg.eigh(reflected[1:, 1:])
            self.vectors = _reflect(mirror, np.pad(vectors, ((1, 0), (0, 0))))
        else:
            self.values, self.vectors = np.linalg.eigh(weighted)
        self.coordinates = self.vectors.T @ (self.roots * self.y[rows])

    def left_out(self, alphas: Floats) -> Floats:
        """Return each row's residuals in the fits to the others, by row, alpha and target."""
        inverse = 1 / (self.values[:, None] + alphas)
        diagonal = self.roots * (self.vectors**2 @ inverse)
        return self._duals(self.vectors, alphas) / diagonal[:, :, None]

    def held_out(self, alphas: Floats, test: Ints) -> Floats:
        """Return those of other rows."""
        of_mean = self.shares @ self.kernel[np.ix_(self.rows, self.rows)]
        products = (self.kernel[np.ix_(test, self.rows)] - of_mean) @ (self.roots * self.vectors)
        return self.y[test, None] - self._duals(products, alphas)

    def _duals(self, rows: Floats, alphas: Floats) -> Floats:
        shrunk = self.coordinates[:, None] / (self.values[:, None] + alphas)[:, :, None]
        return np.tensordot(rows, shrunk, 1)


def _reflect(mirror: Floats, columns: Floats) -> Floats:
    """Apply Householder's reflection."""
    return columns - mirror * (2 * (mirror.T @ columns) / (mirror.T @ mirror))


class _Known(NamedTuple):
    """Residuals that have been found already."""

    of_rows: Floats

    def residuals(self, rows: Chunk) -> Floats:
        return self.of_rows[rows.index]


def _tally(problem: Dual, grid: Grid, residuals: Floats, rows: Ints) -> Tally:
    of_rows = np.empty((problem.n_rows, *residuals.shape[1:]))
    of_rows[rows] = residuals
    shift = problem.shift[problem.targets]
    empty = Tally.empty(_Known(of_rows), grid.scoring, residuals[0].size, shift)
    return empty.update(problem.chunk.take(rows))


def _rows_of_splits(splitting: k_fold.Round) -> Iterator[tuple[Ints, Ints]]:
    """Yield each training and test set, as positions among the rows of positive weight."""
    assert splitting.dealing
    source, n_random, seed = splitting.dealing
    (chunk,) = source
    in_use = np.asarray(chunk.with_weight().rows)
    cells: dict[Label, list[int]] = collections.defaultdict(list)
    for label, part in dealt(chunk, n_random, seed, 0):
        cells[label].extend(np.searchsorted(in_use, part.rows))
    for split in splitting.splits:
        train, test = (
            np.array([row for label in splitting.labels_of(runs) for row in cells[label]], np.int64)
            for runs in split
        )
        if not len(train):
            raise DataError(k_fold.NO_TRAINING_ROWS)
        if len(test):
            yield train, test
