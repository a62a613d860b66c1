"""Cutting series into stretches for the lanes, and summing the base of each."""

import copy
import math
from typing import NamedTuple

import numpy as np

from fastlin.kernels import tuning
from fastlin.kernels.jit import Ints
from fastlin.kernels.many import rolling as kernels
from fastlin.kernels.many.arithmetic import FITS
from fastlin.kernels.many.rolling import Output, Walk, Window
from fastlin.kernels.many.solve import Model
from fastlin.kernels.many.sums import Layout, Rows
from fastlin.kernels.many.table import Table
from fastlin.many.lanes import NO_DECAY, Lanes, alike_together
from fastlin.many.rows import cut
from fastlin.runtime import threads


def window_of(size: int, half_life: float, min_rows: int) -> Window:
    """Return a window of so many rows, or of all if that is 0. Its half-life may be infinite."""
    n_head = size - 1 - _n_in_base(size) * tuning.STRETCH_ROWS if size else 0
    recentring = math.ceil(min(tuning.HALF_LIVES * half_life, tuning.STRETCH_ROWS))
    return Window(size, n_head, 0.5 ** (1 / half_life), recentring % tuning.STRETCH_ROWS, min_rows)


def stretch_rows(window: Window) -> int:
    """Return the length of a stretch. Each of its windows has its first row."""
    return min(window.size or tuning.STRETCH_ROWS, tuning.STRETCH_ROWS)


def _stretch_rows_for(n_rows: int, window: Window) -> int:
    """Cut few rows more finely, so that no lane is idle. Bases need whole stretches."""
    usual = stretch_rows(window)
    if not window.size or _n_in_base(window.size):
        return usual
    return min(usual, max(-(-n_rows // tuning.LEAST_STRETCHES), 1 + usual // FITS))


class _Job(NamedTuple):
    """The kernel's first arguments."""

    rows: Rows
    layout: Layout
    model: Model
    window: Window
    bases: Table


def roll(
    lanes: Lanes, rows: Rows, series: Ints, model: Model, window: Window, output: Output
) -> None:
    """Write the fits of all the series, given the positions at which they start."""
    starts, stops, owners = cut(series, _stretch_rows_for(int(series[-1]), window))
    bounds = starts, stops, series[:-1][owners], series[1:][owners]
    bases, entries = _bases(lanes, rows, window, *bounds)
    job = _Job(rows, lanes.layout, model, window, bases)
    stretches = np.column_stack([*bounds, entries, starts])
    for is_precise in False, True:
        lengths = stretches[:, kernels.STRETCH_STOP] - stretches[:, kernels.STRETCH_START]
        stretches = alike_together(stretches[lengths > 0], lengths[lengths > 0])
        if len(stretches):
            _walk(lanes, job, stretches, output, is_precise)
        stretches[:, kernels.STRETCH_STOP] = stretches[:, kernels.DOUBT_STOP]


def _walk(lanes: Lanes, job: _Job, stretches: Ints, output: Output, is_precise: bool) -> None:
    n_head = min(job.window.n_head, len(job.rows.values))
    block = tuning.SUFFIX_CELLS // (FITS * lanes.n_sums)
    block = max(1, min(max(block, tuning.LEAST_SUFFIXES), n_head))
    lengths = stretches[:, kernels.STRETCH_STOP] - stretches[:, kernels.STRETCH_START]
    cost = tuning.small_fit_cost(lanes.size, is_precise)

    def task(slices: threads.Slices) -> None:
        walk = Walk(
            prefix=lanes.cells(lanes.n_sums, is_precise=is_precise),
            suffixes=lanes.cells(block, lanes.n_sums, is_precise=is_precise),
            checkpoints=lanes.cells(n_head // block + 2, lanes.n_sums, is_precise=is_precise),
            spans=lanes.integers(3),
            head=lanes.integers(3),
            means=lanes.cells(lanes.terms.n_inputs),
            powers=lanes.cells(1),
            written=lanes.integers(1)[0],
        )
        room = lanes.current(is_precise), lanes.room(is_precise), walk
        for first, last in slices:
            kernels.roll(*job, stretches, output, *room, first, last)

    n_rows = lengths.sum()
    n_threads = min(threads.worthwhile(n_rows * cost), -(-len(lengths) // FITS))
    parts = threads.divide_by_work(lengths, n_threads)
    n_shown = 0 if is_precise else n_rows
    threads.run([task] * len(parts), parts, cost * lengths.max(), n_shown, unit=FITS)


def _n_in_base(size: int) -> int:
    """Return the number of whole stretches that a window has before its own, at most."""
    return max(size // tuning.STRETCH_ROWS - 1, 0)


def _bases(
    lanes: Lanes,
    rows: Rows,
    window: Window,
    starts: Ints,
    stops: Ints,
    series_starts: Ints,
    series_stops: Ints,
) -> tuple[Table, Ints]:
    """Return a table of bases, and each stretch's entry in it.

    Sums of 1, 2, 4, ... stretches are made by doubling. A base takes those of its binary digits.
    """
    entries = np.full(len(starts), kernels.NO_BASE)
    followed = np.flatnonzero(stops < series_stops)
    if not len(followed) or (window.size and not _n_in_base(window.size)):
        return lanes.table(0), entries
    entries[followed + 1] = own = np.arange(len(followed))
    n_before = (starts - series_starts)[followed] // tuning.STRETCH_ROWS
    n_wanted = 1 << int(n_before.max()).bit_length()  # which reaches the start of every series
    n_wanted = min(n_wanted, _n_in_base(window.size)) if window.size else n_wanted
    decays = (
        np.power(window.decay, np.arange(tuning.STRETCH_ROWS)) if window.decay < 1 else NO_DECAY
    )
    doubled = lanes.table(len(followed))
    lanes.add_runs(rows, np.column_stack([starts[followed], stops[followed], own]), doubled, decays)

    def extended(table: Table, n_covered: int) -> Table:
        """Return sums of so many stretches, with those of `doubled` that come before them."""
        result = copy.deepcopy(table)
        later = np.flatnonzero(n_before >= n_covered)
        if factor := window.decay ** (n_covered * tuning.STRETCH_ROWS):
            lanes.merge(result, later, doubled, later - n_covered, factor)
        return result

    bases = None
    for digit in range(n_wanted.bit_length()):
        if digit:
            doubled = extended(doubled, 1 << (digit - 1))
        if n_wanted >> digit & 1:
            bases = extended(bases, n_wanted % (1 << digit)) if bases else doubled
    assert bases
    return bases, entries
