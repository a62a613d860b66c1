"""How an iterative solver keeps a fit with no intercept at zero at the origin."""

from collections.abc import Callable

import numpy as np

from fastlin.kernels.jit import Floats
from fastlin.model.objective import Objective
from fastlin.model.penalty import Norm


class Constraint:
    """Projections in the metric of a preconditioner. With an intercept, they change nothing."""

    def __init__(
        self, objective: Objective, norm: Norm, precondition: Callable[[Floats], Floats]
    ) -> None:
        terms = norm.terms
        self.is_active = not objective.fit_intercept
        if self.is_active:
            self.at_origin = terms.powers((norm.origin - norm.shift)[: terms.n_numeric])
            self.at_origin[terms.n_dense :] = 0.0
            self.normal = precondition(self.at_origin[None])
            self.normal /= (self.normal * self.at_origin).sum()

    def feasible(self, directions: Floats) -> Floats:
        """Return the nearest directions that respect it."""
        return _project(directions, self.at_origin, self.normal) if self.is_active else directions

    def reduced(self, gradients: Floats) -> Floats:
        """Return gradients without the part that it resists."""
        return _project(gradients, self.normal, self.at_origin) if self.is_active else gradients


def zero_model(objective: Objective, norm: Norm) -> Floats:
    """Return coefficients to start from: no slopes and, if there is no intercept, a fit of zero."""
    terms = norm.terms
    coef = np.zeros((terms.n_targets, terms.n_coef))
    if not objective.fit_intercept:
        coef[:, 0] = -norm.shift[terms.n_numeric :]
    return coef


def _project(rows: Floats, measured: Floats, along: Floats) -> Floats:
    for _ in range(2):  # the second round removes the first one's rounding
        rows = rows - (rows * measured).sum(axis=1, keepdims=True) * along
    return rows
