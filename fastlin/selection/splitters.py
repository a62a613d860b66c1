"""Training and test sets, as unions of cells of rows.

Any splits cut the rows into cells that each split uses whole, so the cells' moments serve them all.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fastlin.errors import DataError
from fastlin.kernels.jit import Ints
from fastlin.selection.folds import MAX_FOLDS

Runs = list[range]  # of cells. One that is in two runs counts twice


class Splitter(Protocol):
    """A cross-validator of scikit-learn."""

    def split(self, X: Any, y: Any, groups: Any) -> Iterable[tuple[ArrayLike, ArrayLike]]:
        """Yield the rows of each training set and test set."""


class Split(NamedTuple):
    """A training set and its test set."""

    train: Runs
    test: Runs


def leave_each_out(n_cells: int) -> list[Split]:
    """Return the splits of k-fold cross-validation."""
    return [
        Split([*filter(None, (range(k), range(k + 1, n_cells)))], [range(k, k + 1)])
        for k in range(n_cells)
    ]


def cells_of(
    cv: Any, X: Any, y: Any, groups: Any, n_rows: int | None
) -> Iterator[tuple[Ints, list[Split]]]:
    """Yield each row's cell with the splits of those cells, for as few passes as pay.

    Shuffled splits double the cells with each one, so a few at a time share a pass.
    """
    if n_rows is None:
        raise DataError(
            "a splitter needs the rows in memory. With a scan or Dask, give an integer cv or folds="
        )
    if not hasattr(cv, "split") and not isinstance(cv, Iterable):
        raise ValueError(
            f"cv must be an integer, 'loo', a splitter or a list of splits, not {cv!r}"
        )
    if hasattr(cv, "split"):
        cv = cv.split(X, y) if groups is None else cv.split(X, y, groups)
    cells = _Cells.whole(n_rows)
    for train, test in cv:
        uses = _uses(train, n_rows), _uses(test, n_rows)
        finer = cells.cut(*uses)
        if cells.splits and len(finer.first_rows) > min(2 * len(finer.splits) + 2, MAX_FOLDS):
            yield cells.in_order()
            finer = _Cells.whole(n_rows).cut(*uses)
        cells = finer
    if not cells.splits:
        raise ValueError("cv has no splits. If it is a generator, it may have been used up")
    yield cells.in_order()


class _Cells(NamedTuple):
    """Each row's cell, and how often each split's two sets use each of the cells of its time."""

    of_rows: Ints
    first_rows: Ints
    splits: tuple[tuple[Ints, Ints, Ints], ...]  # each with its cells' parents before it

    @staticmethod
    def whole(n_rows: int) -> _Cells:
        return _Cells(np.zeros(n_rows, np.int64), np.zeros(1, np.int64), ())

    def cut(self, train: Ints, test: Ints) -> _Cells:
        keys = (self.of_rows * (train.max() + 1) + train) * (test.max() + 1) + test
        first_rows = np.full(keys.max() + 1, len(keys))
        np.minimum.at(first_rows, keys, np.arange(len(keys)))
        first_rows = np.sort(first_rows[first_rows < len(keys)])  # in time, for a time series
        cells = np.empty(keys.max() + 1, np.int64)
        cells[keys[first_rows]] = np.arange(len(first_rows))
        split = self.of_rows[first_rows], train[first_rows], test[first_rows]
        return _Cells(cells[keys], first_rows, (*self.splits, split))

    def in_order(self) -> tuple[Ints, list[Split]]:
        ancestors = np.arange(len(self.first_rows))
        splits = []
        for parents, train, test in reversed(self.splits):
            splits.append(Split(_runs(train[ancestors]), _runs(test[ancestors])))
            ancestors = parents[ancestors]
        return self.of_rows, splits[::-1]


def _uses(rows: Any, n_rows: int) -> Ints:
    """Count how often a set has each row."""
    try:
        return np.bincount(
            np.arange(n_rows)[np.asarray(rows) if len(rows) else slice(0)], minlength=n_rows
        )
    except (IndexError, ValueError) as error:
        raise DataError(f"a split of cv does not fit the {n_rows:,} rows: {error}") from None


def _runs(uses: Ints) -> Runs:
    runs = []
    for times in range(uses.max()):
        edges = np.flatnonzero(np.diff(uses > times, prepend=False, append=False))
        runs += [range(*pair) for pair in edges.reshape(-1, 2).tolist()]
    return runs
