"""The Gram kernel: the lower triangle of `panel @ panel.T`, block after block.

The blocking follows BLIS. A strip of four terms stays in L1 while a band of terms streams past it
from L2. Sums are kept strip by strip, high and low parts side by side, so that a tile updates
consecutive cache lines. The tiles prefetch the next block, which hides the read from memory.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from fastlin.kernels.jit import IndexTable, OutStack, OutVector, inline, kernel, noinline
from fastlin.kernels.packing.pack import PackArgs, pack
from fastlin.kernels.simd import TARGET, address_of
from fastlin.kernels.tiles import (
    COMBINE_STEP,
    DIAGONAL,
    ROUGH_NORM,
    STRIP,
    Precision,
    make_gram_tile,
    rough_dtype,
    round_term,
    tile_height,
    tile_step,
)
from fastlin.kernels.vectors import UNDERFLOW, dot

RoughPanel = Annotated[NDArray[Any], numba.from_dtype(rough_dtype(TARGET))[:, ::1]]


class Run(NamedTuple):
    """A row of `runs`: tiles that multiply the terms `start:stop` by one strip."""

    first_column: int
    start: int
    stop: int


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
    norms: OutVector,
    sums: OutStack,
    precise: bool,
) -> int:
    """Add the rows `first:last` to `sums`, and return how many have a positive weight.

    `stats.schedule` makes `runs` and `fetches`.
    """
    count = 0
    for top in range(first, last, args.block):
        rows = min(args.block, last - top)
        padded = pack(args, top, rows)
        count += weigh(args, padded) if args.weights else rows
        if precise:
            for j in range(args.n_packed):
                norms[j] = _norm(args.panel[j], j, padded, sums)
            _multiply_precisely(args.panel, padded, top + rows, runs, fetches, norms, sums)
        else:
            _multiply(args.panel, padded, top + rows, runs, fetches, norms, sums)
    return count


@kernel
def accumulate_roughly(
    args: PackArgs,
    first: int,
    last: int,
    runs: IndexTable,
    fetches: IndexTable,
    norms: OutVector,
    sums: OutStack,
    rough: RoughPanel,
) -> int:
    """Do the same with each panel rounded into `rough`."""
    count = 0
    for top in range(first, last, args.block):
        rows = min(args.block, last - top)
        packed = pack(args, top, rows)
        count += weigh(args, packed) if args.weights else rows
        padded = (rows + COMBINE_STEP - 1) // COMBINE_STEP * COMBINE_STEP
        for j in range(args.n_packed):
            args.panel[j, packed:padded] = 0.0
            norms[j] = _norm(args.panel[j], j, padded, sums)
            round_term(args.panel, rough, j, ROUGH_NORM / norms[j] if norms[j] else 0.0, padded)
        _multiply_roughly(rough, padded, top + rows, runs, fetches, norms, sums)
    return count


def _make_multiply(precision: Precision) -> Callable[..., None]:
    """Return the loop that gives a panel to the tiles of one precision."""
    tile = make_gram_tile(TARGET, precision)
    tallest = tile_height(TARGET, precision)
    step = tile_step(TARGET, precision)
    has_triangle = precision is not Precision.PRECISE

    @noinline
    def multiply(
        panel: NDArray[Any],
        rows: int,
        next_row: int,
        runs: IndexTable,
        fetches: IndexTable,
        norms: OutVector,
        sums: OutStack,
    ) -> None:
        n_fetched = 0
        for k in range(len(runs)):
            run = Run(first_column=runs[k, 0], start=runs[k, 1], stop=runs[k, 2])
            i = run.start
            j = run.first_column
            next_strip = address_of(panel) + (j + STRIP) * panel.strides[0]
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
                    next_strip += pace * rows // step
                left = run.stop - i
                # A tile of height 1 cannot hide the FMA's latency, so avoid leaving one over.
                height = (tallest + 1) // 2 if left == tallest + 1 else min(tallest, left)
                height = DIAGONAL if has_triangle and i == j else height
                tile(panel, norms, sums, i, j, height, rows, ahead, pace)
                i += STRIP if height == DIAGONAL else height

    return multiply


_multiply_roughly = _make_multiply(Precision.ROUGH)
_multiply = _make_multiply(Precision.FAST)
_multiply_precisely = _make_multiply(Precision.PRECISE)


@inline
def weigh(args: PackArgs, rows: int) -> int:
    """Scale each row by the root of its weight, and count those that are positive.

    A negative weight turns into NaN. A mask's zero clears whatever the row holds.
    """
    panel = args.panel
    weights = args.panel[args.weights]
    is_masked = args.is_masked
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
def _norm(term: OutVector, j: int, rows: int, sums: OutStack) -> float:
    """Return the norm of term `j`. If it underflows, leave a trace in the sum of its squares."""
    norm = np.sqrt(dot(term, term, rows))
    if norm == 0.0:
        lost = False
        for r in range(rows):
            lost |= term[r] != 0.0
        if lost:
            sums[min(j // STRIP, len(sums) - 1), j, j % STRIP] += UNDERFLOW
    return norm
