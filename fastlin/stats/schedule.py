"""The order in which the Gram kernel visits its tiles, and what each of them prefetches."""

import functools
from typing import NamedTuple

import numpy as np

from fastlin.design.packer import Packer, round_up
from fastlin.kernels.jit import Ints
from fastlin.kernels.outer_tiles import OUTER_HEIGHT, OUTER_WIDTH
from fastlin.kernels.simd import TARGET
from fastlin.kernels.tiles import FAST_HEIGHT, PRECISE_HEIGHT, STRIP

BAND = 108  # terms of a panel that stay in L2
LEAST_OUTER = 192  # terms that the outer tile must meet, to repay transposing its own
CACHED_CELLS = 1 << 18  # data this small is not worth planning to prefetch
_NO_FETCHES = np.zeros((1, 3), np.int64)


class Schedule(NamedTuple):
    """One thread's runs of tiles, and about how many tiles they hold.

    A run is `(j, start, stop, outer)`. It multiplies the terms `start:stop` by a strip from term
    `j` or, if `outer`, by as many terms as the outer tile is wide.
    """

    runs: Ints
    n_tiles: int


@functools.lru_cache(64)
def schedule(n_dense: int, n_packed: int, precise: bool, share: int, n_shares: int) -> Schedule:
    """Return one share of the lower triangle: outer tiles while they pay, then band by band."""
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

    def count(j: int, start: int, stop: int, outer: bool) -> int:
        if outer or precise:
            return -(-(stop - start) // (OUTER_HEIGHT if outer else PRECISE_HEIGHT))
        return (start == j) + max(0, -(-(stop - start - STRIP * (start == j)) // FAST_HEIGHT))

    return Schedule(np.array(runs, np.int64).reshape(-1, 4), sum(count(*run) for run in runs))


def fetches(packer: Packer, n_tiles: int) -> Ints:
    """MeanVariance the prefetching of the next block evenly over the tiles.

    Each tile gets an address, its advance for each row of data, and that for each step of the tile.
    """
    if len(packer.order) or len(packer.rows) * packer.n_packed <= CACHED_CELLS:
        return _NO_FETCHES
    streams = []  # runs of memory that advance with the rows
    for address, stride, across, width, *_ in packer.arrays.tolist():
        if 0 < across < stride <= 2 * width * across:
            streams.append((address, stride))
        elif 0 < stride <= 16:
            streams += [(address + j * across, stride) for j in range(width)]
    addresses, strides = zip(*streams, (packer.shift.ctypes.data, 0), strict=True)  # then idle
    which, table = _paces(strides, min(n_tiles, 8 * packer.n_packed), packer.block)
    table = table.copy()
    table[:, 0] += np.array(addresses)[which]
    return table


@functools.lru_cache(16)
def _paces(strides: tuple[int, ...], n_tiles: int, block: int) -> tuple[Ints, Ints]:
    """Return each tile's stream, and its fetch relative to the start of that stream."""
    rows, total, n_steps = [], sum(strides) or 1, block // TARGET.lanes
    for stream, stride in enumerate(strides):
        pieces = max(1, (n_tiles - (len(strides) < 5)) * stride // total)
        pace = min(64, -(-stride * TARGET.lanes // pieces))
        rows += [(stream, k * pace * n_steps, stride, pace) for k in range(pieces)]
    table = np.array(rows, np.int64)
    return table[:, 0], table[:, 1:]
