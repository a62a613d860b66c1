"""Finding the header and the separator of a CSV file, from the names that the user gave."""

import codecs
import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from fastlin.errors import listing
from fastlin.sources.chunk import Place
from fastlin.sources.columns import is_number

SEPARATORS = ",;\t|"
SEARCHED_LINES = 100
LONGEST_HEADER = 8  # lines
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "?", "\\N")


@dataclass(frozen=True)
class CsvOptions:
    """What the user says of CSV files."""

    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8"
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.separator is not None and (
            len(self.separator.encode()) != 1 or self.separator in '"\r\n'
        ):
            raise ValueError(f"separator must be one character, not {self.separator!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.thousands is not None and (
            len(self.thousands) != 1 or self.thousands == self.decimal
        ):
            raise ValueError(
                "thousands must be one character other than the decimal mark, "
                f"not {self.thousands!r}"
            )
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"encoding {self.encoding!r} is not known") from None


class Header(NamedTuple):
    """The layout of a CSV file."""

    fields: list[str]  # up to the last that has a name
    separator: str
    newline: str
    n_lines: int  # before the first row
    n_bytes: int

    @property
    def names(self) -> list[str]:
        """The columns. One with no name, such as a saved index, is not among them."""
        return [name for name in self.fields if name]


def find_header(head: bytes, known: list[str], options: CsvOptions, place: Place) -> Header:
    """Return the first line that holds the most known names as fields, under any separator."""
    if b"\0" in head[:4] or head.startswith(b"PK\x03\x04"):
        raise place.error(
            "is not Parquet, Arrow or UTF-8 text. If it is UTF-16, pass encoding='utf-16'"
        )
    wanted, candidates = set(known), []
    for candidate in _candidates(head, options.separator or SEPARATORS):
        if not options.names and wanted and wanted <= set(candidate.fields) and candidate.names[1:]:
            return candidate  # no later line can do better
        candidates.append(candidate)
    if not candidates:
        raise place.error("the file is empty: it has no header and no rows")
    if options.names:
        return _given_header(candidates, list(options.names), place)

    # A title may be a column's name too, so a lone name counts only if no line has it among others.
    best = max(candidates, key=lambda c: (len(wanted.intersection(c.fields)), len(c.names) > 1))
    if wanted.intersection(best.fields):
        return best
    widest = max(candidates, key=lambda candidate: len(candidate.names))
    if 2 * _count_numbers(widest) >= len(widest.fields):
        raise place.error(
            f"no header names the column {listing(known[:1])}. If the file has no header, "
            "give names=[...]"
        )
    if len(widest.names) == 1 and any(name in widest.names[0] for name in known):
        raise place.error(
            f"cannot split the header {widest.names[0][:60]!r} into columns. Give separator=..."
        )
    return widest  # the caller reports what is missing from it


def _count_numbers(line: Header) -> int:
    return sum(is_number(name.replace(",", ".")) or name in MISSING for name in line.fields)


def _given_header(candidates: list[Header], names: list[str], place: Place) -> Header:
    first = [c for c in candidates if c.n_lines == candidates[0].n_lines]
    line = min(first, key=lambda c: (abs(len(c.fields) - len(names)), c.separator == ","))
    if len(line.fields) > len(names):
        raise place.error(
            f"names has {len(names)} columns, but line {line.n_lines} has {len(line.fields)}"
        )
    if _count_numbers(line) or len(line.fields) < len(names):
        return Header(names, line.separator, line.newline, 0, 0)
    # A first line with no number in it is a header, to be replaced.
    return line._replace(fields=names)


def _candidates(head: bytes, separators: str) -> Iterator[Header]:
    """Yield each early line that is not blank, as split by each separator."""
    newline = "\r" if b"\r" in head and b"\n" not in head else "\n"
    ends = (match.end() for match in re.finditer(newline.encode(), head))
    edges = sorted(
        {0, *itertools.islice(itertools.chain(ends, [len(head)]), SEARCHED_LINES + LONGEST_HEADER)}
    )
    for start in range(min(len(edges) - 1, SEARCHED_LINES)):
        for separator in separators:
            spans = itertools.pairwise(edges[start : start + LONGEST_HEADER + 1])
            lines = (head[a:b].decode(errors="replace") for a, b in spans)
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            try:
                fields = [field.strip() for field in next(reader)]
            except csv.Error:  # a line that cannot be split is no header
                continue
            while fields and not fields[-1]:
                fields.pop()
            if any(field.strip(SEPARATORS) for field in fields):
                end = start + reader.line_num
                yield Header(fields, separator, newline, end, edges[end])
