"""A hash table of labels, which numbers them in the order that they arrive.

Arrow and pandas rebuild theirs on every call, so each chunk would cost as much as all the levels.
This one has open addressing and linear probing. A slot holds a label's code plus one, or zero.
Integers from a short range need no hash: each has a slot of its own.
"""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.hashing import mix
from fastlin.kernels.jit import (
    Bytes,
    Codes,
    Index,
    Indices,
    OutBytes,
    OutCodes,
    OutIndices,
    inline,
    kernel,
)
from fastlin.kernels.simd import address_of, prefetch
from fastlin.kernels.tuning import CACHED_SLOTS

# The kinds of label. A boolean equals its integer. A number that is not an int64 is spelt as text.
INTEGER, BOOLEAN, TEXT, NUMBER = range(4)
IN_DOUBT = 255  # marks a text that may have another canonical form
ABSENT = -1  # the code of a label that is not in the table
NO_SLOT = np.uint64(2**64 - 1)  # for a label that lies outside a direct table
LEAD = 16  # labels whose slots are on their way from memory
LONGEST_INTEGER = 18  # digits that always fit in an int64
MINUS, ZERO, NINE = b"-09"

# What a text's bytes say of whether it may have another canonical form.
_NOT_A_DIGIT, _NOT_IN_A_NUMBER_OR_TIME, _NOT_IN_A_TRUTH_VALUE, _NOT_ASCII = 1, 2, 4, 8
_BYTE_FLAGS = np.array(
    [
        _NOT_A_DIGIT * (byte not in b"0123456789")
        + _NOT_IN_A_NUMBER_OR_TIME * (byte not in b"0123456789 +-.:eTZdays")
        + _NOT_IN_A_TRUTH_VALUE * (byte not in b"truefalsTRUEFALS")
        + _NOT_ASCII * (byte > 127)
        for byte in range(256)
    ],
    np.uint8,
)


class LabelArrays(NamedTuple):
    """Labels to read. If they are all of the kind `INTEGER`, only `keys` is filled."""

    keys: Indices  # an integer itself, or the hash of a text
    kinds: Bytes
    offsets: Indices  # of each label's bytes, as in Arrow
    text: Bytes


class Table(NamedTuple):
    """The same arrays with room to spare, and the slots that point into them."""

    keys: OutIndices
    kinds: OutBytes
    offsets: OutIndices
    text: OutBytes
    slots: OutCodes  # a power of two of them
    size: OutIndices  # one entry: the number of labels
    is_direct: bool  # whether an integer's slot is its distance from `lowest`
    lowest: int


@kernel
def hash_texts(offsets: Indices, text: Bytes, keys: OutIndices, first: int, last: int) -> None:
    """Set the keys of the texts `first:last`, by FNV-1a."""
    for i in range(first, last):
        key = np.uint64(0xCBF29CE484222325)
        for byte in text[offsets[i] : offsets[i + 1]]:
            key = (key ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        keys[i] = np.int64(key)


@kernel
def classify_texts(
    offsets: Indices, text: Bytes, keys: OutIndices, kinds: OutBytes, first: int, last: int
) -> None:
    """Mark each text as `TEXT`, as an `INTEGER` with its key, or as `IN_DOUBT`."""
    for i in range(first, last):
        spelling = text[offsets[i] : offsets[i + 1]]
        flags = 0
        for byte in spelling:
            flags |= _BYTE_FLAGS[byte]
        kinds[i] = TEXT
        if not flags & _NOT_A_DIGIT:
            has_leading_zero = len(spelling) > 1 and spelling[0] == ZERO
            if len(spelling) and not has_leading_zero:
                kinds[i] = INTEGER if len(spelling) <= LONGEST_INTEGER else IN_DOUBT
                keys[i] = _integer(spelling)
        elif flags & _NOT_ASCII:
            kinds[i] = IN_DOUBT
        elif not flags & _NOT_IN_A_NUMBER_OR_TIME:
            if spelling[0] == MINUS or ZERO <= spelling[0] <= NINE:
                kinds[i] = IN_DOUBT
        elif not flags & _NOT_IN_A_TRUTH_VALUE and 4 <= len(spelling) <= 5:
            kinds[i] = IN_DOUBT


@kernel
def find(
    table: Table,
    count: int,
    labels: LabelArrays,
    positions: Indices,
    codes: OutCodes,
    first: int,
    last: int,
) -> None:
    """Look up labels among the table's first `count`: those at `positions`, if there are any."""
    is_large = len(table.slots) > CACHED_SLOTS
    for k in range(np.uint64(first), np.uint64(last)):
        i = positions[k] if len(positions) else np.int64(k)
        if is_large and not table.is_direct:
            _prefetch(table, labels, positions, np.int64(k), last)
        slot = _probe(table, count, labels, np.uint64(i)) if i >= 0 else NO_SLOT
        code = ABSENT if slot == NO_SLOT else table.slots[slot] - 1
        codes[k] = code if code < count else ABSENT


@kernel
def insert(table: Table, labels: LabelArrays, positions: Indices, codes: OutCodes) -> int:
    """Find or add the labels at some positions, until one has no room. Return how many."""
    for k in range(len(positions)):
        i = np.uint64(positions[k])
        count = table.size[0]
        if not table.is_direct:
            _prefetch(table, labels, positions, k, len(positions))
        slot = _probe(table, count, labels, i)
        if slot == NO_SLOT:
            return k
        if not table.slots[slot]:
            if count == len(table.keys) or not _append_text(table, count, labels, i):
                return k
            table.keys[count] = labels.keys[i]
            table.slots[slot] = count + 1
            table.size[0] += 1
        codes[k] = table.slots[slot] - 1
    return len(positions)


@kernel
def fill_slots(table: Table) -> None:
    """Point empty slots to the table's labels, which are known to differ."""
    mask = np.uint64(len(table.slots) - 1)
    for code in range(table.size[0]):
        slot = _first_slot(table, table.keys[code])
        while table.slots[slot]:
            slot = (slot + np.uint64(1)) & mask
        table.slots[slot] = code + 1


@kernel
def pair_keys(left: Codes, right: Codes, keys: OutIndices) -> None:
    """Join two codes into one key, which is negative if either is `ABSENT`."""
    for i in range(len(keys)):
        keys[i] = np.int64(left[i]) << 32 | np.int64(right[i])


@inline
def _first_slot(table: Table, key: int) -> np.uint64:
    if table.is_direct:
        return np.uint64(key) - np.uint64(table.lowest)
    return mix(np.uint64(key)) & np.uint64(len(table.slots) - 1)


@inline
def _prefetch(table: Table, labels: LabelArrays, positions: Indices, k: int, last: int) -> None:
    """Fetch the slot of a later label, and the key that a nearer one's slot points to."""
    if k + LEAD < last:
        far = max(positions[k + LEAD], 0) if len(positions) else k + LEAD
        near = max(positions[k + LEAD // 2], 0) if len(positions) else k + LEAD // 2
        slot = _first_slot(table, labels.keys[np.uint64(far)])
        prefetch(address_of(table.slots) + 4 * np.int64(slot))
        code = table.slots[_first_slot(table, labels.keys[np.uint64(near)])] - 1
        prefetch(address_of(table.keys) + 8 * code)
        if len(table.kinds):
            prefetch(address_of(table.kinds) + code)
            prefetch(address_of(table.offsets) + 8 * code)


@inline
def _probe(table: Table, count: int, labels: LabelArrays, i: Index) -> np.uint64:
    """Return the slot that holds a label, or that it would have taken when there were `count`."""
    key = labels.keys[i]
    mask = np.uint64(len(table.slots) - 1)
    slot = _first_slot(table, key)
    if table.is_direct:
        is_integer = not len(labels.kinds) or labels.kinds[i] < TEXT
        return slot if is_integer and slot <= mask else NO_SLOT
    while 0 < table.slots[slot] <= count:
        code = np.uint64(table.slots[slot] - 1)
        if table.keys[code] == key and _is_same(table, code, labels, i):
            break
        slot = (slot + np.uint64(1)) & mask
    return slot


@inline
def _is_same(table: Table, code: Index, labels: LabelArrays, i: Index) -> bool:
    """Compare two labels whose keys are equal."""
    known_kind = table.kinds[code] if len(table.kinds) else INTEGER
    kind = labels.kinds[i] if len(labels.kinds) else INTEGER
    if kind < TEXT or kind != known_kind:
        return kind < TEXT and known_kind < TEXT
    known = table.text[table.offsets[code] : table.offsets[code + np.uint64(1)]]
    spelling = labels.text[labels.offsets[i] : labels.offsets[i + np.uint64(1)]]
    if len(known) != len(spelling):
        return False
    for k in range(len(known)):  # noqa: SIM110  (Numba has no generators)
        if known[k] != spelling[k]:
            return False
    return True


@inline
def _append_text(table: Table, code: int, labels: LabelArrays, i: Index) -> bool:
    """Store a label's kind and bytes, and tell whether there was room."""
    if not len(table.kinds):
        return True
    kind = labels.kinds[i] if len(labels.kinds) else INTEGER
    end = table.offsets[code]
    if kind >= TEXT:
        spelling = labels.text[labels.offsets[i] : labels.offsets[i + np.uint64(1)]]
        if end + len(spelling) > len(table.text):
            return False
        for byte in spelling:
            table.text[end] = byte
            end += 1
    table.kinds[code] = kind
    table.offsets[code + 1] = end
    return True


@inline
def _integer(digits: Bytes) -> int:
    value = 0
    for digit in digits:
        value = 10 * value + int(digit) - ZERO
    return value
