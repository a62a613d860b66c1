"""What the user says of a descent."""

from typing import NamedTuple

from fastlin.design.polynomial import TermSpec
from fastlin.model.objective import Objective
from fastlin.solvers.descent.batches import Batching


class Plan(NamedTuple):
    """The checked parameters of `GDRegressor`."""

    objective: Objective
    spec: TermSpec
    rate: float | None  # None for the methods that need no tuning
    batching: Batching
    max_epochs: int
    tol: float
