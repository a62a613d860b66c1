"""The factorisation for singular and ill-conditioned matrices, and the choice between the two."""

import numpy as np

from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.linalg import ldl as kernels
from fastlin.kernels.linalg.ldl import NOISE_FLOOR
from fastlin.kernels.tuning import SLICE_COST
from fastlin.linalg.cholesky import Cholesky
from fastlin.linalg.double_double import DD
from fastlin.runtime import threads

REFINABLE = 1e-10  # the smallest scaled eigenvalue for which float64 Cholesky refines quickly


class PivotedLDL:
    """A double-double factor of `matrix[columns][:, columns]` that leaves out dependent columns.

    `noise` is the uncertainty in the norm of each column of the data behind the matrix.
    """

    def __init__(self, matrix: DD, columns: Ints, noise: Floats) -> None:
        self.matrix = matrix
        self.noise = noise
        n = len(columns)
        order = columns.copy()
        upper = DD.zeros(n, n)
        pivots = DD(matrix.parts[:, None, columns, columns])
        beta = np.empty(n)
        rank = 0
        end = n
        budget = 1 + SLICE_COST // (1 + n * n)
        while rank < end:
            rank, end = kernels.eliminate(
                matrix.parts, noise, order, upper.parts, pivots.parts, beta, rank, end, budget
            )
        self.rank = rank
        self.columns = order[:rank]
        self.dependent = order[rank:]
        self.upper = upper[:rank, :rank]
        self.coupling = upper[:rank, rank:].T
        self.lower = self.upper.T
        self.pivots = pivots[:, :rank]

    def solve(self, rows: DD) -> DD:
        """Solve `x @ matrix = rows` on the kept columns, with `x` zero elsewhere."""
        return self._back(_substitute(self.upper, rows[:, self.columns], True) / self.pivots)

    def whitener(self, tolerance: float) -> DD:
        """Return `rank` rows `W` for which `W @ matrix @ W.T` is the identity, to any tolerance."""
        return self._back(DD.of(np.diag(self.pivots.hi[0] ** -0.5)))

    def null_space(self) -> tuple[DD, Floats]:
        """Return a null vector for each dependent column, and the uncertainty of each entry."""
        vectors = -self._back(self.coupling)
        own = np.arange(len(vectors)), self.dependent
        vectors.hi[own] = 1.0
        norms = np.sqrt(np.abs(self.matrix.hi.diagonal()))
        errors = (np.abs(vectors.hi) @ self.noise)[:, None] / np.where(norms > 0, norms, 1.0)
        errors[own] = 0.0
        # An entry within the noise would be blown up by a column of small scale.
        significant = np.abs(vectors.hi) > errors
        return DD(vectors.parts * significant), errors * significant

    def _back(self, rows: DD) -> DD:
        result = DD.zeros(len(rows), len(self.matrix))
        result[:, self.columns] = _substitute(self.lower, rows, False)
        return result


Factorisation = Cholesky | PivotedLDL


def factorise(
    matrix: DD,
    columns: Ints,
    *,
    ridge: Floats | None = None,
    noise: Floats | None = None,
    known: Cholesky | None = None,
) -> Factorisation:
    """Factor `matrix + diag(ridge)` in float64 if that is enough, else in double-double."""
    quick = (
        known if known and known.is_of(matrix, columns, ridge) else Cholesky(matrix, columns, ridge)
    )
    doubt = REFINABLE
    if noise is not None:
        relative = noise[columns] * quick.scale
        doubt = max(doubt, 8 * float(relative @ relative))
    if quick.complete and quick.least > doubt:
        return quick
    matrix = matrix if ridge is None else matrix.plus_diagonal(columns, ridge)
    floor = NOISE_FLOOR * np.sqrt(np.abs(matrix.hi.diagonal())) + 1e-200
    return PivotedLDL(matrix, columns, floor if noise is None else np.maximum(noise, floor))


def _substitute(triangle: DD, rows: DD, forward: bool) -> DD:
    result = rows.copy()
    operands = triangle.parts, result.parts, forward
    threads.each(kernels.substitute, operands, range(len(rows)), triangle.hi.size + 1)
    return result
