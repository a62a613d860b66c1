"""What the estimators that choose their own penalty share."""

import abc
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from fastlin import parameters
from fastlin.design.polynomial import TermSpec
from fastlin.errors import DataError, TooManyTermsError
from fastlin.estimators.exact import NO_MOMENTS, ExactRegressor
from fastlin.estimators.fit_state import FitState
from fastlin.kernels.jit import Floats
from fastlin.model.fitted import FittedModel, Search
from fastlin.moments import Moments
from fastlin.selection import k_fold
from fastlin.selection.folds import MAX_FOLDS, Folds, accumulate_folds
from fastlin.selection.grid import Grid
from fastlin.selection.k_fold import Round
from fastlin.selection.leave_one_out import leave_one_out
from fastlin.selection.splitters import Splitter, cells_of
from fastlin.selection.subsets import Dealing
from fastlin.solvers.choose import is_wide
from fastlin.sources.chunk import Array
from fastlin.sources.source import Source, require_rows
from fastlin.stats.gram import accumulate_gram
from fastlin.typing import Data, RandomState, Values

type CV = int | Literal["loo"] | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] | None
SCORING_OF_MOMENTS = "from moments, scoring must be a squared error, 'r2' or 'explained_variance'"


class CrossValidated(ExactRegressor):
    """An estimator that tries a grid on held-out rows, and fits the best to all of them."""

    cv: CV
    standardize: bool
    random_state: RandomState
    _cv_if_none: int | str

    def fit(
        self,
        X: Data | Sequence[Moments],
        y: Values | None = None,
        sample_weight: Values | None = None,
        *,
        folds: Values | str | None = None,
        groups: Values | None = None,
    ) -> Self:
        """Fit from scratch.

        Parameters
        ----------
        X : array-like, sparse matrix, table, scan, or a list with each fold's Moments
        y, sample_weight : array-like, optional
        folds : array-like or str, optional
            Each row's fold, or the name of that column. It overrides `cv`.
        groups : array-like, optional
            For a splitter such as `GroupKFold`.
        """
        grid = self._checked_grid(X)
        cv = list(self._cv) if isinstance(self._cv, Iterator) else self._cv  # it may be read twice
        has_splits = folds is None and not np.isscalar(cv)
        if groups is not None and not (has_splits and hasattr(cv, "split")):
            raise DataError(
                "groups is for a splitter, such as cv=GroupKFold(5). "
                "To leave each group out in turn, pass it as folds="
            )

        def opened(labels: Any) -> Source:
            return self._open_to_fit(self._spec(), X, y, sample_weight, labels)

        def rounds() -> Iterator[Round]:
            if has_splits:
                for cells, splits in cells_of(cv, X, y, groups, source.n_rows):
                    yield Round(range(cells.max() + 1), splits, Dealing(opened(cells)))
            else:
                dealing = self._dealing(source, folds)
                yield Round.of_folds(dealing.labels(), source.n_read or 0, dealing)

        def by_moments() -> FitState:
            if has_splits:
                found = ((self._folds_of(each.dealing), each) for each in rounds())
                return FitState(state=None, model=k_fold.on_moments(found, grid))
            dealing = self._dealing(source, folds)
            state = self._folds_of(dealing)
            return FitState(state=state, model=k_fold.k_fold(state, grid, dealing))

        with self._settings():
            if isinstance(X, list | tuple) and X and all(isinstance(each, Moments) for each in X):
                return self._keep(self._by_given_folds(X, y, sample_weight, grid))
            source = opened(folds)
            if folds is None and not has_splits and cv == "loo" and not grid.l1_ratios:
                return self._keep(self._by_leaving_one_out(source, grid))
            if grid.scoring.needs_rows:
                source.require_passes("This scoring")
            if not (is_wide(source) and (model := self._without_moments(source, grid, rounds()))):
                try:
                    return self._keep(by_moments())
                except TooManyTermsError:
                    if source.once or not (model := self._without_moments(source, grid, rounds())):
                        raise
            return self._keep(FitState(state=None, model=model))

    def partial_fit(
        self,
        X: Data,
        y: Values | None = None,
        sample_weight: Values | None = None,
        *,
        folds: Values | str | None = None,
    ) -> Self:
        """Add rows, to the same answer as one `fit`. It solves when a result is asked for."""
        grid = self._checked_grid(X)
        before = self._learnt.state if self._learnt else None
        can_stream = folds is not None or isinstance(self._cv, int | np.integer)
        if self._learnt and not self._learnt.state and not self._model.gram:
            raise DataError(NO_MOMENTS)
        if not can_stream or (self._learnt and not before):
            raise DataError(
                "partial_fit needs an integer cv, or folds=. "
                "'loo' and splitters need all the rows at once"
            )
        if grid.scoring.needs_rows:
            raise DataError(SCORING_OF_MOMENTS)
        assert isinstance(before, Folds | None)
        with self._settings():
            source = self._open_to_fit(self._spec(), X, y, sample_weight, folds, resume=True)
            _, n_random, seed = self._dealing(source, folds)
            state = accumulate_folds(source, self._spec(), n_random, seed, before)
        return self._keep(FitState(state=state, pending=grid)) if state else self

    @property
    def alpha_(self) -> float | Floats:
        """The chosen alpha, or one for each target if each has its own."""
        alphas = self._model.objective.penalty.alpha
        return alphas[0] if len(alphas) == 1 else np.array(alphas)

    @property
    def degree_(self) -> int:
        """The chosen degree."""
        return self._model.terms.spec.degree

    @property
    def cv_results_(self) -> Any:
        """A dict of columns, with each candidate's `mse` and `mse_std` over the folds."""
        search = self._search
        if search.row_errors is not None:
            return self._per_row(search.row_errors).copy()
        by_row = {"degree": search.degrees, "l1_ratio": search.l1_ratios}
        by_cell = {
            "alpha": search.alphas,
            "mse": search.mse,
            "mse_std": search.mse_std,
            "score": search.scores,
        }
        n_alphas = search.alphas.shape[1]
        columns: dict[str, Array] = {
            name: each.repeat(n_alphas) for name, each in by_row.items() if each is not None
        }
        return columns | {
            name: each.flatten() for name, each in by_cell.items() if each is not None
        }

    @abc.abstractmethod
    def _grid(self) -> Grid:
        """Return the candidates that the parameters ask for."""

    @abc.abstractmethod
    def _without_moments(
        self, source: Source, grid: Grid, rounds: Iterable[Round] | None
    ) -> FittedModel | None:
        """Cross-validate on some splits, or by leave-one-out, if the rows alone allow that."""

    @property
    def _cv(self) -> Any:
        return self._cv_if_none if self.cv is None else self.cv

    @property
    def _search(self) -> Search:
        search = self._model.search
        assert search
        return search

    def _solve(self, state: Folds, problem: Grid) -> FittedModel:
        return k_fold.k_fold(state, problem)

    def _degrees(self) -> tuple[int, ...]:
        degrees = tuple(map(parameters.degree, np.atleast_1d(self.degree).tolist()))
        if not degrees:
            raise ValueError("degree is empty")
        return degrees

    def _spec(self) -> TermSpec:
        return parameters.term_spec(max(self._degrees()), self.interaction_only, self.interactions)

    def _checked_grid(self, X: Any) -> Grid:
        if isinstance(X, Moments):
            raise DataError(
                "cross-validation needs rows to make folds from, and Moments has none. "
                "Pass a list with the Moments of each fold, or see fastlin.ridge_path"
            )
        return self._grid()

    def _plain_grid(self, alphas: Any) -> Grid:
        objective = self._objective(0.0, self.standardize)
        return Grid(
            degrees=self._degrees(),
            alphas=None if alphas is None else parameters.sizes(alphas, "alphas"),
            fit_intercept=objective.fit_intercept,
            standardize=objective.penalty.standardize,
        )

    def _dealing(self, source: Source, folds: Any) -> Dealing:
        n_random = 0
        if folds is None:
            others = "'loo' or a splitter" if self._cv_if_none == "loo" else "a splitter"
            n_random = parameters.count(self._cv, f"cv, if not {others},", 2, MAX_FOLDS)
        seed = parameters.seed(self.random_state)
        return Dealing(source, n_random, seed)

    def _folds_of(self, dealing: Dealing | None) -> Folds:
        assert dealing
        source, n_random, seed = dealing
        return require_rows(accumulate_folds(source, self._spec(), n_random, seed, None))

    def _by_leaving_one_out(self, source: Source, grid: Grid) -> FitState:
        source.require_passes("Leave-one-out")
        if not (model := self._without_moments(source, grid, None)):
            model = leave_one_out(source, require_rows(accumulate_gram(source, self._spec())), grid)
        return FitState(state=None, model=model)

    def _by_given_folds(
        self, moments: Sequence[Moments], y: Any, weight: Any, grid: Grid
    ) -> FitState:
        if grid.scoring.needs_rows:
            raise DataError(SCORING_OF_MOMENTS)
        grams = [require_rows(self._given(each, y, weight)) for each in moments]
        state = Folds.of(grams)
        return FitState(state=state, model=k_fold.k_fold(state, grid))

    def _saved_parameters(self) -> dict[str, Any]:
        if self.cv is None or np.isscalar(self.cv):
            return super()._saved_parameters()
        # A splitter is code, and splits are rows. The file keeps how many there were.
        fold_mse = self._search.fold_mse
        n_folds = 5 if fold_mse is None else max(2, fold_mse.shape[2])
        return type(self)(**{**self.get_params(), "cv": n_folds})._saved_parameters()
