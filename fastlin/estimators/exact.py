"""`LinearRegression` and `Ridge`."""

from typing import Any, Self

from fastlin.errors import DataError
from fastlin.estimators.regressor import FitState, Regressor
from fastlin.model.objective import Objective, SumsOfSquares
from fastlin.moments import Moments
from fastlin.runtime.settings import Settings
from fastlin.solvers.dual import LEAST_COLUMNS, Dual
from fastlin.solvers.normal import NormalEquations, solve
from fastlin.sources.source import Source, require_rows
from fastlin.stats.conditioning import gather
from fastlin.stats.gram import Gram

NO_MOMENTS = (
    "this fit had more columns than rows, so it kept no moments. To add rows later, "
    "use partial_fit from the start"
)


class ExactRegressor(Regressor):
    """An estimator that solves the normal equations, and so knows its training error."""

    @property
    def r2_(self) -> Any:
        """R² on the training data, centred."""
        return self._per_target(self._training.r2)

    @property
    def rss_(self) -> Any:
        """The weighted sum of squared residuals on the training data."""
        return self._per_target(self._training.rss)

    @property
    def tss_(self) -> Any:
        """The weighted sum of squares of the target about its mean."""
        return self._per_target(self._training.tss)

    @property
    def rank_(self) -> int:
        """The number of independent terms, not counting the intercept."""
        solution = self._solution
        if solution.rank is None:
            assert solution.gram
            with self._settings():
                equations = NormalEquations(solution.gram, solution.objective)
                solution.rank = equations.rank(equations.factor(0.0))
        return solution.rank

    @property
    def moments_(self) -> Moments:
        """The moments of the training data. Updating them does not change this model."""
        state = self._fitted.state
        if not (gram := state if isinstance(state, Gram) else self._solution.gram):
            raise AttributeError(NO_MOMENTS)
        return Moments(n_jobs=self.n_jobs, progress=self.progress)._with(gram)

    @property
    def _training(self) -> SumsOfSquares:
        with Settings(self.n_jobs):
            training = self._solution.training
        assert training
        return training


class _OneAlpha(ExactRegressor):
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit from scratch, in one pass.

        Parameters
        ----------
        X : array-like, table, scan or Moments
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Not given with a scan or with moments, which bring their own.
        sample_weight : array-like of shape (n_samples,), optional
        """
        objective = self._own_objective()
        with self._settings():
            if isinstance(X, Moments):
                gram = self._given(X, y, sample_weight)
            else:
                source = self._open_to_fit(X, y, sample_weight)
                expansion = self._expansion()
                if expansion[0] == 1 and (fit := _fit_wide(source, objective)):
                    self._learnt = fit
                    return self
                gram = gather(source, *expansion)
            gram = require_rows(gram)
            self._learnt = FitState.of(gram, solve(gram, objective))
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, to the same answer as one `fit`. It solves when a result is asked for."""
        objective, before = self._own_objective(), self._learnt and self._learnt.state
        if self._learnt and not isinstance(before, Gram):
            raise DataError(NO_MOMENTS)
        assert before is None or isinstance(before, Gram)
        with self._settings():
            if isinstance(X, Moments):
                gram = self._given(X, y, sample_weight)
                gram = before + gram if before and gram else before or gram
            else:
                source = self._open_to_fit(X, y, sample_weight, resume=True)
                gram = gather(source, *self._expansion(), before)
        if gram:
            objective.by_alpha(gram.terms.n_targets)
            self._learnt = FitState.of(gram, objective)
        return self

    def _solve(self, gram: Gram, objective: Objective) -> Any:
        return solve(gram, objective)

    def _own_objective(self) -> Objective:
        return self._objective(getattr(self, "alpha", 0.0), getattr(self, "standardize", False))

    def _given(self, moments: Moments, y: Any, sample_weight: Any) -> Gram | None:
        if y is not None or sample_weight is not None:
            raise DataError(
                "moments bring their own target and weights, "
                "so y and sample_weight cannot be given too"
            )
        if (moments.degree, moments.interaction_only) != self._expansion():
            raise DataError(
                f"the moments have degree={moments.degree} and "
                f"interaction_only={moments.interaction_only}. "
                "Give the estimator the same, or lower theirs with moments.select(degree=...)"
            )
        return moments._learnt


class LinearRegression(_OneAlpha):
    """Least squares: minimises `sum(weight * (y - Xw - b)**2)`.

    If terms are linearly dependent, the result is the solution of least norm, with a `RankWarning`.

    Parameters
    ----------
    fit_intercept : bool
    degree : int
        Fit the terms of `PolynomialFeatures(degree, include_bias=False)`, without building them.
    interaction_only : bool
        Whether to leave out powers of a single feature.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.
    progress : "auto" or bool
        Whether to show a progress bar. "auto" does on long work, in a terminal or notebook.

    Examples
    --------
    >>> model = fastlin.LinearRegression(degree=2).fit([[0], [1], [2], [3]], [1, 6, 17, 34])
    >>> model.term_names_.tolist(), model.coef_, float(model.intercept_)
    (['x0', 'x0^2'], array([2., 3.]), 1.0)
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        degree: int = 1,
        interaction_only: bool = False,
        n_jobs: int | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.fit_intercept = fit_intercept
        self.degree = degree
        self.interaction_only = interaction_only
        self.n_jobs, self.progress = n_jobs, progress


class Ridge(_OneAlpha):
    """Ridge regression: minimises `sum(weight * (y - Xw - b)**2) + alpha * ||w||**2`.

    Parameters
    ----------
    alpha : float, or one for each target
    standardize : bool
        Penalise as if the features had been through `StandardScaler`. `coef_` stays in their own
        units.
    fit_intercept, degree, interaction_only, n_jobs, progress
        As for `LinearRegression`.

    Examples
    --------
    >>> model = fastlin.Ridge(alpha=2.0).fit([[-1], [0], [1]], [-2, 0, 2])
    >>> model.coef_, model.predict([[3]])
    (array([1.]), array([3.]))
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        standardize: bool = False,
        fit_intercept: bool = True,
        degree: int = 1,
        interaction_only: bool = False,
        n_jobs: int | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.alpha, self.standardize = alpha, standardize
        self.fit_intercept = fit_intercept
        self.degree = degree
        self.interaction_only = interaction_only
        self.n_jobs, self.progress = n_jobs, progress


def _fit_wide(source: Source, objective: Objective) -> FitState | None:
    """Return the fit through the dual, if the data is in memory and has more columns than rows."""
    n_rows, n_columns = source.shape if len(source.shape) == 2 else (0, 0)
    if not n_rows or n_columns <= max(n_rows, LEAST_COLUMNS):
        return None
    chunks = list(source)
    if chunks[0].categories or not (solution := (dual := Dual(chunks, objective)).solve()):
        return None
    return FitState(dual.terms, dual.n_rows, 0, None, solution)
