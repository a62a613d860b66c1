"""`RidgeCV`."""

from collections.abc import Callable, Iterable
from typing import Any

from numpy.typing import ArrayLike

from fastlin import parameters
from fastlin.estimators.cross_validated import CV, CrossValidated
from fastlin.kernels.jit import Floats
from fastlin.model.fitted import FittedModel
from fastlin.selection import dual
from fastlin.selection.grid import Grid
from fastlin.selection.k_fold import Round
from fastlin.selection.scoring import Scoring
from fastlin.sources.source import Source
from fastlin.typing import Categorical, HandleUnknown, Interactions, Progress, RandomState


class RidgeCV(CrossValidated):
    """Ridge regression with alpha, and optionally the degree, chosen by exact cross-validation.

    One pass over the data serves every fold, alpha and degree, and the final fit on all the rows.

    Parameters
    ----------
    alphas : array-like, optional
        By default, 100 values that span the data's own spectrum, or 40 with thousands of levels.
    cv : int, "loo", None, scikit-learn splitter or list of splits
        An integer assigns rows to folds at random, by position alone. "loo" and None are
        leave-one-out, which takes a second pass.
    scoring : str or callable, optional
        A regression scorer of scikit-learn, or its name. By default, the mean squared error.
    alpha_per_target : bool
        Whether each target chooses its own alpha.
    store_cv_results : bool
        With leave-one-out, make `cv_results_` scikit-learn's array of each row's errors.
    degree : int or list of int
    random_state : int, optional
    standardize : bool
        As for `Ridge`, with the scales of each training set.
    fit_intercept, interaction_only, categorical, interactions, handle_unknown, n_jobs, progress
        As for `LinearRegression`.
    gcv_mode
        scikit-learn's. It has no effect.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 200)
    >>> y = x**3 + np.random.default_rng(0).normal(0, 0.05, 200)
    >>> fastlin.RidgeCV(degree=[1, 2, 3]).fit(x[:, None], y).degree_
    3
    """

    alphas: ArrayLike | None
    scoring: str | Callable[..., float] | None
    alpha_per_target: bool
    store_cv_results: bool
    _cv_if_none = "loo"

    def __init__(
        self,
        alphas: ArrayLike | None = None,
        *,
        cv: CV = 5,
        scoring: str | Callable[..., float] | None = None,
        alpha_per_target: bool = False,
        store_cv_results: bool = False,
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
        gcv_mode: str | None = None,
    ) -> None:
        self._store(locals())

    @property
    def alphas_(self) -> Floats:
        """The alphas that were tried."""
        return self._search.alphas[0].copy()

    @property
    def best_score_(self) -> float | Floats:
        """The chosen fit's score. By default R², or with leave-one-out minus the squared error."""
        scores = self._search.best_score
        return float(scores[0]) if len(scores) == 1 else scores.copy()

    @property
    def _cv(self) -> Any:
        # scikit-learn's scripts leave `cv` out with this option, which only leave-one-out has.
        return "loo" if self.store_cv_results and self.cv == 5 else super()._cv

    def _grid(self) -> Grid:
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(f"scoring must be one name or callable, not {self.scoring!r}")
        scoring = Scoring(
            scorer=self.scoring,
            per_target=parameters.flag(self.alpha_per_target, "alpha_per_target"),
            stores_rows=parameters.flag(self.store_cv_results, "store_cv_results"),
        )
        if scoring.stores_rows and self._cv != "loo":
            raise ValueError("store_cv_results needs leave-one-out, so pass cv=None")
        if scoring.is_delegated:
            scoring.delegate()  # refuse an unknown name before the data is read
        return self._plain_grid(self.alphas)._replace(scoring=scoring)

    def _without_moments(
        self, source: Source, grid: Grid, rounds: Iterable[Round] | None
    ) -> FittedModel | None:
        is_possible = dual.suits(source, leaves_one_out=rounds is None) and not self.interactions
        return dual.cross_validate(source, grid, rounds) if is_possible else None
