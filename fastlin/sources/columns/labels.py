"""A column as labels: the levels of a categorical feature, or folds, or clusters.

Integers and plain text stay where they are. Only other labels go through Python, once for each.
"""

import itertools
from typing import Any

import numpy as np

from fastlin.errors import DataError
from fastlin.kernels.labels import IN_DOUBT, TEXT
from fastlin.sources.chunk import Array, Encoded
from fastlin.sources.columns.canonical import canonical
from fastlin.sources.columns.column import (
    Column,
    is_arrow,
    is_text,
    nulls,
    one_piece,
    pieces,
    plain,
    unwrapped,
)
from fastlin.sources.columns.missing import MissingValues
from fastlin.sources.columns.numbers import EXACT_INTEGERS, from_arrow
from fastlin.sources.columns.orders import merge_orders
from fastlin.sources.labels import NO_LABELS, Labels, hashes

FEW_USED = 16  # labels of a dictionary for each row, past which only those in use are converted


class LabelReader:
    """Reads one column, window by window. Windows that share a dictionary convert it once."""

    def __init__(self, missing: MissingValues, *, keep_order: bool) -> None:
        self.missing = missing
        self.keep_order = keep_order
        self.latest: tuple[_Shared, Encoded] | None = None

    def read(self, column: Column) -> Encoded:
        """Return some rows as canonical labels."""
        column = unwrapped(column)
        if type(column) is np.ndarray and (integers := _as_integers(column)) is not None:
            return self._integers(integers)
        import pyarrow as pa

        column = plain(column if is_arrow(column) else to_arrow(column))
        if not pa.types.is_dictionary(column.type):
            return self._values(one_piece(column))
        runs = itertools.groupby(pieces(column), _Shared)
        parts = [self._dictionary(shared, list(run), column.type.ordered) for shared, run in runs]
        return _joined(parts)

    def _dictionary(self, shared: _Shared, run: list[Column], is_ordered: bool) -> Encoded:
        indices = [_indices(piece) for piece in run]
        joined = indices[0] if len(run) == 1 else np.concatenate(indices)
        if joined.max(initial=-1) >= len(shared.values):  # Arrow trusts its files, and kernels us
            raise DataError("a dictionary column is damaged: an index lies outside its labels")
        keeps_order = self.keep_order and is_ordered
        if not self.latest or self.latest[0] != shared:
            if not keeps_order and FEW_USED * len(joined) < len(shared.values) and len(run) == 1:
                return self._values(plain(shared.values.take(run[0].indices)))
            values = self._values(plain(shared.values))
            if keeps_order:
                values = values._replace(order=values.present_labels())
            self.latest = shared, values
        return self.latest[1].take(joined)

    def _values(self, values: Column) -> Encoded:
        """Convert an Arrow array that is not a dictionary."""
        if str(values.type).startswith(("int", "uint", "double")):
            filled = np.ma.filled(from_arrow(values), 0)
            if (integers := _as_integers(filled)) is not None:
                return self._integers(integers).without(nulls(values))
        if is_text(values) and not self.missing.labels:
            return self._texts(values).without(nulls(values))
        return self._one_by_one(values)

    def _integers(self, integers: Array) -> Encoded:
        encoded = Encoded(Labels(integers))
        numbers = self.missing.numbers
        codes = [int(each) for each in numbers if abs(each) < 2**63 and each == int(each)]
        return encoded.without(np.isin(integers, codes) if codes else None)

    def _texts(self, values: Column) -> Encoded:
        offsets, text = _buffers(values)
        kinds = np.empty(len(values), np.uint8)
        keys = hashes(offsets, text, kinds)
        if not kinds.any():
            return Encoded(Labels(keys))
        doubtful = np.flatnonzero(kinds == IN_DOUBT)
        if len(doubtful) == len(keys):
            return self._one_by_one(values)
        kinds[doubtful] = TEXT
        labels = Labels(keys, kinds, offsets, text)
        if not len(doubtful):
            return Encoded(labels)
        respelt = self._one_by_one(values.take(doubtful))
        indices = np.arange(len(keys), dtype=np.int32)
        indices[doubtful] = _moved(respelt.all_indices(), len(keys))
        return Encoded(labels + respelt.labels, indices)

    def _one_by_one(self, values: Column) -> Encoded:
        import pyarrow as pa

        try:
            encoded = values.dictionary_encode()
        except pa.ArrowNotImplementedError:  # Arrow cannot hash lists, structs or float16
            texts = [None if label is None else str(label) for label in _canonical(values)]
            encoded = pa.array(texts, pa.string()).dictionary_encode()
        labels = _canonical(plain(encoded.dictionary))
        is_missing = [label is None or self.missing.includes(label) for label in labels]
        distinct = Encoded(Labels.of(0 if label is None else label for label in labels))
        return distinct.without(np.array(is_missing, bool)).take(_indices(encoded))


def to_arrow(values: Any) -> Column:
    """Return a NumPy array or pandas series as an Arrow array, even if its types are mixed."""
    import pyarrow as pa

    is_series = hasattr(values, "isna") and not hasattr(values, "sp_values")
    values = values if is_series else np.asanyarray(values)
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException, OverflowError, TypeError:
        is_missing = values.isna() if hasattr(values, "isna") else np.ma.getmaskarray(values)
        present = [None if gap else value for value, gap in zip(values, is_missing, strict=True)]
        labels = map(canonical, present)
        return pa.array([None if label is None else str(label) for label in labels], pa.string())


class _Shared:
    """A piece's dictionary, which equals another only if both are the same memory."""

    def __init__(self, piece: Any) -> None:
        self.values = piece.dictionary
        buffers = [buffer.address for buffer in self.values.buffers() if buffer is not None]
        self.memory = (self.values.offset, len(self.values), buffers)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Shared) and self.memory == other.memory


def _as_integers(values: Array) -> Array | None:
    """Return numbers as int64, if they all are such."""
    if values.dtype.kind in "iu":
        is_too_large = values.dtype == np.uint64 and values.max(initial=0) >= 2**63
        return None if is_too_large else values.astype(np.int64, copy=False)
    if values.dtype != np.float64 or not np.abs(values).max(initial=0) < EXACT_INTEGERS:
        return None
    integers = values.astype(np.int64)
    return integers if (integers == values).all() else None


def _buffers(texts: Column) -> tuple[Array, Array]:
    """Return the offsets and bytes of an Arrow array of strings, counted from its first."""
    if not len(texts):
        return np.zeros(1, np.int64), np.empty(0, np.uint8)
    _, offsets, text = texts.buffers()
    kind = np.int32 if str(texts.type) == "string" else np.int64
    offsets = np.frombuffer(offsets, kind, texts.offset + len(texts) + 1)[texts.offset :]
    text = np.frombuffer(text or b"", np.uint8)[offsets[0] : offsets[-1]]
    return np.subtract(offsets, offsets[0], dtype=np.int64), text


def _indices(encoded: Column) -> Array:
    """Return a dictionary array's indices as int32, with -1 for null."""
    if encoded.null_count == len(encoded):
        return np.full(len(encoded), -1, np.int32)
    given = from_arrow(encoded.indices)
    indices = np.asarray(given).astype(np.int32, copy=bool(encoded.indices.null_count))
    if encoded.indices.null_count:
        indices |= -np.ma.getmaskarray(given).view(np.int8)
    return indices


def _moved(indices: Array, offset: int) -> Array:
    return np.where(indices < 0, -1, indices + offset)


def _joined(parts: list[Encoded]) -> Encoded:
    """Concatenate by halves, so that many parts do not copy the first again and again."""
    if len(parts) < 2:
        return parts[0] if parts else Encoded(NO_LABELS)
    head = _joined(parts[: len(parts) // 2])
    tail = _joined(parts[len(parts) // 2 :])
    indices = np.concatenate([head.all_indices(), _moved(tail.all_indices(), len(head.labels))])
    return Encoded(head.labels + tail.labels, indices, merge_orders(head.order, tail.order))


def _canonical(values: Column) -> list[Any]:
    import pyarrow as pa

    if pa.types.is_floating(values.type):  # NumPy's scalars know their own precision
        return list(map(canonical, values.to_numpy(zero_copy_only=False)))
    return list(map(canonical, values.to_pylist()))
