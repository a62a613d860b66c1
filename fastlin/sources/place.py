"""Where rows came from."""

import bisect
from typing import NamedTuple

from fastlin.errors import DataError
from fastlin.kernels.jit import Ints


class Part(NamedTuple):
    """Where one file's rows begin, among those of several that are read together."""

    start: int
    file: str
    first_row: int  # in that file


class Place(NamedTuple):
    """The origin of a run of rows, for messages."""

    file: str = ""
    first_row: int = 0
    lines: Ints | None = None  # in a text file, the line of each row
    chosen: Ints | None = None  # after a filter, the number of each row
    parts: tuple[Part, ...] = ()

    def skip(self, rows: int) -> Place:
        """Return the place that many rows on."""
        if not rows:
            return self
        lines = None if self.lines is None else self.lines[rows:]
        chosen = None if self.chosen is None else self.chosen[rows:]
        return Place(self.file, self.first_row + rows, lines, chosen, self.parts)

    def take(self, rows: Ints) -> Place:
        """Return the place of some rows."""
        if self.lines is not None:
            return self._replace(lines=self.lines[rows])
        return self._replace(chosen=self.first_row + rows)

    def row(self, row: int) -> str:
        """Describe one row."""
        file = self.file
        number = self.first_row + row if self.chosen is None else self.chosen[row]
        if self.parts:
            part = self.parts[bisect.bisect(self.parts, number, key=lambda part: part.start) - 1]
            file, number = part.file, part.first_row + number - part.start
        where = f"row {number}" if self.lines is None else f"line {self.lines[row]}"
        return f"{file}, {where}" if file else where

    def cell(self, row: int, column: str) -> str:
        """Describe one cell."""
        return f"{self.row(row)}, column {column!r}"

    def error(self, message: str) -> DataError:
        """Return an error about the whole file or table."""
        return DataError(f"{self.file}: {message}" if self.file else message)
