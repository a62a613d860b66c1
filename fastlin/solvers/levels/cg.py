"""Conjugate gradients on the levels: when to stop, and when to get a stronger preconditioner."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fastlin.kernels.jit import Floats
from fastlin.linalg.cg import ConjugateGradients, ratios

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
    cg = ConjugateGradients(times, right_sides, precondition)
    first_energy = cg.energy
    digits_left = np.inf
    for iteration in range(MOST_ITERATIONS):
        is_final = goal > 0 and float(cg.amplification.max()) <= MOST_AMPLIFICATION
        factor = goal / np.maximum(cg.amplification, 1.0) if is_final else reduction
        is_active = (cg.energy > factor**2 * first_energy) & is_significant(cg.residuals)
        if not is_active.any():
            return Run(cg.solution, cg.residuals, is_final)
        if iteration % PATIENCE == 0:
            before = digits_left
            excess = ratios(cg.energy * is_active, reduction**2 * first_energy)
            digits_left = np.log10(excess.max() + 1)
            pace = (before - digits_left) / PATIENCE
            if pace * (SLOW - iteration) < digits_left and precondition.strengthen():
                first_energy = cg.dots(right_sides, precondition(right_sides))
                cg.restart()
                goal = 0.0  # as the Ritz values no longer speak of the matrix itself
                continue
        cg.step(is_active)
    return None
