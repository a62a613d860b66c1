"""Products of compressed sparse rows with many vectors, which are the lanes."""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.jit import (
    Matrix,
    OutCodes,
    OutIndices,
    OutMatrix,
    OutStack,
    OutVector,
    kernel,
)
from fastlin.kernels.rows import add_multiple, vectors_of
from fastlin.kernels.simd import Array, Code, Value, Variable, intrinsic


class CSR(NamedTuple):
    """A sparse matrix in double-double. If its entries are counts, `low` is empty."""

    starts: OutIndices
    columns: OutCodes
    high: OutVector
    low: OutVector


@kernel
def add_product(matrix: CSR, values: Matrix, out: OutMatrix, first: int, last: int) -> None:
    """Add the rows `first:last` of `matrix @ values` to `out`, in float64."""
    for row in range(first, last):
        start, stop = matrix.starts[row], matrix.starts[row + 1]
        gather(matrix.columns, matrix.high, start, stop, values, out, row)


@kernel
def add_transposed_product(
    matrix: CSR, values: Matrix, out: OutMatrix, first: int, last: int
) -> None:
    """Add `matrix[first:last].T @ values[first:last]` to `out`, in float64."""
    for row in range(first, last):
        start, stop = matrix.starts[row], matrix.starts[row + 1]
        scatter(matrix.columns, matrix.high, start, stop, values, out, row)


@kernel
def add_precise_product(
    matrix: CSR, is_transposed: bool, values: Matrix, out: OutStack, first: int, last: int
) -> None:
    """Do either of those in double-double."""
    for row in range(first, last):
        for k in range(matrix.starts[row], matrix.starts[row + 1]):
            column = np.uint64(matrix.columns[k])
            entry = matrix.high[k], matrix.low[k] if len(matrix.low) else 0.0
            if is_transposed:
                add_multiple(out, column, entry, values, np.uint64(row))
            else:
                add_multiple(out, np.uint64(row), entry, values, column)


@intrinsic
def gather(
    code: Code,
    columns: Array,
    entries: Array,
    start: Value,
    stop: Value,
    values: Array,
    out: Array,
    row: Value,
) -> None:
    """Add `entries[start:stop] @ values[columns[start:stop]]` to `out[row]`."""
    for j, lanes in vectors_of(code, out.shape[1]):
        # Two sums, so that one need not wait for the other's last addition.
        totals = Variable(out.load(row, j, lanes=lanes)), Variable(code.zeros(lanes))

        def add_entry(total: Variable, k: Value, j: Value = j, lanes: int = lanes) -> None:
            term = values.load(columns.load(k).widened(), j, lanes=lanes)
            total.value = code.call("fma", entries.load(k).splat(lanes), term, total.value)

        with code.loop(stop - start - 1, 2) as k:
            add_entry(totals[0], start + k)
            add_entry(totals[1], start + k + 1)
        with code.when((stop - start) % 2):
            add_entry(totals[0], stop - 1)
        out.store(row, j, value=totals[0].value + totals[1].value)


@intrinsic
def scatter(
    code: Code,
    columns: Array,
    entries: Array,
    start: Value,
    stop: Value,
    values: Array,
    out: Array,
    row: Value,
) -> None:
    """Add `entries[start:stop, None] * values[row]` to `out[columns[start:stop]]`."""
    for j, lanes in vectors_of(code, out.shape[1]):
        term = values.load(row, j, lanes=lanes)
        with code.loop(stop - start) as k:
            column = columns.load(start + k).widened()
            entry = entries.load(start + k).splat(lanes)
            total = code.call("fma", entry, term, out.load(column, j, lanes=lanes))
            out.store(column, j, value=total)
