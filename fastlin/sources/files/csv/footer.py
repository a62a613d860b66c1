"""What follows the last row of a table: notes, or a row of totals."""

import re

from fastlin.sources.files.csv.layout import Layout
from fastlin.sources.files.csv.lines import (
    SEARCHED_LINES,
    Line,
    Lines,
    holds_numbers,
    is_numeric,
    is_text,
)

_NOTE_MARK = re.compile(r"[#*†©(]|[^\W\d][\w ]*:(\s|$)")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)


def without_notes(text: bytes, layout: Layout) -> bytes:
    """Return the last lines of a file, cut short where its notes begin. Their quotes may be odd."""
    newline = layout.newline.encode()
    end = notes_start = len(text)
    line, start = _line_before(text, end, layout)
    for _ in range(SEARCHED_LINES):
        if line is None or not end:
            break
        above, above_start = _line_before(text, start, layout)
        is_set_apart = above is not None and not above.filled
        if line.filled:
            if not _is_note(line, layout, is_set_apart, text[:end].endswith(newline)):
                break
            notes_start = start
        end = start
        line = above
        start = above_start
    return text[:notes_start]


def is_total(text: bytes, layout: Layout) -> bool:
    """Tell whether the last of some rows is labelled as their total, as no other is."""
    line, start = _line_before(text, len(text), layout)
    if line is None or not line.filled or not _TOTAL.fullmatch(label := line.filled[0]):
        return False
    return text.find(label.encode(), 0, start) < 0


def _line_before(text: bytes, end: int, layout: Layout) -> tuple[Line | None, int]:
    """Return the line that ends at a byte, and the byte at which it starts."""
    if not end:
        return None, 0
    start = text.rfind(layout.newline.encode(), 0, end - 1) + 1
    return Lines(text[start:end], layout.newline).split(0, layout.dialect), start


def _is_note(line: Line, layout: Layout, is_set_apart: bool, is_whole: bool) -> bool:
    first = line.filled[0]
    n_columns = len(layout.fields)
    if not is_text(first):
        return False
    is_marked = bool(_NOTE_MARK.match(line.text.lstrip('" ')))
    is_under_numbers = bool(line.fields[0]) and holds_numbers(layout.sample, 0)
    is_row_shaped = line.fits(n_columns)
    if any(map(is_numeric, line.fields)):
        return is_marked and (is_under_numbers or (is_set_apart and not is_row_shaped))
    if not is_row_shaped:  # unless it is a row that was cut short
        return is_marked or is_set_apart or is_under_numbers or (is_whole and " " in first)
    is_alone = len(line.filled) == 1 and n_columns > 1
    is_prose = " " in first and not first[0].isdigit()
    if is_under_numbers:
        return is_marked or is_prose or (is_alone and is_set_apart)
    return is_alone and (is_marked or is_set_apart)
