"""The first or last lines of a file, split into fields in any of the ways that it may use."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastlin.kernels.csv_rows import collapse_blanks
from fastlin.sources.columns.canonical import TRUTH
from fastlin.sources.columns.missing import DEFAULT_NA
from fastlin.sources.columns.number_grammar import is_number

SEARCHED_LINES = 100  # for the header, and for notes
LONGEST_HEADER = 8  # lines
SAMPLE_ROWS = 20
SAMPLE_FIELDS = 500  # after which three rows are enough
SEPARATORS = ",;\t|"


class Dialect(NamedTuple):
    """What lies between two fields."""

    separator: str
    # If not 0, columns are aligned: blanks separate them if there is a tab or this many spaces.
    least_spaces: int = 0


class Line(NamedTuple):
    """A line, or several if a quoted field spans them."""

    fields: list[str]  # without their padding
    dialect: Dialect
    text: str
    start: int  # the number of lines above it
    stop: int  # and of those up to its end

    @property
    def filled(self) -> list[str]:
        """The fields that are not empty."""
        return [field for field in self.fields if field]

    @property
    def width(self) -> int:
        """The number of fields up to the last that is not empty."""
        width = len(self.fields)
        while width and not self.fields[width - 1]:
            width -= 1
        return width

    def fits(self, n_columns: int) -> bool:
        """Tell whether this could be a row of so many columns."""
        return self.width <= n_columns <= len(self.fields)


class Lines:
    """Some whole lines of a file."""

    def __init__(self, text: bytes, newline: str) -> None:
        self.text = text
        self.newline = newline
        self._samples: dict[tuple[int, Dialect], list[Line]] = {}
        ends = (match.end() for match in re.finditer(newline.encode(), text))
        most = SEARCHED_LINES + LONGEST_HEADER + SAMPLE_ROWS
        self.edges = sorted({0, *itertools.islice(itertools.chain(ends, [len(text)]), most)})

    def __len__(self) -> int:
        return len(self.edges) - 1

    def split(self, start: int, dialect: Dialect) -> Line | None:
        """Return the line that starts here, or None if it cannot be split."""
        spans = itertools.pairwise(self.edges[start : start + LONGEST_HEADER + 1])
        texts = (self._decode(self.text[a:b], dialect) for a, b in spans)
        separator = dialect.separator
        reader = csv.reader(texts, delimiter=separator, skipinitialspace=separator != " ")
        try:
            fields = list(map(str.strip, next(reader)))
        except csv.Error:
            return None
        stop = start + reader.line_num
        text = self.text[self.edges[start] : self.edges[stop]].decode(errors="replace")
        return Line(fields, dialect, text, start, stop)

    def candidates(self, dialects: Sequence[Dialect]) -> Iterator[Line]:
        """Yield each early line that is not blank, as each dialect splits it."""
        for start in range(min(len(self), SEARCHED_LINES)):
            for dialect in dialects:
                if (line := self.split(start, dialect)) and not _is_blank(line):
                    yield line

    def sample(self, start: int, dialect: Dialect) -> list[Line]:
        """Return the first few rows from a line on."""
        if (start, dialect) not in self._samples:
            self._samples[start, dialect] = list(self._first_rows(start, dialect))
        return self._samples[start, dialect]

    def _first_rows(self, start: int, dialect: Dialect) -> Iterator[Line]:
        n_rows = n_fields = 0
        while start < len(self) and (line := self.split(start, dialect)):
            if not _is_blank(line):
                yield line
                n_rows += 1
                n_fields += len(line.fields)
            if n_rows == SAMPLE_ROWS or (n_rows > 2 and n_fields > SAMPLE_FIELDS):
                return
            start = line.stop

    def _decode(self, text: bytes, dialect: Dialect) -> str:
        if dialect.least_spaces:
            buffer = np.frombuffer(bytearray(text), np.uint8)
            size = collapse_blanks(buffer, len(buffer), dialect.least_spaces, ord(self.newline))
            text = buffer[:size].tobytes()
        return text.decode(errors="replace")


def is_numeric(field: str) -> bool:
    """Tell whether a field could be read as a number."""
    return is_number(field) or field in TRUTH or field.lower().lstrip("+-") == "inf"


def is_text(field: str) -> bool:
    """Tell whether a field is neither a number nor missing."""
    return field not in DEFAULT_NA and not is_numeric(field)


def holds_numbers(rows: Iterable[Line], column: int) -> bool:
    """Tell whether a column has a number in any of some rows."""
    return any(column < len(row.fields) and is_numeric(row.fields[column]) for row in rows)


def _is_blank(line: Line) -> bool:
    return not any(field.strip(SEPARATORS) for field in line.fields)
