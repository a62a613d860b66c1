"""Each level's products with the packed terms, in double-double.

A factor's table has a row for each level: its products with the packed terms, and then its square.
"""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.gram.accumulate import weigh
from fastlin.kernels.jit import (
    Codes,
    IndexTable,
    OutIndexTable,
    OutIndices,
    OutMatrix,
    OutStack,
    Stack,
    inline,
    kernel,
)
from fastlin.kernels.linalg.double_double import add
from fastlin.kernels.packing.pack import PackArgs, pack, placed
from fastlin.kernels.rows import add_multiple_at, prefetch_row, transpose_panel
from fastlin.kernels.simd import address_of, load_code

CACHED_BYTES = 1 << 18  # of a table that needs no prefetching


class Share(NamedTuple):
    """A row of `shares`: the levels of one factor that a thread adds to."""

    factor: int
    first_level: int
    last_level: int
    codes: int  # the address of each row's level
    table: int  # and of the table


@kernel
def scatter_add(
    args: PackArgs,
    first: int,
    last: int,
    shares: IndexTable,
    rows: OutMatrix,
    chosen: OutIndexTable,
) -> None:
    """Add the rows `first:last` to their levels.

    `rows` is room for one block. `chosen` has a list of rows for each share, then its length.
    """
    row_bytes = 16 * rows.shape[1]
    for top in range(first, last, args.block):
        n_rows = min(args.block, last - top)
        for k in range(len(shares)):  # first, so that the tables' rows arrive during the packing
            chosen[k, -1] = _choose(args, top, n_rows, _share(shares, k), row_bytes, chosen[k])
        padded = pack(args, top, n_rows)
        if args.weights:
            weigh(args, padded)
        transpose_panel(args.panel, args.n_packed, padded, rows)
        filled = -1
        for k in range(len(shares)):
            share = _share(shares, k)
            values = placed(args, share.factor).values
            if values != filled:
                _fill_values(args, values, n_rows, rows)
                filled = values
            for entry in chosen[k, : chosen[k, -1]]:
                row = rows[np.uint64(entry & 0xFFFFFFFF)]
                out = share.table + (entry >> 32) * row_bytes
                add_multiple_at(out, len(row), row[args.n_packed], 0.0, address_of(row))


@kernel
def add_table(source: Stack, levels: Codes, out: OutStack, first: int, last: int) -> None:
    """Add the rows `first:last` of one table to those of another at `levels`."""
    for k in range(first, last):
        if levels[k] >= 0:
            row = out[np.uint64(levels[k])]
            for j in range(out.shape[2]):
                total = add((row[0, j], row[1, j]), (source[k, 0, j], source[k, 1, j]))
                row[0, j], row[1, j] = total


@inline
def _share(shares: IndexTable, k: int) -> Share:
    row = shares[k]
    return Share(factor=row[0], first_level=row[1], last_level=row[2], codes=row[3], table=row[4])


@inline
def _choose(
    args: PackArgs, top: int, n_rows: int, share: Share, row_bytes: int, chosen: OutIndices
) -> int:
    """List a block's rows that belong to a share, each with its level in the high bits."""
    n_chosen = 0
    for r in range(n_rows):  # with no branch on the code, as it could not be predicted
        row = args.order[np.uint64(top + r)] if len(args.order) else top + r
        code = load_code(share.codes + 4 * row)
        chosen[np.uint64(n_chosen)] = np.int64(code) << 32 | r
        n_chosen += (share.first_level <= code) & (code < share.last_level)
    if (share.last_level - share.first_level) * row_bytes > CACHED_BYTES:
        for entry in chosen[:n_chosen]:
            prefetch_row(share.table + (entry >> 32) * row_bytes, row_bytes)
    return n_chosen


@inline
def _fill_values(args: PackArgs, values: int, n_rows: int, rows: OutMatrix) -> None:
    """Put each row's own term, times the root of its weight, after the packed terms."""
    roots = args.panel[0]
    column = np.uint64(args.n_packed)
    for r in range(n_rows):
        rows[r, column] = roots[r] * args.panel[values, r] if values and roots[r] else roots[r]
