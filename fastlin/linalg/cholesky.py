"""Float64 Cholesky, with a condition estimate and refinement in double-double."""

import math

import numpy as np

from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.linalg import cholesky as kernels
from fastlin.kernels.linalg.solve_tile import GROUP
from fastlin.linalg.double_double import DD
from fastlin.runtime import memory, threads

EPSILON = 2.0**-52
OVERESTIMATE = 4  # of the smallest eigenvalue, at most


def is_dear(rows: DD) -> bool:
    """Tell whether these are too many rows to multiply by a square matrix in double-double."""
    _, n_rows, size = rows.parts.shape
    return n_rows > 4 and n_rows * size * size > tuning.DEAR_PRODUCTS


def refinement_steps(least_eigenvalue: float, is_dear: bool) -> int:
    """Count the steps of a solve, each of which multiplies its error by the same factor.

    Digits past float64 matter to the raw coefficients, where terms cancel. They are given up only
    where they are dear.
    """
    goal = 4e-10 if is_dear else 1e-22
    return math.ceil(math.log(goal) / math.log(16 * EPSILON / least_eigenvalue))


def has_eigenvalues_above(matrix: Floats, least: float) -> bool:
    """Tell whether all those of a symmetric matrix are, at far less cost than finding them."""
    try:
        factor = np.linalg.cholesky(matrix - least * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return False
    return bool(np.isfinite(factor).all())


class Cholesky:
    """The factor of `matrix[columns][:, columns] + diag(ridge)`, scaled to unit diagonal.

    A column of zeros gets a scale of 0, and is treated as independent of the rest.
    """

    dependent: Ints = np.empty(0, np.int64)  # unlike a pivoted factor, it leaves out no column

    def __init__(self, matrix: DD, columns: Ints, ridge: Floats | None = None) -> None:
        n = len(columns)
        self.matrix = matrix
        self.columns = columns
        self.rank = n
        self.ridge = np.zeros(n) if ridge is None else ridge
        self.scale = np.empty(n)
        self.complete = kernels.unit_scale(matrix.hi, columns, self.ridge, self.scale)
        self.factor = np.empty((-(-n // GROUP) * GROUP,) * 2)
        self._factorise()
        self._least: float | None = None

    @property
    def least(self) -> float:
        """The smallest eigenvalue of the scaled matrix, or 0 if it is not positive definite."""
        if self._least is None:
            self._least = self.smallest_eigenvalue(self.scale)
        return self._least

    def is_of(self, matrix: DD, columns: Ints, ridge: Floats | None) -> bool:
        """Tell whether this is the factor that these would give."""
        is_alike = matrix is self.matrix and np.array_equal(columns, self.columns)
        return is_alike and bool((self.ridge == (0.0 if ridge is None else ridge)).all())

    def smallest_eigenvalue(self, mask: Floats) -> float:
        """Estimate that of the Schur complement on the columns where `mask` is not 0."""
        return kernels.smallest_eigenvalue(self.factor, mask, self._room())

    def solve(self, rows: DD, refine: bool = True) -> DD:
        """Solve `x @ matrix = rows` on `columns`, with `x` zero elsewhere."""
        _, n_rows, size = rows.parts.shape
        solution = np.zeros((2, n_rows, size))
        steps = refinement_steps(self.least, is_dear(rows)) if refine else 1

        def task(slices: threads.Slices) -> None:
            factor = self.matrix.parts, self.ridge, self.columns, self.scale, self.factor
            scratch = np.empty((2, min(GROUP, n_rows), size)), self._room()
            for first, last in slices:
                kernels.solve_refined(*factor, steps, rows.parts, solution, first, last, *scratch)

        threads.share(task, range(n_rows), tuning.refinement_cost(size, steps))
        return DD(solution)

    def whitener(self, tolerance: float) -> DD:
        """Return rows `W` for which `W @ matrix @ W.T` is about this near the identity."""
        from scipy.linalg.lapack import dtrtri

        result = DD.zeros(self.rank, len(self.matrix))
        n = self.rank
        if n:
            inverse, _ = dtrtri(np.tril(self.factor[:n, :n]), lower=True)
            result.hi[:, self.columns] = inverse * self.scale
        if tolerance * self.least > EPSILON:
            return result
        # One Newton step for the inverse square root squares the factor's rounding error.
        excess = result @ self.matrix.plus_diagonal(self.columns, self.ridge) @ result.T - np.eye(n)
        return result - 0.5 * excess.hi @ result.hi

    def _factorise(self) -> None:
        """Fill each band of rows on all threads up to its diagonal block, and that block on one."""
        operands = self.matrix.hi, self.columns, self.scale, self.factor
        n_groups = len(self.factor) // GROUP
        band = tuning.CHOLESKY_SERIAL_COLUMNS
        if self.rank > band:
            band = tuning.CHOLESKY_BAND

        def fill(left: int, right: int, first: int, last: int) -> None:
            kernels.factor_block(*operands, left * GROUP, right * GROUP, first, last, self._room())

        for top in range(0, n_groups, band // GROUP):
            bottom = min(top + band // GROUP, n_groups)
            if top:
                threads.each(
                    fill, (0, top), range(top, bottom), GROUP * tuning.factor_row_cost(top * GROUP)
                )
            fill(top, bottom, top, bottom)

    def _room(self) -> Floats:
        shape = len(self.factor), GROUP
        return np.zeros(shape) if self.rank < tuning.CHOLESKY_BAND else memory.private_zeros(*shape)
