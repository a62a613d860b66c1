"""Preconditioned conjugate gradients, on every column at once."""

from collections.abc import Callable

import numpy as np

from fastlin.kernels.jit import Floats

Operator = Callable[[Floats], Floats]

REDUCTION = 1e-7  # of the residual, in one run
NOISE = 1e-13  # of the residual before the pivot was eliminated, which may be all that is left
MOST_ITERATIONS = 3000
PATIENCE = 8  # iterations, between looks at whether the diagonal is enough
SLOW = 80  # iterations, for which a run could have had an approximate factor instead


class Preconditioner:
    """A diagonal, until that proves slow. `build` then makes a stronger one from it."""

    def __init__(
        self, inverse_diagonal: Floats, build: Callable[[Floats], Operator] | None
    ) -> None:
        self.inverse_diagonal = inverse_diagonal
        self.build = build
        self.stronger: Operator | None = None

    def __call__(self, residuals: Floats) -> Floats:
        """Return the preconditioned residuals."""
        return self.stronger(residuals) if self.stronger else self.inverse_diagonal * residuals

    def strengthen(self) -> bool:
        """Change to the stronger one, and tell whether there was one to change to."""
        if self.stronger or not self.build:
            return False
        self.stronger = self.build(self.inverse_diagonal)
        return True


def conjugate_gradients(
    times: Operator,
    right_sides: Floats,
    precondition: Preconditioner,
    metric: Floats,
    whole: Floats,
) -> Floats | None:
    """Solve a semidefinite system approximately, or return None.

    Squared residuals are weighted by `metric`. `whole` is their size before any cancellation.
    """
    residuals = right_sides.copy()
    solution = np.zeros_like(residuals)
    direction = np.zeros_like(residuals)
    weights = metric[:, None]
    goal = np.maximum(REDUCTION**2 * _dots(residuals, weights * residuals), NOISE**2 * whole)
    energy = np.zeros_like(goal)
    checkpoint = np.inf
    for iteration in range(MOST_ITERATIONS):
        sizes = _dots(residuals, weights * residuals)
        is_active = sizes > goal
        if not is_active.any():
            return solution
        if iteration % PATIENCE == 0:
            previous, checkpoint = checkpoint, np.log(sizes[is_active] / goal[is_active]).max()
            is_slow = (previous - checkpoint) * (SLOW - iteration) < checkpoint * PATIENCE
            if is_slow and precondition.strengthen():
                energy[:] = 0.0  # which restarts the directions
        preconditioned = precondition(residuals)
        previous_energy, energy = energy, _dots(residuals, preconditioned) * is_active
        direction *= _ratios(energy, previous_energy)
        direction += preconditioned
        product = times(direction)
        step = _ratios(energy, _dots(direction, product))
        solution += step * direction
        residuals -= step * product
    return None


def _dots(left: Floats, right: Floats) -> Floats:
    return np.einsum("ij,ij->j", left, right)


def _ratios(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.zeros_like(above), where=below > 0)
