"""`LinearRegression` and `Ridge`."""

from collections.abc import Sequence
from typing import Any, Self

from fastlin import parameters
from fastlin.design.polynomial import TermSpec
from fastlin.errors import DataError
from fastlin.estimators.fit_state import FitState
from fastlin.estimators.regressor import Regressor
from fastlin.kernels.jit import Floats
from fastlin.model.fitted import FittedModel, SumsOfSquares
from fastlin.model.objective import Objective
from fastlin.moments import Moments
from fastlin.runtime.settings import Settings
from fastlin.solvers import normal, small
from fastlin.solvers.choose import fit_exactly, from_moments
from fastlin.sources.source import Source, merged, require_rows
from fastlin.stats.gram import Gram, accumulate_gram
from fastlin.typing import (
    Absorb,
    Categorical,
    Data,
    HandleUnknown,
    Interactions,
    Progress,
    RandomState,
    Values,
)

NO_MOMENTS = (
    "this model has no moments: it was saved with moments=False, or its fit did without them, as "
    "it may on wide data. To keep them, use partial_fit from the start"
)
LINEAR = TermSpec()
SCIKIT_LEARN_SOLVERS = "svd", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"  # which all mean "auto"


class ExactRegressor(Regressor):
    """An estimator that solves the normal equations, and so knows its training error."""

    @property
    def r2_(self) -> float | Floats:
        """R² on the training data, centred."""
        return self._per_target(self._sums_of_squares.r2)

    @property
    def rss_(self) -> float | Floats:
        """The weighted sum of squared residuals on the training data."""
        return self._per_target(self._sums_of_squares.rss)

    @property
    def tss_(self) -> float | Floats:
        """The weighted sum of squares of the target about its mean."""
        return self._per_target(self._sums_of_squares.tss)

    @property
    def rank_(self) -> int:
        """The number of independent terms, not counting the intercept."""
        if self._model.rank is None and not self._model.gram:
            raise AttributeError(NO_MOMENTS)
        with Settings(self.n_jobs):
            return normal.rank_of(self._model)

    @property
    def moments_(self) -> Moments:
        """The moments of the training data. Updating them does not change this model."""
        state = self._fitted.state
        gram = state if isinstance(state, Gram) else self._model.gram
        if not gram:
            raise AttributeError(NO_MOMENTS)
        return Moments(n_jobs=self.n_jobs, progress=self.progress)._with(gram)

    @property
    def _sums_of_squares(self) -> SumsOfSquares:
        with Settings(self.n_jobs):
            sums = self._model.sums_of_squares
        assert sums
        return sums

    def _given(self, moments: Moments, y: Any, sample_weight: Any) -> Gram | None:
        if y is not None or sample_weight is not None:
            raise DataError(
                "moments bring their own target and weights, "
                "so y and sample_weight cannot be given too"
            )
        if moments._spec != self._spec():
            raise DataError(
                f"the moments have {moments._spec}. "
                "Give the estimator the same, or lower theirs with moments.select(degree=...)"
            )
        return moments._learnt


class FixedAlpha(ExactRegressor):
    """One that is told its penalty."""

    positive: bool

    def fit(
        self, X: Data | Moments, y: Values | None = None, sample_weight: Values | None = None
    ) -> Self:
        """Fit from scratch.

        Parameters
        ----------
        X : array-like, sparse matrix, table, scan or Moments
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Not given with a scan or with moments, which bring their own.
        sample_weight : array-like of shape (n_samples,), optional
        """
        objective = self._own_objective()
        solver = self._solver()
        spec = self._spec()
        settings = self._settings()

        def opened() -> Source:
            return self._open_to_fit(spec, X, y, sample_weight)

        gram = model = None
        if spec == LINEAR and self.categorical is None and solver in ("auto", "cholesky"):
            gram, model = small.fit(X, y, sample_weight, objective, opened)
        if not model:
            with settings:
                if isinstance(X, Moments):
                    gram = require_rows(self._given(X, y, sample_weight))
                if gram:
                    model = from_moments(gram, objective)
                else:
                    model = fit_exactly(opened(), spec, objective, solver)
        return self._keep(FitState(state=model.gram, model=model))

    def partial_fit(
        self, X: Data | Moments, y: Values | None = None, sample_weight: Values | None = None
    ) -> Self:
        """Add rows, to the same answer as one `fit`. It solves when a result is asked for."""
        objective = self._own_objective()
        before = self._learnt.state if self._learnt else None
        if self._learnt and not before:
            raise DataError(NO_MOMENTS)
        assert isinstance(before, Gram | None)
        with self._settings():
            if isinstance(X, Moments):
                gram = merged(before, self._given(X, y, sample_weight))
            else:
                source = self._open_to_fit(self._spec(), X, y, sample_weight, resume=True)
                gram = accumulate_gram(source, self._spec(), before)
        if not gram:
            return self
        objective.penalty.require_count(gram.terms.n_targets)
        return self._keep(FitState(state=gram, pending=objective))

    def _solve(self, state: Gram, problem: Objective) -> FittedModel:
        return from_moments(state, problem)

    def _own_objective(self) -> Objective:
        return self._objective(alpha=0.0, standardize=False, positive=self.positive)

    def _solver(self) -> str:
        return "auto"


class LinearRegression(FixedAlpha):
    """Least squares: minimises `sum(weight * (y - Xw - b)**2)`.

    If terms are linearly dependent, the result is the solution of least norm, with a `RankWarning`.

    Parameters
    ----------
    fit_intercept : bool
    positive : bool
        Whether to keep every coefficient but the intercept at zero or above.
    degree : int
        Fit the terms of `PolynomialFeatures(degree, include_bias=False)`, without building them.
    interaction_only : bool
        Whether to leave out powers of a single feature.
    categorical : list of str, or dict, optional
        Columns of a table to encode as indicators, as in `scan`.
    interactions : list of pairs of str
        Products of columns to add as terms. Either column may be numeric or categorical.
    absorb : list, optional
        Fixed effects to partial out: a column's name, or a tuple for a combination of columns.
    handle_unknown : {"auto", "ignore", "error"}
        For a level that the fit never saw. "ignore" gives it no effect, and "error" refuses it.
        "auto" ignores it with a warning if the fit is penalised, and otherwise refuses it.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.
    progress : "auto" or bool
        Whether to show a progress bar. "auto" does on long work, in a terminal or notebook.
    copy_X, tol
        scikit-learn's. They have no effect, as `X` is never written and the fit is exact.

    Examples
    --------
    >>> model = fastlin.LinearRegression(degree=2).fit([[0], [1], [2], [3]], [1, 6, 17, 34])
    >>> model.term_names_.tolist(), model.coef_, float(model.intercept_)
    (['x0', 'x0^2'], array([2., 3.]), 1.0)
    >>> import pandas as pd
    >>> X = pd.DataFrame({"price": [1, 2, 1, 3], "shop": ["a", "a", "b", "b"]})
    >>> model = fastlin.LinearRegression(absorb="shop").fit(X, [9, 7, 19, 15])
    >>> model.coef_, model.effects_
    (array([-2.]), {'shop': {'a': -5.0, 'b': 5.0}})
    """

    absorb: Absorb

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        degree: int = 1,
        interaction_only: bool = False,
        categorical: Categorical = None,
        interactions: Interactions = (),
        absorb: Absorb = None,
        handle_unknown: HandleUnknown = "auto",
        n_jobs: int | None = None,
        progress: Progress = "auto",
        copy_X: bool = True,
        tol: float = 1e-6,
    ) -> None:
        self._store(locals())

    @property
    def effects_(self) -> dict[Any, dict[Any, Any]]:
        """For each fixed effect, a dict from its levels to their effects."""
        return self._absorbing("effects_").effects

    @property
    def within_r2_(self) -> float | Floats:
        """R² on the training data, once the fixed effects are partialled out."""
        return self._per_target(self._absorbing("within_r2_").within_r2)

    def _absorbing(self, attribute: str) -> FittedModel:
        if not self._model.terms.absorbed:
            raise AttributeError(f"{attribute} is set only by a fit with absorb")
        return self._model

    def _spec(self) -> TermSpec:
        absorb = () if self.absorb is None else self.absorb
        return parameters.term_spec(self.degree, self.interaction_only, self.interactions, absorb)


class Ridge(FixedAlpha):
    """Ridge regression: minimises `sum(weight * (y - Xw - b)**2) + alpha * ||w||**2`.

    Parameters
    ----------
    alpha : float, or one for each target
    standardize : bool
        Penalise as if the features had been through `StandardScaler`. `coef_` stays in their own
        units.
    solver : {"auto", "cholesky", "cg"}
        All reach the same optimum. "cholesky" reads the data once, and keeps its moments. "cg" is
        conjugate gradients, which read it a few times, keep no moments, and are quicker on hundreds
        of columns or more. "auto" takes them only for too many terms, or thousands of sparse ones.
    fit_intercept, positive, degree, interaction_only, categorical, interactions
        As for `LinearRegression`.
    handle_unknown, n_jobs, progress
        As for `LinearRegression`.
    copy_X, max_iter, tol, random_state
        scikit-learn's. They have no effect, as `X` is never written and the fit is exact.

    Examples
    --------
    >>> model = fastlin.Ridge(alpha=2.0).fit([[-1], [0], [1]], [-2, 0, 2])
    >>> model.coef_, model.predict([[3]])
    (array([1.]), array([3.]))
    """

    alpha: float | Sequence[float] | Floats
    standardize: bool
    solver: str

    def __init__(
        self,
        alpha: float | Sequence[float] | Floats = 1.0,
        *,
        standardize: bool = False,
        solver: str = "auto",
        fit_intercept: bool = True,
        positive: bool = False,
        degree: int = 1,
        interaction_only: bool = False,
        categorical: Categorical = None,
        interactions: Interactions = (),
        handle_unknown: HandleUnknown = "auto",
        n_jobs: int | None = None,
        progress: Progress = "auto",
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        random_state: RandomState = None,
    ) -> None:
        self._store(locals())

    @property
    def n_iter_(self) -> int | None:
        """The reads by conjugate gradients, the steps of a positive fit, or else None."""
        return self._model.n_iter

    @property
    def solver_(self) -> str:
        """The solver that was taken: "cholesky", "cg" or, for a positive fit, "cd"."""
        if self._model.objective.positive:
            return "cd"
        return "cg" if self.n_iter_ else "cholesky"

    def _own_objective(self) -> Objective:
        return self._objective(self.alpha, self.standardize, self.positive)

    def _solver(self) -> str:
        if isinstance(self.solver, str) and self.solver in SCIKIT_LEARN_SOLVERS:
            return "auto"
        return parameters.choice(self.solver, "solver", ("auto", "cholesky", "cg"))
