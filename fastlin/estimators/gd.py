"""`GDRegressor`."""

from typing import Any, Literal, Self

import numpy as np

from fastlin import parameters
from fastlin.errors import DataError
from fastlin.estimators.fit_state import FitState
from fastlin.estimators.regressor import Regressor
from fastlin.kernels.jit import Floats
from fastlin.model.fitted import FittedModel
from fastlin.model.objective import Objective
from fastlin.moments import Moments
from fastlin.solvers.descent import epochs, online
from fastlin.solvers.descent.batches import Batching
from fastlin.solvers.descent.plan import Plan
from fastlin.solvers.descent.state import Descent
from fastlin.typing import (
    Categorical,
    Data,
    HandleUnknown,
    Interactions,
    Progress,
    RandomState,
    Values,
)

BATCH_SIZE = 32
SAVED_TO_PREDICT = "this model was saved with moments=False, so it has only its coefficients"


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
        Stop when three epochs together change the objective by less than this share. With "auto",
        it must also be shown to lie that near its optimum. 0 never stops early.
    shuffle : bool
    random_state : int, optional
    standardize : bool
        As for `Ridge`. With a numeric learning rate, the steps are taken on the standardised
        columns.
    fit_intercept, degree, interaction_only, categorical, interactions
        As for `LinearRegression`.
    handle_unknown, n_jobs, progress
        As for `LinearRegression`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 2)) * [1e-3, 1e3]
    >>> model = fastlin.GDRegressor().fit(X, X @ [500, 0.25] + 1)
    >>> model.coef_.round(6).tolist(), model.converged_
    ([500.0, 0.25], True)
    """

    alpha: float
    standardize: bool
    batch_size: int | Literal["auto"]
    learning_rate: float | Literal["auto"]
    max_epochs: int
    tol: float
    shuffle: bool
    random_state: RandomState

    def __init__(
        self,
        alpha: float = 0.0,
        *,
        standardize: bool = False,
        batch_size: int | Literal["auto"] = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        max_epochs: int = 200,
        tol: float = 1e-10,
        shuffle: bool = True,
        random_state: RandomState = 0,
        fit_intercept: bool = True,
        degree: int = 1,
        interaction_only: bool = False,
        categorical: Categorical = None,
        interactions: Interactions = (),
        handle_unknown: HandleUnknown = "auto",
        n_jobs: int | None = None,
        progress: Progress = "auto",
    ) -> None:
        self._store(locals())

    def fit(self, X: Data, y: Values | None = None, sample_weight: Values | None = None) -> Self:
        """Run epochs from zero, over arrays, a table or a scan, until the objective settles."""
        plan = self._plan(X)
        source = self._open_to_fit(plan.spec, X, y, sample_weight)
        n_rows = source.n_rows if sample_weight is None else None
        with self._settings():
            outcome = epochs.descend(source, plan, n_rows)
        model = outcome.state.model(plan.objective, outcome.sums_of_squares)
        return self._keep(FitState(state=outcome.state, model=model))

    def partial_fit(
        self, X: Data, y: Values | None = None, sample_weight: Values | None = None
    ) -> Self:
        """Make one pass over these rows. On a stationary stream, the model tends to the optimum."""
        plan = self._plan(X)
        if self._learnt and not self._learnt.state:
            raise DataError(SAVED_TO_PREDICT)
        source = self._open_to_fit(plan.spec, X, y, sample_weight, resume=True)
        with self._settings():
            state = online.resume(source, plan, self._descent if self._learnt else None)
        return self._keep(FitState(state=state, pending=plan.objective)) if state else self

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
        """Whether `fit` reached the optimum."""
        return self._descent.converged

    @property
    def _descent(self) -> Descent:
        state = self._fitted.state
        if not isinstance(state, Descent):
            raise AttributeError(SAVED_TO_PREDICT)
        return state

    def _solve(self, state: Descent, problem: Objective) -> FittedModel:
        return state.model(problem)

    def _method(self) -> str:
        epochs = f" in {self.n_iter_} epochs" if self._fitted.state else ""
        return f"{super()._method()}, by gradient descent{epochs}"

    def _plan(self, X: Any) -> Plan:
        if isinstance(X, Moments):
            raise DataError(
                "gradient descent needs rows, and Moments has none. Fit them with Ridge"
            )
        rate = None
        size = BATCH_SIZE
        if self.learning_rate != "auto":
            rate = parameters.size(self.learning_rate, "learning_rate, if not 'auto',")
        if rate == 0:
            raise ValueError("learning_rate must be positive")
        if self.batch_size != "auto":
            size = parameters.count(self.batch_size, "batch_size, if not 'auto',")
        return Plan(
            objective=self._objective(parameters.size(self.alpha, "alpha"), self.standardize),
            spec=self._spec(),
            rate=rate,
            batching=Batching(
                size=size,
                shuffle=parameters.flag(self.shuffle, "shuffle"),
                seed=parameters.seed(self.random_state),
            ),
            max_epochs=parameters.count(self.max_epochs, "max_epochs"),
            tol=parameters.size(self.tol, "tol"),
        )
