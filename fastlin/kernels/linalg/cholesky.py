"""Float64 Cholesky factorisation and triangular solves.

`factor` holds `L` below its diagonal and `L.T` above it, padded with the identity to whole groups.
A group of right-hand sides is solved at once, as the columns of `x`. New rows of `L` are one.
"""

import numpy as np

from fastlin.kernels.jit import (
    Indices,
    Matrix,
    OutMatrix,
    OutStack,
    OutVector,
    Stack,
    Vector,
    inline,
    kernel,
    noinline,
)
from fastlin.kernels.linalg.double_double import add_at, add_row, multiply
from fastlin.kernels.linalg.solve_tile import (
    BACKWARD,
    FORWARD,
    GROUP,
    UPDATE,
    solve_tile,
)
from fastlin.kernels.rows import transpose_panel
from fastlin.kernels.tiles import STRIP


@kernel
def unit_scale(matrix: Matrix, columns: Indices, ridge: Vector, scale: OutVector) -> bool:
    """Write what scales `matrix[columns] + diag(ridge)` to a unit diagonal. Tell if none is 0."""
    is_complete = True
    for i in range(len(columns)):
        diagonal = matrix[columns[i], columns[i]] + ridge[i]
        scale[i] = diagonal**-0.5 if diagonal > 0.0 else 0.0
        is_complete &= diagonal > 0.0
    return is_complete


@kernel
def factor_block(
    matrix: Matrix,
    columns: Indices,
    scale: Vector,
    factor: OutMatrix,
    left: int,
    right: int,
    first: int,
    last: int,
    x: OutMatrix,
) -> None:
    """Fill the columns `left:right` of the groups `first:last`, for the scaled `matrix[columns]`.

    The columns to their left must be done. A pivot that is not positive leaves NaN or infinity.
    """
    n = len(columns)
    width = x.shape[1]
    for top in range(first * width, last * width, width):
        stop = min(right, top + width)
        transpose_panel(factor[top:], width, left, x)
        for b in range(width):
            row = matrix[columns[min(top + b, n - 1)]]
            size = scale[top + b] if top + b < n else 0.0
            for i in range(np.uint64(left), np.uint64(stop)):
                x[i, b] = row[np.uint64(columns[i])] * scale[i] * size if i < n else 0.0
        for i in range(left, stop, STRIP):
            start = 0
            if i >= top:  # the diagonal block to divide by is itself still to be found
                for a in range(i, i + STRIP):
                    x[a, a - top] = 1.0
                solve_tile(factor, x, i, 0, i, UPDATE)
                _factor_corner(x, i, top, factor)
                start = i
            solve_tile(factor, x, i, start, i, FORWARD)
            for a in range(i, i + STRIP):
                for b in range(np.uint64(max(0, a - top)), np.uint64(width)):
                    row_b = np.uint64(top) + b
                    factor[np.uint64(a), row_b] = factor[row_b, np.uint64(a)] = x[np.uint64(a), b]


@kernel
def solve_refined(
    matrix: Stack,
    ridge: Vector,
    columns: Indices,
    scale: Vector,
    factor: Matrix,
    steps: int,
    rows: Stack,
    solution: OutStack,
    first: int,
    last: int,
    residual: OutStack,
    x: OutMatrix,
) -> None:
    """Solve `x @ (matrix + diag(ridge)) = rows[first:last]` on `columns`, into zeros.

    Each step after the first solves again for the residual, which is formed in double-double.
    """
    size = rows.shape[2]
    for top in range(first, last, GROUP):
        count = min(GROUP, last - top)
        for step in range(steps):
            for k in range(count):
                for j in range(size):
                    residual[0, k, j] = rows[0, top + k, j]
                    residual[1, k, j] = rows[1, top + k, j]
            if step > 0:
                for i in range(len(columns)):
                    column = columns[i]
                    for k in range(count):
                        minus = -solution[0, top + k, column], -solution[1, top + k, column]
                        add_row(minus, matrix, column, residual, k, np.int64(0), size)
                        add_at(residual, k, column, multiply(minus, (ridge[i], 0.0)))
            for i in range(len(columns)):
                for k in range(count):
                    x[i, k] = residual[0, k, np.uint64(columns[i])] * scale[i]
            _solve(factor, x)
            for k in range(count):
                for i in range(len(columns)):
                    add_at(
                        solution,
                        np.uint64(top + k),
                        np.uint64(columns[i]),
                        (x[i, k] * scale[i], 0.0),
                    )


@kernel
def smallest_eigenvalue(factor: Matrix, mask: Vector, x: OutMatrix) -> float:
    """Estimate it by inverse iteration on a group of probes, eliminating where `mask` is 0."""
    width = x.shape[1]
    for i in range(len(mask)):
        if not mask[i]:
            continue
        for b in range(width):
            turns = (i * width + b + 1.0) ** 2 * 0.6180339887498949  # fractions with no pattern
            x[i, b] = turns - np.rint(turns)
    for _ in range(2):
        _solve(factor, x)
        growth = 0.0
        for b in range(width):
            squares = 0.0
            for i in range(len(mask)):
                squares += x[i, b] * x[i, b] if mask[i] else 0.0
            if not 0.0 < squares < np.inf:
                return 0.0 if squares else 1.0
            growth = max(growth, np.sqrt(squares))
            shrink = 1.0 / np.sqrt(squares)
            for i in range(len(mask)):
                x[i, b] *= shrink if mask[i] else 0.0
    return 1.0 / growth


@inline
def _solve(factor: Matrix, x: OutMatrix) -> None:
    n = len(x)
    for done in range(0, 2 * n, STRIP):  # down and then up, with one tile to compile
        i = done if done < n else 2 * n - STRIP - done
        start, stop, mode = (0, i, FORWARD) if done < n else (i + STRIP, n, BACKWARD)
        solve_tile(factor, x, i, start, stop, mode)


@noinline
def _factor_corner(x: OutMatrix, start: int, top: int, factor: OutMatrix) -> None:
    for j in range(start, start + STRIP):
        for i in range(j, start + STRIP):
            value = x[j, i - top]
            for k in range(start, j):
                value -= factor[i, k] * factor[j, k]
            factor[i, j] = np.sqrt(value) if i == j else value / factor[j, j]
