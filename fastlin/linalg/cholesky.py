"""Float64 Cholesky, with a condition estimate and refinement in double-double."""

import functools

import numpy as np

from fastlin.kernels import cholesky as kernels
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.tiles import ROW_STEP, STRIP
from fastlin.linalg.dd import DD
from fastlin.runtime import memory, threads

ONE_CALL = 256  # columns up to which the factor stays in cache, and threads do not pay
PANEL = 48
EPSILON = 2.0**-52


class Cholesky:
    """The factor of `matrix[columns][:, columns]`, scaled to unit diagonal.

    `lift` is added to that diagonal first. A column of zeros is treated as independent.
    """

    def __init__(self, matrix: DD, columns: Ints, lift: Floats | float = 0.0) -> None:
        self.matrix, self.columns, self.rank = matrix, columns, len(columns)
        diagonal = matrix.hi.diagonal()[columns] + lift
        self.scale = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
        n = self.rank
        padded = (
            -(-n // ROW_STEP) * ROW_STEP | ROW_STEP
        )  # an odd count of cache lines never aliases
        self.lower = np.zeros((padded, padded)) if n < 64 else memory.aligned_zeros(padded, padded)
        dots = np.empty((n, STRIP))

        def fill(left: int, right: int, slices: threads.Slices) -> None:
            for rows in slices:
                kernels.factor_block(
                    matrix.hi, columns, self.scale, self.lower, left, right, *rows, dots
                )

        width = PANEL if n > ONE_CALL else ONE_CALL
        for left in range(0, n, width):
            right = min(left + width, n)
            fill(left, right, [(left, right)])
            if right < n:
                threads.share(
                    functools.partial(fill, left, right), range(right, n), right * width / 6
                )

    def smallest_eigenvalue(self, mask: Floats | None = None) -> float:
        """Estimate it, or that of the Schur complement on the columns where `mask` is 1."""
        mask = np.ones(self.rank) if mask is None else mask
        return kernels.smallest_eigenvalue(self.lower, mask, np.empty((1, self.rank)))

    @functools.cached_property
    def least(self) -> float:
        """The smallest eigenvalue of the scaled matrix, or 0 if it is not positive definite."""
        return self.smallest_eigenvalue()

    def solve_roughly(self, rows: Floats) -> Floats:
        """Solve in float64 alone, for right-hand sides and solutions on `columns` only."""
        solution = np.multiply(rows, self.scale, order="C")
        kernels.solve_rows(self.lower, solution)
        return solution * self.scale

    def solve(self, rows: DD) -> DD:
        """Solve `x @ matrix = rows` on `columns`, with `x` zero elsewhere."""
        solution, step = DD.zeros(*rows.hi.shape), DD.zeros(*rows.hi.shape)
        solution.hi[:, self.columns] = self.solve_roughly(rows.hi.take(self.columns, 1))
        # Each step multiplies the error by `loss`. Digits past float64 matter to the raw
        # coefficients, where terms cancel. They are given up only where they are dear.
        loss = error = 16 * EPSILON / self.least
        goal = 1e-12 if len(rows) * self.matrix.hi.size > 10**6 else 1e-22
        while error > goal:
            residual = solution @ self.matrix - rows
            step.hi[:, self.columns] = -self.solve_roughly(residual.hi.take(self.columns, 1))
            solution += step
            error *= loss
        return solution

    def whitener(self) -> DD:
        """Return rows `W` for which `W @ matrix @ W.T` is the identity."""
        from scipy.linalg import solve_triangular

        result = DD.zeros(self.rank, len(self.matrix))
        result.hi[:, self.columns] = solve_triangular(
            self.lower[: self.rank, : self.rank], np.diag(self.scale), lower=True
        )
        if self.least > (1e-2 if self.rank < ONE_CALL else 1e-5):
            return result
        # One Newton step for the inverse square root squares the factor's rounding error.
        excess = result @ self.matrix @ result.T - np.eye(self.rank)
        return result - 0.5 * excess.hi @ result.hi
