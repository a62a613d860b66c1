"""Float64 Cholesky, with a condition estimate and refinement in double-double."""

import functools
import math

import numpy as np

from fastlin.kernels import cholesky as kernels
from fastlin.kernels.cholesky import GROUP
from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.dd import DD
from fastlin.runtime import memory, threads

ONE_CALL = 288  # columns up to which the factor stays in cache, and threads do not pay
BAND = 96
DEAR = 100_000  # double-double products that cost more than the rest of a small fit
EPSILON = 2.0**-52


def is_dear(rows: DD) -> bool:
    """Tell whether these are too many rows to multiply by a square matrix in double-double."""
    _, n_rows, size = rows.parts.shape
    return n_rows > 4 and n_rows * size * size > DEAR


class Cholesky:
    """The factor of `matrix[columns][:, columns] + diag(ridge)`, scaled to unit diagonal.

    A column of zeros gets a scale of 0, and is treated as independent of the rest.
    """

    def __init__(self, matrix: DD, columns: Ints, ridge: Floats | None = None) -> None:
        n, hi = len(columns), matrix.hi
        self.matrix, self.columns, self.rank = matrix, columns, n
        self.ridge = np.zeros(n) if ridge is None else ridge
        diagonal = hi.diagonal()[columns] + self.ridge
        self.complete = np.count_nonzero(diagonal > 0) == n
        self.scale = (
            diagonal if self.complete else np.where(diagonal > 0, diagonal, np.inf)
        ) ** -0.5
        n_groups = -(-n // GROUP)
        self.factor = np.empty((n_groups * GROUP, n_groups * GROUP))

        def fill(left: int, right: int, slices: threads.Slices) -> None:
            scaled, x = (hi, columns, self.scale), self._room()
            for first, last in slices:
                kernels.factor_block(
                    *scaled, self.factor, left * GROUP, right * GROUP, first, last, x
                )

        # Each band of rows is filled on all threads as far as its diagonal block, and then on one.
        for top in range(0, n_groups, band := (BAND if n > ONE_CALL else ONE_CALL) // GROUP):
            groups = range(top, min(top + band, n_groups))
            if top:
                threads.share(
                    functools.partial(fill, 0, top), groups, GROUP * (top * GROUP) ** 2 / 14
                )
            fill(top, groups.stop, [(top, groups.stop)])
        self._least: float | None = None

    @property
    def least(self) -> float:
        """The smallest eigenvalue of the scaled matrix, or 0 if it is not positive definite."""
        if self._least is None:
            self._least = self.smallest_eigenvalue(self.scale)
        return self._least

    def smallest_eigenvalue(self, mask: Floats) -> float:
        """Estimate that of the Schur complement on the columns where `mask` is not 0."""
        return kernels.smallest_eigenvalue(self.factor, mask, self._room())

    def solve(self, rows: DD, refine: bool = True) -> DD:
        """Solve `x @ matrix = rows` on `columns`, with `x` zero elsewhere."""
        _, n_rows, size = rows.parts.shape
        solution, steps = np.zeros((2, n_rows, size)), 1
        if refine:
            # Each step multiplies the error by the same factor. Digits past float64 matter to the
            # raw coefficients, where terms cancel. They are given up only where they are dear.
            goal = 4e-10 if is_dear(rows) else 1e-22
            steps = math.ceil(math.log(goal) / math.log(16 * EPSILON / self.least))

        def task(slices: threads.Slices) -> None:
            factor = self.matrix.parts, self.ridge, self.columns, self.scale, self.factor
            scratch = np.empty((2, min(GROUP, n_rows), size)), self._room()
            for first, last in slices:
                kernels.solve_refined(*factor, steps, rows.parts, solution, first, last, *scratch)

        threads.share(task, range(n_rows), size * size * (1.5 * steps - 1.35))
        return DD(solution)

    def whitener(self, tolerance: float) -> DD:
        """Return rows `W` for which `W @ matrix @ W.T` is about this near the identity."""
        from scipy.linalg.lapack import dtrtri

        result, n = DD.zeros(self.rank, len(self.matrix)), self.rank
        inverse = (
            dtrtri(np.tril(self.factor[:n, :n]), lower=True)[0] * self.scale if n else np.eye(0)
        )
        result.hi[:, self.columns] = inverse
        if EPSILON < tolerance * self.least:
            return result
        # One Newton step for the inverse square root squares the factor's rounding error.
        excess = result @ self.matrix.plus_diagonal(self.columns, self.ridge) @ result.T - np.eye(n)
        return result - 0.5 * excess.hi @ result.hi

    def _room(self) -> Floats:
        shape = len(self.factor), GROUP
        return np.zeros(shape) if self.rank < BAND else memory.private_zeros(*shape)
