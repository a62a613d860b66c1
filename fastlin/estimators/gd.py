"""`GDRegressor`."""

from typing import Any, Self

import numpy as np

from fastlin import parameters
from fastlin.errors import DataError
from fastlin.estimators.regressor import FitState, Regressor
from fastlin.kernels.jit import Floats
from fastlin.moments import Moments
from fastlin.solvers.descent import epochs as descent
from fastlin.solvers.descent.batches import Batching
from fastlin.solvers.descent.epochs import Plan
from fastlin.solvers.descent.state import Descent

BATCH_SIZE = 32


class GDRegressor(Regressor):
    """Mini-batch gradient descent to `Ridge`'s optimum, with no terms x terms matrix.

    Parameters
    ----------
    alpha : float
    batch_size : int or "auto"
        "auto" is 32 rows.
    learning_rate : float or "auto"
        "auto" needs no scaling or tuning. A number is the textbook rule on the user's own columns:
        `w -= learning_rate * (X_B.T @ (X_B @ w + b - y_B) / len(B) + alpha * w / n)`.
    max_epochs : int
    tol : float
        Stop when three epochs together change the objective by less than this share, and with
        "auto" when the gradient has vanished too. 0 never stops early.
    shuffle : bool
    random_state : int, optional
    standardize : bool
        As for `Ridge`. With a numeric learning rate, the steps are taken on the standardised
        columns.
    fit_intercept, degree, interaction_only, n_jobs, progress
        As for `LinearRegression`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 2)) * [1e-3, 1e3]
    >>> model = fastlin.GDRegressor().fit(X, X @ [500, 0.25] + 1)
    >>> model.coef_.round(6).tolist(), model.converged_
    ([500.0, 0.25], True)
    """

    def __init__(
        self,
        alpha: float = 0.0,
        *,
        standardize: bool = False,
        batch_size: int | str = "auto",
        learning_rate: float | str = "auto",
        max_epochs: int = 200,
        tol: float = 1e-10,
        shuffle: bool = True,
        random_state: Any = 0,
        fit_intercept: bool = True,
        degree: int = 1,
        interaction_only: bool = False,
        n_jobs: int | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.alpha = alpha
        self.standardize = standardize
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.max_epochs = max_epochs
        self.tol = tol
        self.shuffle = shuffle
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.degree = degree
        self.interaction_only = interaction_only
        self.n_jobs, self.progress = n_jobs, progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Run epochs from zero, over arrays, a table or a scan, until the objective settles."""
        plan, source = self._plan(X), self._open_to_fit(X, y, sample_weight)
        n_rows = source.n_rows if sample_weight is None else None
        with self._settings():
            state, training = descent.descend(source, plan, n_rows)
        solution = descent.solution_of(state, plan.objective)
        solution.measured, self._learnt = training, FitState.of(state, solution)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over these rows. On a stationary stream, the model tends to the optimum."""
        plan, source = self._plan(X), self._open_to_fit(X, y, sample_weight, resume=True)
        with self._settings():
            state = descent.resume(source, plan, self._descent if self._learnt else None)
        if state:
            self._learnt = FitState.of(state, plan.objective)
        return self

    @property
    def loss_curve_(self) -> Floats:
        """The objective after each epoch. For `partial_fit`, that on the rows of each call."""
        return np.array(self._descent.losses)

    @property
    def n_iter_(self) -> int:
        """The number of epochs, or of calls of `partial_fit`."""
        return len(self._descent.losses)

    @property
    def converged_(self) -> bool:
        """Whether `fit` met its tolerance."""
        return self._descent.converged

    @property
    def _descent(self) -> Descent:
        state = self._fitted.state
        assert isinstance(state, Descent)
        return state

    _solve = staticmethod(descent.solution_of)

    def _method(self) -> str:
        return f"{super()._method()}, by gradient descent in {self.n_iter_} epochs"

    def _plan(self, X: Any) -> Plan:
        if isinstance(X, Moments):
            raise DataError(
                "gradient descent needs rows, and Moments has none. Fit them with Ridge"
            )
        rate, size = None, BATCH_SIZE
        if self.learning_rate != "auto":
            rate = parameters.size(self.learning_rate, "learning_rate, if not 'auto',")
        if rate == 0:
            raise ValueError("learning_rate must be positive")
        if self.batch_size != "auto":
            size = parameters.count(self.batch_size, "batch_size, if not 'auto',")
        shuffle, seed = parameters.flag(self.shuffle, "shuffle"), parameters.seed(self.random_state)
        return Plan(
            self._objective(parameters.size(self.alpha, "alpha"), self.standardize),
            *self._expansion(),
            rate,
            Batching(size, shuffle, seed),
            parameters.count(self.max_epochs, "max_epochs"),
            parameters.size(self.tol, "tol"),
        )
