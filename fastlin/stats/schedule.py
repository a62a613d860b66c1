"""The order in which the Gram kernel visits its tiles, and what each of them prefetches."""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastlin.design.packer import Packer
from fastlin.kernels import tuning
from fastlin.kernels.gram.accumulate import Fetch, Run
from fastlin.kernels.jit import Ints
from fastlin.kernels.packing.pack import LINE
from fastlin.kernels.simd import TARGET
from fastlin.kernels.tiles import STRIP, Precision, tile_height

NO_FETCHES = np.array([Fetch(address=0, row_stride=0, pace=0)], np.int64)


class Schedule(NamedTuple):
    """One thread's table of `Run`s, and about how many tiles they hold."""

    runs: Ints
    n_tiles: int


@functools.lru_cache(64)
def schedule(
    n_dense: int, n_packed: int, precision: Precision, share: int, n_shares: int
) -> Schedule:
    """Return one share of the lower triangle, band by band."""
    runs = []
    own_strips = range(share * STRIP, n_packed, n_shares * STRIP)
    for top in range(0, n_packed, tuning.BAND_TERMS):
        bottom = min(top + tuning.BAND_TERMS, n_packed)
        for j in range(own_strips.start, min(bottom, n_dense), own_strips.step):
            runs.append(Run(j, start=max(top, j), stop=bottom))
    for j in own_strips:
        if j >= n_dense:  # a target meets only itself
            runs.append(Run(j, start=j, stop=min(j + STRIP, n_packed)))
    n_tiles = sum(_count_tiles(run, precision) for run in runs)
    return Schedule(np.array(runs, np.int64).reshape(-1, len(Run._fields)), n_tiles)


def fetches(packer: Packer, n_tiles: int, precision: Precision) -> Ints:
    """Return a table of `Fetch`es that spreads the prefetching of the next block over the tiles."""
    is_cached = len(packer.rows) * packer.n_packed <= tuning.CACHED_CELLS
    if len(packer.order) or is_cached or precision is Precision.ROUGH:  # whose blocks outgrow L2
        return NO_FETCHES
    streams = []  # the address and stride of each run of memory that advances with the rows
    for array in packer.arrays:
        down = array.row_stride
        across = array.column_stride
        if 0 < across < down <= 2 * array.n_columns * across:
            streams.append((array.address, down))
        elif 0 < down <= 16:
            streams += [(array.address + j * across, down) for j in range(array.n_columns)]
    idle = packer.shift.ctypes.data, 0
    addresses, strides = zip(*streams, idle, strict=True)
    stream_of_tile, table = _paces(strides, min(n_tiles, 8 * packer.n_packed), packer.block)
    table = table.copy()
    table[:, Fetch._fields.index("address")] += np.array(addresses)[stream_of_tile]
    return table


def _count_tiles(run: Run, precision: Precision) -> int:
    n_terms = run.stop - run.start
    height = tile_height(TARGET, precision)
    if run.start == run.first_column and precision is not Precision.PRECISE:
        return 1 + math.ceil(max(0, n_terms - STRIP) / height)  # one tile takes the triangle
    return math.ceil(n_terms / height)


@functools.lru_cache(16)
def _paces(strides: tuple[int, ...], n_tiles: int, block: int) -> tuple[Ints, Ints]:
    """Return each tile's stream, and its fetch relative to the start of that stream."""
    if len(strides) < 5:  # leave a tile for a narrow stream, such as the target's
        n_tiles -= 1
    total_stride = sum(strides) or 1
    n_steps = block // TARGET.lanes
    stream_of_tile = []
    table = []
    for stream, stride in enumerate(strides):
        n_pieces = max(1, n_tiles * stride // total_stride)
        pace = min(LINE, math.ceil(stride * TARGET.lanes / n_pieces))
        stream_of_tile += [stream] * n_pieces
        table += [Fetch(k * pace * n_steps, row_stride=stride, pace=pace) for k in range(n_pieces)]
    return np.array(stream_of_tile), np.array(table, np.int64)
