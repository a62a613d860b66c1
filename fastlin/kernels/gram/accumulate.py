"""The Gram kernel: the lower triangle of `panel @ panel.T`, block after block.

The blocking follows BLIS. A strip of four terms stays in L1 while a band of terms streams past it
from L2. On many terms, a transposed group takes the strip's place. Sums are kept strip by strip,
high and low parts side by side, so that a tile updates consecutive cache lines. The tiles prefetch
the next block, which hides the read from memory.
"""

import numpy as np

from fastlin.kernels.gram.levels import scatter_add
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
from fastlin.kernels.tiles import FAST_HEIGHT, PRECISE_HEIGHT, STRIP, fast_tile, precise_tile
from fastlin.kernels.vectors import UNDERFLOW, dot


@kernel
def accumulate(
    args: PackArgs,
    first: int,
    last: int,
    runs: IndexTable,
    fetches: IndexTable,
    precise: bool,
    norms: OutVector,
    transposed: OutMatrix,
    sums: OutStack,
    levels: OutStack,
    pairs: OutStack,
) -> int:
    """Add the rows `first:last` to `sums`, and return how many have a positive weight.

    `passes.schedule` makes `runs` and `fetches`. `levels` and `pairs` are the indicators' tables.
    """
    panel, count = args.panel, 0
    for top in range(first, last, args.block):
        rows = min(args.block, last - top)
        padded = pack(args, top, rows)
        count += _weigh(args, padded) if args.weights else rows
        if len(levels):
            scatter_add(args, rows, levels, pairs)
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
    t, tallest = 0, PRECISE_HEIGHT if precise else FAST_HEIGHT
    for run in range(len(runs)):
        j, i, stop, outer = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        upcoming = address_of(panel) + (j + (OUTER_WIDTH if outer else STRIP)) * panel.strides[0]
        if outer:
            transpose(panel, transposed, j, rows)
        while i < stop:
            ahead, pace = fetches[t, 0] + next_row * fetches[t, 1], fetches[t, 2]
            if t + 1 < len(fetches):
                t += 1
            else:  # the data is on its way, so fetch the next strip, which may lie beyond L2
                ahead, pace = upcoming, 8
                upcoming += pace * rows // LANES
            if outer:
                height = min(OUTER_HEIGHT, stop - i)
                outer_tile(panel, transposed, sums, i, j, height, rows, ahead, pace)
                i += height
                continue
            # A tile of height 1 cannot hide the FMA's latency, so avoid leaving one over.
            height = (tallest + 1) // 2 if stop - i == tallest + 1 else min(tallest, stop - i)
            if precise:
                precise_tile(panel, norms, sums, i, j, height, rows, ahead, pace)
            else:
                height = 0 if i == j else height
                fast_tile(panel, norms, sums, i, j, height, rows, ahead, pace)
            i += height if height else STRIP


@inline
def _weigh(args: PackArgs, rows: int) -> int:
    """Scale each row by the root of its weight. A negative weight turns into NaN."""
    panel, weights, count = args.panel, args.panel[args.weights], 0
    for r in range(rows):
        count += weights[r] > 0.0
        panel[0, r] = np.sqrt(weights[r])
    for j in range(1, args.n_packed):
        term = panel[j]
        for r in range(rows):
            term[r] *= panel[0, r]
    return count


@inline
def _measure(args: PackArgs, rows: int, norms: OutVector, sums: OutStack) -> None:
    for j in range(args.n_packed):
        term, lost = args.panel[j], False
        norms[j] = np.sqrt(dot(term, term, rows))
        if norms[j] == 0.0:
            for r in range(rows):
                lost |= term[r] != 0.0
            sums[j // STRIP, j, j % STRIP] += UNDERFLOW * lost
