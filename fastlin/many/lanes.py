"""Driving the kernels that have a fit in each lane."""

import functools
from typing import Any

import numpy as np

from fastlin.design.terms import Terms
from fastlin.errors import DataError, listing
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.many import table as kernels
from fastlin.kernels.many.arithmetic import FITS
from fastlin.kernels.many.solve import BLOCK, N_MEASURES, Room
from fastlin.kernels.many.sums import Current, Layout, Rows
from fastlin.kernels.many.table import RUN_START, RUN_STOP, Table
from fastlin.runtime import memory, threads
from fastlin.runtime.memory import private_zeros

MOST_TERMS = 500
NO_DECAY = np.empty(0)


class Lanes:
    """The sizes and tables of one set of terms, and new room for a thread to work on them."""

    def __init__(self, terms: Terms) -> None:
        schema = terms.schema
        if schema.categorical:
            raise DataError(
                f"{listing([*schema.categorical])} is categorical, and these fits take only "
                "numeric features. Group by it, leave it out, or give it as indicator columns"
            )
        if terms.n_targets > 1:
            raise DataError(f"these fits take one target, not {terms.n_targets}. Fit each in turn")
        if terms.n_dense > 1 + MOST_TERMS:
            raise DataError(
                f"these fits take at most {MOST_TERMS} terms, not {terms.n_dense - 1:,}. "
                "Lower the degree, or fit each set of rows with LinearRegression"
            )
        self.terms = terms
        self.size = terms.n_dense + 1
        self.n_sums = _triangle(self.size)
        self.n_results = 2 * terms.n_dense + 3
        of_target = [terms.n_dense, 0, terms.n_numeric]
        products, shift_steps, origin_steps = terms.tables
        self.layout = Layout(
            products, np.vstack([shift_steps, of_target]), np.vstack([origin_steps, of_target])
        )

    def cells(self, *shape: int, is_precise: bool = False) -> Floats:
        """Return zeros with a last axis for the fits."""
        return private_zeros(*shape, FITS * (1 + is_precise))

    def current(self, is_precise: bool) -> Current:
        """Return room for one row of each fit."""
        return Current(
            shift=self.cells(self.terms.n_inputs),
            terms=self.cells(self.size, is_precise=is_precise),
            weights=self.cells(1),
            offsets=self.cells(self.terms.n_inputs, is_precise=is_precise),
            addresses=self.integers(1)[0],
        )

    def integers(self, n_rows: int) -> Any:
        """Return rows with an integer for each fit."""
        return self.cells(n_rows).view(np.int64)

    def room(self, is_precise: bool) -> Room:
        """Return room to solve in."""
        n_dense = self.terms.n_dense
        diagonal, noise, shifted, raw, stderr = self.cells(5, n_dense)
        return Room(
            factor=self.cells(_triangle(self.size + BLOCK), is_precise=is_precise),
            penalty=self.cells(self.n_sums, is_precise=is_precise),
            inverse=self.cells((n_dense + BLOCK) * (self.size + 1), is_precise=is_precise),
            zeros=self.cells(self.terms.n_inputs),
            diagonal=diagonal,
            noise=noise,
            shifted=shifted,
            raw=raw,
            stderr=stderr,
            measures=self.cells(N_MEASURES),
        )

    def table(self, n_entries: int) -> Table:
        """Return a table of zeros."""
        return Table(
            sums=np.zeros((n_entries, 2, self.n_sums)),
            shift=np.zeros((n_entries, self.terms.n_inputs)),
            n_rows=np.zeros(n_entries, np.int64),
        )

    def add_runs(self, rows: Rows, runs: Ints, table: Table, decays: Floats = NO_DECAY) -> None:
        """Add runs of positions to their entries, in order. A new entry's shift is a row."""
        if not len(runs):
            return
        entries = runs[:, kernels.RUN_ENTRY]
        is_new = table.n_rows[entries] == 0
        last = runs[is_new, RUN_STOP] - 1
        last = rows.order[last] if len(rows.order) else last
        table.shift[entries[is_new]] = rows.values[last, : self.terms.n_inputs]
        lengths = runs[:, RUN_STOP] - runs[:, RUN_START]
        cost = tuning.small_sum_cost(self.size)
        work = lengths + tuning.VISIT_ROWS
        parts = threads.divide_by_work(work, threads.worthwhile(work.sum() * cost), keys=entries)

        def task(part: range, slices: threads.Slices) -> None:
            own = alike_together(runs[part.start : part.stop], lengths[part.start : part.stop])
            room = self.current(True), self.cells(self.n_sums, is_precise=True), self.integers(3)
            for first, last in slices:
                kernels.add_runs(rows, self.layout, own, decays, table, *room, first, last)

        tasks = [functools.partial(task, part) for part in parts]
        counts = [range(len(part)) for part in parts]
        threads.run(tasks, counts, cost * lengths.max(), unit=FITS)

    def merge(
        self, table: Table, entries: Ints, others: Table, theirs: Ints, factor: float = 1.0
    ) -> None:
        """Add `factor` times some entries of another table to distinct ones that have rows."""

        def task(slices: threads.Slices) -> None:
            totals = self.cells(2, self.n_sums, is_precise=True)
            room = self.current(True), totals, self.cells(self.terms.n_inputs)
            for first, last in slices:
                kernels.merge(
                    self.layout, table, entries, factor, others, theirs, *room, first, last
                )

        threads.share(task, range(len(entries)), 20 * tuning.small_sum_cost(self.size))

    def require_room(self, n_fits: int, n_cells: float, remedy: str) -> None:
        """Refuse fits that would not fit in memory, at so many numbers each."""
        if not memory.fits(n_bytes := int(8 * n_fits * n_cells)):
            raise DataError(
                f"{n_fits:,} fits of {self.terms.n_dense - 1} terms need "
                f"{memory.in_gigabytes(n_bytes)} of memory, and there is "
                f"{memory.in_gigabytes(memory.capacity())}. {remedy}"
            )


def alike_together(runs: Ints, lengths: Ints) -> Ints:
    """Sort runs by length, as lanes wait for the longest among them."""
    return runs.take(lengths.astype(np.uint16).argsort(kind="stable"), axis=0)


def _triangle(size: int) -> int:
    return size * (size + 1) // 2
