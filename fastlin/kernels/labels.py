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
from fastlin.kernels.simd import address_of, load_word, prefetch
from fastlin.kernels.tuning import CACHED_SLOTS

# The kinds of label. A boolean equals its integer. A number that is not an int64 is spelt as text.
INTEGER, BOOLEAN, TEXT, NUMBER = range(4)
IN_DOUBT = 255  # marks a text that may have another canonical form
ABSENT = -1  # the code of a label that is not in the table
ALL_BITS = np.uint64(2**64 - 1)
NO_SLOT = ALL_BITS  # for a label that lies outside a direct table
LEAD = 8  # labels, between a prefetch and the read that needs it
LONGEST_INTEGER = 18  # digits that always fit in an int64
ZERO = ord("0")

# What a text's bytes say of whether it may have another canonical form.
_NOT_A_DIGIT, _NOT_IN_A_NUMBER_OR_TIME, _NOT_IN_A_TRUTH_VALUE, _STARTS_PLAIN_TEXT = 1, 2, 4, 8
_BYTE_FLAGS = np.array(
    [
        _NOT_A_DIGIT * (byte not in b"0123456789")
        + _NOT_IN_A_NUMBER_OR_TIME * (byte not in b"0123456789 +-.:eTZdays")
        + _NOT_IN_A_TRUTH_VALUE * (byte not in b"truefalsTRUEFALS")
        + _STARTS_PLAIN_TEXT * (byte not in b"-0123456789tTfF")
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
def hash_texts(
    offsets: Indices, text: Bytes, keys: OutIndices, kinds: OutBytes, first: int, last: int
) -> None:
    """Set the keys of the texts `first:last`, eight bytes at a time.

    Unless `kinds` is empty, mark each as `TEXT`, as an `INTEGER` with that key, or as `IN_DOUBT`.
    """
    for i in range(np.uint64(first), np.uint64(last)):
        start, stop = offsets[i], offsets[i + np.uint64(1)]
        key = np.uint64(stop - start)
        high_bits = np.uint64(0)
        for at in range(start, stop, 8):
            word = _word(text, at, stop)
            key = mix(key ^ word)
            high_bits |= word & np.uint64(0x8080808080808080)
        keys[i] = np.int64(key)
        if len(kinds):
            kinds[i] = IN_DOUBT if high_bits else _kind_of_ascii(text[start:stop])
            if kinds[i] == INTEGER:
                keys[i] = _integer(text[start:stop])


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
            _prefetch(table, labels, positions, int(np.int64(k)), last)
        slot = _probe(table, count, labels, np.uint64(i)) if i >= 0 else NO_SLOT
        code = ABSENT if slot == NO_SLOT else table.slots[slot] - 1
        codes[k] = code if code < count else ABSENT


@kernel
def insert(table: Table, labels: LabelArrays, positions: Indices, codes: OutCodes) -> int:
    """Find or add the labels at some positions, until one has no room. Return how many."""
    for k in range(len(positions)):
        i = np.uint64(positions[k])
        count = table.size[0]
        if len(table.slots) > CACHED_SLOTS and not table.is_direct:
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
def translate(codes: Codes, indices: Codes, out: OutCodes, first: int, last: int) -> None:
    """Set `out` to `codes[indices]`, where an index that is out of range gives the last code."""
    highest = np.uint32(len(codes) - 1)
    for k in range(np.uint64(first), np.uint64(last)):
        out[k] = codes[min(np.uint32(indices[k]), highest)]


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
    """Fetch a far label's slot, what a nearer one's points to, and the text of one nearer still."""
    if k + 3 * LEAD >= last:
        return
    prefetch(
        address_of(table.slots) + 4 * np.int64(_slot_at(table, labels, positions, k + 3 * LEAD))
    )
    code = table.slots[_slot_at(table, labels, positions, k + 2 * LEAD)] - 1
    prefetch(address_of(table.keys) + 8 * code)
    if len(table.kinds):
        prefetch(address_of(table.kinds) + code)
        prefetch(address_of(table.offsets) + 8 * code)
        code = max(table.slots[_slot_at(table, labels, positions, k + LEAD)] - 1, 0)
        prefetch(address_of(table.text) + table.offsets[np.uint64(code)])


@inline
def _slot_at(table: Table, labels: LabelArrays, positions: Indices, k: int) -> np.uint64:
    i = max(positions[np.uint64(k)], 0) if len(positions) else k
    return _first_slot(table, labels.keys[np.uint64(i)])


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
    known, start = table.offsets[code], labels.offsets[i]
    length = labels.offsets[i + np.uint64(1)] - start
    if table.offsets[code + np.uint64(1)] - known != length:
        return False
    differences = np.uint64(0)
    for at in range(0, length, 8):
        differences |= _word(table.text, known + at, known + length) ^ _word(
            labels.text, start + at, start + length
        )
    return not differences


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
def _word(text: Bytes, at: int, stop: int) -> np.uint64:
    """Return up to eight bytes from `at` on, and zeros for any from `stop` on."""
    n_bytes = min(8, stop - at)
    if at + 8 <= len(text):
        return np.uint64(load_word(address_of(text) + at)) & (
            ALL_BITS >> np.uint64(64 - 8 * n_bytes)
        )
    word = np.uint64(0)
    for k in range(n_bytes):
        word |= np.uint64(text[at + k]) << np.uint64(8 * k)
    return word


@inline
def _kind_of_ascii(spelling: Bytes) -> int:
    if not len(spelling) or _BYTE_FLAGS[spelling[0]] & _STARTS_PLAIN_TEXT:
        return TEXT
    flags = 0
    for byte in spelling:
        flags |= _BYTE_FLAGS[byte]
    if not flags & _NOT_A_DIGIT:
        if len(spelling) > 1 and spelling[0] == ZERO:
            return TEXT
        return INTEGER if len(spelling) <= LONGEST_INTEGER else IN_DOUBT
    may_be_truth = not flags & _NOT_IN_A_TRUTH_VALUE and 4 <= len(spelling) <= 5
    return IN_DOUBT if may_be_truth or not flags & _NOT_IN_A_NUMBER_OR_TIME else TEXT


@inline
def _integer(digits: Bytes) -> int:
    value = 0
    for digit in digits:
        value = 10 * value + int(digit) - ZERO
    return value
