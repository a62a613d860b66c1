"""SIMD on the short rows of a table that has one for each level.

The columns are the lanes, so widths are padded to a multiple of `ROW_LANES`. A double-double table
has the shape (rows, 2, width): the high and the low parts of a row share their cache lines.
"""

from collections.abc import Iterator

from fastlin.kernels.jit import Index, Matrix, OutStack, inline
from fastlin.kernels.linalg.double_double import Pair
from fastlin.kernels.number import Number
from fastlin.kernels.packing.pack import LINE
from fastlin.kernels.simd import F64, TARGET, Array, Code, Value, address_of, intrinsic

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


@intrinsic
def add_multiple_at(
    code: Code, out: Value, width: Value, high: Value, low: Value, values: Value
) -> None:
    """Add `(high + low) * values` to a double-double row. Both rows are given by address."""
    for column, lanes in vectors_of(code, width):
        parts = out + column * 8, out + (width + column) * 8
        total = Number(code, *(address.load(F64, lanes) for address in parts))
        factor = Number(code, high.splat(lanes), low.splat(lanes))
        total += factor * Number(code, (values + column * 8).load(F64, lanes))
        for address, value in zip(parts, total.parts, strict=True):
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
    """Start to fetch a row that begins on a cache line."""
    with code.loop(n_bytes, LINE) as offset:
        code.prefetch(address + offset)


@intrinsic
def transpose_panel(code: Code, panel: Array, n_terms: Value, n_rows: Value, out: Array) -> None:
    """Copy a panel's first terms to the columns of `out`, four by four."""
    with code.loop(n_terms, 4) as j, code.loop(n_rows, 4) as r:
        a, b, c, d = (panel.load(j + k, r, lanes=4) for k in range(4))
        evens = a.shuffle(b, [0, 4, 2, 6]), c.shuffle(d, [0, 4, 2, 6])
        odds = a.shuffle(b, [1, 5, 3, 7]), c.shuffle(d, [1, 5, 3, 7])
        for k, (left, right) in enumerate([evens, odds]):
            out.store(r + k, j, value=left.shuffle(right, [0, 1, 4, 5]))
            out.store(r + k + 2, j, value=left.shuffle(right, [2, 3, 6, 7]))
