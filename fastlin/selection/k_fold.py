"""Cross-validation on training and test sets, from the moments of each cell of rows."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fastlin.design import unseen
from fastlin.design.polynomial import TermSpec
from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats
from fastlin.model.fitted import FittedModel
from fastlin.model.predictor import LinearPredictor
from fastlin.runtime import blas, threads
from fastlin.selection.folds import Folds
from fastlin.selection.grid import Candidate, Grid
from fastlin.selection.scoring import Errors, Scoring, Tally, tally
from fastlin.selection.splitters import Runs, Split, leave_each_out
from fastlin.selection.subsets import Dealing, Subset
from fastlin.solvers import paths
from fastlin.solvers.choose import from_moments
from fastlin.solvers.lasso import fit as lasso
from fastlin.solvers.lasso.data import OfRows
from fastlin.sources.chunk import Chunk
from fastlin.sources.schema import Label
from fastlin.sources.source import Source, require_rows
from fastlin.stats.gram import Gram

NO_TRAINING_ROWS = "a training set of cv has no rows of positive weight"
REPORTED = Scoring("r2")  # as scikit-learn's `best_score_` is, on folds


class Round(NamedTuple):
    """Splits that share their cells, and so a pass."""

    labels: Sequence[Label]  # of the cells
    splits: list[Split]
    dealing: Dealing | None  # unless the rows are gone

    @staticmethod
    def of_folds(labels: Sequence[Label], n_rows: int, dealing: Dealing | None) -> Round:
        """Return the splits that leave each fold out."""
        if len(labels) < max(2, dealing.n_random if dealing else 0):
            raise DataError(
                f"{n_rows} sample(s) in {len(labels)} fold(s) are too few to cross-validate"
            )
        return Round(labels, leave_each_out(len(labels)), dealing)

    def labels_of(self, runs: Runs) -> list[Label]:
        """Return the cells of a training or test set."""
        return [self.labels[cell] for run in runs for cell in run]

    def rows(self, runs: Runs) -> Source:
        """Return the rows of a training or test set."""
        assert self.dealing
        return Subset(self.dealing, self.labels_of(runs))


def k_fold(folds: Folds, grid: Grid, dealing: Dealing | None = None) -> FittedModel:
    """Choose by leaving each fold out, and fit all the rows."""
    require_rows(folds)
    labels = sorted((label for label, gram in folds.grams.items() if gram.n_rows), key=str)
    if folds.n_read < folds.n_random:
        labels = labels[:1]
    return on_moments([(folds, Round.of_folds(labels, folds.n_rows, dealing))], grid)


def on_moments(rounds: Iterable[tuple[Folds, Round]], grid: Grid) -> FittedModel:
    """Choose by the mean score over all the splits, and fit all the rows."""
    errors = []
    total = None
    for folds, splitting in rounds:
        whole, sets = _sums_of_sets(folds, splitting)
        with blas.limited(folds.terms.n_coef):
            if not total:
                total = dataclasses.replace(whole, n_dropped=folds.n_dropped)
                alphas = grid.alphas_of_moments(total)
            judge = functools.partial(_errors_of_moments, grid, alphas, splitting)
            cost = 0 if grid.scoring.needs_rows else _threaded_cost(folds.terms, grid)
            errors += threads.in_parallel(judge, [each for each in sets if each[1].n_rows], cost)
    assert total
    (degree, objective), search = grid.choose(alphas, errors, REPORTED)
    return dataclasses.replace(from_moments(total.at_degree(degree), objective), search=search)


def on_rows(source: Source, spec: TermSpec, rounds: Iterable[Round], grid: Grid) -> FittedModel:
    """Do the same for a lasso whose terms are too many for their moments."""

    def data(rows: Source, row: Candidate) -> OfRows:
        return OfRows(rows, spec.at_degree(row.degree), row.objective)

    def errors_of(splitting: Round, split: Split) -> Iterator[Errors]:
        for row, row_alphas in zip(grid.rows, alphas, strict=True):
            train = data(splitting.rows(split.train), row)
            path = lasso.path(train, row_alphas)
            yield _errors_of_rows(splitting.rows(split.test), train.terms, train.shift, path, grid)

    alphas = grid.lasso_alphas(functools.partial(data, source))
    errors = [list(errors_of(each, split)) for each in rounds for split in each.splits]
    best, search = grid.choose(alphas, errors, REPORTED)
    return dataclasses.replace(lasso.solve(data(source, best)), search=search)


def _sums_of_sets(folds: Folds, splitting: Round) -> tuple[Gram, list[tuple[Gram, Gram, Split]]]:
    """Return the sum of all the cells, and those of each split's training and test set.

    They are built by adding, because subtracting a cell that holds an outlier would leave noise.
    Going backwards, k folds need only one running suffix, and one prefix fewer at each step.
    """
    terms = folds.terms
    grams = (folds.grams.get(label) for label in splitting.labels)
    cells = [gram.arranged(terms) if gram else Gram.empty(terms) for gram in grams]
    prefixes = list(itertools.accumulate(cells, Gram.merge))
    total = prefixes[-1]
    suffix_start, suffix = len(cells) - 1, cells[-1]

    def of_run(run: range) -> Gram:
        nonlocal suffix_start, suffix
        if run.start == 0:
            return prefixes[len(run) - 1]
        if run.stop < len(cells) or run.start > suffix_start:
            return functools.reduce(Gram.merge, cells[run.start : run.stop])
        suffix = functools.reduce(Gram.merge, cells[run.start : suffix_start], suffix)
        suffix_start = run.start
        return suffix

    def of_runs(runs: Runs) -> Gram:
        return functools.reduce(Gram.merge, map(of_run, runs)) if runs else Gram.empty(terms)

    splits = splitting.splits
    longest = (
        max((len(run) for run in (*train, *test) if not run.start), default=0)
        for train, test in splits
    )
    sets = []
    for split, n_needed in reversed(
        list(zip(splits, itertools.accumulate(longest, max), strict=True))
    ):
        del prefixes[n_needed:]
        sets.append((of_runs(split.train), of_runs(split.test), split))
    return total, sets[::-1]


class _Fits(NamedTuple):
    predictor: LinearPredictor  # with every target's coefficients for each alpha

    def residuals(self, rows: Chunk) -> Floats:
        return self.predictor.residuals_of_many(rows)


def _errors_of_moments(
    grid: Grid, alphas: Floats, splitting: Round, sets: tuple[Gram, Gram, Split]
) -> list[Errors]:
    train, test, split = sets
    if not train.n_rows:
        raise DataError(NO_TRAINING_ROWS)
    errors = []
    for (degree, objective), row_alphas in zip(grid.rows, alphas, strict=True):
        fitted = train.at_degree(degree)
        path = paths.path(fitted, objective, row_alphas)
        if grid.scoring.needs_rows:
            rows = splitting.rows(split.test)
            errors.append(_errors_of_rows(rows, fitted.terms, fitted.shift, path, grid))
        else:
            tested = test.at_degree(degree).rebased(fitted.shift)
            errors.append(
                Errors.joined([(Errors.of_moments(tested, coef), at) for coef, at in path])
            )
    return errors


def _errors_of_rows(
    test: Source, terms: Terms, shift: Floats, path: paths.Path, grid: Grid
) -> Errors:
    parts = []
    for coef, chosen in path:
        fits = _Fits(LinearPredictor(terms, shift, coef.hi.copy(), unseen.ignore))
        empty = Tally.empty(fits, grid.scoring, len(coef), shift[terms.n_numeric :])
        (found,) = tally(test, [empty])
        require_rows(found.targets)
        parts.append((found.errors(), chosen))
    return Errors.joined(parts)


def _threaded_cost(terms: Terms, grid: Grid) -> float:
    """Estimate one split's work, or return 0 if its threads are better spent within it."""
    size = terms.n_coef + terms.n_targets
    are_threaded = size <= tuning.BLAS_SERIAL_COLUMNS or bool(grid.l1_ratios)
    are_threaded |= terms.n_coef - terms.n_dense > tuning.MOST_SPECTRUM_TERMS
    return size**3 if are_threaded and size >= tuning.LEAST_THREADED_FOLD else 0
