"""`Lasso` and `ElasticNet`."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from fastlin import parameters
from fastlin.estimators.exact import ExactRegressor, FixedAlpha
from fastlin.kernels.jit import Floats
from fastlin.model.objective import Objective
from fastlin.moments import Moments
from fastlin.sources.schema import Schema
from fastlin.typing import (
    Categorical,
    Data,
    HandleUnknown,
    Interactions,
    Precompute,
    Progress,
    RandomState,
    Values,
)


class L1Regressor(ExactRegressor):
    """What the estimators with an L1 penalty share."""

    precompute: Precompute

    @property
    def coef_(self) -> Floats:
        """The coefficients in the user's units. For several targets, a row for each."""
        coef = super().coef_
        return coef[0] if coef.shape[:-1] == (1,) else coef

    @property
    def n_iter_(self) -> int:
        """The sweeps of coordinate descent and steps of the active-set method, for the last fit."""
        return self._model.n_iter or 0

    @property
    def dual_gap_(self) -> float | Floats:
        """How far the objective lies above that of its dual. It is only rounding."""
        assert self._model.dual_gap is not None
        return self._per_target(self._model.dual_gap)

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as SciPy's compressed rows, with a row for each target."""
        from scipy.sparse import csr_matrix

        return csr_matrix(np.atleast_2d(self.coef_))

    @property
    def _row_schema(self) -> Schema:
        schema = super()._row_schema  # scikit-learn's lasso takes one column of `y` as a vector
        return schema if len(schema.targets) > 1 else dataclasses.replace(schema, flat=True)

    def _solver(self) -> str:
        if isinstance(self.precompute, str):
            return parameters.choice(self.precompute, "precompute, if not a boolean,", ("auto",))
        return "cholesky" if np.ndim(self.precompute) or self.precompute else "working set"

    def _saved_parameters(self) -> dict[str, Any]:
        saved = super()._saved_parameters()
        return saved | {"precompute": True} if np.ndim(self.precompute) else saved


class ElasticNet(L1Regressor, FixedAlpha):
    """The elastic net, with scikit-learn's objective, solved to its exact optimum.

    It minimises `mean((y - Xw - b)**2) / 2 + alpha * l1_ratio * sum(abs(w))
    + alpha * (1 - l1_ratio) * ||w||**2 / 2`, where the mean is weighted.

    Parameters
    ----------
    alpha : float, or one for each target
    l1_ratio : float
        From 0, which is ridge, to 1, which is the lasso.
    standardize : bool
        Penalise as if the features had been through `StandardScaler`. `coef_` stays in their own
        units.
    precompute : "auto" or bool
        All reach the same optimum. True reads the data once, and keeps its moments. False reads it
        a few times, for the moments of a working set of columns, and keeps none. "auto" does that
        for too many terms, or for data in memory with over 512 columns or more columns than rows.
    fit_intercept, positive, degree, interaction_only, categorical, interactions
        As for `LinearRegression`.
    handle_unknown, n_jobs, progress
        As for `LinearRegression`.
    copy_X, max_iter, tol, selection, warm_start, random_state
        scikit-learn's. They have no effect, as `X` is never written and the fit is exact.

    Examples
    --------
    >>> X = [[-1, 1], [0, -2], [1, 1]]
    >>> fastlin.ElasticNet(alpha=2 / 3).fit(X, [-2, 0, 2]).coef_.round(12)
    array([1., 0.])
    """

    alpha: float | Sequence[float] | Floats
    l1_ratio: float
    standardize: bool

    def __init__(
        self,
        alpha: float | Sequence[float] | Floats = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        positive: bool = False,
        standardize: bool = False,
        precompute: Precompute = "auto",
        degree: int = 1,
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
        warm_start: bool = False,
        random_state: RandomState = None,
    ) -> None:
        self._store(locals())

    def fit(
        self,
        X: Data | Moments,
        y: Values | None = None,
        sample_weight: Values | None = None,
        check_input: bool = True,
    ) -> Self:
        """Fit from scratch, as `Ridge.fit` does. scikit-learn's `check_input` has no effect."""
        return super().fit(X, y, sample_weight)

    def _own_objective(self) -> Objective:
        l1_ratio = parameters.share(self.l1_ratio, "l1_ratio")
        return self._objective(self.alpha, self.standardize, self.positive, l1_ratio)


class Lasso(ElasticNet):
    """The lasso: minimises `mean((y - Xw - b)**2) / 2 + alpha * sum(abs(w))`, exactly.

    It takes the parameters of `ElasticNet`, except for `l1_ratio`, which is 1.

    Examples
    --------
    >>> X = [[-1, 1], [0, -2], [1, 1]]
    >>> fastlin.Lasso(alpha=1 / 3).fit(X, [-2, 0, 2.1]).coef_.round(12)
    array([1.55, 0.  ])
    """

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float | Sequence[float] | Floats = 1.0,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        standardize: bool = False,
        precompute: Precompute = "auto",
        degree: int = 1,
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
        warm_start: bool = False,
        random_state: RandomState = None,
    ) -> None:
        self._store(locals())
