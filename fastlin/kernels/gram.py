"""The Gram kernel: the lower triangle of `panel @ panel.T`, block after block.

The blocking follows BLIS. A strip of four terms stays in L1 while a band of terms streams past it
from L2. Sums are kept strip by strip, high and low parts side by side, so that a tile updates
consecutive cache lines. The tiles prefetch the next block, which hides the read from memory.
"""

import numpy as np

from fastlin.kernels.double_double import add
from fastlin.kernels.jit import (
    IndexTable,
    Indices,
    OutMatrix,
    OutStack,
    OutVector,
    Stack,
    apart,
    helper,
    kernel,
)
from fastlin.kernels.loads import LANES
from fastlin.kernels.levels import tally
from fastlin.kernels.outer import OUTER_HEIGHT, OUTER_WIDTH, flip, outer_tile
from fastlin.kernels.pack import Feed, pack
from fastlin.kernels.simd import address_of
from fastlin.kernels.tiles import FAST_HEIGHT, PRECISE_HEIGHT, STRIP, fast_tile, precise_tile
from fastlin.kernels.vectors import UNDERFLOW, dot

MIRRORED = 16  # rows that are copied to the other triangle together


@kernel
def accumulate(
    feed: Feed,
    first: int,
    last: int,
    runs: IndexTable,
    fetches: IndexTable,
    precise: bool,
    norms: OutVector,
    flipped: OutMatrix,
    sums: OutStack,
    levels: OutStack,
    pairs: OutStack,
) -> int:
    """Add the rows `first:last` to `sums`, and return how many have a positive weight.

    A row of `runs` is a strip's first term and the range of terms to multiply it by. A row of
    `fetches` is what one tile prefetches: an address, its advance for each row of data, and its
    advance for each step of the tile. `levels` takes the indicators' rows of the Gram matrix.
    """
    panel, count = feed.panel, 0
    for top in range(first, last, feed.block):
        rows = min(feed.block, last - top)
        padded = pack(feed, top, rows)
        count += _weigh(feed, padded) if feed.weights else rows
        if len(levels):
            tally(feed, rows, levels, pairs)
        if precise:
            _measure(feed, padded, norms, sums)
        _multiply(panel, padded, top + rows, runs, fetches, precise, norms, flipped, sums)
    return count


@apart
def _multiply(
    panel: OutMatrix,
    rows: int,
    next_row: int,
    runs: IndexTable,
    fetches: IndexTable,
    precise: bool,
    norms: OutVector,
    flipped: OutMatrix,
    sums: OutStack,
) -> None:
    t, tallest = 0, PRECISE_HEIGHT if precise else FAST_HEIGHT
    for run in range(len(runs)):
        j, i, stop, outer = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        upcoming = address_of(panel) + (j + (OUTER_WIDTH if outer else STRIP)) * panel.strides[0]
        if outer:
            flip(panel, flipped, j, rows)
        while i < stop:
            ahead, pace = fetches[t, 0] + next_row * fetches[t, 1], fetches[t, 2]
            if t + 1 < len(fetches):
                t += 1
            else:  # the data is on its way, so fetch the next strip, which may lie beyond L2
                ahead, pace = upcoming, 8
                upcoming += pace * rows // LANES
            if outer:
                height = min(OUTER_HEIGHT, stop - i)
                outer_tile(panel, flipped, sums, i, j, height, rows, ahead, pace)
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


@kernel
def collect(
    sums: Stack,
    n_strips: int,
    base: Stack,
    n_dense: int,
    n_packed: int,
    gram: OutStack,
    n_shares: int,
    first: int,
    last: int,
) -> None:
    """Write `base` plus every thread's strips to both triangles of `gram`, for some shares of its rows.

    `base` may be empty. In both matrices, the indicators lie before the targets.
    """
    gap = gram.shape[1] - n_packed
    for top in range(0, n_packed, MIRRORED):
        if not first <= top // MIRRORED % n_shares < last:
            continue
        bottom = min(top + MIRRORED, n_packed)
        for j in range(top, bottom):
            row = j if j < n_dense else j + gap
            for start, stop, skip in (
                (j, n_dense, 0),
                (max(j, n_dense), n_packed if j < n_dense else j + 1, gap),
            ):
                high, low = gram[0, row, skip:], gram[1, row, skip:]
                for i in range(np.uint64(start), np.uint64(stop if len(base) else 0)):
                    high[i], low[i] = base[0, row, skip:][i], base[1, row, skip:][i]
                for k in range(j // STRIP, len(sums), n_strips):
                    strip, b = sums[k], np.uint64(j % STRIP)
                    for i in range(np.uint64(start), np.uint64(stop)):
                        part = strip[i, b], strip[i, b + np.uint64(STRIP)]
                        high[i], low[i] = add((high[i], low[i]), part)
        for i in range(top, n_packed if top < n_dense else 0):
            column = np.uint64(i if i < n_dense else i + gap)
            for j in range(np.uint64(top), np.uint64(min(bottom, i, n_dense))):
                gram[0, column, j], gram[1, column, j] = gram[0, j, column], gram[1, j, column]


@helper
def _weigh(feed: Feed, rows: int) -> int:
    """Scale each row by the root of its weight. A negative weight turns into NaN."""
    panel, weights, count = feed.panel, feed.panel[feed.weights], 0
    for r in range(rows):
        count += weights[r] > 0.0
        panel[0, r] = np.sqrt(weights[r])
    for j in range(1, feed.n_packed):
        term = panel[j]
        for r in range(rows):
            term[r] *= panel[0, r]
    return count


@helper
def _measure(feed: Feed, rows: int, norms: OutVector, sums: OutStack) -> None:
    for j in range(feed.n_packed):
        term, lost = feed.panel[j], False
        norms[j] = np.sqrt(dot(term, term, rows))
        if norms[j] == 0.0:
            for r in range(rows):
                lost |= term[r] != 0.0
            sums[j // STRIP, j, j % STRIP] += UNDERFLOW * lost
