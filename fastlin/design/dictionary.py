"""An append-only dictionary from labels to codes."""

import functools
import threading

import numpy as np

from fastlin.kernels import labels as kernels
from fastlin.kernels import tuning
from fastlin.kernels.jit import Codes, Ints
from fastlin.kernels.labels import ABSENT, Table
from fastlin.runtime import threads
from fastlin.sources.chunk import Array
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
        empty = Dictionary(_new_table(capacity=0, n_slots=1, n_bytes=None, lowest=0))
        return empty.including(labels, np.arange(len(labels)))[0] if len(labels) else empty

    def __len__(self) -> int:
        return self._count

    @functools.cached_property
    def labels(self) -> Labels:
        """The label of each code."""
        return _labels_in(self._table, self._count)

    def starts_with(self, other: Dictionary) -> bool:
        """Tell whether another's codes are known to mean the same here."""
        return not len(other) or (self._table is other._table and len(self) >= len(other))

    def find(
        self, labels: Labels, positions: Array | None = None, out: Codes | None = None
    ) -> Codes:
        """Return the code of each label, or of those at some positions. It may be `ABSENT`."""
        codes = (
            np.empty(len(labels if positions is None else positions), np.int32)
            if out is None
            else out
        )
        if not self._count:
            codes[:] = ABSENT
            return codes
        if positions is not None and len(labels) < len(positions):
            of_labels = np.append(self.find(labels), np.int32(ABSENT))
            indices = positions.astype(np.int32, copy=False)
            threads.each(kernels.translate, (of_labels, indices, codes), range(len(codes)), 2)
            return codes
        positions = _IN_TURN if positions is None else positions.astype(np.int64, copy=False)
        operands = self._table, self._count, labels.arrays, positions, codes
        threads.each(kernels.find, operands, range(len(codes)), tuning.LABEL_COST)
        return codes

    def including(self, labels: Labels, positions: Ints) -> tuple[Dictionary, Codes]:
        """Return a dictionary that has the labels at some positions, and their codes."""
        if len(positions) <= tuning.SERIAL_LABELS or labels.are_integers:
            return self._inserting(labels, positions)
        # Only one thread can insert, but all can find the repeats of what the first half brought.
        head, tail = np.array_split(positions, 2)
        dictionary, of_head = self.including(labels, head)
        of_tail = dictionary.find(labels, tail)
        absent = np.flatnonzero(of_tail == ABSENT)
        dictionary, of_tail[absent] = dictionary._inserting(labels, tail[absent])
        return dictionary, np.concatenate([of_head, of_tail])

    def _inserting(self, labels: Labels, positions: Ints) -> tuple[Dictionary, Codes]:
        codes = np.empty(len(positions), np.int32)
        if not len(positions):
            return self, codes
        with self._lock:
            table = self._table
            is_latest = table.size[0] == self._count
            has_room_for_kinds = labels.are_integers or len(table.kinds) > 0
            done = 0
            if is_latest and has_room_for_kinds:
                done = kernels.insert(table, labels.arrays, positions, codes)
            while done < len(positions):
                so_far = _labels_in(
                    table, self._count if table is self._table and not is_latest else table.size[0]
                )
                table = _with_room(so_far, labels, positions[done:])
                done += kernels.insert(table, labels.arrays, positions[done:], codes[done:])
            if table.size[0] == self._count:
                return self, codes
            return Dictionary(table, self._lock if table is self._table else None), codes


def _labels_in(table: Table, count: int) -> Labels:
    if not len(table.kinds):
        return Labels(table.keys[:count])
    offsets = table.offsets[: count + 1]
    return Labels(table.keys[:count], table.kinds[:count], offsets, table.text[: offsets[-1]])


def _new_table(
    capacity: int, n_slots: int, n_bytes: int | None, lowest: int | None = None
) -> Table:
    """Return an empty table. Only one with `n_bytes` can hold text."""
    return Table(
        keys=np.empty(capacity, np.int64),
        kinds=np.zeros(0 if n_bytes is None else capacity, np.uint8),
        offsets=np.zeros(1 if n_bytes is None else capacity + 1, np.int64),
        text=np.empty(n_bytes or 0, np.uint8),
        slots=np.zeros(n_slots, np.int32),
        size=np.zeros(1, np.int64),
        is_direct=lowest is not None,
        lowest=lowest or 0,
    )


def _with_room(known: Labels, labels: Labels, positions: Ints) -> Table:
    """Return a table of distinct labels, with room for at least the first of some others."""
    keys, kinds, offsets, text = known.arrays
    # While many labels are to come, grow in long strides, as each step hashes them all again.
    n_labels = len(known) + 1 + min(max(len(positions), len(known) // 2), 3 * len(known))
    capacity = max(LEAST_CAPACITY, _power_of_two(n_labels))
    # Probes that collide are mispredicted, so a table that stays in cache is kept emptier.
    n_slots = max(2 * capacity, min(8 * capacity, tuning.CACHED_SLOTS))
    if not known.are_integers or not labels.are_integers:
        spelling = str(labels[positions[0]]).encode(errors="surrogatepass")
        table = _new_table(capacity, n_slots, 4 * (len(text) + len(spelling)) + 16 * capacity)
    elif extent := _short_range(keys, labels.arrays.keys, positions):
        n_slots = _power_of_two(2 * len(extent))  # with room on both sides
        lowest = max(extent.start - (n_slots - len(extent)) // 2, -(2**63))
        table = _new_table(n_slots, n_slots, None, lowest)
    else:
        table = _new_table(capacity, n_slots, None)
    table.keys[: len(keys)] = keys
    table.kinds[: len(kinds)] = kinds
    table.offsets[: len(offsets)] = offsets
    table.text[: len(text)] = text
    table.size[0] = len(known)
    kernels.fill_slots(table)
    return table


def _short_range(known: Ints, keys: Ints, positions: Ints) -> range | None:
    """Return the range of some integers and those at some positions, if it is not much longer."""
    longest = tuning.DIRECT_SLOTS * (len(known) + len(positions))
    for count in (16, None):  # a few may be enough to show that it is long
        both = np.concatenate([known[:count], keys[positions[:count]]])
        extent = range(int(both.min()), int(both.max()) + 1)
        if extent.stop - extent.start > longest:
            return None
    return extent


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
