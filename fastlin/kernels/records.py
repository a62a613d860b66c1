"""The check that no row of a CSV file is lost or shifted.

Fast parsers pad short rows and run on after a stray quote. So before a block is parsed, this counts
the fields of every row, 64 bytes at a time.
"""

from llvmlite import ir

from fastlin.kernels.jit import OutBytes, OutIndices, helper, kernel
from fastlin.kernels.simd import I64, Array, Code, Value, emitted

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

    Blank rows are squeezed out, and `lines` takes the line of each row that is left. Returns the
    verdict, the line at which the check stopped, the fields found there, the number of rows, the
    bytes that they now fill, and the bytes consumed.
    """
    start, kept, rows, fields, breaks, quoted = 0, 0, 0, 1, 0, False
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
                if not _settle_quote(text, at, -1 + 2 * quoted, start, size, separator, newline):
                    return STRAY_QUOTE, line, fields, rows, kept, start
                quoted = not quoted
            elif quoted:
                breaks += 1
            else:
                filled = _filled_fields(text, start, at, separator, fields)
                if filled:
                    if fields < n_fields or filled > n_fields:
                        return RAGGED, line, fields, rows, kept, start
                    if kept < start:
                        for k in range(at + 1 - start):
                            text[kept + k] = text[start + k]
                    lines[rows] = line
                    rows, kept = rows + 1, kept + at + 1 - start
                start, line, fields, breaks = at + 1, line + breaks + 1, 1, 0
        fields += 0 if quoted else _count_bits(separators)
    return OPEN_QUOTE if quoted else FINE, line, fields, rows, kept, start


@helper
def _filled_fields(text: OutBytes, start: int, end: int, separator: int, fields: int) -> int:
    """Return the number of fields in a row up to the last that holds anything."""
    at = end - 1
    while at >= start:
        if text[at] == separator:
            fields -= 1
        elif (
            at > start
            and text[at] == QUOTE
            and text[at - 1] == QUOTE
            and (at - 1 == start or text[at - 2] == separator)
        ):
            at -= 1
        elif text[at] != SPACE and text[at] != RETURN and text[at] != TAB:
            return fields
        at -= 1
    return 0


@helper
def _settle_quote(
    text: OutBytes, at: int, outward: int, start: int, size: int, separator: int, newline: int
) -> bool:
    """Tell whether a quote is at the edge of its field, or doubled. Padding is moved inside it."""
    edge = at + outward
    if start <= edge < size and text[edge] == QUOTE:
        return True
    while start <= edge < size and text[edge] == SPACE and separator != SPACE:
        edge += outward
    if not start <= edge < size:
        if edge >= size:
            return True  # the row goes on in the next block
    elif text[edge] != separator and text[edge] != newline and text[edge] != RETURN:
        return False
    if outward < 0:
        text[at], text[edge + 1] = SPACE, QUOTE
    return True


@emitted
def _matches(code: Code, text: Array, at: Value, byte: Value) -> Value:
    """Return a bit for each of the 64 bytes from `at`, set where it equals `byte`."""
    builder = code.builder
    wanted = Value(builder, builder.trunc(byte.ir, ir.IntType(8))).splat(WORD)
    return Value(
        builder,
        builder.bitcast(builder.icmp_unsigned("==", text.load(at, lanes=WORD).ir, wanted.ir), I64),
    )


@emitted
def _count_bits(code: Code, bits: Value) -> Value:
    return code.call("ctpop", bits)
