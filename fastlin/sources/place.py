"""Where rows came from."""

from __future__ import annotations

from typing import NamedTuple

from fastlin.errors import DataError
from fastlin.kernels.jit import Ints


class Place(NamedTuple):
    """The origin of a run of rows, for messages."""

    file: str = ""
    first_row: int = 0
    lines: Ints | None = None  # in a text file, the line of each row

    def skip(self, rows: int) -> Place:
        """Return the place that many rows on."""
        lines = None if self.lines is None else self.lines[rows:]
        return Place(self.file, self.first_row + rows, lines)

    def row(self, row: int) -> str:
        """Describe one row."""
        where = f"row {self.first_row + row}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.file}, {where}" if self.file else where

    def cell(self, row: int, column: str) -> str:
        """Describe one cell."""
        return f"{self.row(row)}, column {column!r}"

    def error(self, message: str) -> DataError:
        """Return an error about the whole file or table."""
        return DataError(f"{self.file}: {message}" if self.file else message)
