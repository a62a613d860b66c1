"""Driving the Gram kernel over one segment: dividing it among threads, and joining their sums."""

import functools
import itertools

import numpy as np

from fastlin.design.packer import Packer, round_up
from fastlin.design.terms import Terms
from fastlin.kernels.gram.accumulate import accumulate
from fastlin.kernels.gram.levels import reduce_levels
from fastlin.kernels.gram.reduce import reduce_sums
from fastlin.kernels.jit import Floats
from fastlin.kernels.outer_tiles import OUTER_WIDTH
from fastlin.kernels.tiles import STRIP
from fastlin.linalg.double_double import DD
from fastlin.runtime import threads
from fastlin.runtime.memory import PAGE_CELLS
from fastlin.sources.chunk import Chunk
from fastlin.stats.schedule import LEAST_OUTER, fetches, schedule

NARROW, NARROW_BLOCK = 12, 128  # few terms: short blocks, so that reads and arithmetic overlap
BLOCK = 384  # rows in a panel: a strip and a tile's terms fill most of a 32 KB L1
LEAST_SHARE = 48  # terms for each thread that shares the tiles
SCRATCH_BYTES = 1 << 28  # for all threads' sums. Past this, threads share rows and split the tiles
PRECISE_COST = 3
_NO_ROOM, _NO_SUMS = np.zeros((0, 0)), np.zeros((0, 0, 0))

Tables = tuple[Floats, Floats]  # see `kernels.levels`
_NO_TABLES = _NO_SUMS, _NO_SUMS


def tile_cost(terms: Terms) -> float:
    """Estimate the cycles that packing and the fast tile take for a row."""
    return terms.n_dense * (terms.n_dense + 2 * terms.n_targets) / 14 + terms.n_packed + 2


def add_products(
    chunk: Chunk, terms: Terms, shift: Floats, precise: bool, base: DD | None
) -> tuple[DD, int]:
    """Return `base` plus the chunk's sums of products, and its rows of positive weight."""
    n_dense, n_packed, padded = terms.n_dense, terms.n_packed, round_up(terms.n_packed, STRIP)
    packer = Packer(chunk, terms, shift, NARROW_BLOCK if n_packed <= NARROW else BLOCK)
    cost = tile_cost(terms) * (PRECISE_COST if precise else 1) + 6 * n_packed * len(terms.levels)
    parts, n_shares = _split(packer, terms, cost)
    shares = [schedule(n_dense, n_packed, precise, share, n_shares) for share in range(n_shares)]
    ahead = fetches(packer, shares[0].n_tiles)
    gap = -(-PAGE_CELLS // (padded * 2 * STRIP)) if len(parts) > 1 else 0  # strips, to fill a page
    sums = packer.zeros(len(parts), padded // STRIP + gap, padded, 2 * STRIP)
    tables = [_level_tables(terms) for _ in parts]

    def task(part: int, share: int, slices: threads.Slices) -> int:
        args, runs, norms, count = packer.args(), shares[share].runs, packer.zeros(padded), 0
        transposed = packer.zeros(BLOCK, OUTER_WIDTH) if n_packed > LEAST_OUTER else _NO_ROOM
        out = sums[part], *(_NO_TABLES if share else tables[part])
        for first, last in slices:
            count += accumulate(args, first, last, runs, ahead, precise, norms, transposed, *out)
        return 0 if share else count

    jobs = list(itertools.product(range(len(parts)), range(n_shares)))
    tasks, rows = [functools.partial(task, *job) for job in jobs], [parts[k] for k, _ in jobs]
    counts = threads.run(tasks, rows, cost / n_shares, len(packer.rows), packer.block)
    total = _reduce(sums, terms, base)
    if terms.levels:
        _add_levels(tables, terms, base, total)
    return total, sum(counts)


def _split(packer: Packer, terms: Terms, cost: float) -> tuple[list[range], int]:
    """Return parts of the rows, and the number of threads that share the tiles of each.

    A part has sums of its own, which pay only if they are small or it has many rows.
    """
    n_rows, n_levels = len(packer.rows), terms.n_coef - terms.n_dense
    n_threads = threads.worthwhile(cost * n_rows - 5 * n_levels * terms.size)
    if n_threads == 1:
        return [packer.rows], 1
    affordable = SCRATCH_BYTES // (16 * terms.size**2)
    long_enough = n_rows // max(packer.block, 4 * terms.n_dense)
    parts = threads.divide(packer.rows, max(1, min(n_threads, affordable, long_enough)))
    return parts, max(1, min(n_threads // len(parts), terms.n_dense // LEAST_SHARE))


def _reduce(sums: Floats, terms: Terms, base: DD | None) -> DD:
    total, cost = DD.zeros(terms.size, terms.size), 8 * terms.n_dense * terms.n_packed
    n_shares = threads.worthwhile(cost)
    operands = sums, base.parts if base else _NO_SUMS, terms.n_dense, terms.n_packed, total.parts
    threads.each(reduce_sums, (*operands, n_shares), range(n_shares), cost / n_shares)
    return total


def _level_tables(terms: Terms) -> Tables:
    if not terms.levels:
        return _NO_TABLES
    counts = [len(labels) for labels in terms.levels.values()]
    dense = np.zeros((sum(counts), terms.n_packed, 2))
    return dense, np.zeros((sum(counts[1:]), sum(counts[:-1]), 2))


def _add_levels(tables: list[Tables], terms: Terms, base: DD | None, total: DD) -> None:
    own = slice(terms.n_dense, terms.n_coef)
    if base:
        total.parts[:, own], total.parts[:, :, own] = base.parts[:, own], base.parts[:, :, own]
    for dense, pairs in tables:
        reduce_levels(dense, pairs, terms.n_dense, total.parts)
    # A column's indicators add up to the ones. Taking those from them keeps that exact.
    n_first = len(next(iter(terms.levels.values())))
    packed = np.r_[: terms.n_dense, terms.n_coef : terms.size]
    ones = DD.of(np.ones(n_first)) @ total[terms.n_dense : terms.n_dense + n_first, packed]
    total[:1, packed], total[packed, :1] = ones, ones.T
