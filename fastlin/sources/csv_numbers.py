"""How one CSV file writes its numbers: decided by its own evidence, never by a guess."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from fastlin.errors import DataError
from fastlin.kernels.jit import Floats
from fastlin.sources.chunk import Label, Place
from fastlin.sources.columns import not_a_number
from fastlin.sources.csv_header import MISSING, CsvOptions

OTHER = {".": ",", ",": "."}


def _grammar(decimal: str, thousands: str) -> str:
    mark, group = re.escape(decimal), re.escape(thousands)
    return rf"^[+-]?(\d*|[1-9]\d{{0,2}}({group}\d{{3}})+)({mark}\d*)?([eE][+-]?\d+)?$"


class Style(NamedTuple):
    """How the parser is to read numbers."""

    separator: str
    decimal: str | None
    gaps: frozenset[str]

    def reads(self, text: bytes) -> bool:
        """Tell whether the parser cannot misread this block, should it accept it."""
        if self.decimal == ",":
            return self.separator != "," and b"." not in text
        return self.decimal == "." or self.separator != ";" or b"." not in text


class NumberFormat:
    """The decimal mark of a file, and the careful conversion of text that is not plain numbers."""

    def __init__(self, options: CsvOptions, separator: str, na_values: frozenset[Label]) -> None:
        self.decimal = options.decimal or OTHER.get(options.thousands or "")
        self.thousands, self.separator = options.thousands, separator
        # Each spelling of "missing" slows the parser, so it is told only of those that turn up.
        self.gaps = frozenset(value for value in na_values if isinstance(value, str))
        self.missing = [*MISSING, *self.gaps]
        self.saw_point = False  # in a value such as 1.234, read as a decimal with no proof

    @property
    def style(self) -> Style:
        """What is known so far."""
        return Style(self.separator, self.decimal, self.gaps)

    def learn(self, values: Floats) -> None:
        """Take evidence from numbers that were parsed with a decimal point."""
        for column in values.T if self.decimal is None else ():
            with np.errstate(invalid="ignore", over="ignore"):
                if (np.abs(column * 1000 - np.rint(column * 1000)) > 0.01).any():
                    self.decimal = "."  # more decimals than a group of thousands has
                    return
                self.saw_point |= bool((np.abs(column - np.rint(column)) > 0).any())

    def convert(self, frame: pl.DataFrame, numeric: list[str], place: Place) -> pl.DataFrame:
        """Return the frame with its `numeric` columns of text turned into float64."""
        columns = [frame.get_column(name).str.strip_chars() for name in numeric]
        for column in columns:
            self.gaps |= set(column.filter(column.is_in(self.missing)).unique()) - {""}
        columns = [self.without_missing(column) for column in columns]
        if self.decimal is None:
            self._decide(columns, place)
        return frame.with_columns(self._convert(column, place) for column in columns)

    def without_missing(self, text: pl.Series) -> pl.Series:
        """Return text with null for every spelling of a missing value."""
        return text.set(text.is_in(self.missing).fill_null(True), None)

    def _decide(self, columns: list[pl.Series], place: Place) -> None:
        """Take the mark from a value that can be read in one way only, such as 0,5 or 1,234.5."""
        doubtful = None
        for column in columns:
            point, comma = (column.str.contains(_grammar(mark, OTHER[mark])) for mark in ".,")
            for mark, proof in ((".", point & ~comma), (",", comma & ~point)):
                if proof.any():
                    if mark == "," and self.saw_point:
                        why = "has a decimal comma, but earlier rows have points"
                        raise _ambiguous(column, proof, place, why)
                    self.decimal = mark
                    return
            unsure = point & column.str.contains("[.,]" if self.separator == ";" else ",")
            if unsure.any() and not doubtful:
                why = "could hold a decimal mark or a thousands separator"
                doubtful = _ambiguous(column, unsure, place, why)
            if self.separator != ";":
                self.saw_point |= bool((point & column.str.contains(".", literal=True)).any())
        if doubtful:
            raise doubtful

    def _convert(self, column: pl.Series, place: Place) -> pl.Series:
        decimal = self.decimal or "."
        thousands = self.thousands or OTHER[decimal]
        text = column.str.replace("\u2212", "-", literal=True)
        if text.str.contains(thousands, literal=True).any():
            # A mark is dropped only where it groups the digits in threes.
            grouped = text.str.contains(_grammar(decimal, thousands)).fill_null(False)
            text = text.str.replace_all(thousands, "", literal=True).zip_with(grouped, text)
            text = _spoil(text, thousands)
        if decimal == ",":
            text = _spoil(text, ".").str.replace(",", ".", literal=True)
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.null_count() > column.null_count():
            truth = text.str.to_lowercase().replace_strict(
                {"true": 1.0, "false": 0.0}, default=None, return_dtype=pl.Float64
            )
            numbers = numbers.fill_null(truth)
        if (bad := numbers.is_null() & column.is_not_null()).any():
            row = bad.arg_true()[0]
            if re.fullmatch(r"[+-]?\d[\d.,' \xa0\u202f]*", column[row]):
                raise _ambiguous(column, bad, place, "is not written like the file's other numbers")
            raise not_a_number(place.cell(row, column.name), column.name, column[row])
        return numbers


def _spoil(text: pl.Series, mark: str) -> pl.Series:
    """Make the values that hold a mark fail to convert."""
    return text.set(text.str.contains(mark, literal=True).fill_null(False), "-")


def _ambiguous(column: pl.Series, where: pl.Series, place: Place, why: str) -> DataError:
    row = where.arg_true()[0]
    return DataError(
        f"{place.cell(row, column.name)}: {column[row]!r} {why}. "
        "Say how numbers are written, with decimal=',' or '.', or thousands=',' or '.'"
    )
