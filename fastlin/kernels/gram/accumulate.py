"""The Gram kernel: the lower triangle of `panel @ panel.T`, block after block.

The blocking follows BLIS. A strip of four terms stays in L1 while a band of terms streams past it
from L2. On many terms, a transposed group takes the strip's place. Sums are kept strip by strip,
high and low parts side by side, so that a tile updates consecutive cache lines. The tiles prefetch
the next block, which hides the read from memory.
"""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.jit import (
    IndexTable,
    OutMatrix,
    OutStack,
    OutVector,
    inline,
    kernel,
    noinline,
)
from fastlin.kernels.outer_tiles import OUTER_HEIGHT, OUTER_WIDTH, outer_tile, transpose
from fastlin.kernels.packing.loads import LANES
from fastlin.kernels.packing.pack import PackArgs, pack
from fastlin.kernels.simd import address_of
from fastlin.kernels.tiles import (
    DIAGONAL,
    FAST_HEIGHT,
    PRECISE_HEIGHT,
    STRIP,
    fast_tile,
    precise_tile,
)
from fastlin.kernels.vectors import UNDERFLOW, dot


class Run(NamedTuple):
    """A row of `runs`: tiles that multiply the terms `start:stop` by the same few columns."""

    first_column: int
    start: int
    stop: int
    is_outer: int  # whether the columns are those of an outer tile, rather than one strip


class Fetch(NamedTuple):
    """A row of `fetches`: what one tile prefetches of the next block of data."""

    address: int  # for a block at row 0
    row_stride: int
    pace: int  # bytes for each step of the tile


@kernel
def accumulate(
    args: PackArgs,
    first: int,
    last: int,
    runs: IndexTable,
    fetches: IndexTable,
    precise: bool,
    is_masked: bool,
    norms: OutVector,
    transposed: OutMatrix,
    sums: OutStack,
) -> int:
    """Add the rows `first:last` to `sums`, and return how many have a positive weight.

    `stats.schedule` makes `runs` and `fetches`.
    """
    panel = args.panel
    count = 0
    for top in range(first, last, args.block):
        rows = min(args.block, last - top)
        padded = pack(args, top, rows)
        count += weigh(args, padded, is_masked) if args.weights else rows
        if precise:
            _measure(args, padded, norms, sums)
        _multiply(panel, padded, top + rows, runs, fetches, precise, norms, transposed, sums)
    return count


@noinline
def _multiply(
    panel: OutMatrix,
    rows: int,
    next_row: int,
    runs: IndexTable,
    fetches: IndexTable,
    precise: bool,
    norms: OutVector,
    transposed: OutMatrix,
    sums: OutStack,
) -> None:
    tallest = PRECISE_HEIGHT if precise else FAST_HEIGHT
    n_fetched = 0
    for k in range(len(runs)):
        run = Run(first_column=runs[k, 0], start=runs[k, 1], stop=runs[k, 2], is_outer=runs[k, 3])
        i = run.start
        j = run.first_column
        width = OUTER_WIDTH if run.is_outer else STRIP
        next_strip = address_of(panel) + (j + width) * panel.strides[0]
        if run.is_outer:
            transpose(panel, transposed, j, rows)
        while i < run.stop:
            entry = fetches[n_fetched]
            fetch = Fetch(address=entry[0], row_stride=entry[1], pace=entry[2])
            ahead = fetch.address + next_row * fetch.row_stride
            pace = fetch.pace
            if n_fetched + 1 < len(fetches):
                n_fetched += 1
            else:  # the data is on its way, so fetch the next strip, which may lie beyond L2
                ahead = next_strip
                pace = 8
                next_strip += pace * rows // LANES
            left = run.stop - i
            if run.is_outer:
                height = min(OUTER_HEIGHT, left)
                outer_tile(panel, transposed, sums, i, j, height, rows, ahead, pace)
                i += height
                continue
            # A tile of height 1 cannot hide the FMA's latency, so avoid leaving one over.
            height = (tallest + 1) // 2 if left == tallest + 1 else min(tallest, left)
            if precise:
                precise_tile(panel, norms, sums, i, j, height, rows, ahead, pace)
            else:
                height = DIAGONAL if i == j else height
                fast_tile(panel, norms, sums, i, j, height, rows, ahead, pace)
            i += STRIP if height == DIAGONAL else height


@inline
def weigh(args: PackArgs, rows: int, is_masked: bool) -> int:
    """Scale each row by the root of its weight, and count those that are positive.

    A negative weight turns into NaN. A mask's zero clears whatever the row holds.
    """
    panel = args.panel
    weights = args.panel[args.weights]
    count = 0
    for r in range(rows):
        count += weights[r] > 0.0
        panel[0, r] = weights[r] if is_masked else np.sqrt(weights[r])
    for j in range(1, args.n_packed):
        term = panel[j]
        for r in range(rows):
            term[r] = 0.0 if is_masked & (panel[0, r] == 0.0) else term[r] * panel[0, r]
    return count


@inline
def _measure(args: PackArgs, rows: int, norms: OutVector, sums: OutStack) -> None:
    for j in range(args.n_packed):
        term = args.panel[j]
        lost = False
        norms[j] = np.sqrt(dot(term, term, rows))
        if norms[j] == 0.0:
            for r in range(rows):
                lost |= term[r] != 0.0
            if lost:
                sums[min(j // STRIP, len(sums) - 1), j, j % STRIP] += UNDERFLOW
