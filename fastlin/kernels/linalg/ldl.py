"""Rank-revealing factorisation `U.T @ D @ U` in double-double, with diagonal pivoting."""

import numpy as np

from fastlin.kernels.jit import OutIndices, OutStack, OutVector, Stack, Vector, inline, kernel
from fastlin.kernels.linalg.double_double import add_at, add_row, divide, multiply
from fastlin.kernels.vectors import dot

NOISE_FLOOR = 2.0**-43  # of a column's norm: what precise moments cannot tell from zero


@kernel
def eliminate(
    matrix: Stack,
    noise: Vector,
    order: OutIndices,
    upper: OutStack,
    pivots: OutStack,
    beta: OutVector,
    rank: int,
    end: int,
    budget: int,
) -> tuple[int, int]:
    """Decide up to `budget` more columns, and return the new `rank` and `end`.

    `order[:rank]` are the columns kept, `order[end:]` those found dependent. `pivots[:, 0]` starts
    as the diagonal. The next pivot is the column whose residual stands highest above its noise.
    It is dependent if the noise of the columns that explain it accounts for that residual.
    """
    n = len(order)
    for _ in range(min(budget, end - rank)):
        best = rank
        highest = -1.0
        for j in range(rank, end):
            ratio = np.sqrt(max(pivots[0, 0, j], 0.0)) / noise[order[j]]
            if ratio > highest:
                best = j
                highest = ratio

        tolerance = noise[order[best]]
        for k in range(rank - 1, -1, -1):  # its regression on the kept columns
            beta[k] = upper[0, k, best] - dot(upper[0, k, k + 1 :], beta[k + 1 :], rank - k - 1)
            tolerance += abs(beta[k]) * noise[order[k]]
        if not np.sqrt(pivots[0, 0, best]) > tolerance:
            end -= 1
            _swap(order, upper, pivots, rank, best, end)
            continue

        _swap(order, upper, pivots, rank, best, rank)
        for j in range(rank + 1, n):
            for part in range(2):
                upper[part, rank, j] = matrix[part, order[rank], order[j]]
        for k in range(rank):
            factor = multiply(
                (-upper[0, k, rank], -upper[1, k, rank]), (pivots[0, 0, k], pivots[1, 0, k])
            )
            add_row(factor, upper, k, upper, rank, rank + 1, n)
        for j in range(rank + 1, n):
            entry = upper[0, rank, j], upper[1, rank, j]
            multiplier = divide(entry, (pivots[0, 0, rank], pivots[1, 0, rank]))
            upper[0, rank, j], upper[1, rank, j] = multiplier
            add_at(pivots, 0, j, multiply(multiplier, (-entry[0], -entry[1])))
        rank += 1
    return rank, end


@kernel
def substitute(triangle: Stack, rows: OutStack, forward: bool, first: int, last: int) -> None:
    """Solve `x @ triangle = b` in place for the rows `first:last`, with a unit diagonal.

    The triangle is upper if `forward`, and lower if not.
    """
    n = rows.shape[2]
    for step in range(n):
        k = step if forward else n - 1 - step
        start, stop = (k + 1, n) if forward else (0, k)
        for i in range(first, last):
            add_row((-rows[0, i, k], -rows[1, i, k]), triangle, k, rows, i, start, stop)


@inline
def _swap(order: OutIndices, upper: OutStack, pivots: OutStack, rank: int, a: int, b: int) -> None:
    order[a], order[b] = order[b], order[a]
    for part in range(2):
        pivots[part, 0, a], pivots[part, 0, b] = pivots[part, 0, b], pivots[part, 0, a]
        for k in range(rank):
            upper[part, k, a], upper[part, k, b] = upper[part, k, b], upper[part, k, a]
