"""The layout of a CSV file: its header and separator, found from the names that the user gave."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from fastlin.errors import DataError, listing, option
from fastlin.sources.files.csv import header
from fastlin.sources.files.csv.lines import SEPARATORS, Dialect, Line, Lines, is_text
from fastlin.sources.files.options import FileOptions
from fastlin.sources.place import Place

# Where two dialects split the first rows equally well, the earlier one is taken.
BY_SPACES = Dialect(" "), Dialect("\t", least_spaces=1), Dialect("\t", least_spaces=2)
BY_TABS = Dialect("\t"), Dialect("\t", least_spaces=2), Dialect("\t", least_spaces=1)
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x19]")


class Layout(NamedTuple):
    """Where a file's rows start, and how they divide into columns."""

    fields: list[str]  # a column with no name, such as a saved index, is never used
    dialect: Dialect
    newline: str
    n_lines: int  # above the first row
    n_bytes: int
    sample: list[Line]  # the first rows


def find_layout(text: bytes, known: list[str], options: FileOptions, place: Place) -> Layout:
    """Return the layout of a file that starts with these whole lines."""
    if b"\0" in text[:4]:
        raise _not_text(text, place)
    newline = "\r" if b"\n" not in text and b"\r" in text else "\n"
    lines = Lines(text, newline)
    try:
        if options.names:
            fields, dialect, start = _from_given_names(lines, options, place)
        else:
            fields, dialect, start = _from_header(lines, known, options, place)
    except DataError:
        if _CONTROL_BYTES.search(text, 0, 4096):
            raise _not_text(text, place) from None
        raise
    is_found = known and set(known) <= set(fields)
    if not is_found and _CONTROL_BYTES.search(text, 0, 4096):
        raise _not_text(text, place)
    return Layout(fields, dialect, newline, start, lines.edges[start], lines.sample(start, dialect))


def _from_header(
    lines: Lines, known: list[str], options: FileOptions, place: Place
) -> tuple[list[str], Dialect, int]:
    wanted = set(known)
    delimited = [Dialect(separator) for separator in options.separator or SEPARATORS]
    line = _most_like_a_header(lines.candidates(delimited), wanted)
    if line is None:
        raise place.error("the file is empty: it has no header and no rows")
    is_split = len(line.filled) > 1 and (not wanted or wanted.intersection(line.fields))
    if not options.separator and not is_split and not (wanted and wanted <= set(line.fields)):
        # Any title splits at spaces, so they come last, and the rows below must bear them out.
        spaced = [each for each in lines.candidates(BY_SPACES) if _agreement(lines, each).n_rows]
        line = _most_like_a_header([line, *spaced], wanted) or line
    if not wanted.intersection(line.fields) and not options.header:
        _require_a_header(line, known, place)
    line = _best_split(lines, line)
    rows = lines.sample(line.stop, line.dialect)
    if not options.header and not header.can_be_header(line, lines, rows):
        raise place.error(
            f"line {line.start + 1} has the names, but looks like a row of data. If the file has "
            f"no header, pass {option('names')}. If that line is one, pass {option('header', True)}"
        )
    fields = _names(line)
    if header.has_row_names(len(fields), rows):
        fields = ["", *fields]
    return fields, line.dialect, line.stop


def _most_like_a_header(candidates: Iterable[Line], wanted: set[str]) -> Line | None:
    """Return the first line that holds the most known names or, if none has any, the widest."""
    seen = []
    for line in candidates:
        if wanted and wanted <= set(line.fields) and len(line.filled) > 1:
            return line
        seen.append(line)
    # A title may be a column's name too, so a lone name counts only if no line has it among others.
    named = [line for line in seen if wanted.intersection(line.fields)]
    if named:
        return max(named, key=lambda line: (len(wanted & {*line.fields}), len(line.filled) > 1))
    return max(seen, key=lambda line: len(line.filled), default=None)


def _require_a_header(widest: Line, known: list[str], place: Place) -> None:
    """Explain why no line has a known name, unless the names are simply not among the columns."""
    if 2 * sum(map(is_text, widest.fields)) <= widest.width:
        names = f"the column {listing(known[:1])}" if known else "the columns"
        raise place.error(
            f"no header names {names}. If the file has no header, pass {option('names')}"
        )
    if len(widest.filled) == 1 and any(name in widest.filled[0] for name in known):
        raise place.error(
            f"cannot split the header {widest.filled[0][:60]!r} into columns. "
            f"Pass {option('separator')}"
        )


def _best_split(lines: Lines, line: Line) -> Line:
    """Return a header that blanks divide, in the dialect that the most rows below it fit."""
    if line.dialect.separator not in " \t":
        return line
    dialects = BY_TABS if line.dialect == Dialect("\t") else BY_SPACES
    splits = [lines.split(line.start, dialect) for dialect in dialects]
    alike = [split for split in splits if split and split.filled == line.filled]
    return max(alike, key=lambda split: _agreement(lines, split))


class _Agreement(NamedTuple):
    """How well the first rows bear out one way to split a header. Greater is better."""

    n_rows: int  # that fit it
    without_row_names: bool = False
    all_values_named: bool = False


def _agreement(lines: Lines, line: Line) -> _Agreement:
    names = _names(line)
    rows = lines.sample(line.stop, line.dialect)
    if line.dialect == Dialect(" ") and (not all(names[1:]) or _are_indented(rows)):
        return _Agreement(n_rows=0)
    if header.has_row_names(len(names), rows):
        return _Agreement(n_rows=sum(row.fits(len(names) + 1) for row in rows))
    fitting = [row for row in rows if row.fits(len(names))]
    unnamed = [k for k in range(1, len(names)) if not names[k]]
    has_unnamed_values = any(row.fields[k] for row in fitting for k in unnamed)
    return _Agreement(len(fitting), without_row_names=True, all_values_named=not has_unnamed_values)


def _are_indented(rows: list[Line]) -> bool:
    return all(row.text.startswith(" ") for row in rows)


def _names(line: Line) -> list[str]:
    names = line.fields[: line.width]
    is_comment = names[0] == "#" and line.text.startswith("# ")  # as numpy.savetxt writes it
    return names[1:] if is_comment and line.dialect in BY_SPACES else names


def _from_given_names(
    lines: Lines, options: FileOptions, place: Place
) -> tuple[list[str], Dialect, int]:
    names = list(options.names)
    # A comma may be a decimal mark, so it yields to the other separators.
    separators = options.separator or ";\t|, "
    by_blanks = {"\t": BY_TABS if options.separator else BY_TABS[:1], " ": BY_SPACES}
    dialects = [each for mark in separators for each in by_blanks.get(mark, [Dialect(mark)])]
    samples = [lines.sample(0, dialect) for dialect in dialects]
    samples = [rows for rows in samples if rows and not _is_padded(rows)]
    if not samples:
        raise place.error("the file is empty: it has no header and no rows")
    rows = max(samples, key=lambda rows: sum(row.fits(len(names)) for row in rows))
    if not any(row.fits(len(names)) for row in rows):
        widest = max((rows[0] for rows in samples), key=lambda row: row.width)
        raise place.error(
            f"names has {len(names)} columns, but line {widest.start + 1} has {widest.width}"
        )
    n_titles = 0
    while not rows[n_titles].fits(len(names)) and all(map(is_text, rows[n_titles].filled)):
        n_titles += 1
    first = rows[n_titles]
    rest = rows[n_titles + 1 :]
    is_header = header.is_header(first, rest, names) if options.header is None else options.header
    if is_header is None:
        raise place.error(
            f"line {first.start + 1} could be a header or a row of data. "
            f"Pass {option('header', True)} to skip it, or {option('header', False)} to use it"
        )
    if is_header:
        return names, first.dialect, first.stop
    return names, first.dialect, rows[n_titles - 1].stop if n_titles else 0


def _is_padded(rows: list[Line]) -> bool:
    return rows[0].dialect == Dialect(" ") and _are_indented(rows)


def _not_text(text: bytes, place: Place) -> DataError:
    looks_like_utf16 = text.startswith((b"\xff\xfe", b"\xfe\xff")) or not any(text[1:8:2])
    if looks_like_utf16:
        return place.error(
            f"is not UTF-8 text. If it is UTF-16, pass {option('encoding', 'utf-16')}"
        )
    return place.error(
        "is not text, Parquet or Arrow, and its name does not end as that of another format that "
        "fastlin reads. Load it with its own library, and scan the table"
    )
