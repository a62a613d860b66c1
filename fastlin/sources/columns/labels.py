"""A column as labels: the levels of a categorical feature, or folds, or clusters."""

import functools
import graphlib
import itertools
from typing import Any

import numpy as np

from fastlin.sources.chunk import Array, Encoded
from fastlin.sources.columns.canonical import canonical
from fastlin.sources.columns.column import Column, is_arrow, pieces, plain
from fastlin.sources.columns.missing import MissingValues
from fastlin.sources.schema import Label

Order = tuple[Label, ...]  # empty for the default, which is sorted


def as_labels(column: Column, missing: MissingValues, *, keep_order: bool = False) -> Encoded:
    """Return a column as indices into its distinct labels."""
    if type(column) is np.ndarray and column.dtype.kind in "iu" and _is_dense(column):
        indices, labels = _encode_range(column)
        order: Order = ()
    else:
        encoded = _dictionary_encoded(column if is_arrow(column) else to_arrow(column))
        indices, labels = _encode_dictionary(encoded)
        order = _order(encoded) if keep_order and encoded.type.ordered else ()
    is_missing = [label is None or missing.includes(label) for label in labels]
    if any(is_missing):
        indices = np.where(np.array(is_missing)[indices], -1, indices)
    return Encoded(indices, labels, order)


def sort_labels(labels: Any) -> tuple[Label, ...]:
    """Return labels in the default order: numbers by value, and then text."""
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))


def merge_orders(first: Order, second: Order) -> Order:
    """Return an order for the levels of two parts of a column. The first settles any conflict."""
    if first == second or set(first) >= set(second):
        return first
    if set(first) <= set(second):
        return second
    union = tuple(dict.fromkeys(first + second))
    # Parts that were made categorical one by one have each sorted their own labels as text.
    if all(list(part) == sorted(part, key=str) for part in (first, second)):
        return tuple(sorted(union, key=str))
    predecessors = graphlib.TopologicalSorter[Label](dict.fromkeys(union, ()))
    for before, after in (*itertools.pairwise(first), *itertools.pairwise(second)):
        predecessors.add(after, before)
    try:
        return tuple(predecessors.static_order())
    except graphlib.CycleError:
        return union


def to_arrow(values: Any) -> Column:
    """Return a NumPy array or pandas series as an Arrow array, even if its types are mixed."""
    import pyarrow as pa

    values = values if hasattr(values, "isna") else np.asanyarray(values)
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        is_missing = values.isna() if hasattr(values, "isna") else np.ma.getmaskarray(values)
        present = [None if gap else value for value, gap in zip(values, is_missing, strict=True)]
        labels = map(canonical, present)
        return pa.array([None if label is None else str(label) for label in labels], pa.string())


def _is_dense(integers: Array) -> bool:
    return len(integers) > 0 and int(integers.max()) - int(integers.min()) < len(integers) // 8


def _encode_range(integers: Array) -> tuple[Array, list[Any]]:
    """Let integers from a short range be their own indices."""
    low = integers.min()
    high = integers.max()
    offsets = (integers - low).astype(f"u{integers.itemsize}")  # a signed difference may wrap
    return offsets.astype(np.int64), list(range(int(low), int(high) + 1))


def _dictionary_encoded(column: Column) -> Column:
    import pyarrow as pa

    column = plain(column)
    try:
        return column.dictionary_encode()
    except pa.ArrowNotImplementedError:  # Arrow cannot hash lists, structs or float16
        texts = [None if label is None else str(label) for label in _labels(column)]
        return pa.array(texts, pa.string()).dictionary_encode()


def _encode_dictionary(encoded: Column) -> tuple[Array, list[Any]]:
    """Join the pieces of a dictionary column. Pieces that share a dictionary read it once."""
    import pyarrow as pa

    all_indices = [np.empty(0, np.int64)]
    labels: list[Any] = []
    for dictionary, run in itertools.groupby(pieces(encoded), _Shared):
        given = pa.chunked_array([piece.indices for piece in run])
        indices = given.cast(pa.int64()).fill_null(-1).to_numpy()
        values = plain(dictionary.values)
        if len(values) > len(indices):  # a slice of a long column uses little of it
            used, compact = np.unique(indices, return_inverse=True)
            has_gaps = len(used) > 0 and used[0] < 0
            indices = compact - 1 if has_gaps else compact
            values = values.take(used[used >= 0])
        all_indices.append(np.where(indices < 0, -1, indices + len(labels)) if labels else indices)
        labels += _labels(values)
    return all_indices[1] if len(all_indices) == 2 else np.concatenate(all_indices), labels


class _Shared:
    """A piece's dictionary, which equals another only if both are the same memory."""

    def __init__(self, piece: Any) -> None:
        self.values = piece.dictionary
        buffers = [buffer.address for buffer in self.values.buffers() if buffer is not None]
        self.memory = (self.values.offset, len(self.values), buffers)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Shared) and self.memory == other.memory


def _labels(values: Column) -> list[Any]:
    import pyarrow as pa

    if pa.types.is_integer(values.type):
        return values.to_pylist()
    if pa.types.is_floating(values.type):  # NumPy's scalars know their own precision
        return list(map(canonical, values.to_numpy(zero_copy_only=False)))
    return list(map(canonical, values.to_pylist()))


def _order(encoded: Column) -> Order:
    orders = []
    for dictionary, _ in itertools.groupby(pieces(encoded), _Shared):
        labels = dict.fromkeys(_labels(plain(dictionary.values)))
        orders.append(tuple(label for label in labels if label is not None))
    return functools.reduce(merge_orders, orders, ())
