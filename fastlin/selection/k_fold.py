"""K-fold cross-validation, from the moments of each fold."""

import dataclasses
import functools
import itertools

import numpy as np

from fastlin.errors import DataError
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats
from fastlin.model.fitted import FittedModel
from fastlin.runtime import threads
from fastlin.selection.folds import Folds
from fastlin.selection.grid import Grid
from fastlin.solvers.ridge_path import path
from fastlin.sources.schema import Label
from fastlin.sources.source import require_rows
from fastlin.stats.gram import Gram


def k_fold(folds: Folds, grid: Grid, untested: Label | None = None) -> FittedModel:
    """Choose by the mean error over the folds but `untested`, and fit all the rows."""
    require_rows(folds)
    labels = sorted((label for label, gram in folds.grams.items() if gram.n_rows), key=str)
    if len(labels) < 2 or folds.n_read < folds.n_random:
        raise DataError(
            f"{folds.n_rows} sample(s) in {len(labels)} fold(s) are too few to cross-validate"
        )
    tests = [folds.grams[label].arranged(folds.terms) for label in labels]
    total, trains = _training_sets(tests)
    splits = [(trains[k], tests[k]) for k, label in enumerate(labels) if label != untested]

    def fold_errors(alphas: Floats, split: tuple[Gram, Gram]) -> list[Floats]:
        train, test = split
        return [
            _test_errors(train.at_degree(degree), test.at_degree(degree), grid, alphas)
            for degree in grid.degrees
        ]

    def errors(alphas: Floats) -> tuple[Floats, Floats]:
        size = total.terms.n_coef + total.terms.n_targets
        are_threaded = tuning.LEAST_THREADED_FOLD <= size <= tuning.BLAS_SERIAL_COLUMNS
        are_threaded |= total.terms.n_coef - total.terms.n_dense > tuning.MOST_SPECTRUM_TERMS
        cost = size**3 if are_threaded else 0
        table = np.array(threads.in_parallel(functools.partial(fold_errors, alphas), splits, cost))
        return table.mean(axis=0), table.std(axis=0)

    return grid.choose(dataclasses.replace(total, n_dropped=folds.n_dropped), errors)


def _training_sets(folds: list[Gram]) -> tuple[Gram, list[Gram]]:
    """Return the sum of all the folds, and for each that of the others.

    They are built by adding, because subtracting a fold that holds an outlier would leave noise.
    """
    *earlier, total = itertools.accumulate(folds, Gram.merge)  # the folds up to each one
    trains = [earlier.pop()]
    later = folds[-1]
    for fold in reversed(folds[1:-1]):
        trains.append(earlier.pop().merge(later))
        later = fold.merge(later)
    return total, [later, *reversed(trains)]


def _test_errors(train: Gram, test: Gram, grid: Grid, alphas: Floats) -> Floats:
    test = test.rebased(train.shift)
    n_targets = test.terms.n_targets
    mse = np.empty(len(alphas))
    for coef, chosen in path(train, grid.penalised, alphas):
        rss = test.rss(coef, np.tile(np.arange(n_targets), len(chosen)))
        mse[chosen] = rss.hi.reshape(len(chosen), n_targets).mean(axis=1) / test.weight
    return mse
