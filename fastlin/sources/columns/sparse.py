"""SciPy's sparse matrices and pandas' sparse columns, checked and turned into compressed rows."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlin.errors import DataError, DataTypeError
from fastlin.kernels.jit import Floats, Ints
from fastlin.sources.chunk import Array, Chunk, epsilon_of
from fastlin.sources.columns.column import READABLE, Column
from fastlin.sources.columns.missing import MissingValues
from fastlin.sources.libraries import library
from fastlin.sources.roles import Survey
from fastlin.sources.sparse import SparseFeatures, rows_of

FARTHEST = 16  # standard deviations of a mean from zero, which cost two digits. Beyond, it is dense
SAMPLED_ROWS = 512  # in which a far column all but never seems four times nearer
MOST_COLUMNS = 2**31 - 2
MOST_DENSITY = 0.9  # of a pandas column. Beyond, it is read as a dense one, in its own dtype
ZEROS = "0", "0.0", "False"


def is_matrix(value: Any) -> bool:
    """Tell whether this is a sparse matrix or array of SciPy's."""
    return library(value)[0] == "scipy" and hasattr(value, "nnz")


def is_sparse(column: Column) -> bool:
    """Tell whether this is such a matrix, or a pandas column that leaves out enough zeros."""
    if library(column) == ("pandas", "SparseArray"):
        return str(column.fill_value) in ZEROS and column.npoints < MOST_DENSITY * len(column)
    return is_matrix(column)


class SparsePart(NamedTuple):
    """The sparse features of some rows, on their way into a chunk."""

    matrix: Any  # compressed rows over all the numeric features
    dense_positions: Ints  # of those that are given apart, and are empty in the matrix
    epsilons: Floats  # the rounding error of each

    @staticmethod
    def taken_from(
        blocks: list[Column], names: list[tuple[str, ...]], missing: MissingValues
    ) -> tuple[SparsePart, list[Column], list[tuple[str, ...]]]:
        """Return the part, and then the blocks of features that are left, with their names."""
        are_sparse = np.array([is_sparse(block) for block in blocks])
        has_entries = are_sparse.repeat([len(each) for each in names])
        epsilons = np.zeros(len(has_entries))
        if is_matrix(blocks[0]):
            matrix = compressed(blocks[0])
            epsilons[:] = epsilon_of(matrix.dtype)
        else:
            columns = [blocks[k] for k in np.flatnonzero(are_sparse)]
            matrix = _joined(columns, has_entries)
            epsilons[has_entries] = [epsilon_of(column.dtype.subtype) for column in columns]
        if missing.numbers:
            matrix = _without_codes(matrix, missing.numbers)
        dense = np.flatnonzero(~are_sparse)
        part = SparsePart(matrix, np.flatnonzero(~has_entries), epsilons)
        return part, [blocks[k] for k in dense], [names[k] for k in dense]

    def rows_with_gaps(self) -> Array:
        """Mark the rows that hold NaN."""
        has_gap = np.zeros(self.matrix.shape[0], bool)
        has_gap[rows_of(self.matrix, np.flatnonzero(np.isnan(self.matrix.data)))] = True
        return has_gap

    def added_to(self, chunk: Chunk, survey: Survey) -> Chunk:
        """Return a chunk with these features too.

        Repeats that a survey finds are summed, and far columns are made dense.
        """
        matrix, positions, epsilons = self
        features = SparseFeatures(matrix, positions)
        if survey is Survey.SAMPLE and not _may_have_far_columns(features, chunk):
            survey = Survey.NONE
        far = positions[:0] if survey is Survey.NONE else _far_columns(features, chunk, FARTHEST)
        if features.has_repeats:
            summed = matrix.copy()
            summed.sum_duplicates()
            return self._replace(matrix=summed).added_to(chunk, survey)
        epsilons[positions] = chunk.epsilon if chunk.X else 0.0
        X = chunk.X
        if len(far):
            values = matrix[:, far].toarray(order="F")
            X = [*X, values if values.dtype in READABLE else values.astype(np.float64)]
            features = SparseFeatures(_without(matrix, far), np.append(positions, far))
        return dataclasses.replace(chunk, X=X, sparse=features, given_epsilons=[epsilons])


def _may_have_far_columns(features: SparseFeatures, chunk: Chunk) -> bool:
    """Judge by a sample, unless weights could make a few rows count for all."""
    if chunk.weight is not None or len(chunk.rows) < 8 * SAMPLED_ROWS:
        return True
    sample = chunk.take(np.unique(np.random.default_rng(0).choice(len(chunk.rows), SAMPLED_ROWS)))
    return len(_far_columns(features, sample, FARTHEST / 4)) > 0 or features.has_repeats


def _far_columns(features: SparseFeatures, chunk: Chunk, farthest: float) -> Ints:
    weights = None if chunk.weight is None else chunk.weights()
    total, squares = features.column_sums(chunk.rows, weights)
    with np.errstate(all="ignore"):
        of_mean = total * (total / (len(chunk.rows) if weights is None else weights.sum()))
        return np.flatnonzero(of_mean > farthest**2 * (squares - of_mean))


def compressed(matrix: Any) -> Any:
    """Return a matrix as compressed rows whose indices are in range, without changing it."""
    import scipy.sparse as sp

    if matrix.dtype.kind not in "fiub":
        kind = "Complex data not supported" if matrix.dtype.kind == "c" else "X is not numeric"
        raise DataTypeError(f"{kind}: the sparse matrix has dtype {matrix.dtype}")
    if matrix.shape[1] > MOST_COLUMNS:
        raise DataError(
            f"X has {matrix.shape[1]:,} columns. Hash them into at most {MOST_COLUMNS:,}"
        )
    try:  # SciPy converts without looking at the indices, so a new object checks them first
        if matrix.format == "coo":
            return sp.coo_array((matrix.data, (matrix.row, matrix.col)), matrix.shape).tocsr()
        if not hasattr(matrix, "indptr"):
            matrix = matrix.tocsr()
        checked = type(matrix)((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
        checked.check_format(full_check=True)
        if not checked.nnz and checked.indptr.any():  # which that check passes over
            raise ValueError("indptr must be a non-decreasing sequence")
    except ValueError as error:
        raise DataError(
            f"X is not a valid sparse matrix of shape {matrix.shape}: {error}. Build it again"
        ) from None
    return sp.csr_array(checked)


def _joined(columns: Sequence[Column], has_entries: Array) -> Any:
    """Return pandas' sparse columns as compressed rows, at some positions among empty columns."""
    import scipy.sparse as sp

    counts = np.zeros(1 + len(has_entries), np.int64)
    counts[1:][has_entries] = [column.npoints for column in columns]
    rows = np.concatenate([column.sp_index.to_int_index().indices for column in columns])
    values = np.concatenate([column.sp_values for column in columns])
    values = values.astype(np.result_type(values, np.float32))  # SciPy has no float16
    shape = len(columns[0]), len(has_entries)
    return compressed(sp.csc_array((values, rows, counts.cumsum()), shape))


def _without_codes(matrix: Any, codes: frozenset[float]) -> Any:
    """Return compressed rows with NaN for the numbers that stand for a missing value."""
    if 0 in codes:
        raise DataError("0 cannot be among the na_values of sparse features, which leave it out")
    with np.errstate(over="ignore"):
        is_code = np.any([matrix.data == code for code in codes], axis=0)
    if not is_code.any():
        return matrix
    return type(matrix)(
        (np.where(is_code, np.nan, matrix.data), matrix.indices, matrix.indptr), matrix.shape
    )


def _without(matrix: Any, columns: Ints) -> Any:
    is_kept = np.ones(matrix.shape[1], bool)
    is_kept[columns] = False
    entries = np.flatnonzero(is_kept[matrix.indices])
    parts = matrix.data[entries], matrix.indices[entries], np.searchsorted(entries, matrix.indptr)
    return type(matrix)(parts, matrix.shape)
