"""Driving the Gram kernel over one segment: dividing it among threads, and joining their sums."""

import functools
import itertools

import numpy as np

from fastlin.design.packer import Packer, round_up
from fastlin.design.terms import Terms
from fastlin.kernels import tuning
from fastlin.kernels.gram.accumulate import accumulate
from fastlin.kernels.gram.reduce import reduce_sums
from fastlin.kernels.jit import Floats
from fastlin.kernels.outer_tiles import OUTER_WIDTH
from fastlin.kernels.tiles import STRIP
from fastlin.runtime import threads
from fastlin.runtime.memory import PAGE_CELLS
from fastlin.sources.chunk import Chunk
from fastlin.stats.schedule import fetches, schedule
from fastlin.stats.sums import Sums

_NO_ROOM = np.zeros((0, 0))


def add_products(
    chunk: Chunk, terms: Terms, shift: Floats, precise: bool, earlier: Sums | None
) -> tuple[Sums, int]:
    """Return the dense terms' earlier sums plus the chunk's, and its rows of positive weight."""
    n_dense = terms.n_dense
    n_packed = terms.n_packed
    block = tuning.NARROW_GRAM_BLOCK if n_packed <= tuning.NARROW_TERMS else tuning.GRAM_BLOCK
    packer = Packer(chunk, terms, shift, block, factors=False, may_mask=True)
    cost = tuning.gram_row_cost(n_dense, terms.n_targets)
    if precise:
        cost *= tuning.PRECISE_FACTOR
    parts, n_shares = _split(packer, terms, cost)
    shares = [schedule(n_dense, n_packed, precise, share, n_shares) for share in range(n_shares)]
    ahead = fetches(packer, shares[0].n_tiles)

    padded = round_up(n_packed, STRIP)
    n_strips = round_up(n_dense, STRIP) // STRIP + 1  # the last is for the targets' own squares
    strip_cells = padded * 2 * STRIP
    spacing = -(-PAGE_CELLS // strip_cells) if len(parts) > 1 else 0  # strips that fill a page
    strips = packer.zeros(len(parts), n_strips + spacing, padded, 2 * STRIP)

    def task(part: int, share: int, slices: threads.Slices) -> int:
        args = packer.args()
        norms = packer.zeros(padded)
        has_outer_tiles = n_packed > tuning.LEAST_OUTER_TERMS
        transposed = packer.zeros(block, OUTER_WIDTH) if has_outer_tiles else _NO_ROOM
        plan = shares[share].runs, ahead, precise, packer.is_masked
        out = strips[part, :n_strips]
        n_rows = 0
        for first, last in slices:
            n_rows += accumulate(args, first, last, *plan, norms, transposed, out)
        return n_rows if share == 0 else 0

    jobs = list(itertools.product(range(len(parts)), range(n_shares)))
    counts = threads.run(
        tasks=[functools.partial(task, part, share) for part, share in jobs],
        parts=[parts[part] for part, _ in jobs],
        row_cost=cost / n_shares,
        progress_rows=len(packer.rows),
        unit=packer.block,
    )
    total = earlier.copy() if earlier else Sums.zeros(n_dense, terms.n_targets)
    _add_strips(strips, terms, total)
    return total, sum(counts)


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
