"""An append-only dictionary from labels to codes."""

from __future__ import annotations

import functools
import threading

import numpy as np

from fastlin.kernels import labels as kernels
from fastlin.kernels import tuning
from fastlin.kernels.jit import Codes, Ints
from fastlin.kernels.labels import ABSENT, Table
from fastlin.runtime import threads
from fastlin.sources.labels import NO_LABELS, Labels

LEAST_CAPACITY = 64
_IN_TURN = np.empty(0, np.int64)


class Dictionary:
    """Distinct labels, numbered as they came. It never changes.

    One with more labels shares this one's table where it can, and so costs only the new labels.
    """

    def __init__(self, table: Table, lock: threading.Lock | None = None) -> None:
        self._table = table
        self._lock = lock or threading.Lock()  # held while the table is added to
        self._count = int(table.size[0])

    def __reduce__(self) -> tuple[object, tuple[Labels]]:
        return Dictionary.of, (self.labels,)

    @staticmethod
    def of(labels: Labels = NO_LABELS) -> Dictionary:
        """Return the dictionary of these labels."""
        empty = Dictionary(_with_room(NO_LABELS, len(labels), not labels.are_integers))
        return empty.including(labels, np.arange(len(labels)))[0]

    def __len__(self) -> int:
        return self._count

    @functools.cached_property
    def labels(self) -> Labels:
        """The label of each code."""
        return _labels_in(self._table, self._count)

    def starts_with(self, other: Dictionary) -> bool:
        """Tell whether another's codes are known to mean the same here."""
        return not len(other) or (self._table is other._table and len(self) >= len(other))

    def find(self, labels: Labels, positions: Ints | None = None) -> Codes:
        """Return the code of each label, or of those at some positions. It may be `ABSENT`."""
        if positions is not None and len(labels) < len(positions):
            return np.append(self.find(labels), np.int32(ABSENT)).take(positions)
        codes = np.empty(len(labels if positions is None else positions), np.int32)
        positions = _IN_TURN if positions is None else positions
        operands = self._table, self._count, labels.arrays, positions, codes
        threads.each(kernels.find, operands, range(len(codes)), tuning.LABEL_COST)
        return codes

    def including(self, labels: Labels, positions: Ints) -> tuple[Dictionary, Codes]:
        """Return a dictionary that has the labels at some positions, and their codes."""
        codes = np.empty(len(positions), np.int32)
        if not len(positions):
            return self, codes
        with self._lock:
            table = self._table
            has_text = len(table.kinds) > 0 or not labels.are_integers
            is_latest = table.size[0] == self._count
            if not is_latest or (has_text and not len(table.kinds)):
                table = _with_room(self.labels, len(self), has_text)
            done = kernels.insert(table, labels.arrays, positions, codes)
            while done < len(positions):
                so_far = _labels_in(table, table.size[0])
                spelling = str(labels[positions[done]]).encode(errors="surrogatepass")
                table = _with_room(so_far, len(so_far) + 1, has_text, len(spelling))
                done += kernels.insert(table, labels.arrays, positions[done:], codes[done:])
            if table.size[0] == self._count:
                return self, codes
            return Dictionary(table, self._lock if table is self._table else None), codes


def _labels_in(table: Table, count: int) -> Labels:
    if not len(table.kinds):
        return Labels(table.keys[:count])
    offsets = table.offsets[: count + 1]
    return Labels(table.keys[:count], table.kinds[:count], offsets, table.text[: offsets[-1]])


def _with_room(labels: Labels, n_labels: int, has_text: bool, n_more_bytes: int = 0) -> Table:
    """Return a table of distinct labels, with room for at least `n_labels`."""
    capacity = max(LEAST_CAPACITY, 1 << (n_labels - 1).bit_length())
    known = labels.arrays
    n_bytes = 4 * (len(known.text) + n_more_bytes) + 16 * capacity
    # Probes that collide are mispredicted, so a table that fits in cache is kept emptier.
    slots_per_label = 8 if capacity <= tuning.CACHED_LABELS else 2
    table = Table(
        keys=np.empty(capacity, np.int64),
        kinds=np.zeros(capacity if has_text else 0, np.uint8),
        offsets=np.zeros(capacity + 1 if has_text else 1, np.int64),
        text=np.empty(n_bytes if has_text else 0, np.uint8),
        slots=np.zeros(slots_per_label * capacity, np.int32),
        size=np.array([len(labels)], np.int64),
    )
    table.keys[: len(known.keys)] = known.keys
    table.kinds[: len(known.kinds)] = known.kinds
    table.offsets[: len(known.offsets)] = known.offsets
    table.text[: len(known.text)] = known.text
    kernels.fill_slots(table)
    return table
