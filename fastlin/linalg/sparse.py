"""A sparse matrix in double-double, and a sum of entries that becomes one."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlin.kernels import pairs, tuning
from fastlin.kernels.jit import Codes, Floats, Ints
from fastlin.kernels.linalg import sparse as kernels
from fastlin.kernels.linalg.schur import append_block
from fastlin.kernels.linalg.sparse import CSR
from fastlin.linalg.double_double import DD
from fastlin.linalg.tables import add_tables
from fastlin.runtime import threads
from fastlin.runtime.memory import private_zeros

NO_VALUES = np.empty(0)


class Entries(NamedTuple):
    """Entries that may repeat. Counts have no low parts, and ones have no high parts either."""

    rows: Codes
    columns: Codes
    high: Floats = NO_VALUES
    low: Floats = NO_VALUES

    @property
    def T(self) -> Entries:
        """The entries of the transpose."""
        return Entries(self.columns, self.rows, self.high, self.low)


class Sparse(NamedTuple):
    """A matrix that is stored along its longer side. An entry that sums to zero is kept."""

    stored: CSR
    n_stored_columns: int
    is_transposed: bool = False

    @staticmethod
    def of(parts: Sequence[Entries], shape: tuple[int, int]) -> Sparse:
        """Return the sum of some entries."""
        if shape[0] < shape[1]:
            return Sparse.of([part.T for part in parts], (shape[1], shape[0])).T
        is_dense = 4 * shape[0] * shape[1] <= sum(len(part.rows) for part in parts)
        return Sparse((_by_table if is_dense else _by_sorting)(parts, shape), shape[1])

    @staticmethod
    def side_by_side(blocks: Sequence[Sparse], n_rows: int) -> Sparse:
        """Join matrices that have the same rows, and store the result by those."""
        stored = [block.by_rows() for block in blocks]
        edges = [0, *itertools.accumulate(block.shape[1] for block in blocks)]
        if len(blocks) == 1:
            return Sparse(stored[0], edges[-1])
        starts = sum((block.starts for block in stored), np.zeros(n_rows + 1, np.int64))
        low = np.zeros(starts[-1]) if any(len(block.low) for block in stored) else NO_VALUES
        joined = CSR(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1]), low)
        ends = starts[:-1].copy()
        for block, first_column in zip(stored, edges, strict=False):
            cost = tuning.sparse_row_cost(len(block.columns) / (n_rows or 1), 4)
            threads.each(append_block, (block, first_column, joined, ends), range(n_rows), cost)
        return Sparse(joined, edges[-1])

    @property
    def T(self) -> Sparse:
        """The transpose, which shares the arrays."""
        return self._replace(is_transposed=not self.is_transposed)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of columns."""
        n_stored_rows = len(self.stored.starts) - 1
        if self.is_transposed:
            return self.n_stored_columns, n_stored_rows
        return n_stored_rows, self.n_stored_columns

    @property
    def n_entries(self) -> int:
        """The number of entries that are stored."""
        return len(self.stored.columns)

    def by_rows(self) -> CSR:
        """Return the matrix, stored by its rows."""
        return _by_sorting([self.entries()], self.shape) if self.is_transposed else self.stored

    def entries(self) -> Entries:
        """Return the entries."""
        starts, columns, high, low = self.stored
        rows = np.arange(len(starts) - 1, dtype=np.int32).repeat(np.diff(starts))
        stored = Entries(rows, columns, high, low)
        return stored.T if self.is_transposed else stored

    def to_dense(self) -> DD:
        """Return the whole matrix."""
        rows, columns, high, low = self.entries()
        dense = DD.zeros(*self.shape)
        dense.parts[0, rows, columns] = high
        dense.parts[1, rows, columns] = low if len(low) else 0.0
        return dense

    def block(self, rows: Ints, columns: Ints) -> Sparse:
        """Return the matrix on some rows and columns."""
        entries = self.entries()
        new_rows, new_columns = (np.full(size, -1, np.int32) for size in self.shape)
        new_rows[rows] = np.arange(len(rows))
        new_columns[columns] = np.arange(len(columns))
        moved = entries._replace(rows=new_rows[entries.rows], columns=new_columns[entries.columns])
        is_kept = (moved.rows >= 0) & (moved.columns >= 0)
        parts: list[Any] = [part[is_kept] if len(part) else part for part in moved]
        kept = Entries(*parts)
        return Sparse.of([kept], (len(rows), len(columns)))

    def to_scipy(self) -> Any:
        """Return the matrix in float64, as SciPy's."""
        from scipy.sparse import csr_array

        starts, columns, high, _ = self.stored
        stored = csr_array((high, columns, starts), (len(starts) - 1, self.n_stored_columns))
        return stored.T if self.is_transposed else stored

    def add_product(self, values: Floats, out: Floats) -> None:
        """Add `self @ values` to `out`, which is a float64 matrix or a double-double table."""
        is_precise = out.ndim == 3
        operands: tuple[Any, ...] = (self.stored, values)
        kernel: Any = kernels.add_transposed_product if self.is_transposed else kernels.add_product
        if is_precise:
            operands = self.stored, self.is_transposed, values
            kernel = kernels.add_precise_product
        rows = range(len(self.stored.starts) - 1)
        cost = tuning.sparse_row_cost(self.n_entries / (len(rows) or 1), out[:1].size)
        if not self.is_transposed:
            threads.each(kernel, (*operands, out), rows, cost)
            return

        def task(slices: threads.Slices) -> Floats:
            own = private_zeros(*out.shape)
            for first, last in slices:
                kernel(*operands, own, first, last)
            return own

        for own in threads.share(task, rows, cost):
            if is_precise:
                add_tables(own, out)
            else:
                out += own


class SparseSum:
    """A sum of entries. They are merged only as often as keeps its size in proportion."""

    def __init__(self, matrix: Sparse | None = None) -> None:
        # Replaced whole, as threads may read a fitted model at once.
        self._state: tuple[Sparse | None, tuple[Entries, ...]] = matrix, ()

    @property
    def n_entries(self) -> int:
        """The number of entries that are held, merged or not."""
        matrix, _ = self._state
        return self.n_waiting + (matrix.n_entries if matrix else 0)

    @property
    def n_waiting(self) -> int:
        """The number that are not yet merged."""
        return sum(len(part.rows) for part in self._state[1])

    def add(self, entries: Entries, shape: tuple[int, int]) -> None:
        """Add entries to a matrix that now has this shape."""
        matrix, pending = self._state
        self._state = matrix, (*pending, entries)
        n_merged = matrix.n_entries if matrix else 0
        is_due = self.n_waiting > max(
            n_merged, min(tuning.PENDING_ENTRIES, 128 * shape[0] * shape[1])
        )
        if is_due or len(pending) > max(tuning.PENDING_PARTS, n_merged // 1000):
            self.matrix(shape)

    def matrix(self, shape: tuple[int, int]) -> Sparse:
        """Return the sum."""
        matrix, pending = self._state
        if not matrix or pending or matrix.shape != shape:
            matrix = Sparse.of([matrix.entries(), *pending] if matrix else pending, shape)
            self._state = matrix, ()
        return matrix


def _by_table(parts: Sequence[Entries], shape: tuple[int, int]) -> CSR:
    counts = np.zeros(shape, np.int32)
    weighted = [part for part in parts if len(part.high)]
    for part in parts:
        if not len(part.high):
            pairs.count_pairs(part.rows, part.columns, counts)
    occurs = counts > 0
    table = np.zeros((*shape, 2))
    for part in weighted:
        pairs.tally(*part, table)
        occurs[part.rows, part.columns] = True
    total = DD(table[occurs].T[:, None]) + counts[occurs]
    return CSR(
        starts=np.append(0, occurs.sum(axis=1).cumsum()),
        columns=occurs.nonzero()[1].astype(np.int32),
        high=total.parts[0, 0],
        low=total.parts[1, 0] if any(len(part.low) for part in parts) else NO_VALUES,
    )


def _by_sorting(parts: Sequence[Entries], shape: tuple[int, int]) -> CSR:
    starts = np.zeros(shape[0] + 2, np.int64)
    for part in parts:
        pairs.count_rows(part.rows, starts[2:])
    starts.cumsum(out=starts)
    n_entries = int(starts[-1])
    are_ones = not any(len(part.high) for part in parts)
    columns = np.empty(n_entries, np.int32)
    high = np.empty(n_entries)
    low = np.empty(n_entries) if any(len(part.low) for part in parts) else NO_VALUES
    for part in parts:  # which moves each row's start, one place along, to its end
        pairs.place(*part, starts[1:], columns, NO_VALUES if are_ones else high, low)
    starts = starts[:-1]
    pairs.sum_duplicates(starts, columns, high, low, are_ones, np.full(shape[1], -1))
    kept: list[Any] = [array[: starts[-1]] for array in (columns, high, low)]
    if starts[-1] < 0.75 * n_entries:  # let the rest be freed
        kept = [array.copy() for array in kept]
    return CSR(starts, *kept)
