"""`RidgeCV`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from fastlin import parameters
from fastlin.design.polynomial import TermSpec
from fastlin.errors import DataError
from fastlin.estimators.exact import ExactRegressor
from fastlin.estimators.fit_state import FitState
from fastlin.kernels.jit import Floats
from fastlin.model.fitted import FittedModel, Search
from fastlin.moments import Moments
from fastlin.selection.folds import MAX_FOLDS, Folds, accumulate_folds
from fastlin.selection.grid import Grid
from fastlin.selection.k_fold import k_fold
from fastlin.selection.leave_one_out import leave_one_out
from fastlin.selection.splitters import UNTESTED, Splitter, fold_labels
from fastlin.sources.chunk import Array
from fastlin.sources.source import require_rows
from fastlin.stats.gram import accumulate_gram
from fastlin.typing import (
    Categorical,
    Data,
    HandleUnknown,
    Interactions,
    Progress,
    RandomState,
    Values,
)


class RidgeCV(ExactRegressor):
    """Ridge regression with alpha, and optionally the degree, chosen by exact cross-validation.

    One pass over the data serves every fold, alpha and degree, and the final fit on all the rows.

    Parameters
    ----------
    alphas : array-like, optional
        By default, 100 values that span the data's own spectrum, or 40 with thousands of levels.
    cv : int, "loo", scikit-learn splitter or list of splits
        An integer assigns rows to folds at random, by position alone. "loo" takes a second pass.
    degree : int or list of int
    random_state : int, optional
    standardize : bool
        As for `Ridge`, with the scales of each training set.
    fit_intercept, interaction_only, categorical, interactions, handle_unknown, n_jobs, progress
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
        alphas: ArrayLike | None = None,
        *,
        cv: int | Literal["loo"] | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] = 5,
        standardize: bool = False,
        random_state: RandomState = 0,
        fit_intercept: bool = True,
        degree: int | Iterable[int] = 1,
        interaction_only: bool = False,
        categorical: Categorical = None,
        interactions: Interactions = (),
        handle_unknown: HandleUnknown = "auto",
        n_jobs: int | None = None,
        progress: Progress = "auto",
    ) -> None:
        self.alphas = alphas
        self.cv = cv
        self.standardize = standardize
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.degree = degree
        self.interaction_only = interaction_only
        self.categorical = categorical
        self.interactions = interactions
        self.handle_unknown = handle_unknown
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(
        self,
        X: Data,
        y: Values | None = None,
        sample_weight: Values | None = None,
        *,
        folds: Values | str | None = None,
    ) -> Self:
        """Fit from scratch. `folds` gives each row's fold, or names its column in a scan."""
        grid = self._grid(X)
        with self._settings():
            if folds is None and isinstance(self.cv, str) and self.cv == "loo":
                source = self._open_to_fit(self._spec(), X, y, sample_weight)
                source.require_passes("Leave-one-out")
                gram = require_rows(accumulate_gram(source, self._spec()))
                return self._keep(FitState(state=None, model=leave_one_out(source, gram, grid)))
            untested = None
            if folds is None and not np.isscalar(self.cv):
                folds = fold_labels(
                    self.cv, X, y, self._open_to_fit(self._spec(), X, y, sample_weight).n_rows
                )
                untested = UNTESTED
            state = require_rows(self._accumulate(X, y, sample_weight, folds, before=None))
            return self._keep(FitState(state=state, model=k_fold(state, grid, untested)))

    def partial_fit(
        self,
        X: Data,
        y: Values | None = None,
        sample_weight: Values | None = None,
        *,
        folds: Values | str | None = None,
    ) -> Self:
        """Add rows, to the same answer as one `fit`. It solves when a result is asked for."""
        grid = self._grid(X)
        before = self._learnt.state if self._learnt else None
        can_stream = folds is not None or isinstance(self.cv, int | np.integer)
        if not can_stream or (self._learnt and not before):
            raise DataError(
                "partial_fit needs an integer cv, or folds=. "
                "'loo' and splitters need all the rows at once"
            )
        assert isinstance(before, Folds | None)
        with self._settings():
            state = self._accumulate(X, y, sample_weight, folds, before)
        return self._keep(FitState(state=state, pending=grid)) if state else self

    @property
    def alpha_(self) -> float:
        """The chosen alpha."""
        return self._model.objective.penalty.alpha_of(0)

    @property
    def degree_(self) -> int:
        """The chosen degree."""
        return self._model.terms.spec.degree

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
        search = self._model.search
        assert search
        return search

    def _solve(self, state: Folds, problem: Grid) -> FittedModel:
        return k_fold(state, problem)

    def _degrees(self) -> tuple[int, ...]:
        degrees = tuple(map(parameters.degree, np.atleast_1d(self.degree).tolist()))
        if not degrees:
            raise ValueError("degree is empty")
        return degrees

    def _spec(self) -> TermSpec:
        return parameters.term_spec(max(self._degrees()), self.interaction_only, self.interactions)

    def _grid(self, X: Any) -> Grid:
        if isinstance(X, Moments):
            raise DataError(
                "cross-validation needs rows to make folds from, and Moments has none. "
                "See fastlin.ridge_path"
            )
        penalty, fit_intercept = self._objective(0.0, self.standardize)
        return Grid(
            degrees=self._degrees(),
            alphas=None if self.alphas is None else parameters.sizes(self.alphas, "alphas"),
            fit_intercept=fit_intercept,
            standardize=penalty.standardize,
        )

    def _accumulate(
        self, X: Any, y: Any, weight: Any, folds: Any, before: Folds | None
    ) -> Folds | None:
        n_random = 0
        if folds is None:
            n_random = parameters.count(self.cv, "cv, if not 'loo' or a splitter,", 2, MAX_FOLDS)
        source = self._open_to_fit(self._spec(), X, y, weight, folds, resume=before is not None)
        seed = parameters.seed(self.random_state)
        return accumulate_folds(source, self._spec(), n_random, seed, before)

    def _saved_parameters(self) -> dict[str, Any]:
        if np.isscalar(self.cv):
            return super()._saved_parameters()
        # A splitter is code, and splits are rows. The file keeps how many folds they made.
        state = self._fitted.state
        n_folds = len(state.grams) if isinstance(state, Folds) else 5
        return type(self)(**{**self.get_params(), "cv": n_folds})._saved_parameters()
