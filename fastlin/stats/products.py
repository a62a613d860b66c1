"""Driving the Gram kernel over one segment: dividing it among threads, and joining their sums."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from fastlin.design.packer import Packer, round_up
from fastlin.design.terms import Terms
from fastlin.kernels import tuning
from fastlin.kernels.gram.accumulate import accumulate, accumulate_roughly
from fastlin.kernels.gram.reduce import reduce_sums
from fastlin.kernels.gram.sparse import LEAD, Entries, accumulate_pairs
from fastlin.kernels.jit import Floats
from fastlin.kernels.simd import TARGET
from fastlin.kernels.tiles import COMBINE_STEP, STRIP, Precision, rough_dtype
from fastlin.linalg.double_double import DD
from fastlin.runtime import threads
from fastlin.runtime.memory import PAGE_CELLS
from fastlin.sources.chunk import Chunk
from fastlin.stats.schedule import fetches, schedule
from fastlin.stats.sums import Sums

# Adds slices of the rows to one share of some strips, and counts the rows of positive weight.
Task = Callable[[Floats, int, threads.Slices], int]
_COSTS = {
    Precision.ROUGH: tuning.ROUGH_FACTOR,
    Precision.FAST: 1.0,
    Precision.PRECISE: tuning.PRECISE_FACTOR,
}


def add_products(
    chunk: Chunk, terms: Terms, shift: Floats, precision: Precision, earlier: Sums | None
) -> tuple[Sums, int]:
    """Return the dense terms' earlier sums plus the chunk's, and its rows of positive weight."""
    if is_quicker_by_pairs(chunk, terms, precision):
        return _add_by_pairs(chunk, terms, shift, earlier)
    block = block_rows(terms, precision)
    packer = Packer(chunk, terms, shift, block, factors=False, may_mask=True, packs_sparse=True)
    cost = tuning.gram_row_cost(terms.n_dense, terms.n_targets) * _COSTS[precision]
    return _add(packer, terms, cost, functools.partial(_by_tiles, packer, precision), earlier)


def block_rows(terms: Terms, precision: Precision) -> int:
    """Return how many rows to pack at a time."""
    if precision is Precision.ROUGH:
        return tuning.ROUGH_BLOCK
    return tuning.NARROW_GRAM_BLOCK if terms.n_packed <= tuning.NARROW_TERMS else tuning.GRAM_BLOCK


def strips_shape(terms: Terms) -> tuple[int, int, int]:
    """Return that of one thread's sums. The last strip is for the targets' squares."""
    return round_up(terms.n_dense, STRIP) // STRIP + 1, round_up(terms.n_packed, STRIP), 2 * STRIP


def is_quicker_by_pairs(chunk: Chunk, terms: Terms, precision: Precision) -> bool:
    """Tell whether a chunk is so sparse that its entries' pairs, which are precise, beat a tile."""
    if not chunk.sparse or not terms.is_linear:
        return False
    of_tiles = tuning.gram_row_cost(terms.n_dense, terms.n_targets) * _COSTS[precision]
    return chunk.sparse.pairs_cost(terms.n_targets) < of_tiles


def _add_by_pairs(
    chunk: Chunk, terms: Terms, shift: Floats, earlier: Sums | None
) -> tuple[Sums, int]:
    assert chunk.sparse
    packer = Packer(chunk, terms, shift, factors=False)
    n_listed = tuning.listed_entries(terms.n_dense) + 2 * terms.n_packed

    def task(n_shares: int, strips: Floats, share: int, slices: threads.Slices) -> int:
        args = packer.args()
        entries = Entries(
            terms=np.empty(n_listed, np.int32),
            values=np.empty(n_listed),
            by_strip=np.zeros(n_listed + LEAD, np.int32),
            strip_ends=np.empty(strips.shape[1] // STRIP + 1, np.int32),
        )
        operands = terms.n_dense, share, n_shares, entries, strips
        return sum(accumulate_pairs(args, first, last, *operands) for first, last in slices)

    def plan(n_shares: int) -> Task:
        return functools.partial(task, n_shares)

    cost = chunk.sparse.pairs_cost(terms.n_targets)
    if not len(packer.unpacked.shifted):
        return _add(packer, terms, cost, plan, earlier)
    sums, n_rows = _add(packer, terms, cost, plan, None)
    applied = shift.copy()
    applied[packer.unpacked.shifted - 1] = 0.0
    sums = sums.changed(terms.shifting(applied, shift), DD.zeros(1, terms.n_targets))
    return earlier + sums if earlier else sums, n_rows


def _add(
    packer: Packer, terms: Terms, cost: float, plan: Callable[[int], Task], earlier: Sums | None
) -> tuple[Sums, int]:
    """Run the task that `plan` gives for a number of shares."""
    parts, n_shares = _split(packer, terms, cost)
    task = plan(n_shares)
    n_strips, padded, width = strips_shape(terms)
    strip_cells = padded * width
    spacing = -(-PAGE_CELLS // strip_cells) if len(parts) > 1 else 0  # strips that fill a page
    strips = packer.zeros(len(parts), n_strips + spacing, padded, width)
    jobs = list(itertools.product(range(len(parts)), range(n_shares)))
    counts = threads.run(
        tasks=[functools.partial(task, strips[part, :n_strips], share) for part, share in jobs],
        parts=[parts[part] for part, _ in jobs],
        row_cost=cost / n_shares,
        progress_rows=len(packer.rows),
        unit=packer.block,
    )
    total = earlier.copy() if earlier else Sums.zeros(terms.n_dense, terms.n_targets)
    _add_strips(strips, terms, total)
    return total, sum(counts[::n_shares])


def _by_tiles(packer: Packer, precision: Precision, n_shares: int) -> Task:
    shares = [
        schedule(packer.n_dense, packer.n_packed, precision, share, n_shares)
        for share in range(n_shares)
    ]
    ahead = fetches(packer, shares[0].n_tiles, precision)

    def task(strips: Floats, share: int, slices: threads.Slices) -> int:
        args = packer.args()
        operands = shares[share].runs, ahead, packer.zeros(strips.shape[1]), strips
        if precision is Precision.ROUGH:
            rough = _rough_panel(packer)
            return sum(
                accumulate_roughly(args, first, last, *operands, rough) for first, last in slices
            )
        precise = precision is Precision.PRECISE
        return sum(accumulate(args, first, last, *operands, precise) for first, last in slices)

    return task


def _rough_panel(packer: Packer) -> np.ndarray:
    dtype = rough_dtype(TARGET)
    pitch = round_up(packer.block, COMBINE_STEP) + COMBINE_STEP  # as in `panel_pitch`
    return packer.zeros(packer.height, pitch * dtype.itemsize // 8).view(dtype)


def _split(packer: Packer, terms: Terms, row_cost: float) -> tuple[list[range], int]:
    """Return parts of the rows, and the number of threads that share the tiles of each.

    A part has sums of its own, which pay only if they are small or it has many rows.
    """
    n_rows = len(packer.rows)
    n_threads = threads.worthwhile(row_cost * n_rows)
    if n_threads == 1:
        return [packer.rows], 1
    affordable = tuning.THREAD_SUMS_BYTES // (16 * terms.n_dense * terms.n_packed)
    long_enough = n_rows // max(packer.block, 4 * terms.n_dense)
    parts = threads.divide(packer.rows, max(1, min(n_threads, affordable, long_enough)))
    return parts, max(1, min(n_threads // len(parts), terms.n_dense // tuning.LEAST_SHARED_TERMS))


def _add_strips(strips: Floats, terms: Terms, total: Sums) -> None:
    cost = tuning.reduce_cost(terms.n_dense, terms.n_packed)
    n_shares = threads.worthwhile(cost)
    operands = strips, terms.n_dense, total.xtx.parts, total.xty.parts, total.yty.parts, n_shares
    threads.each(reduce_sums, operands, range(n_shares), cost / n_shares)
