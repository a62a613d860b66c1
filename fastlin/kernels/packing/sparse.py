"""Sparse features: in compressed rows, which kernels multiply as they are, or else pack."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastlin.kernels.jit import (
    Codes,
    Indices,
    OutIndexTable,
    OutIndices,
    OutMatrix,
    OutVector,
    Vector,
    kernel,
)
from fastlin.kernels.simd import Array, Code, Value, intrinsic
from fastlin.kernels.tiles import ROW_STEP
from fastlin.kernels.vectors import UNDERFLOW

# The columns of a survey, which has a row for each feature.
TOTAL, SQUARES, LATEST_ROW = range(3)


class SparseRows(NamedTuple):
    """Compressed sparse rows. A row's columns are in range and distinct, but in any order."""

    starts: Indices
    columns: Codes
    values: Vector


def sparse_rows(starts: ArrayLike, columns: ArrayLike, values: ArrayLike) -> SparseRows:
    """Return the arrays in the record's types, which are read-only as the user's may be."""
    parts = zip((starts, columns, values), (np.int64, np.int32, np.float64), strict=True)
    views = [np.ascontiguousarray(part, dtype).view() for part, dtype in parts]
    for view in views:
        view.setflags(write=False)
    return SparseRows(*views)


class Unpacked(NamedTuple):
    """The features of a sparse chunk, if they are to be multiplied without a panel."""

    rows: SparseRows
    shifted: OutIndices  # the sparse terms that have a shift,
    shifts: OutVector
    dense: OutIndexTable  # and each dense term, with its row of the panel


@kernel
def survey(
    rows: SparseRows, order: Indices, weights: Vector, first: int, last: int, table: OutMatrix
) -> bool:
    """Add the rows `first:last` to their columns' weighted sums. Tell if any column repeats.

    `order` and `weights` may be empty, for all the rows in turn and for weights of one.
    """
    has_repeats = False
    for position in range(first, last):
        row = order[position] if len(order) else position
        weight = weights[position] if len(weights) else 1.0
        for k in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            sums = table[np.uint64(rows.columns[k])]
            weighted = weight * rows.values[k]
            sums[TOTAL] += weighted
            sums[SQUARES] += weighted * rows.values[k] + (UNDERFLOW if weighted else 0.0)
            has_repeats |= sums[LATEST_ROW] == row + 1
            sums[LATEST_ROW] = row + 1
    return has_repeats


@intrinsic
def pack_rows(
    code: Code,
    starts: Array,
    columns: Array,
    values: Array,
    visited: Array,
    shift: Array,
    panel: Array,
    n_rows: Value,
    n_features: Value,
) -> None:
    """Fill a panel's shifted features. Generated code spares every kernel some compile time."""
    with code.loop(n_features) as j, code.loop(n_rows, ROW_STEP) as r:
        panel.store(j + 1, r, value=(shift.load(j + 1) * -1.0).splat(ROW_STEP))
    with code.loop(n_rows) as r:
        start = starts.load(visited.load(r))
        with code.loop(starts.load(visited.load(r) + 1) - start) as k:
            term = columns.load(start + k).widened() + 1
            panel.store(term, r, value=panel.load(term, r) + values.load(start + k))
