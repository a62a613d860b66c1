"""Driving the Gram kernel over one segment: blocking, prefetching and threads."""

import functools
import itertools

import numpy as np

from fastlin.kernels import gram as kernels
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.levels import collect_levels
from fastlin.kernels.outer import OUTER_HEIGHT, OUTER_WIDTH
from fastlin.kernels.simd import TARGET
from fastlin.kernels.tiles import FAST_HEIGHT, PRECISE_HEIGHT, STRIP
from fastlin.linalg.dd import DD
from fastlin.passes.feed import Feeder, round_up
from fastlin.passes.terms import Terms
from fastlin.runtime import threads
from fastlin.runtime.memory import PAGE_CELLS
from fastlin.sources.chunk import Chunk

NARROW, NARROW_BLOCK = 12, 128  # few terms: short blocks, so that reads and arithmetic overlap
BLOCK = 384  # rows in a panel: a strip and a tile's terms fill most of a 32 KB L1
BAND = 108  # terms of a panel that stay in L2
LEAST_OUTER = 192  # terms that the outer tile must meet, to repay flipping its own
LEAST_SHARE = 48  # terms for each thread that shares the tiles
CACHED_CELLS = 1 << 18  # data this small is not worth planning to prefetch
SCRATCH_BYTES = 1 << 28  # for all threads' sums. Past this, threads share rows and split the tiles
PRECISE_COST = 3
_NO_FETCHES, _NO_ROOM, _NO_SUMS = np.zeros((1, 3), np.int64), np.zeros((0, 0)), np.zeros((0, 0, 0))


def tile_cost(terms: Terms) -> float:
    """Estimate the cycles that packing and the fast tile take for a row."""
    return terms.n_dense * (terms.n_dense + 2 * terms.n_targets) / 14 + terms.n_packed + 2


def add_products(
    chunk: Chunk, terms: Terms, shift: Floats, precise: bool, base: DD | None
) -> tuple[DD, int]:
    """Return `base` plus the chunk's sums of products, and its rows of positive weight."""
    n_dense, n_packed = terms.n_dense, terms.n_packed
    feeder = Feeder(chunk, terms, shift, NARROW_BLOCK if n_packed <= NARROW else BLOCK)
    cost = tile_cost(terms) * (PRECISE_COST if precise else 1) + 6 * n_packed * len(terms.levels)
    parts, n_shares = _split(feeder, terms, cost)
    padded, n_rows = round_up(n_packed, STRIP), len(feeder.rows)
    gap = -(-PAGE_CELLS // (padded * 2 * STRIP)) if len(parts) > 1 else 0  # a page, in strips
    sums = feeder.zeros(len(parts), padded // STRIP + gap, padded, 2 * STRIP)
    tables = [_level_tables(terms) for _ in parts]
    plans = [_runs(n_dense, n_packed, precise, share, n_shares) for share in range(n_shares)]
    fetches = _fetches(feeder, plans[0][1]) if n_rows * n_packed > CACHED_CELLS else _NO_FETCHES

    def task(part: int, share: int, slices: threads.Slices) -> int:
        runs, feed, count = plans[share][0], feeder.feed(), 0
        flipped = feeder.zeros(BLOCK, OUTER_WIDTH) if n_packed > LEAST_OUTER else _NO_ROOM
        room = (
            feeder.zeros(padded),
            flipped,
            sums[part],
            *((_NO_SUMS,) * 2 if share else tables[part]),
        )
        for first, last in slices:
            count += kernels.accumulate(feed, first, last, runs, fetches, precise, *room)
        return 0 if share else count

    pairs = list(itertools.product(range(len(parts)), range(n_shares)))
    tasks = [functools.partial(task, *pair) for pair in pairs]
    counts = threads.run(tasks, [parts[k] for k, _ in pairs], cost / n_shares, n_rows, feeder.block)
    total = _collect(sums, terms, base)
    if terms.levels:
        _add_levels(tables, terms, base, total)
    return total, sum(counts)


def _split(feeder: Feeder, terms: Terms, cost: float) -> tuple[list[range], int]:
    """Return parts of the rows, and the number of threads that share the tiles of each.

    A part has sums of its own, which pay only if they are small or it has many rows.
    """
    n_rows, n_levels = len(feeder.rows), terms.n_coef - terms.n_dense
    n_threads = threads.worthwhile(cost * n_rows - 5 * n_levels * terms.size)
    if n_threads == 1:
        return [feeder.rows], 1
    most = min(
        SCRATCH_BYTES // (16 * terms.size**2), n_rows // max(feeder.block, 4 * terms.n_dense)
    )
    parts = threads.divide(feeder.rows, max(1, min(n_threads, most)))
    return parts, max(1, min(n_threads // len(parts), terms.n_dense // LEAST_SHARE))


def _collect(sums: Floats, terms: Terms, base: DD | None) -> DD:
    total, strips = DD.zeros(terms.size, terms.size), sums.reshape(-1, *sums.shape[2:])
    layout = strips, sums.shape[1], base.parts if base else _NO_SUMS, terms.n_dense, terms.n_packed
    cost = 8 * terms.n_dense * terms.n_packed
    n_shares = threads.worthwhile(cost)
    threads.each(
        kernels.collect, (*layout, total.parts, n_shares), range(n_shares), cost / n_shares
    )
    return total


def _level_tables(terms: Terms) -> tuple[Floats, Floats]:
    """Return one thread's room for `kernels.levels`."""
    if not terms.levels:
        return _NO_SUMS, _NO_SUMS
    counts = [len(labels) for labels in terms.levels.values()]
    dense = np.zeros((sum(counts), terms.n_packed, 2))
    return dense, np.zeros((sum(counts[1:]), sum(counts[:-1]), 2))


def _add_levels(
    tables: list[tuple[Floats, Floats]], terms: Terms, base: DD | None, total: DD
) -> None:
    own = slice(terms.n_dense, terms.n_coef)
    if base:
        total.parts[:, own], total.parts[:, :, own] = base.parts[:, own], base.parts[:, :, own]
    for dense, pairs in tables:
        collect_levels(dense, pairs, terms.n_dense, total.parts)
    # A column's indicators add up to the ones. Taking those from them keeps that exact.
    n_first = len(next(iter(terms.levels.values())))
    packed = np.r_[: terms.n_dense, terms.n_coef : terms.size]
    ones = DD.of(np.ones(n_first)) @ total[terms.n_dense : terms.n_dense + n_first, packed]
    total[:1, packed], total[packed, :1] = ones, ones.T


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
