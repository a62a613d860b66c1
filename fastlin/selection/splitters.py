"""scikit-learn's splitters, and lists of splits, as a fold for each row."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fastlin.errors import DataError
from fastlin.kernels.jit import Ints

UNTESTED = -1  # the fold of rows that are in every training set


class Splitter(Protocol):
    """A cross-validator of scikit-learn."""

    def split(self, X: Any, y: Any) -> Iterable[tuple[ArrayLike, ArrayLike]]:
        """Yield the rows of each training set and test set."""


def fold_labels(cv: Any, X: Any, y: Any, n_rows: int | None) -> Ints:
    """Return each row's fold."""
    if n_rows is None:
        raise DataError(
            "a splitter needs the rows in memory. With a scan or Dask, give an integer cv or folds="
        )
    if not hasattr(cv, "split") and not isinstance(cv, Iterable):
        raise ValueError(
            f"cv must be an integer, 'loo', a splitter or a list of splits, not {cv!r}"
        )
    labels = np.full(n_rows, UNTESTED)
    rows = np.arange(n_rows)
    for fold, (train, test) in enumerate(cv.split(X, y) if hasattr(cv, "split") else cv):
        uses = np.zeros(n_rows, np.int64)
        for part in filter(len, (train, test)):
            np.add.at(uses, rows[np.asarray(part)], 1)
        if (uses != 1).any() or (labels[test] != UNTESTED).any():
            raise DataError(
                "this cv cannot be honoured in one pass: its test sets must not overlap, "
                "and each must train on all other rows. Use GridSearchCV with fastlin.Ridge"
            )
        labels[test] = fold
    return labels
