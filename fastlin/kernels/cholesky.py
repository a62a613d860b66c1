"""Float64 Cholesky factorisation and triangular solves."""

import numpy as np

from fastlin.kernels.jit import Indices, Matrix, OutMatrix, OutVector, Vector, helper, kernel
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
    """Fill `lower[first:last, left:right]`, for `matrix[columns][:, columns]` scaled to unit diagonal.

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
def solve_rows(lower: Matrix, rows: OutMatrix) -> None:
    """Replace each row `b` of `rows` by the solution of `lower @ lower.T @ x = b`."""
    _solve(lower, rows)


@kernel
def smallest_eigenvalue(lower: Matrix, mask: OutVector, probe: OutMatrix) -> float:
    """Estimate it by inverse iteration, for the columns in `mask` once the rest are eliminated."""
    x, n, norm = probe[0], len(mask), 1.0
    for i in range(n):
        x[i] = mask[i] * (((i + 1) ** 2 * 0.6180339887498949) % 1.0 - 0.5)  # no pattern, no seed
    for _ in range(3):
        _solve(lower, probe)
        for i in range(n):
            x[i] *= mask[i] / norm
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
