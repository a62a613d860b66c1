"""The recurrences of preconditioned conjugate gradients. The caller decides when to stop."""

from collections.abc import Callable

import numpy as np

from fastlin.kernels.jit import Floats
from fastlin.kernels.linalg.lanes import combine
from fastlin.linalg.tables import column_dots

Operator = Callable[[Floats], Floats]


class ConjugateGradients:
    """Solves a semidefinite system for every column of the right sides at once."""

    def __init__(self, times: Operator, right_sides: Floats, precondition: Operator) -> None:
        self.times = times
        self.precondition = precondition
        self.residuals = right_sides.copy()
        self.solution = np.zeros_like(self.residuals)
        self._direction = np.zeros_like(self.residuals)
        self._unweighted = np.ones(len(right_sides))
        # The same recurrences at an eigenvalue of zero. Their solution is the sum of the inverses
        # of the Ritz values, which bounds how much larger the error is than the residual.
        self._scalar_direction, self.amplification = np.zeros((2, right_sides.shape[1]))
        self.restart()

    def restart(self) -> None:
        """Forget the directions so far, as a new preconditioner requires."""
        self.previous_energy = np.zeros_like(self.amplification)
        self._measure()

    def step(self, is_active: np.ndarray) -> None:
        """Advance some columns, with one product."""
        energy = self.energy * is_active
        ones = np.ones_like(energy)
        momentum = ratios(energy, self.previous_energy)
        combine(self._direction, momentum, self.preconditioned, ones)
        product = self.times(self._direction)
        length = ratios(energy, self.dots(self._direction, product))
        combine(self.solution, ones, self._direction, length)
        combine(self.residuals, ones, product, -length)
        self._scalar_direction = 1 + momentum * self._scalar_direction
        self.amplification += length * self._scalar_direction
        self.previous_energy = energy
        self._measure()

    def dots(self, left: Floats, right: Floats) -> Floats:
        """Return each column's dot product with its like."""
        return column_dots(left, right, self._unweighted)

    def _measure(self) -> None:
        self.preconditioned = self.precondition(self.residuals)
        # An estimate of the squared error, in the norm of the matrix.
        self.energy = self.dots(self.residuals, self.preconditioned)


def ratios(above: Floats, below: Floats) -> Floats:
    """Divide, with zero wherever the divisor is not positive."""
    return np.divide(above, below, out=np.zeros_like(above), where=below > 0)
