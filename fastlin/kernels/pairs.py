"""Summing weights over the pairs of levels that occur, into compressed sparse rows.

An entry of weight one may have a row and a column of -1, and is then passed over.
"""

import numpy as np

from fastlin.kernels.jit import (
    Codes,
    Indices,
    OutCodes,
    OutCodeTable,
    OutIndices,
    OutStack,
    OutVector,
    Vector,
    inline,
    kernel,
)
from fastlin.kernels.linalg.double_double import Pair, add
from fastlin.kernels.tuning import CODE_BLOCK


@kernel
def count_pairs(rows: Codes, columns: Codes, counts: OutCodeTable) -> None:
    """Count entries in a dense table."""
    for k in range(len(rows)):
        counts[np.uint64(max(rows[k], 0)), np.uint64(max(columns[k], 0))] += rows[k] >= 0


@kernel
def tally(rows: Codes, columns: Codes, high: Vector, low: Vector, table: OutStack) -> None:
    """Add entries to a dense table, whose last axis has high and low parts."""
    for k in range(len(rows)):
        cell = table[np.uint64(rows[k]), np.uint64(columns[k])]
        cell[0], cell[1] = add((cell[0], cell[1]), _weight(high, low, k))


@kernel
def number_cells(
    codes: OutCodeTable, factors: Indices, sizes: Indices, cells: OutCodes, first: int, last: int
) -> None:
    """Give each row the number of its combination of codes, or -1 if one of them is."""
    for top in range(first, last, CODE_BLOCK):
        own = cells[top : min(top + CODE_BLOCK, last)]
        for r in range(len(own)):
            own[r] = 0
        for k in range(len(factors)):
            digits = codes[factors[k], top:]
            size = np.int32(sizes[k])
            for r in range(len(own)):
                own[r] = -1 if (own[r] | digits[r]) < 0 else own[r] * size + digits[r]


@kernel
def count_rows(rows: Codes, counts: OutIndices) -> None:
    """Count the entries of each row."""
    for row in rows:
        counts[np.uint64(max(row, 0))] += row >= 0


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
        if rows[k] < 0:
            continue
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
