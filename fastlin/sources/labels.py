"""An array of canonical labels, with no Python object for each."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlin.kernels import tuning
from fastlin.kernels.jit import Ints
from fastlin.kernels.labels import BOOLEAN, INTEGER, NUMBER, TEXT, LabelArrays, hash_texts
from fastlin.runtime import threads
from fastlin.sources.schema import Label

_NO_BYTES = np.empty(0, np.uint8)
_NO_OFFSETS = np.zeros(1, np.int64)
_INT64 = range(-(2**63), 2**63)


class Labels:
    """Integers, texts or a mixture. `kernels.labels` describes the arrays."""

    def __init__(
        self,
        keys: Ints,
        kinds: NDArray[np.uint8] = _NO_BYTES,
        offsets: Ints = _NO_OFFSETS,
        text: NDArray[np.uint8] = _NO_BYTES,
    ) -> None:
        self.arrays = LabelArrays(
            _read_only(keys), _read_only(kinds), _read_only(offsets), _read_only(text)
        )

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Labels, tuple(self.arrays)

    @staticmethod
    def of(labels: Iterable[Label]) -> Labels:
        """Return canonical labels as an array."""
        labels = list(labels)
        kinds = np.array([_kind(label) for label in labels], np.uint8)
        if not kinds.any():
            return Labels(np.array(labels, np.int64))
        is_integer = kinds < TEXT
        spellings = [
            b"" if is_whole else str(label).encode(errors="surrogatepass")
            for label, is_whole in zip(labels, is_integer.tolist(), strict=True)
        ]
        offsets = np.cumsum([0, *map(len, spellings)], dtype=np.int64)
        text = np.frombuffer(b"".join(spellings), np.uint8)
        keys = hashes(offsets, text)
        keys[is_integer] = list(itertools.compress(labels, is_integer))
        return Labels(keys, kinds, offsets, text)

    @property
    def are_integers(self) -> bool:
        """Whether the keys are all that there is to them."""
        return not len(self.arrays.kinds)

    def __len__(self) -> int:
        return len(self.arrays.keys)

    def __getitem__(self, position: int) -> Label:
        return self.tolist(np.array([position]))[0]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Labels):
            return NotImplemented
        pairs: Iterable[Any] = zip(self.arrays, other.arrays, strict=True)
        return self is other or all(np.array_equal(*pair) for pair in pairs)

    def __hash__(self) -> int:
        return len(self)

    def __add__(self, other: Labels) -> Labels:
        if self.are_integers and other.are_integers:
            return Labels(np.concatenate([self.arrays.keys, other.arrays.keys]))
        left = self._filled()
        right = other._filled()
        return Labels(
            keys=np.concatenate([left.keys, right.keys]),
            kinds=np.concatenate([left.kinds, right.kinds]),
            offsets=np.concatenate([left.offsets, left.offsets[-1] + right.offsets[1:]]),
            text=np.concatenate([left.text, right.text]),
        )

    def tolist(self, positions: NDArray[np.integer] | slice = slice(None)) -> list[Label]:
        """Return the labels, or those at some positions, as Python values."""
        keys, kinds, offsets, text = self.arrays
        if self.are_integers:
            return keys[positions].tolist()
        if isinstance(positions, slice) and (kinds == TEXT).all() and text.max(initial=0) < 128:
            joined = text.tobytes().decode()  # whose characters are its bytes
            bounds = zip(
                offsets[:-1][positions].tolist(), offsets[1:][positions].tolist(), strict=True
            )
            return [joined[start:stop] for start, stop in bounds]
        columns = (keys, kinds, offsets[:-1], offsets[1:])
        rows = zip(*(column[positions].tolist() for column in columns), strict=True)
        spellings = text.data
        return [_label(key, kind, spellings[start:stop]) for key, kind, start, stop in rows]

    def argsort(self) -> Ints:
        """Return the positions in the default order: numbers by value, and then text."""
        keys, kinds, offsets, text = self.arrays
        if (kinds < TEXT).all():
            return keys.argsort()
        if (kinds == TEXT).all():
            import pyarrow as pa
            import pyarrow.compute as pc

            buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
            texts = pa.Array.from_buffers(pa.large_binary(), len(self), buffers)
            return np.from_dlpack(pc.sort_indices(texts)).astype(np.int64)
        ranks = [(isinstance(label, str), label) for label in self.tolist()]
        return np.array(sorted(range(len(self)), key=ranks.__getitem__), np.int64)

    def is_sorted(self) -> bool:
        """Tell whether distinct labels are in the default order."""
        return bool((self.argsort() == np.arange(len(self))).all())

    def _filled(self) -> LabelArrays:
        if not self.are_integers:
            return self.arrays
        kinds = np.full(len(self), INTEGER, np.uint8)
        return self.arrays._replace(kinds=kinds, offsets=np.zeros(len(self) + 1, np.int64))


def hashes(offsets: Ints, text: NDArray[np.uint8], kinds: NDArray[np.uint8] = _NO_BYTES) -> Ints:
    """Return the key of each text, and fill any `kinds` as `hash_texts` does."""
    keys = np.empty(len(offsets) - 1, np.int64)
    threads.each(hash_texts, (offsets, text, keys, kinds), range(len(keys)), tuning.LABEL_COST)
    return keys


def _kind(label: Label) -> int:
    if isinstance(label, str):
        return TEXT
    if isinstance(label, bool):
        return BOOLEAN
    return INTEGER if isinstance(label, int) and label in _INT64 else NUMBER


def _label(key: int, kind: int, spelling: memoryview) -> Label:
    if kind < TEXT:
        return bool(key) if kind == BOOLEAN else key
    text = str(spelling, "utf-8", "surrogatepass")
    if kind == TEXT:
        return text
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


NO_LABELS = Labels(np.empty(0, np.int64))
