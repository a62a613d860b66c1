"""A fit for each row, on the window that ends with it. Each lane walks along a stretch of rows.

No row is ever subtracted. A window is the end of the stretch's *head*, whose rows leave one by
one, then its *base*, which all its windows have, and then the start of the stretch itself.

    | head . . . . | base . . . . . . | stretch . . . . |
            [ ------- one window ------------ ]
"""

from typing import Any, NamedTuple

import numpy as np

from fastlin.kernels.jit import (
    OutBytes,
    OutIndexTable,
    OutIndices,
    OutMatrix,
    OutStack,
    inline,
    kernel,
    noinline,
)
from fastlin.kernels.many import solve, sums
from fastlin.kernels.many.arithmetic import FITS
from fastlin.kernels.many.solve import FORECAST, Model, Room
from fastlin.kernels.many.sums import START, STOP, ZERO, Current, Layout, Rows
from fastlin.kernels.many.table import Table, fetch
from fastlin.kernels.packing.pack import LINE
from fastlin.kernels.rows import prefetch_row
from fastlin.kernels.simd import address_of

# The columns of a list of stretches. The kernel sets the last to where doubtful fits end.
STRETCH_START, STRETCH_STOP, SERIES_START, SERIES_STOP, BASE, DOUBT_STOP = range(6)
NO_BASE = -1
NOTHING, BLANK, FIT = range(3)


class Window(NamedTuple):
    """Which rows count, and how much."""

    size: int  # or 0 if no row ever leaves
    n_head: int  # the rows of a whole head
    decay: float  # of a row's weight, with each later row
    recentring: int  # the rows between two moves of the shift, or 0
    min_rows: int


class Output(NamedTuple):
    """Where the fits go."""

    results: OutMatrix
    places: OutIndices  # each row's result, or empty if they are the same
    is_doubtful: OutBytes  # by position. A precise pass writes only these


class Walk(NamedTuple):
    """One thread's room."""

    prefix: OutMatrix  # the base, and the stretch so far
    suffixes: OutStack  # from each row of one block of the head to the head's end
    checkpoints: OutStack  # the same from the start of each block. The last is always zero
    spans: OutIndexTable
    head: OutIndexTable
    means: OutMatrix
    powers: OutMatrix  # the decay to the power of each fit's count of rows
    written: OutIndices  # what this step writes for each fit


def effective_rows(decay: float, power: Any) -> Any:
    """Return the square of the weights' sum over the sum of their squares, given `decay**n`."""
    return (1 + decay) * (1 - power) / ((1 - decay) * (1 + power))


_effective_rows = inline(effective_rows)


@kernel
def roll(
    rows: Rows,
    layout: Layout,
    model: Model,
    window: Window,
    bases: Table,
    stretches: OutIndexTable,
    output: Output,
    current: Current,
    room: Room,
    walk: Walk,
    first: int,
    last: int,
) -> None:
    """Write the fits of the stretches `first:last`."""
    block = len(walk.suffixes)
    zeros = walk.checkpoints[-1]
    for top in range(first, last, FITS):
        own = stretches[top : min(top + FITS, last)]
        n_steps, n_head = _begin(rows, window, bases, own, current, walk)
        for k in range((n_head - 1) // block, 0, -1):
            _rewind(rows, layout, current, walk, k, n_head)
            sums.combine(walk.checkpoints[k], zeros, 1.0, walk.suffixes[0])
        rewound = -1
        for step in range(n_steps + 1):
            leaving = max(step - (window.n_head - n_head), 0)
            if leaving < n_head and leaving // block != rewound:
                rewound = leaving // block
                _rewind(rows, layout, current, walk, rewound, n_head)
            sums.load(rows, layout, current, walk.spans, step, sums.AHEAD)
            _forecast(rows, own, step, output, current, room, walk)
            if step == n_steps:
                break
            if window.recentring and step and step % window.recentring == 0:
                sums.recentre(walk.prefix, layout, current, walk.means)
                _reload(rows, layout, current, walk.spans, step)
            suffix = walk.suffixes[leaving - rewound * block] if leaving < n_head else zeros
            sums.advance(walk.prefix, window.decay, suffix, room.factor, current)
            if _count(rows, window, own, step, output, room, walk):
                solve.solve(layout, model, current, room)
            _report(rows, own, step, output, room, walk)


@inline
def _begin(
    rows: Rows, window: Window, bases: Table, own: OutIndexTable, current: Current, walk: Walk
) -> tuple[int, int]:
    """Start on some stretches. Return the longest's length, and that of the longest head."""
    sums.clear(walk.prefix)
    n_steps = 0
    n_head = 0
    for fit in range(FITS):
        stretch = own[min(fit, len(own) - 1)]
        start = stretch[STRETCH_START]
        walk.spans[ZERO, fit] = walk.spans[START, fit] = start
        walk.spans[STOP, fit] = stretch[STRETCH_STOP]
        walk.head[ZERO, fit] = walk.head[STOP, fit] = start + 1 - window.size + window.n_head
        walk.head[START, fit] = stretch[SERIES_START]
        walk.powers[0, fit] = window.decay ** float(start - stretch[SERIES_START])
        walk.written[fit] = NOTHING
        n_steps = max(n_steps, stretch[STRETCH_STOP] - start)
        n_head = max(n_head, min(walk.head[STOP, fit] - stretch[SERIES_START], window.n_head))
        if stretch[BASE] == NO_BASE:  # the first row is in all the windows, so it is near them
            for j in range(len(current.shift)):
                current.shift[j, fit] = rows.values[sums.row_at(rows, start), j]
        else:
            fetch(bases, stretch[BASE], fit, walk.prefix, current.shift)
    return n_steps, n_head


@noinline
def _rewind(rows: Rows, layout: Layout, current: Current, walk: Walk, k: int, n_head: int) -> None:
    """Fill the suffixes of block `k` of the head."""
    block = len(walk.suffixes)
    stop = min((k + 1) * block, n_head)
    later = walk.checkpoints[k + 1 if stop < n_head else -1]
    for leaving in range(stop - 1, k * block - 1, -1):
        sums.load(rows, layout, current, walk.head, leaving - n_head, -sums.AHEAD)
        suffix = walk.suffixes[leaving - k * block]
        sums.add_current(suffix, later, current)
        later = suffix


@noinline
def _reload(rows: Rows, layout: Layout, current: Current, spans: OutIndexTable, step: int) -> None:
    sums.load(rows, layout, current, spans, step, 0)


@inline
def _count(
    rows: Rows,
    window: Window,
    own: OutIndexTable,
    step: int,
    output: Output,
    room: Room,
    walk: Walk,
) -> bool:
    """Count the rows of each window whose result is due. Tell if any has enough of them."""
    is_first_pass = room.factor.shape[1] == FITS
    has_fit = False
    for fit in range(FITS):
        position = walk.spans[START, fit] + step
        n_rows = position - walk.head[START, fit] + 1
        n_rows = min(n_rows, window.size) if window.size else n_rows
        room.measures[solve.N_ROWS, fit] = room.measures[solve.N_EFFECTIVE, fit] = n_rows
        is_due = fit < len(own) and position < walk.spans[STOP, fit]
        is_due = is_due and (is_first_pass or output.is_doubtful[np.uint64(position)] != 0)
        walk.written[fit] = (FIT if n_rows >= window.min_rows else BLANK) if is_due else NOTHING
        has_fit |= walk.written[fit] == FIT
    if window.decay < 1:
        for fit in range(FITS):
            power = walk.powers[0, fit] = walk.powers[0, fit] * window.decay
            room.measures[solve.N_EFFECTIVE, fit] = _effective_rows(window.decay, power)
    if len(rows.order):
        row_bytes = output.results.strides[0]
        for fit in range(FITS):
            later = min(walk.spans[START, fit] + step + sums.AHEAD, len(rows.order) - 1)
            address = address_of(output.results[_result(rows, output, later)])
            prefetch_row(address, row_bytes + LINE - 8)
    return has_fit


@inline
def _result(rows: Rows, output: Output, position: int) -> np.uint64:
    row = np.uint64(sums.row_at(rows, position))
    return np.uint64(output.places[row]) if len(output.places) else row


@inline
def _report(
    rows: Rows, own: OutIndexTable, step: int, output: Output, room: Room, walk: Walk
) -> None:
    for fit in range(len(own)):
        if walk.written[fit] == NOTHING:
            continue
        position = walk.spans[START, fit] + step
        verdict = room.measures[solve.VERDICT, fit] if walk.written[fit] == FIT else solve.NO_FIT
        solve.report(room, fit, verdict, output.results[_result(rows, output, position)])
        walk.written[fit] = FIT if verdict == solve.TRUSTED else BLANK
        if verdict == solve.DOUBTFUL:
            output.is_doubtful[position] = 1
            own[fit, DOUBT_STOP] = position + 1


@inline
def _forecast(
    rows: Rows,
    own: OutIndexTable,
    step: int,
    output: Output,
    current: Current,
    room: Room,
    walk: Walk,
) -> None:
    """Predict the current rows by the fits of the step before."""
    solve.predict(room.shifted, current, room.measures)
    for fit in range(len(own)):
        position = walk.spans[START, fit] + step
        if walk.written[fit] != NOTHING and position < own[fit, SERIES_STOP]:
            value = room.measures[solve.PREDICTION, fit] if walk.written[fit] == FIT else np.nan
            output.results[_result(rows, output, position), FORECAST] = value
