"""Tall matrices with a row for each level, in the layout of `kernels.rows`."""

import numpy as np

from fastlin.kernels.gram.levels import add_table
from fastlin.kernels.jit import Codes, Floats
from fastlin.kernels.linalg import lanes
from fastlin.kernels.rows import ROW_LANES
from fastlin.linalg.double_double import DD
from fastlin.runtime import threads
from fastlin.runtime.memory import private_zeros


def padded(n_columns: int) -> int:
    """Return the width of a table that holds so many columns."""
    return -(-n_columns // ROW_LANES) * ROW_LANES


def new_table(n_rows: int, n_columns: int) -> Floats:
    """Return a double-double table of zeros."""
    return private_zeros(n_rows, 2, padded(n_columns))


def as_table(matrix: DD) -> Floats:
    """Return a matrix as a double-double table."""
    table = new_table(*matrix.hi.shape)
    table[:, :, : matrix.hi.shape[1]] = matrix.parts.transpose(1, 0, 2)
    return table


def as_matrix(table: Floats) -> DD:
    """Return a double-double table, or some of its rows and columns, as a matrix."""
    return DD(table.transpose(1, 0, 2))


def as_lanes(values: Floats) -> Floats:
    """Return a float64 matrix with its width padded."""
    lanes = private_zeros(len(values), padded(values.shape[1]))
    lanes[:, : values.shape[1]] = values
    return lanes


def add_tables(source: Floats, out: Floats, rows: Codes | None = None) -> None:
    """Add one table to the first rows of another, or to distinct `rows`, where -1 is none."""
    rows = np.arange(len(source), dtype=np.int32) if rows is None else rows
    threads.each(add_table, (source, rows, out), range(len(source)), 1 + 2 * source[:1].size)


def column_sums(table: Floats) -> DD:
    """Return the row of a table's totals."""
    total = np.zeros((1, *table.shape[1:]))
    add_table(table, np.zeros(len(table), np.int32), total, 0, len(table))
    return as_matrix(total)


def column_dots(left: Floats, right: Floats, weights: Floats, width: int | None = None) -> Floats:
    """Return each column's weighted dot product with its like, for the first `width` or all."""
    out = np.empty(width or left.shape[1])
    lanes.dots(left, right, weights, out)
    return out


def scaled_rows(values: Floats, factors: Floats, out: Floats | None = None) -> Floats:
    """Return `factors[:, None] * values`."""
    out = np.empty_like(values) if out is None else out
    lanes.scale_rows(values, factors, out)
    return out
