"""The check that no row of a CSV file is lost or shifted.

Fast parsers pad short rows and run on after a stray quote. So before a block is parsed, this counts
the fields of every row, 64 bytes at a time.
"""

from llvmlite import ir

from fastlin.kernels.jit import OutBytes, OutIndices, inline, kernel
from fastlin.kernels.simd import I64, Array, Code, Value, intrinsic

WORD = 64  # the buffer must be readable this far past its text
QUOTE, SPACE, TAB, RETURN = b'" \t\r'
FINE, RAGGED, STRAY_QUOTE, OPEN_QUOTE = range(4)


@kernel
def check_records(
    text: OutBytes,
    size: int,
    separator: int,
    newline: int,
    n_fields: int,
    line: int,
    lines: OutIndices,
) -> tuple[int, int, int, int, int, int]:
    """Check the whole rows in `text[:size]`, whose first line is numbered `line`.

    Blank rows and surplus empty fields are squeezed out, and `lines` takes the line of each row
    that is left. Returns the verdict, the line at which the check stopped, the fields found there,
    the number of rows, the bytes that they now fill, and the bytes consumed.
    """
    start, kept, rows, fields, breaks, quoted, padded = 0, 0, 0, 1, 0, False, False
    for word in range(0, size, WORD):
        separators = _matches(text, word, separator)
        events = _matches(text, word, QUOTE) | _matches(text, word, newline)
        while events:
            before = (events & -events) - 1
            at = word + _count_bits(before)
            if at >= size:
                break
            fields += 0 if quoted else _count_bits(separators & before)
            separators &= ~before
            events &= events - 1
            if text[at] == QUOTE:
                gap = _gap(text, at, 1 if quoted else -1, start, size, separator, newline)
                if gap < 0:
                    return STRAY_QUOTE, line, fields, rows, kept, start
                quoted, padded = not quoted, padded or gap > 0
            elif quoted:
                breaks += 1
            else:
                end = _row_end(text, start, at, separator, fields, n_fields)
                if end < 0:
                    return RAGGED, line, fields, rows, kept, start
                if end > start:
                    if padded:
                        _widen_quotes(text, start, end, separator)
                    for k in range(end - start if kept < start else 0):
                        text[kept + k] = text[start + k]
                    text[kept + end - start], lines[rows] = newline, line
                    rows, kept = rows + 1, kept + end + 1 - start
                start, line, fields, breaks, padded = at + 1, line + breaks + 1, 1, 0, False
        fields += 0 if quoted else _count_bits(separators)
    return OPEN_QUOTE if quoted else FINE, line, fields, rows, kept, start


@inline
def _row_end(text: OutBytes, start: int, end: int, separator: int, fields: int, wanted: int) -> int:
    """Return where a row's wanted fields end: at `start` if it is blank, and -1 if it is ragged."""
    at, left = end - 1, fields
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
    at, quoted = start, False
    while at < end:
        if text[at] == QUOTE:
            outward, to = 1 if quoted else -1, at
            while start <= to + outward < end and text[to + outward] == SPACE != separator:
                to += outward
            text[at], text[to] = text[to], text[at]
            at, quoted = max(at, to), not quoted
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
