"""`RidgeCV`."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from fastlin import parameters
from fastlin.errors import DataError
from fastlin.estimators.exact import ExactRegressor
from fastlin.estimators.regressor import FitState
from fastlin.kernels.jit import Floats, Ints
from fastlin.model.objective import Search
from fastlin.moments import Moments
from fastlin.selection.folds import MAX_FOLDS, Folds, gather_folds
from fastlin.selection.k_fold import Grid, k_fold
from fastlin.selection.leave_one_out import leave_one_out
from fastlin.sources.chunk import Array
from fastlin.sources.source import require_rows
from fastlin.stats.conditioning import gather


class RidgeCV(ExactRegressor):
    """Ridge regression with alpha, and optionally the degree, chosen by exact cross-validation.

    One pass over the data serves every fold, alpha and degree, and the final fit on all the rows.

    Parameters
    ----------
    alphas : array-like, optional
        By default, 100 values that span the data's own spectrum.
    cv : int, "loo", scikit-learn splitter or list of splits
        An integer assigns rows to folds at random, by position alone. "loo" takes a second pass.
    degree : int or list of int
    random_state : int, optional
    standardize : bool
        As for `Ridge`, with the scales of each training set.
    fit_intercept, interaction_only, n_jobs, progress
        As for `LinearRegression`.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 200)
    >>> y = x**3 + np.random.default_rng(0).normal(0, 0.05, 200)
    >>> fastlin.RidgeCV(degree=[1, 2, 3]).fit(x[:, None], y).degree_
    3
    """

    def __init__(
        self,
        alphas: Any = None,
        *,
        cv: Any = 5,
        standardize: bool = False,
        random_state: Any = 0,
        fit_intercept: bool = True,
        degree: int | Iterable[int] = 1,
        interaction_only: bool = False,
        n_jobs: int | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.alphas = alphas
        self.cv = cv
        self.standardize = standardize
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.degree = degree
        self.interaction_only = interaction_only
        self.n_jobs, self.progress = n_jobs, progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, folds: Any = None) -> Self:
        """Fit from scratch. `folds` gives each row's fold, or names its column in a scan."""
        grid, untested = self._grid(X), None
        with self._settings():
            if folds is None and isinstance(self.cv, str) and self.cv == "loo":
                source = self._open_to_fit(X, y, sample_weight)
                source.require_passes("cv='loo'")
                gram = require_rows(gather(source, max(grid.degrees), self._interaction_only()))
                solution = leave_one_out(source, gram, grid)
                self._learnt = FitState(gram.terms, gram.n_rows, gram.n_dropped, None, solution)
                return self
            if folds is None and not np.isscalar(self.cv):
                folds = _labels(self.cv, X, y, self._open_to_fit(X, y, sample_weight).n_rows)
                untested = -1
            state = require_rows(self._gather(X, y, sample_weight, folds, grid, None))
            self._learnt = FitState.of(state, k_fold(state, grid, untested))
        return self

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, folds: Any = None
    ) -> Self:
        """Add rows, to the same answer as one `fit`. It solves when a result is asked for."""
        grid, before = self._grid(X), self._learnt and self._learnt.state
        streams = folds is not None or isinstance(self.cv, int | np.integer)
        if not streams or (self._learnt and not before):
            raise DataError(
                "partial_fit needs an integer cv, or folds=. "
                "'loo' and splitters need all the rows at once"
            )
        assert before is None or isinstance(before, Folds)
        with self._settings():
            if state := self._gather(X, y, sample_weight, folds, grid, before):
                self._learnt = FitState.of(state, grid)
        return self

    @property
    def alpha_(self) -> float:
        """The chosen alpha."""
        return self._solution.objective.alpha[0]

    @property
    def degree_(self) -> int:
        """The chosen degree."""
        return self._solution.linear.terms.degree

    @property
    def alphas_(self) -> Floats:
        """The alphas that were tried."""
        return self._search.alphas.copy()

    @property
    def cv_results_(self) -> dict[str, Array]:
        """Columns `degree`, `alpha`, `mse` and `mse_std`: the mean and spread over the folds."""
        degrees, alphas, mse, mse_std = self._search
        return {
            "degree": degrees.repeat(len(alphas)),
            "alpha": np.tile(alphas, len(degrees)),
            "mse": mse.flatten(),
            "mse_std": mse_std.flatten(),
        }

    @property
    def _search(self) -> Search:
        search = self._solution.search
        assert search
        return search

    _solve = staticmethod(k_fold)

    def _grid(self, X: Any) -> Grid:
        if isinstance(X, Moments):
            raise DataError(
                "cross-validation needs rows to make folds from, and Moments has none. "
                "See fastlin.ridge_path"
            )
        degrees = tuple(map(parameters.degree, np.atleast_1d(self.degree).tolist()))
        if not degrees:
            raise ValueError("degree is empty")
        alphas = None if self.alphas is None else parameters.sizes(self.alphas, "alphas")
        return Grid(degrees, alphas, *self._objective(0.0, self.standardize)[1:])

    def _gather(
        self, X: Any, y: Any, weight: Any, folds: Any, grid: Grid, before: Folds | None
    ) -> Folds | None:
        n_random = 0
        if folds is None:
            n_random = parameters.count(self.cv, "cv, if not 'loo' or a splitter,", 2, MAX_FOLDS)
        source = self._open_to_fit(X, y, weight, folds, resume=before is not None)
        expansion = max(grid.degrees), self._interaction_only()
        seed = parameters.seed(self.random_state)
        return gather_folds(source, *expansion, n_random, seed, before)

    def _saved_parameters(self) -> dict[str, Any]:
        if np.isscalar(self.cv):
            return super()._saved_parameters()
        # A splitter is code, and splits are rows. The file keeps how many folds they made.
        state = self._fitted.state
        n_folds = len(state.grams) if isinstance(state, Folds) else 5
        return type(self)(**{**self.get_params(), "cv": n_folds})._saved_parameters()


def _labels(cv: Any, X: Any, y: Any, n_rows: int | None) -> Ints:
    """Return each row's fold from a splitter or a list of splits, and -1 for rows never tested."""
    if n_rows is None:
        raise DataError(
            "a splitter needs the rows in memory. With a scan or Dask, give an integer cv or folds="
        )
    if not hasattr(cv, "split") and not isinstance(cv, Iterable):
        raise ValueError(
            f"cv must be an integer, 'loo', a splitter or a list of splits, not {cv!r}"
        )
    labels = np.full(n_rows, -1)
    for fold, (train, test) in enumerate(cv.split(X, y) if hasattr(cv, "split") else cv):
        uses, rows = np.zeros(n_rows, np.int64), np.arange(n_rows)
        for part in filter(len, (train, test)):
            np.add.at(uses, rows[np.asarray(part)], 1)
        if (uses != 1).any() or (labels[test] >= 0).any():
            raise DataError(
                "this cv cannot be honoured in one pass: its test sets must not overlap, "
                "and each must train on all other rows. Use GridSearchCV with fastlin.Ridge"
            )
        labels[test] = fold
    return labels
