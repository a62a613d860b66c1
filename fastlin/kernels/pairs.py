"""Summing weights over the pairs of levels that occur, into compressed sparse rows."""

import numpy as np

from fastlin.kernels.jit import (
    Codes,
    OutCodes,
    OutIndices,
    OutStack,
    OutVector,
    Vector,
    inline,
    kernel,
)
from fastlin.kernels.linalg.double_double import Pair, add

# The last axis of a dense table: a sum of weights, a count of ones, and whether the sum has begun.
HIGH, LOW, COUNT, HAS_WEIGHT = range(4)


@kernel
def tally(rows: Codes, columns: Codes, high: Vector, low: Vector, table: OutStack) -> None:
    """Add entries to a dense table."""
    if not len(high):
        for k in range(len(rows)):
            table[np.uint64(rows[k]), np.uint64(columns[k]), COUNT] += 1.0
        return
    for k in range(len(rows)):
        cell = table[np.uint64(rows[k]), np.uint64(columns[k])]
        cell[HIGH], cell[LOW] = add((cell[HIGH], cell[LOW]), _weight(high, low, k))
        cell[HAS_WEIGHT] = 1.0


@kernel
def count_rows(rows: Codes, counts: OutIndices) -> None:
    """Count the entries of each row."""
    for row in rows:
        counts[np.uint64(row)] += 1


@kernel
def place(
    rows: Codes,
    columns: Codes,
    high: Vector,
    low: Vector,
    ends: OutIndices,
    out_columns: OutCodes,
    out_high: OutVector,
    out_low: OutVector,
) -> None:
    """Append each entry to its row, as in a counting sort. Outputs that are empty are left out."""
    for k in range(len(rows)):
        row = np.uint64(rows[k])
        at = np.uint64(ends[row])
        ends[row] += 1
        out_columns[at] = columns[k]
        if len(out_high):
            out_high[at], rest = _weight(high, low, k)
            if len(out_low):
                out_low[at] = rest


@kernel
def sum_duplicates(
    starts: OutIndices,
    columns: OutCodes,
    high: OutVector,
    low: OutVector,
    are_ones: bool,
    latest: OutIndices,
) -> None:
    """Merge each row's entries of one column, in place. `latest` starts as -1 for each column."""
    n_kept = 0
    stop = starts[0]
    for row in range(len(starts) - 1):
        start, stop = stop, starts[row + 1]
        first_kept = n_kept
        for k in range(start, stop):
            column = columns[k]
            weight = (1.0, 0.0) if are_ones else _weight(high, low, k)
            at = latest[np.uint64(column)]
            if at < first_kept:
                at = latest[np.uint64(column)] = n_kept
                columns[np.uint64(at)] = column
                n_kept += 1
            elif len(low):
                weight = add(weight, (high[at], low[at]))
            else:
                weight = weight[0] + high[at], 0.0
            high[np.uint64(at)] = weight[0]
            if len(low):
                low[np.uint64(at)] = weight[1]
        starts[row + 1] = n_kept


@inline
def _weight(high: Vector, low: Vector, k: int) -> Pair:
    """Return an entry's weight. Counts have no low parts, and ones have no high parts either."""
    return high[k] if len(high) else 1.0, low[k] if len(low) else 0.0
