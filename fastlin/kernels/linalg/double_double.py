"""Double-double arithmetic: a number is the unevaluated sum `hi + lo`, good to about 104 bits.

A matrix is a stack of two: `[0]` holds the high parts and `[1]` the low parts.
"""

from typing import NamedTuple

from fastlin.kernels.jit import Index, IndexTable, Matrix, OutStack, Stack, inline, kernel
from fastlin.kernels.vectors import fma

Pair = tuple[float, float]
ADD, MULTIPLY, DIVIDE = range(3)


class Step(NamedTuple):
    """A row of the table that `shear` takes: add a factor times one column to another."""

    to: int
    source: int
    factor: int  # its position among the factors


@inline
def add(a: Pair, b: Pair) -> Pair:
    """Return `a + b`, by Knuth's two-sum."""
    total = a[0] + b[0]
    seen = total - a[0]
    error = (a[0] - (total - seen)) + (b[0] - seen) + (a[1] + b[1])
    high = total + error
    return high, error - (high - total)


@inline
def multiply(a: Pair, b: Pair) -> Pair:
    """Return `a * b`."""
    product = a[0] * b[0]
    return product, fma(a[0], b[1], fma(a[1], b[0], fma(a[0], b[0], -product)))


@inline
def divide(a: Pair, b: Pair) -> Pair:
    """Return `a / b`."""
    guess = a[0] / b[0]
    rest = add(a, multiply((-guess, 0.0), b))
    return add((guess, 0.0), (rest[0] / b[0], 0.0))


@inline
def negative(a: Pair) -> Pair:
    """Return `-a`."""
    return -a[0], -a[1]


@inline
def entry(matrix: Stack, i: Index, j: Index) -> Pair:
    """Return one entry."""
    return matrix[0, i, j], matrix[1, i, j]


@inline
def put(matrix: OutStack, i: Index, j: Index, value: Pair) -> None:
    """Set one entry."""
    matrix[0, i, j], matrix[1, i, j] = value


@inline
def add_at(matrix: OutStack, i: Index, j: Index, value: Pair) -> None:
    """Add `value` to one entry."""
    matrix[0, i, j], matrix[1, i, j] = add((matrix[0, i, j], matrix[1, i, j]), value)


@inline
def add_row(
    factor: Pair, source: Stack, k: int, out: OutStack, i: Index, start: Index, stop: int
) -> None:
    """Add `factor * source[k, start:stop]` to the same columns of `out[i]`."""
    if factor[0] == 0.0:
        return
    high = source[0, k, start:stop]
    low = source[1, k, start:stop]
    out_high = out[0, i, start:stop]
    out_low = out[1, i, start:stop]
    for j in range(len(high)):
        out_high[j], out_low[j] = add(
            (out_high[j], out_low[j]), multiply(factor, (high[j], low[j]))
        )


@kernel
def elementwise(operation: int, a: Stack, b: Stack, out: OutStack) -> None:
    """Combine `a` and `b` entry by entry. An axis of `b` of length one is broadcast."""
    for i in range(out.shape[1]):
        row = min(i, b.shape[1] - 1)
        if operation == ADD and b.shape[2] > 1:  # the common case, as a loop that vectorises
            for j in range(out.shape[2]):
                out[0, i, j], out[1, i, j] = add(
                    (a[0, i, j], a[1, i, j]), (b[0, row, j], b[1, row, j])
                )
            continue
        for j in range(out.shape[2]):
            column = min(j, b.shape[2] - 1)
            left = (a[0, i, j], a[1, i, j])
            right = (b[0, row, column], b[1, row, column])
            if operation == ADD:
                result = add(left, right)
            elif operation == MULTIPLY:
                result = add(multiply(left, right), (0.0, 0.0))
            else:
                result = divide(left, right)
            out[0, i, j], out[1, i, j] = result


@kernel
def matmul(a: Stack, b: Stack, out: OutStack, first: int, last: int) -> None:
    """Add the rows `first:last` of `a @ b` to `out`."""
    for top in range(first, last, 8):  # eight rows of `out` share each read of `b`
        for k in range(b.shape[1]):
            for i in range(top, min(top + 8, last)):
                add_row((a[0, i, k], a[1, i, k]), b, k, out, i, 0, b.shape[2])


@kernel
def row_dots(a: Stack, b: Stack, out: OutStack) -> None:
    """Add the dot product of each pair of rows to the column `out`."""
    for j in range(a.shape[2]):
        for i in range(a.shape[1]):
            add_at(out, i, 0, multiply((a[0, i, j], a[1, i, j]), (b[0, i, j], b[1, i, j])))


@kernel
def shear(matrix: OutStack, steps: IndexTable, factors: Matrix, rows_too: bool) -> None:
    """Apply each `Step` in turn to the columns and then, if `rows_too`, to the rows."""
    for i in range(matrix.shape[1]):
        for s in range(len(steps)):
            to, source, f = _step(steps, s)
            if factors[0, f] != 0.0:
                value = matrix[0, i, source], matrix[1, i, source]
                add_at(matrix, i, to, multiply((factors[0, f], factors[1, f]), value))
    if rows_too:
        for s in range(len(steps)):
            to, source, f = _step(steps, s)
            add_row((factors[0, f], factors[1, f]), matrix, source, matrix, to, 0, matrix.shape[2])


@inline
def _step(steps: IndexTable, s: int) -> Step:
    return Step(to=steps[s, 0], source=steps[s, 1], factor=steps[s, 2])
