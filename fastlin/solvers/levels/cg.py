"""Preconditioned conjugate gradients, on every column at once."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from fastlin.kernels.jit import Floats
from fastlin.kernels.linalg.lanes import combine
from fastlin.linalg.tables import column_dots

MOST_ITERATIONS = 3000
PATIENCE = 6  # iterations, between looks at whether the preconditioner is strong enough
SLOW = 60  # iterations, which cost about as much as making and using a stronger one


class Preconditioner(Protocol):
    """An approximate inverse."""

    def __call__(self, residuals: Floats) -> Floats:
        """Return the preconditioned residuals."""

    def strengthen(self) -> bool:
        """Become a closer one, and tell whether that was possible."""


def conjugate_gradients(
    times: Callable[[Floats], Floats],
    right_sides: Floats,
    precondition: Preconditioner,
    is_significant: Callable[[Floats], np.ndarray],
    reduction: float,
) -> Floats | None:
    """Solve a semidefinite system until the error has fallen by `reduction`, or return None.

    `is_significant` tells which columns of some residuals are more than rounding.
    """
    residuals = right_sides.copy()
    solution = np.zeros_like(residuals)
    direction = np.zeros_like(residuals)
    ones = np.ones(residuals.shape[1])
    unweighted = np.ones(len(residuals))
    energy = np.zeros_like(ones)  # an estimate of the squared error, in the norm of the matrix
    goal = None
    digits_left = np.inf
    for iteration in range(MOST_ITERATIONS):
        preconditioned = precondition(residuals)
        previous_energy, energy = energy, column_dots(residuals, preconditioned, unweighted)
        goal = reduction**2 * energy if goal is None else goal
        is_active = (energy > goal) & is_significant(residuals)
        if not is_active.any():
            return solution
        energy *= is_active
        if iteration % PATIENCE == 0:
            before, digits_left = digits_left, np.log10(_ratios(energy, goal).max() + 1)
            pace = (before - digits_left) / PATIENCE
            if pace * (SLOW - iteration) < digits_left and precondition.strengthen():
                goal = reduction**2 * column_dots(right_sides, precondition(right_sides), unweighted)
                energy[:] = 0.0  # which restarts the directions
                continue
        combine(direction, _ratios(energy, previous_energy), preconditioned, ones)
        product = times(direction)
        step = _ratios(energy, column_dots(direction, product, unweighted))
        combine(solution, ones, direction, step)
        combine(residuals, ones, product, -step)
    return None


def _ratios(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.zeros_like(above), where=below > 0)
