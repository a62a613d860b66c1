"""Each level's products with the packed terms, in double-double.

A factor's table has a row for each level: its products with the packed terms, and then its square.
"""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.gram.accumulate import weigh
from fastlin.kernels.jit import (
    Codes,
    IndexTable,
    OutIndices,
    OutMatrix,
    OutStack,
    Stack,
    inline,
    kernel,
)
from fastlin.kernels.linalg.double_double import add
from fastlin.kernels.packing.pack import PackArgs, pack, placed
from fastlin.kernels.rows import add_multiple_at, prefetch_row
from fastlin.kernels.simd import address_of

LEAD = 16  # rows of a table that are on their way from memory
CACHED_BYTES = 1 << 18  # of a table that needs no prefetching


class Share(NamedTuple):
    """A row of `shares`: the levels of one factor that a thread adds to, and their table."""

    factor: int
    first_level: int
    last_level: int
    address: int


@kernel
def scatter_add(
    args: PackArgs, first: int, last: int, shares: IndexTable, rows: OutMatrix, chosen: OutIndices
) -> None:
    """Add the rows `first:last` to their levels. `rows` and `chosen` are room for one block."""
    panel = args.panel
    for top in range(first, last, args.block):
        n_rows = min(args.block, last - top)
        padded = pack(args, top, n_rows)
        if args.weights:
            weigh(args, padded)
        for j in range(args.n_packed):
            for r in range(n_rows):
                rows[r, j] = panel[j, r]
        for k in range(len(shares)):
            share = Share(shares[k, 0], shares[k, 1], shares[k, 2], shares[k, 3])
            _add_block(args, n_rows, share, rows, chosen)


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
def _add_block(
    args: PackArgs, n_rows: int, share: Share, rows: OutMatrix, chosen: OutIndices
) -> None:
    panel = args.panel
    codes = args.codes[share.factor]
    values = placed(args, share.factor).values
    width = rows.shape[1]
    row_bytes = 16 * width
    n_chosen = 0
    for r in range(n_rows):  # with no branch, as it could not be predicted
        code = codes[np.uint64(args.visited[r])]
        rows[r, args.n_packed] = panel[0, r] * panel[values, r] if values else panel[0, r]
        chosen[np.uint64(n_chosen)] = np.int64(code) << 32 | r
        n_chosen += (share.first_level <= code) & (code < share.last_level)
    is_cached = (share.last_level - share.first_level) * row_bytes <= CACHED_BYTES
    lead = 0 if is_cached else LEAD
    for k in range(n_chosen + lead):
        if lead and k < n_chosen:
            prefetch_row(share.address + (chosen[k] >> 32) * row_bytes, row_bytes)
        if k >= lead:
            entry = chosen[np.uint64(k - lead)]
            row = rows[np.uint64(entry & 0xFFFFFFFF)]
            out = share.address + (entry >> 32) * row_bytes
            add_multiple_at(out, width, row[args.n_packed], 0.0, address_of(row))
