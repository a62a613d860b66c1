"""Float64 Cholesky factorisation and triangular solves."""

import numpy as np

from fastlin.kernels.double_double import add_at, add_row, multiply
from fastlin.kernels.jit import Indices, Matrix, OutMatrix, OutStack, Stack, Vector, helper, kernel
from fastlin.kernels.tiles import DOT_HEIGHT, ROW_STEP, STRIP, dot_tile
from fastlin.kernels.vectors import axpy, dot

GROUP = 24  # rows that stay in cache while a panel of columns passes


@kernel
def factor_block(
    matrix: Matrix,
    columns: Indices,
    scale: Vector,
    lower: OutMatrix,
    left: int,
    right: int,
    first: int,
    last: int,
    dots: OutMatrix,
) -> None:
    """Fill `lower[first:last, left:right]`, for `matrix` on `columns`, scaled to unit diagonal.

    It looks left, so the work is dot products of rows: the Gram kernel's own tile. `lower` starts
    as zeros, padded to whole vectors. A pivot that is not positive leaves NaN or infinity.
    """
    for top in range(first, last, GROUP):
        bottom = min(top + GROUP, last)
        for j in range(left, min(right, bottom), STRIP):
            start, depth = max(top, j), (j + ROW_STEP - 1) // ROW_STEP * ROW_STEP
            for i in range(start, bottom):
                for b in range(STRIP):
                    dots[i, b] = 0.0
            for i in range(start, bottom, DOT_HEIGHT):
                dot_tile(lower, lower, dots, i, j, 0, min(DOT_HEIGHT, bottom - i), depth)
            for c in range(j, min(j + STRIP, right)):
                for i in range(max(start, c), bottom):
                    value = 1.0 if i == c else matrix[columns[i], columns[c]] * scale[i] * scale[c]
                    value -= dots[i, c - j]
                    for k in range(j, c):
                        value -= lower[i, k] * lower[c, k]
                    lower[i, c] = np.sqrt(value) if i == c else value / lower[c, c]


@kernel
def solve_refined(
    matrix: Stack,
    ridge: Vector,
    columns: Indices,
    scale: Vector,
    lower: Matrix,
    steps: int,
    rows: Stack,
    solution: OutStack,
    first: int,
    last: int,
    residual: OutStack,
    work: OutMatrix,
) -> None:
    """Solve `x @ (matrix + diag(ridge)) = rows[first:last]` on `columns`, into zeros.

    Each step after the first solves again for the residual, which is formed in double-double.
    """
    size = rows.shape[2]
    for top in range(first, last, len(work)):
        count = min(len(work), last - top)
        for step in range(steps):
            for k in range(count):
                for j in range(size):
                    residual[0, k, j], residual[1, k, j] = rows[0, top + k, j], rows[1, top + k, j]
            for i in range(len(columns) if step else 0):
                for k in range(count):
                    x = -solution[0, top + k, columns[i]], -solution[1, top + k, columns[i]]
                    add_row(x, matrix, columns[i], residual, k, np.int64(0), size)
                    add_at(residual, k, columns[i], multiply(x, (ridge[i], 0.0)))
            for k in range(count):
                for i in range(len(columns)):
                    work[k, i] = residual[0, k, columns[i]] * scale[i]
            _solve(lower, work[:count])
            for k in range(count):
                for i in range(len(columns)):
                    add_at(solution, top + k, columns[i], (work[k, i] * scale[i], 0.0))


@kernel
def smallest_eigenvalue(lower: Matrix, mask: Vector, probe: OutMatrix) -> float:
    """Estimate it by inverse iteration, with the columns where `mask` is 0 eliminated."""
    x, n, norm = probe[0], len(mask), 1.0
    for i in range(n):
        x[i] = (((i + 1) ** 2 * 0.6180339887498949) % 1.0 - 0.5) if mask[i] else 0.0  # no pattern
    for _ in range(3):
        _solve(lower, probe)
        for i in range(n):
            x[i] *= 1.0 / norm if mask[i] else 0.0
        norm = np.sqrt(dot(x, x, n))
        if norm == 0.0:
            return 1.0
    return 1.0 / norm if norm < np.inf else 0.0


@helper
def _solve(lower: Matrix, rows: OutMatrix) -> None:
    n = rows.shape[1]
    for i in range(n):
        for k in range(len(rows)):
            rows[k, i] = (rows[k, i] - dot(lower[i], rows[k], i)) / lower[i, i]
    for i in range(n - 1, -1, -1):
        for k in range(len(rows)):
            rows[k, i] /= lower[i, i]
            axpy(-rows[k, i], lower[i], rows[k], i)
