"""Driving the Gram kernel over one segment: blocking, prefetching and threads."""

import functools

import numpy as np

from fastlin.kernels import gram as kernels
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.simd import TARGET
from fastlin.kernels.tiles import FAST_HEIGHT, OUTER_HEIGHT, OUTER_WIDTH, PRECISE_HEIGHT, STRIP
from fastlin.linalg.dd import DD
from fastlin.passes.feed import Feeder, round_up
from fastlin.passes.terms import Terms
from fastlin.runtime import threads
from fastlin.runtime.memory import aligned_zeros
from fastlin.sources.chunk import Chunk

NARROW, NARROW_BLOCK = 12, 128  # few terms: short blocks, so that reads and arithmetic overlap
BLOCK = 384  # rows in a panel: a strip and a tile's terms fill most of a 32 KB L1
BAND = 108  # terms of a panel that stay in L2
LEAST_OUTER = 192
SCRATCH_BYTES = 1 << 28  # for all threads' sums. Past this, threads share rows and split the tiles
PRECISE_COST = 3
_NO_FETCHES = np.zeros((1, 3), np.int64)


def row_cost(terms: Terms) -> float:
    """Estimate the cycles that the fast tile takes for a row."""
    tiles = terms.n_dense * (terms.n_dense + 2 * terms.n_targets) / 14
    return tiles + terms.n_packed * (1 + 6 * len(terms.levels)) + 2


def add_products(chunk: Chunk, terms: Terms, shift: Floats, precise: bool, total: DD) -> int:
    """Add the chunk's sums of products to `total`, and return its rows of positive weight."""
    n_dense, n_packed, n_levels = terms.n_dense, terms.n_packed, terms.n_coef - terms.n_dense
    feeder = Feeder(chunk, terms, shift, NARROW_BLOCK if n_packed <= NARROW else BLOCK)
    cost, padded = row_cost(terms) * (PRECISE_COST if precise else 1), round_up(n_packed, STRIP)

    # Threads take parts of the rows while their own sums are small, and then shares of the tiles.
    n_threads = threads.worthwhile(cost * len(feeder.rows) - 20 * n_levels * terms.size)
    most = min(SCRATCH_BYTES // (16 * terms.size**2), len(feeder.rows) // feeder.block)
    parts = threads.divide(feeder.rows, max(1, min(n_threads, most)))
    n_shares = max(1, min(n_threads // len(parts), n_dense // BAND))
    sums = [aligned_zeros(padded // STRIP, padded, 2 * STRIP) for _ in parts]
    levels = [np.zeros((2, n_levels, terms.size)) for _ in parts]

    plans = [_runs(n_dense, n_packed, precise, share, n_shares) for share in range(n_shares)]
    fetches = _fetches(feeder, plans[0][1]) if len(feeder.rows) > 4096 else _NO_FETCHES

    def task(part: int, share: int, slices: threads.Slices) -> int:
        runs = plans[share][0]
        feed, norms, count = feeder.feed(), np.zeros(padded), 0
        flipped = aligned_zeros(feeder.block * (n_packed > LEAST_OUTER), OUTER_WIDTH)
        own = levels[part] if share == 0 else np.zeros((2, 0, 0))
        for first, last in slices:
            count += kernels.accumulate(
                feed, first, last, runs, fetches, precise, norms, flipped, sums[part], own
            )
        return count if share == 0 else 0

    tasks = [
        functools.partial(task, part, share)
        for part in range(len(parts))
        for share in range(n_shares)
    ]
    rows = [part for part in parts for _ in range(n_shares)]
    counts = threads.run(tasks, rows, cost / n_shares, len(feeder.rows), feeder.block)
    for strips in sums:
        kernels.collect(strips, n_dense, n_packed, total.parts)
    if n_levels:
        _add_indicators(sum(map(DD, levels), total[n_dense : terms.n_coef]), terms, total)
    return sum(counts)


def _add_indicators(rows: DD, terms: Terms, total: DD) -> None:
    total[terms.n_dense : terms.n_coef], total[:, terms.n_dense : terms.n_coef] = rows, rows.T
    # A column's indicators add up to the ones. Taking those from them keeps that exact.
    n_first = len(next(iter(terms.levels.values())))
    ones = DD.of(np.ones(n_first)) @ rows[:n_first]
    total[:1], total[:, :1] = ones, ones.T


@functools.lru_cache(64)
def _runs(
    n_dense: int, n_packed: int, precise: bool, share: int, n_shares: int
) -> tuple[Ints, int]:
    """Return one thread's runs of tiles, band by band, and about how many tiles they hold."""
    runs, first = [], 0
    while not precise and first + OUTER_WIDTH <= min(n_dense, n_packed - LEAST_OUTER):
        below = first + OUTER_WIDTH
        if first // OUTER_WIDTH % n_shares == share:
            runs += [(j, j, below, False) for j in range(first, below, STRIP)]
            runs.append((first, below, round_up(n_packed, STRIP), True))
        first = below
    for top in range(first, n_packed, BAND):
        bottom = min(top + BAND, n_packed)
        for j in range(first + share * STRIP, bottom, n_shares * STRIP):
            stop = bottom if j < n_dense else min(bottom, j + STRIP)  # a target meets only itself
            if max(top, j) < stop:
                runs.append((j, max(top, j), stop, False))

    def count(j: int, i: int, stop: int, outer: bool) -> int:
        if outer or precise:
            return -(-(stop - i) // (OUTER_HEIGHT if outer else PRECISE_HEIGHT))
        return (i == j) + max(0, -(-(stop - i - STRIP * (i == j)) // FAST_HEIGHT))

    return np.array(runs, np.int64).reshape(-1, 4), sum(count(*run) for run in runs)


def _fetches(feeder: Feeder, n_tiles: int) -> Ints:
    """Spread the prefetching of the next block evenly over the tiles."""
    if len(feeder.order):
        return _NO_FETCHES
    streams = []  # runs of memory that advance with the rows
    for address, stride, across, width, *_ in feeder.arrays.tolist():
        if 0 < across < stride <= 2 * width * across:
            streams.append((address, stride))
        elif 0 < stride <= 16:
            streams += [(address + j * across, stride) for j in range(width)]
    addresses, strides = zip(*streams, (feeder.shift.ctypes.data, 0), strict=True)  # then idle
    which, fetches = _paces(strides, min(n_tiles, 8 * feeder.n_packed), feeder.block)
    fetches = fetches.copy()
    fetches[:, 0] += np.array(addresses)[which]
    return fetches


@functools.lru_cache(16)
def _paces(strides: tuple[int, ...], n_tiles: int, block: int) -> tuple[Ints, Ints]:
    """Return each tile's stream, and its fetch relative to the start of that stream."""
    fetches, total = [], sum(strides) or 1
    for stream, stride in enumerate(strides):
        pieces = max(1, (n_tiles - (len(strides) < 5)) * stride // total)
        pace = min(64, -(-stride * TARGET.lanes // pieces))
        fetches += [
            (stream, k * pace * (block // TARGET.lanes), stride, pace) for k in range(pieces)
        ]
    table = np.array(fetches, np.int64)
    return table[:, 0], table[:, 1:]
