"""SIMD on the short rows of a table that has one for each level.

The columns are the lanes, so widths are padded to a multiple of `ROW_LANES`. A double-double table
has the shape (rows, 2, width): the high and the low parts of a row share their cache lines.
"""

from collections.abc import Iterator

from fastlin.kernels.jit import Index, Matrix, OutStack, inline
from fastlin.kernels.linalg.double_double import Pair
from fastlin.kernels.packing.pack import LINE
from fastlin.kernels.simd import F64, TARGET, Code, Value, address_of, intrinsic

ROW_LANES = 4  # the same on every CPU, so that tables can travel between them
WIDEST = max(ROW_LANES, TARGET.lanes)


def vectors_of(code: Code, width: Value) -> Iterator[tuple[Value, int]]:
    """Emit a body for the vectors of a row. Yield the column and lanes of each."""
    n_left = width % WIDEST
    with code.loop(width - n_left, WIDEST) as column:
        yield column, WIDEST
    if WIDEST > ROW_LANES:
        with code.when(n_left):
            yield width - n_left, ROW_LANES


def plus_product(
    code: Code, total: tuple[Value, Value], factor: tuple[Value, Value], values: Value
) -> tuple[Value, Value]:
    """Return `total + factor * values`, where the first two are double-double."""
    product = factor[0] * values
    error = code.call("fma", factor[0], values, product * -1.0)
    error = code.call("fma", factor[1], values, error)
    rounded = total[0] + product
    seen = rounded - total[0]
    error = (total[0] - (rounded - seen)) + (product - seen) + (total[1] + error)
    high = rounded + error
    return high, error - (high - rounded)


@intrinsic
def add_multiple_at(
    code: Code, out: Value, width: Value, high: Value, low: Value, values: Value
) -> None:
    """Add `(high + low) * values` to a double-double row. Both rows are given by address."""
    for column, lanes in vectors_of(code, width):
        parts = out + column * 8, out + (width + column) * 8
        total = parts[0].load(F64, lanes), parts[1].load(F64, lanes)
        factor = high.splat(lanes), low.splat(lanes)
        result = plus_product(code, total, factor, (values + column * 8).load(F64, lanes))
        for address, value in zip(parts, result, strict=True):
            address.store(value)


@inline
def add_multiple(out: OutStack, i: Index, factor: Pair, values: Matrix, j: Index) -> None:
    """Add `factor * values[j]` to row `i` of a double-double table."""
    add_multiple_at(address_of(out[i]), out.shape[2], *factor, address_of(values[j]))


@intrinsic
def copy_row(code: Code, out: Value, width: Value, values: Value, factor: Value) -> None:
    """Set a row to `factor * values`. Both are given by address."""
    for column, lanes in vectors_of(code, width):
        (out + column * 8).store((values + column * 8).load(F64, lanes) * factor.splat(lanes))


@intrinsic
def add_row(code: Code, out: Value, width: Value, values: Value) -> None:
    """Add one row to another. Both are given by address."""
    for column, lanes in vectors_of(code, width):
        at = out + column * 8
        at.store(at.load(F64, lanes) + (values + column * 8).load(F64, lanes))


@intrinsic
def prefetch_row(code: Code, address: Value, n_bytes: Value) -> None:
    """Start to fetch some memory."""
    with code.loop(n_bytes, LINE) as offset:
        code.prefetch(address + offset)
    code.prefetch(address + n_bytes - 1)
