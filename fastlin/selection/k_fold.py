"""Cross-validation from the moments of each fold, and the choice of a model."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlin.errors import DataError
from fastlin.kernels.jit import Floats
from fastlin.linalg.quadratic import half_form
from fastlin.model.objective import FittedModel, Objective, Search
from fastlin.runtime import blas, threads
from fastlin.runtime.notices import warn
from fastlin.selection.folds import Folds
from fastlin.solvers.normal import NormalEquations, solve
from fastlin.solvers.ridge_path import bands, default_alphas
from fastlin.sources.schema import Label
from fastlin.sources.source import require_rows
from fastlin.stats.gram import Gram

SMALLEST_THREADED = 64  # terms


class Grid(NamedTuple):
    """The candidates. No alphas means those that span the data's spectrum."""

    degrees: tuple[int, ...]
    alphas: tuple[float, ...] | None
    fit_intercept: bool
    standardize: bool

    def equations(self, gram: Gram) -> NormalEquations:
        """Return the equations of a penalised fit."""
        return NormalEquations(gram, Objective((1.0,), self.fit_intercept, self.standardize))


def k_fold(folds: Folds, grid: Grid, untested: Label | None = None) -> FittedModel:
    """Choose by the mean error over the folds but `untested`, and fit all the rows."""
    require_rows(folds)
    labels = sorted((label for label, gram in folds.grams.items() if gram.n_rows), key=str)
    if len(labels) < max(2, folds.n_random if folds.n_read < folds.n_random else 0):
        raise DataError(
            f"{folds.n_rows} sample(s) in {len(labels)} fold(s) are too few to cross-validate"
        )
    grams = [folds.grams[label].arranged(folds.terms) for label in labels]
    total, trains = _training_sets(grams)
    splits = [(trains[k], grams[k]) for k, label in enumerate(labels) if label != untested]

    def fold_errors(alphas: Floats, split: tuple[Gram, Gram]) -> list[Floats]:
        train, test = split
        return [
            _test_errors(grid.equations(train.at_degree(degree)), test.at_degree(degree), alphas)
            for degree in grid.degrees
        ]

    def errors(alphas: Floats) -> tuple[Floats, Floats]:
        # Small folds hold the GIL for most of their time, and large ones have threads of their own.
        size = total.terms.size
        cost = size**3 if SMALLEST_THREADED <= size <= blas.SMALL else 0
        table = np.array(threads.in_parallel(functools.partial(fold_errors, alphas), splits, cost))
        return table.mean(axis=0), table.std(axis=0)

    return choose(total, grid, errors)


def _training_sets(folds: list[Gram]) -> tuple[Gram, list[Gram]]:
    """Return the sum of all the folds, and for each that of the others.

    They are built by adding, because subtracting a fold that holds an outlier would leave noise.
    """
    sums = list(itertools.accumulate(folds))
    total, later = sums[-1], folds[-1]
    sums[-1] = sums[-2]
    for k in range(len(folds) - 2, 0, -1):
        sums[k], later = sums[k - 1] + later, folds[k] + later
    sums[0] = later
    return total, sums


def _test_errors(train: NormalEquations, test: Gram, alphas: Floats) -> Floats:
    sums, mse = test.rebased(train.gram.shift).sums, np.empty(len(alphas))
    for spectrum, chosen in bands(train, alphas):
        residual = spectrum.solve(alphas[chosen])
        rss = np.maximum(half_form(residual, sums).dots(residual).hi, 0.0)
        mse[chosen] = rss.reshape(len(chosen), -1).mean(axis=1) / test.weight
    return mse


def choose(
    gram: Gram, grid: Grid, errors: Callable[[Floats], tuple[Floats, Floats]]
) -> FittedModel:
    """Fit the best candidate, given the mean and spread of the errors at some alphas."""
    with blas.limited(gram.terms.size):
        alphas = np.array(grid.alphas or default_alphas(grid.equations(gram)))
        mse, mse_std = errors(alphas)
    if not np.isfinite(mse).any():
        raise DataError(
            "every alpha is so small that some row decides its own prediction. Give larger alphas"
        )
    d, a = np.unravel_index(np.nanargmin(mse), mse.shape)
    alpha = float(alphas[a])
    if alpha and len(set(grid.alphas or ())) > 1 and alpha in (alphas.min(), alphas.max()):
        warn(
            f"the best alpha, {alpha:g}, is at the edge of the grid. "
            "A better one may lie beyond it",
            UserWarning,
        )
    solution = solve(
        gram.at_degree(grid.degrees[d]), Objective((alpha,), grid.fit_intercept, grid.standardize)
    )
    solution.search = Search(np.array(grid.degrees), alphas, mse, mse_std)
    return solution
