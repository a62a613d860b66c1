"""The sparse features of a chunk."""

import functools
from typing import Any

import numpy as np

from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.packing.sparse import LATEST_ROW, SQUARES, TOTAL, sparse_rows, survey
from fastlin.runtime import threads
from fastlin.runtime.memory import private_zeros

SUMMED_ROWS = 1 << 16  # whose entries float64 adds up to twelve digits, at the worst
_IN_TURN = np.empty(0, np.int64)
_UNWEIGHTED = np.empty(0)


class SparseFeatures:
    """Checked compressed rows over all the numeric features.

    The columns at `dense_positions` are empty here. The chunk's `X` holds them, in that order.
    """

    def __init__(self, matrix: Any, dense_positions: Ints) -> None:
        self.matrix = matrix  # SciPy's, in its own dtypes
        self.dense_positions = dense_positions
        self.n_columns = matrix.shape[1]
        self.rows = sparse_rows(matrix.indptr, matrix.indices, matrix.data)
        self.mean_entries = matrix.nnz / max(1, matrix.shape[0])
        self.has_repeats = False  # as far as `column_sums` has seen
        self._whole_sums: Floats | None = None

    def column(self, position: int) -> np.ndarray:
        """Return one column, on all the rows."""
        return self.matrix[:, [position]].toarray()[:, 0]

    def of_rows(self, rows: slice | Ints) -> SparseFeatures:
        """Return the features of some rows."""
        return SparseFeatures(self.matrix[rows], self.dense_positions)

    def of_columns(self, columns: Ints) -> SparseFeatures:
        """Return some of the features, given in order."""
        dense = self.dense_positions[np.isin(self.dense_positions, columns)]
        return SparseFeatures(self.matrix[:, columns], np.searchsorted(columns, dense))

    def scaled(self, factors: Floats | None) -> Any:
        """Return SciPy's compressed rows in float64, with each column times any factor."""
        _, columns, values = self.rows
        values = values if factors is None else values * factors[columns]
        return type(self.matrix)((values, columns, self.matrix.indptr), self.matrix.shape)

    def column_sums(self, rows: range | Ints, weights: Floats | None) -> Floats:
        """Return each column's weighted sum on some rows, and below it the sum of its squares."""
        is_whole = isinstance(rows, range) and len(rows) == self.matrix.shape[0] and weights is None
        if is_whole and self._whole_sums is not None:
            return self._whole_sums
        if isinstance(rows, range):
            order = np.arange(rows.start, rows.stop) if rows.start else _IN_TURN
        else:
            order = np.ascontiguousarray(rows)
        operands = order, _UNWEIGHTED if weights is None else weights

        def task(slices: threads.Slices) -> Floats:
            sums = np.zeros((2, self.n_columns))
            table = private_zeros(self.n_columns, LATEST_ROW + 1)
            for first, last in slices:
                for top in range(first, last, SUMMED_ROWS):
                    bottom = min(top + SUMMED_ROWS, last)
                    if survey(self.rows, *operands, top, bottom, table):
                        self.has_repeats = True
                    sums += table[:, TOTAL : SQUARES + 1].T
                    table.fill(0.0)
            return sums

        cost = tuning.sum_row_cost(1 + self.mean_entries)
        with np.errstate(over="ignore", invalid="ignore"):
            sums = functools.reduce(np.add, threads.share(task, range(len(rows)), cost))
        self._whole_sums = sums if is_whole else self._whole_sums
        return sums

    def non_finite(self) -> tuple[Ints, np.ndarray, Floats]:
        """Return the rows, columns and values of the entries that are NaN or infinite."""
        entries = np.flatnonzero(~np.isfinite(self.rows.values))
        return rows_of(self.matrix, entries), self.rows.columns[entries], self.rows.values[entries]

    def pairs_cost(self, n_targets: int) -> float:
        """Estimate adding the pairs of one row's entries to the moments."""
        n_entries = self.mean_entries + len(self.dense_positions)
        return tuning.pairs_row_cost(n_entries, n_entries**2 + self._entries_variance, n_targets)

    @functools.cached_property
    def _entries_variance(self) -> float:
        counts = np.diff(self.rows.starts)
        return float(counts[:: 1 + len(counts) // tuning.PROBE_ROWS].var()) if len(counts) else 0.0


def rows_of(matrix: Any, entries: Ints) -> Ints:
    """Return the row in which each of some entries of compressed rows lies."""
    return np.searchsorted(matrix.indptr, entries, side="right") - 1
