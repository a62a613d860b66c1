"""Telling a header from a row of data, where it has numbers in it."""

from fastlin.sources.columns.number_grammar import is_number
from fastlin.sources.files.csv.lines import Line, Lines, holds_numbers, is_numeric, is_text

YEARS = range(1800, 2201)


def can_be_header(line: Line, lines: Lines, rows: list[Line]) -> bool:
    """Tell whether a line that holds the user's names is safe to take for the header."""
    if not any(is_number(field) for field in line.fields if not field[:1].isalpha()):
        return True
    above = [lines.split(start, line.dialect) for start in range(line.start)]
    if any(other and len(other.filled) >= len(line.filled) > 1 for other in above):
        return False
    return _has_text_over_numbers(line, rows) or are_labels(line)


def is_header(line: Line, rows: list[Line], names: list[str]) -> bool | None:
    """Tell whether a file's first line is a header. Return None if it could be either."""
    has_numbers = any(map(is_numeric, line.fields))
    if line.fields[: line.width] == names:
        return True
    if _has_text_over_numbers(line, rows):
        return True if not has_numbers or are_labels(line) else None
    if not has_numbers:
        return None if all(map(is_text, line.fields[: line.width])) else False
    return None if rows and _stands_out(line, rows[0]) else False


def are_labels(line: Line) -> bool:
    """Tell whether a line's numbers are years, or count the columns."""
    numbers = [field for field in line.fields if is_number(field)]
    if not numbers or not all(map(_is_integer, numbers)):
        return False
    values = list(map(int, numbers))
    is_counting = values[0] in (0, 1) and values == list(range(values[0], values[0] + len(values)))
    return all(value in YEARS for value in values) or (is_counting and len(values) > 1)


def has_row_names(n_names: int, rows: list[Line]) -> bool:
    """Tell whether each row starts with a label that the header has no name for, as R writes it."""
    longer = [row for row in rows if len(row.fields) == n_names + 1]
    if 2 * len(longer) <= len(rows) or all(row.width <= n_names for row in longer):
        return False
    labels = [row.fields[0] for row in longer]
    if len(set(labels)) < len(labels):
        return False
    # An unquoted decimal comma adds a field too, so a bare number must be the row's own.
    counts = [[str(first + k) for k in range(len(labels))] for first in (0, 1)]
    are_counting = len(labels) > 1 and labels in counts
    return are_counting or all(row.text[0] == '"' or is_text(row.fields[0]) for row in longer)


def _has_text_over_numbers(line: Line, rows: list[Line]) -> bool:
    return any(is_text(field) and holds_numbers(rows, k) for k, field in enumerate(line.fields))


def _stands_out(line: Line, row: Line) -> bool:
    """Tell whether a line's numbers look like the labels of columns, unlike those below them."""
    if not are_labels(line):
        return False
    pairs = [pair for pair in zip(line.fields, row.fields, strict=False) if is_number(pair[0])]
    if not pairs:
        return False
    below = [int(value) for _, value in pairs if _is_integer(value)]
    if int(pairs[0][0]) in YEARS:
        return not any(value in YEARS for value in below)
    return pairs[0][0] == "0" and (len(pairs) > 3 or not below)


def _is_integer(field: str) -> bool:
    return field.isascii() and field.isdigit() and len(field) < 10
