"""Preconditioned conjugate gradients, on every column at once."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fastlin.kernels.jit import Floats
from fastlin.kernels.linalg.lanes import combine
from fastlin.linalg.tables import column_dots

MOST_AMPLIFICATION = 100  # of rounding, that still lets one run reach an error of 1e-11
MOST_ITERATIONS = 3000
PATIENCE = 6  # iterations, between looks at whether the preconditioner is strong enough
SLOW = 60  # iterations, which cost about as much as making and using a stronger one


class Preconditioner(Protocol):
    """An approximate inverse."""

    def __call__(self, residuals: Floats) -> Floats:
        """Return the preconditioned residuals."""

    def strengthen(self) -> bool:
        """Become a closer one, and tell whether that was possible."""


class Run(NamedTuple):
    """An approximate solution."""

    solution: Floats
    residuals: Floats
    is_final: bool  # whether it is known to be within the goal


def conjugate_gradients(
    times: Callable[[Floats], Floats],
    right_sides: Floats,
    precondition: Preconditioner,
    is_significant: Callable[[Floats], np.ndarray],
    reduction: float,
    goal: float = 0.0,
) -> Run | None:
    """Solve a semidefinite system until the error has fallen by `reduction`, or return None.

    If the system proves well-conditioned, go on to the `goal`, if there is one. `is_significant`
    tells which columns of some residuals are more than rounding.
    """
    residuals = right_sides.copy()
    solution = np.zeros_like(residuals)
    direction = np.zeros_like(residuals)
    ones = np.ones(residuals.shape[1])
    unweighted = np.ones(len(residuals))
    energy = np.zeros_like(ones)  # an estimate of the squared error, in the norm of the matrix
    first_energy = None
    digits_left = np.inf
    # The same recurrences at an eigenvalue of zero. Their solution is the sum of the inverses of
    # the Ritz values, which bounds how much larger the error is than the residual.
    scalar_direction, amplification = np.zeros((2, len(ones)))
    for iteration in range(MOST_ITERATIONS):
        preconditioned = precondition(residuals)
        previous_energy, energy = energy, column_dots(residuals, preconditioned, unweighted)
        first_energy = energy.copy() if first_energy is None else first_energy
        is_final = goal > 0 and amplification.max() <= MOST_AMPLIFICATION
        factor = goal / np.maximum(amplification, 1.0) if is_final else reduction
        is_active = (energy > factor**2 * first_energy) & is_significant(residuals)
        if not is_active.any():
            return Run(solution, residuals, is_final)
        energy *= is_active
        if iteration % PATIENCE == 0:
            before = digits_left
            digits_left = np.log10(_ratios(energy, reduction**2 * first_energy).max() + 1)
            pace = (before - digits_left) / PATIENCE
            if pace * (SLOW - iteration) < digits_left and precondition.strengthen():
                first_energy = column_dots(right_sides, precondition(right_sides), unweighted)
                energy[:] = 0.0  # which restarts the directions
                goal = 0.0  # as the Ritz values no longer speak of the matrix itself
                continue
        momentum = _ratios(energy, previous_energy)
        combine(direction, momentum, preconditioned, ones)
        product = times(direction)
        step = _ratios(energy, column_dots(direction, product, unweighted))
        combine(solution, ones, direction, step)
        combine(residuals, ones, product, -step)
        scalar_direction = 1 + momentum * scalar_direction
        amplification += step * scalar_direction
    return None


def _ratios(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.zeros_like(above), where=below > 0)
