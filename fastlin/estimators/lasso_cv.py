"""`LassoCV` and `ElasticNetCV`."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastlin import parameters
from fastlin.estimators.cross_validated import CV, CrossValidated
from fastlin.estimators.lasso import L1Regressor
from fastlin.kernels.jit import Floats
from fastlin.model.fitted import FittedModel
from fastlin.selection.grid import Grid
from fastlin.selection.k_fold import Round, on_rows
from fastlin.sources.source import Source
from fastlin.typing import (
    Categorical,
    HandleUnknown,
    Interactions,
    Precompute,
    Progress,
    RandomState,
)


class ElasticNetCV(L1Regressor, CrossValidated):
    """The elastic net with alpha, and optionally `l1_ratio` and the degree, cross-validated.

    One pass over the data serves every fold and candidate, and the final fit on all the rows.

    Parameters
    ----------
    l1_ratio : float or list of float
    eps : float
        The smallest alpha of the default grid, as a share of the least that leaves only zeros.
    alphas : int or array-like
        The alphas, or how many to space evenly on a log scale.
    n_alphas : int, optional
        That number, under its name before scikit-learn 1.7.
    cv : int, scikit-learn splitter or list of splits, optional
        An integer assigns rows to folds at random, by position alone. None is 5.
    degree : int or list of int
    random_state : int, optional
    precompute : "auto" or bool
        Unless it is True, a working set stands in for the moments if there are too many terms, or
        more columns than rows.
    standardize : bool
        As for `ElasticNet`, with the scales of each training set.
    fit_intercept, positive, interaction_only, categorical, interactions
        As for `LinearRegression`.
    handle_unknown, n_jobs, progress
        As for `LinearRegression`.
    copy_X, max_iter, tol, selection, verbose
        scikit-learn's. They have no effect, as `X` is never written and each fit is exact.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 30))
    >>> model = fastlin.ElasticNetCV(l1_ratio=[0.1, 1]).fit(X, X[:, 0] + rng.normal(size=100))
    >>> model.l1_ratio_, model.mse_path_.shape
    (1.0, (2, 100, 5))
    """

    l1_ratio: float | Sequence[float]
    eps: float
    alphas: int | ArrayLike | None
    n_alphas: int | None
    positive: bool
    _cv_if_none = 5

    def __init__(
        self,
        *,
        l1_ratio: float | Sequence[float] = 0.5,
        eps: float = 1e-3,
        alphas: int | ArrayLike | None = 100,
        n_alphas: int | None = None,
        cv: CV = None,
        random_state: RandomState = 0,
        fit_intercept: bool = True,
        positive: bool = False,
        standardize: bool = False,
        precompute: Precompute = "auto",
        degree: int | Iterable[int] = 1,
        interaction_only: bool = False,
        categorical: Categorical = None,
        interactions: Interactions = (),
        handle_unknown: HandleUnknown = "auto",
        n_jobs: int | None = None,
        progress: Progress = "auto",
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        selection: str = "cyclic",
        verbose: bool | int = False,
    ) -> None:
        self._store(locals())

    @property
    def l1_ratio_(self) -> float:
        """The chosen `l1_ratio`."""
        assert self._model.objective.penalty.l1_ratio is not None
        return self._model.objective.penalty.l1_ratio

    @property
    def alphas_(self) -> Floats:
        """The alphas that were tried. If they differ, a row for each degree and `l1_ratio`."""
        alphas = self._search.alphas
        return (alphas[0] if (alphas == alphas[0]).all() else alphas).copy()

    @property
    def mse_path_(self) -> Floats:
        """The test errors, by degree and `l1_ratio`, alpha and fold. Axes of one are left out."""
        assert self._search.fold_mse is not None
        return self._search.fold_mse.squeeze().copy()

    def _grid(self) -> Grid:
        count = self.alphas if isinstance(self.alphas, int | np.integer) else None
        grid = self._plain_grid(self.alphas if count is None else None)
        if self.n_alphas is not None:
            count = self.n_alphas
        ratios = tuple(
            parameters.share(each, "l1_ratio") for each in np.ravel(self.l1_ratio).tolist()
        )
        if not ratios or not parameters.size(self.eps, "eps"):
            raise ValueError("eps must be positive" if ratios else "l1_ratio is empty")
        return grid._replace(
            l1_ratios=ratios,
            positive=parameters.flag(self.positive, "positive"),
            n_alphas=grid.n_alphas if count is None else parameters.count(count, "alphas"),
            eps=float(self.eps),
        )

    def _without_moments(
        self, source: Source, grid: Grid, rounds: Iterable[Round] | None
    ) -> FittedModel | None:
        assert rounds is not None
        return None if self._solver() == "cholesky" else on_rows(source, self._spec(), rounds, grid)


class LassoCV(ElasticNetCV):
    """The lasso with alpha, and optionally the degree, chosen by cross-validation.

    It takes the parameters of `ElasticNetCV`, except for `l1_ratio`, which is 1.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 30))
    >>> model = fastlin.LassoCV().fit(X, 3 * X[:, 7] + rng.normal(size=100))
    >>> int(model.coef_.argmax()), bool(np.count_nonzero(model.coef_) < 10)
    (7, True)
    """

    l1_ratio = 1.0

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: int | ArrayLike | None = 100,
        n_alphas: int | None = None,
        cv: CV = None,
        random_state: RandomState = 0,
        fit_intercept: bool = True,
        positive: bool = False,
        standardize: bool = False,
        precompute: Precompute = "auto",
        degree: int | Iterable[int] = 1,
        interaction_only: bool = False,
        categorical: Categorical = None,
        interactions: Interactions = (),
        handle_unknown: HandleUnknown = "auto",
        n_jobs: int | None = None,
        progress: Progress = "auto",
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        selection: str = "cyclic",
        verbose: bool | int = False,
    ) -> None:
        self._store(locals())
