"""A table that has the sums of many sets of rows, in double-double, each about its own shift."""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.jit import (
    IndexTable,
    Indices,
    OutBytes,
    OutIndexTable,
    OutIndices,
    OutMatrix,
    OutStack,
    Vector,
    inline,
    kernel,
)
from fastlin.kernels.linalg.double_double import add
from fastlin.kernels.many import solve, sums
from fastlin.kernels.many.arithmetic import FITS
from fastlin.kernels.many.solve import Model, Room
from fastlin.kernels.many.sums import START, STOP, ZERO, Current, Layout, Rows
from fastlin.kernels.packing.pack import LINE, PackArgs, pack
from fastlin.kernels.rows import prefetch_row
from fastlin.kernels.simd import address_of, prefetch

# The columns of a list of runs of positions.
RUN_START, RUN_STOP, RUN_ENTRY = range(3)


class Table(NamedTuple):
    """Each array has a row for each entry."""

    sums: OutStack  # the high parts of a triangle, and its low parts
    shift: OutMatrix
    n_rows: OutIndices


@kernel
def copy_rows(args: PackArgs, first: int, last: int, out: OutMatrix, largest: float) -> bool:
    """Copy the inputs and any weights of the rows `first:last`. Tell if all are within range."""
    n_inputs = args.n_packed - 1
    are_in_range = True
    for top in range(first, last, args.block):
        n_rows = min(args.block, last - top)
        pack(args, top, n_rows)
        block = out[top - first :]
        for j in range(out.shape[1]):
            values = args.panel[1 + j if j < n_inputs else args.weights]
            least = -largest if j < n_inputs else 0.0
            for r in range(n_rows):
                are_in_range &= (least <= values[r]) & (values[r] <= largest)
            for r in range(n_rows):
                block[np.uint64(r), np.uint64(j)] = values[r]
    return are_in_range


@kernel
def add_runs(
    rows: Rows,
    layout: Layout,
    runs: IndexTable,
    decays: Vector,
    table: Table,
    current: Current,
    total: OutMatrix,
    spans: OutIndexTable,
    first: int,
    last: int,
) -> None:
    """Add the runs `first:last` to their entries. `decays` weighs rows by distance from the end."""
    for top in range(first, last, FITS):
        n_fits = min(FITS, last - top)
        longest = 0
        for fit in range(FITS):
            run = runs[top + min(fit, n_fits - 1)]
            spans[START, fit] = run[RUN_START]
            spans[ZERO, fit] = spans[STOP, fit] = run[RUN_STOP]
            longest = max(longest, run[RUN_STOP] - run[RUN_START])
            for j in range(len(current.shift)):
                current.shift[j, fit] = table.shift[run[RUN_ENTRY], j]
            _prefetch(table, runs[min(top + FITS + fit, last - 1), RUN_ENTRY])
        sums.clear(total)
        for step in range(-longest, 0):
            sums.load(rows, layout, current, spans, step, sums.AHEAD)
            if len(decays):
                for fit in range(FITS):
                    current.weights[0, fit] *= decays[-1 - step]
            sums.add_current(total, total, current)
        for fit in range(n_fits):
            run = runs[top + fit]
            high, low = table.sums[run[RUN_ENTRY], 0], table.sums[run[RUN_ENTRY], 1]
            for k in range(len(high)):
                high[k], low[k] = add((high[k], low[k]), (total[k, fit], total[k, FITS + fit]))
            table.n_rows[run[RUN_ENTRY]] += run[RUN_STOP] - run[RUN_START]


@kernel
def merge(
    layout: Layout,
    table: Table,
    entries: Indices,
    factor: float,
    others: Table,
    other_entries: Indices,
    current: Current,
    totals: OutStack,
    other_shift: OutMatrix,
    first: int,
    last: int,
) -> None:
    """Add `factor` times others to the entries `first:last`, which move to their new means."""
    own, other = totals[0], totals[1]
    for top in range(first, last, FITS):
        n_fits = min(FITS, last - top)
        for fit in range(FITS):
            k = top + min(fit, n_fits - 1)
            fetch(table, entries[k], fit, own, current.shift)
            fetch(others, other_entries[k], fit, other, other_shift)
        sums.set_offsets(current, other_shift, current.shift)
        sums.change_basis(other, layout.shift_steps, current)
        sums.combine(own, own, factor, other)
        sums.recentre(own, layout, current, other_shift)
        for fit in range(n_fits):
            entry = entries[top + fit]
            for k in range(len(own)):
                table.sums[entry, 0, k], table.sums[entry, 1, k] = own[k, fit], own[k, FITS + fit]
            for j in range(len(current.shift)):
                table.shift[entry, j] = current.shift[j, fit]
            table.n_rows[entry] += others.n_rows[other_entries[top + fit]]


@kernel
def solve_entries(
    layout: Layout,
    model: Model,
    table: Table,
    entries: Indices,
    places: Indices,
    results: OutMatrix,
    shifted: OutMatrix,
    is_doubtful: OutBytes,
    current: Current,
    room: Room,
    first: int,
    last: int,
) -> None:
    """Write the results of `entries[first:last]` at `places`."""
    for top in range(first, last, FITS):
        n_fits = min(FITS, last - top)
        for fit in range(FITS):
            entry = entries[top + min(fit, n_fits - 1)]
            fetch(table, entry, fit, room.factor, current.shift)
            room.measures[solve.N_ROWS, fit] = table.n_rows[entry]
            room.measures[solve.N_EFFECTIVE, fit] = table.n_rows[entry]
            _prefetch(table, entries[min(top + FITS + fit, last - 1)])
        solve.solve(layout, model, current, room)
        for fit in range(n_fits):
            place = places[top + fit]
            verdict = room.measures[solve.VERDICT, fit]
            solve.report(room, fit, verdict, results[place])
            is_doubtful[place] = verdict == solve.DOUBTFUL
            for j in range(shifted.shape[1]):
                shifted[place, j] = room.shifted[j, fit] if verdict == solve.TRUSTED else np.nan


@inline
def _prefetch(table: Table, entry: int) -> None:
    prefetch_row(address_of(table.sums[entry]), table.sums.strides[0] + LINE - 8)
    prefetch(address_of(table.shift[entry]))
    prefetch(address_of(table.n_rows[entry:]))


@inline
def fetch(table: Table, entry: int, fit: int, total: OutMatrix, shift: OutMatrix) -> None:
    """Copy an entry to one fit of some cells, in their precision."""
    for part in range(total.shape[1] // FITS):
        values = table.sums[entry, part]
        for k in range(len(values)):
            total[k, part * FITS + fit] = values[k]
    for j in range(len(shift)):
        shift[j, fit] = table.shift[entry, j]
