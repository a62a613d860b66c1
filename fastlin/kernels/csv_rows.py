"""The check that no row of a CSV file is lost or shifted.

Fast parsers pad short rows and run on after a stray quote. So before a block is parsed, this counts
the fields of every row, 64 bytes at a time.
"""

from typing import NamedTuple

from llvmlite import ir

from fastlin.kernels.jit import OutBytes, OutIndices, inline, kernel
from fastlin.kernels.simd import I64, Array, Code, Value, intrinsic

WORD = 64  # the buffer must be readable this far past its text
QUOTE, SPACE, TAB, RETURN = b'" \t\r'
FINE, RAGGED, STRAY_QUOTE, OPEN_QUOTE = range(4)


class RowRules(NamedTuple):
    """What the rows must be like."""

    separator: int
    newline: int
    n_fields: int
    most_rows: int  # the check stops after this many


class Checked(NamedTuple):
    """What `check_rows` returns, in order."""

    verdict: int
    line: int  # at which the check stopped
    n_fields: int  # found there
    n_rows: int
    n_empty: int  # rows of empty fields since the last of those
    bytes_kept: int  # which the rows now fill
    bytes_used: int  # where the next row starts
    bytes_checked: int


@kernel
def check_rows(
    text: OutBytes,
    size: int,
    rules: RowRules,
    line: int,
    n_empty: int,
    lines: OutIndices,
    empty_before: OutIndices,
) -> tuple[int, int, int, int, int, int, int, int]:
    """Check the whole rows in `text[:size]`, whose first line is numbered `line`.

    Blank lines, rows of empty fields and surplus empty fields are squeezed out. For each row that
    is left, `lines` takes its line, and `empty_before` the rows of empty fields just above it.
    """
    separator = rules.separator
    newline = rules.newline
    start = kept = n_rows = quoted_breaks = 0
    n_fields = 1
    in_quotes = has_padded_quote = False
    for word in range(0, size, WORD):
        separators = _matches(text, word, separator)
        events = _matches(text, word, QUOTE) | _matches(text, word, newline)
        while events:
            before = (events & -events) - 1  # a bit for each byte up to the next event
            at = word + _count_bits(before)
            if at >= size:
                break
            if not in_quotes:
                n_fields += _count_bits(separators & before)
            separators &= ~before
            events &= events - 1
            if text[at] == QUOTE:
                gap = _gap(text, at, 1 if in_quotes else -1, start, size, separator, newline)
                if gap < 0:
                    return STRAY_QUOTE, line, n_fields, n_rows, n_empty, kept, start, at
                in_quotes = not in_quotes
                has_padded_quote |= gap > 0
                continue
            if in_quotes:
                quoted_breaks += 1
                continue
            end = _row_end(text, start, at, separator, n_fields, rules.n_fields)
            if end < 0:
                return RAGGED, line, n_fields, n_rows, n_empty, kept, start, at
            if end > start:
                if has_padded_quote:
                    _widen_quotes(text, start, end, separator)
                if kept < start:
                    for k in range(end - start):
                        text[kept + k] = text[start + k]
                kept += end - start + 1
                text[kept - 1] = newline
                lines[n_rows] = line
                empty_before[n_rows] = n_empty
                n_empty = 0
                n_rows += 1
                if n_rows == rules.most_rows:
                    return FINE, line, n_fields, n_rows, n_empty, kept, at + 1, at
            elif n_fields >= rules.n_fields:
                n_empty += 1
            start = at + 1
            line += quoted_breaks + 1
            n_fields = 1
            quoted_breaks = 0
            has_padded_quote = False
        if not in_quotes:
            n_fields += _count_bits(separators)
    return OPEN_QUOTE if in_quotes else FINE, line, n_fields, n_rows, n_empty, kept, start, size


@kernel
def collapse_blanks(text: OutBytes, size: int, least_spaces: int, newline: int) -> int:
    """Turn aligned columns into ones that tabs separate, in place. Return the new size.

    A run of blanks separates if it has a tab or `least_spaces`. At a line's ends, it is dropped.
    """
    kept = gap = 0
    in_quotes = False
    starts_line = True
    for at in range(size):
        byte = text[at]
        if not in_quotes and byte in (SPACE, TAB):
            gap += least_spaces if byte == TAB else 1
            continue
        ends_line = byte in (newline, RETURN)
        if gap and not starts_line and not ends_line:
            text[kept] = TAB if gap >= least_spaces else SPACE
            kept += 1
        text[kept] = byte
        kept += 1
        gap = 0
        in_quotes ^= byte == QUOTE
        starts_line = ends_line and not in_quotes
    if gap and not starts_line:  # the run may go on in the next block
        text[kept] = TAB if gap >= least_spaces else SPACE
        kept += 1
    return kept


@inline
def _row_end(text: OutBytes, start: int, end: int, separator: int, fields: int, wanted: int) -> int:
    """Return where a row's wanted fields end: at `start` if it is blank, and -1 if it is ragged."""
    at = end - 1
    left = fields
    while at >= start:
        if text[at] == separator:
            left -= 1
            end = at if left == wanted else end
        elif (
            at > start
            and text[at] == text[at - 1] == QUOTE
            and (at - 1 == start or text[at - 2] == separator)
        ):
            at -= 1
        elif text[at] != SPACE and text[at] != RETURN and text[at] != TAB:
            return end if left <= wanted <= fields else -1
        at -= 1
    return start


@inline
def _gap(
    text: OutBytes, at: int, outward: int, start: int, size: int, separator: int, newline: int
) -> int:
    """Return the spaces between a quote and its field's edge, or -1 if text lies there."""
    edge = at + outward
    if start <= edge < size and text[edge] == QUOTE:
        return 0  # one of a doubled pair
    while start <= edge < size and text[edge] == SPACE and separator != SPACE:
        edge += outward
    if (
        start <= edge < size
        and text[edge] != separator
        and text[edge] != newline
        and text[edge] != RETURN
    ):
        return -1
    return abs(edge - at) - 1


@inline
def _widen_quotes(text: OutBytes, start: int, end: int, separator: int) -> None:
    """Move quotes outside their padding, where parsers expect them."""
    at = start
    quoted = False
    while at < end:
        if text[at] == QUOTE:
            outward = 1 if quoted else -1
            to = at
            while start <= to + outward < end and text[to + outward] == SPACE != separator:
                to += outward
            text[at], text[to] = text[to], text[at]
            at = max(at, to)
            quoted = not quoted
        at += 1


@intrinsic
def _matches(code: Code, text: Array, at: Value, byte: Value) -> Value:
    """Return a bit for each of the 64 bytes from `at`, set where it equals `byte`."""
    builder = code.builder
    wanted = Value(builder, builder.trunc(byte.ir, ir.IntType(8))).splat(WORD)
    return Value(
        builder,
        builder.bitcast(builder.icmp_unsigned("==", text.load(at, lanes=WORD).ir, wanted.ir), I64),
    )


@intrinsic
def _count_bits(code: Code, bits: Value) -> Value:
    return code.call("ctpop", bits)
