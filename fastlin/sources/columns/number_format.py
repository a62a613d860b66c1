"""Text as numbers. The decimal mark is decided by the text's own evidence, never by a guess."""

import contextlib
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlin.errors import DataError, option
from fastlin.kernels.jit import Floats
from fastlin.sources.columns.canonical import TRUTH
from fastlin.sources.columns.column import Column, is_text, pieces
from fastlin.sources.columns.missing import DEFAULT_NA
from fastlin.sources.columns.not_numbers import Finding, NotNumbersError
from fastlin.sources.columns.number_grammar import (
    APOSTROPHES,
    CURRENCIES,
    OTHER_MARK,
    SPACES,
    WHOLE_DOLLARS,
    grammar,
    is_number,
    marks_that_read,
)
from fastlin.sources.columns.numbers import EXACT_INTEGERS
from fastlin.sources.place import Place
from fastlin.sources.roles import Roles

# What a valid number needs for Arrow to read it. A percent moves the exponent, so 12% is 0.12.
_REWRITES = {"−": "-", "(": "-", "%": "e-2"} | dict.fromkeys(
    ")" + CURRENCIES + SPACES + APOSTROPHES, ""
)
_WORDS = {word.lower(): str(int(value)) for word, value in TRUTH.items()} | {
    sign + word: sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "nan")
}


class NumberFormat:
    """How one file or table writes its numbers, as far as its rows have shown.

    `doubt_points` is for text in which 1.234 is as likely to be a whole number.
    """

    def __init__(self, roles: Roles, doubt_points: bool = False) -> None:
        self.decimal = roles.decimal or OTHER_MARK.get(roles.thousands or "")
        self.thousands = roles.thousands
        self.doubt_points = doubt_points
        self.missing = [*DEFAULT_NA, *roles.na_values.spellings]
        self.assumed_point = False  # in a value such as 1.234, read as a decimal with no proof
        self.gaps: frozenset[str] = roles.na_values.spellings  # and the others that turned up
        self.irregular: frozenset[str] = frozenset()  # columns that hold more than plain numbers
        self.currencies: dict[str, str] = {}

    def weigh(self, values: Iterable[str]) -> None:
        """Take evidence from a few values."""
        if self.decimal:
            return
        for value in values:
            if "." in value or "," in value:
                marks = marks_that_read(value)
                if len(marks) == 1:
                    self.decimal = marks[0]
                    return
                self.assumed_point |= bool(marks) and "." in value and not self.doubt_points

    def expect(self, name: str, values: set[str]) -> None:
        """Note the gaps and truth values among a column's first few."""
        self.gaps |= values.intersection(self.missing) - {""}
        if not values.isdisjoint(TRUTH):
            self.irregular |= {name}

    def weigh_parsed(self, columns: Iterable[Floats]) -> None:
        """Take evidence from numbers that were parsed with a decimal point."""
        if self.decimal:
            return
        for whole in columns:
            column = whole[:: 1 + len(whole) // 1000] if self.assumed_point else whole
            with np.errstate(invalid="ignore", over="ignore"):
                if (np.abs(column * 1000 - np.rint(column * 1000)) > 0.01).any():
                    self.decimal = "."  # more decimals than a group of thousands has
                    return
                self.assumed_point |= bool((np.abs(column - np.rint(column)) > 0).any())

    def convert(self, columns: Mapping[str, Column], place: Place) -> dict[str, Column]:
        """Return Arrow columns of text as numbers, or report all those that are not."""
        truths = {
            name: _as_truths(text) for name, text in columns.items() if name in self.irregular
        }
        done = {name: values for name, values in truths.items() if values is not None}
        return done | self._convert(
            {name: columns[name] for name in columns if name not in done}, place
        )

    def _convert(self, columns: Mapping[str, Column], place: Place) -> dict[str, Column]:
        texts = {name: self._trimmed(name, text) for name, text in columns.items() if is_text(text)}
        if self.decimal is None:
            self._decide(texts, place)
        numbers = {}
        findings = []
        for name, column in columns.items():
            text: Column = texts.get(name, column)
            if name in texts:
                numbers[name] = self._parse(name, text, place)
                if numbers[name].null_count == text.null_count:
                    continue
                is_bad = pc.and_(numbers[name].is_null(), text.is_valid())
            else:
                is_bad = text.is_valid()
            row = _first(is_bad)
            others = text.filter(is_bad)
            if name in texts and is_number(others[0].as_py()):
                raise _ambiguous(name, text, row, place, "is not written like the other numbers")
            findings.append(
                Finding.of(name, others, row, len(text) - text.null_count - len(others))
            )
        if findings:
            raise NotNumbersError(findings, place)
        return numbers

    def _trimmed(self, name: str, text: Column) -> Column:
        """Return text without its padding, and with null for every spelling of a missing value."""
        if _any(pc.ends_with(text, " ")):
            self.irregular |= {name}
        text = pc.utf8_trim_whitespace(text)
        is_missing = pc.is_in(text, pa.array(self.missing))
        if not _any(is_missing):
            return text
        self.gaps |= set(text.filter(is_missing).unique().to_pylist()) - {""}
        return pc.if_else(is_missing, None, text)

    def _decide(self, texts: Mapping[str, Column], place: Place) -> None:
        """Take the mark from a value that can be read in one way only, such as 0,5 or 1,234.5."""
        doubt = None
        for name, text in texts.items():
            if not _marks_in(text, ".,"):
                continue
            as_point = pc.match_substring_regex(text, grammar(".", ","))
            as_comma = pc.match_substring_regex(text, grammar(",", "."))
            as_comma = pc.and_not(as_comma, pc.match_substring_regex(text, WHOLE_DOLLARS))
            if _any(pc.and_not(as_point, as_comma)):
                self.decimal = "."
                return
            if _any(only_comma := pc.and_not(as_comma, as_point)):
                if self.assumed_point:
                    why = "has a decimal comma, but earlier rows have points"
                    raise _ambiguous(name, text, _first(only_comma), place, why)
                self.decimal = ","
                return
            doubtful_marks = "[.,]" if self.doubt_points else ","
            is_doubtful = pc.and_(as_point, pc.match_substring_regex(text, doubtful_marks))
            if not doubt and _any(is_doubtful):
                why = "could hold a decimal mark or a thousands separator"
                doubt = _ambiguous(name, text, _first(is_doubtful), place, why)
            if not self.doubt_points:
                self.assumed_point |= _any(pc.and_(as_point, pc.match_substring(text, ".")))
        if doubt:
            raise doubt

    def _parse(self, name: str, text: Column, place: Place) -> Column:
        """Return text as numbers, with null where it is not one."""
        decimal = self.decimal or "."
        if decimal == ".":
            with contextlib.suppress(pa.ArrowInvalid):
                return self._cast(name, text)
        thousands = self.thousands or OTHER_MARK[decimal]
        is_valid = pc.match_substring_regex(text, grammar(decimal, thousands))
        digits = pc.if_else(is_valid, text, None)
        rewrites = _REWRITES | {thousands: ""}
        for mark in _marks_in(digits, rewrites):
            if mark in CURRENCIES and self.currencies.setdefault(name, mark) != mark:
                cell = place.cell(_first(pc.match_substring(digits, mark)), name)
                raise DataError(
                    f"{cell}: the column mixes {self.currencies[name]} and {mark}. "
                    "Convert it to one currency"
                )
            digits = pc.replace_substring(digits, mark, rewrites[mark])
            self.irregular |= {name}
        if _any(pc.ends_with(digits, "-")):
            digits = pc.replace_substring_regex(digits, "(.*)-$", r"-\1")
        if decimal == ",":
            digits = pc.replace_substring(digits, ",", ".")
        if digits.null_count > text.null_count:
            which = pc.index_in(pc.utf8_lower(text), pa.array(list(_WORDS)))
            digits = pc.coalesce(digits, pa.array(list(_WORDS.values()), text.type).take(which))
            self.irregular |= {name}
        numbers = self._cast(name, digits)
        if _marks_in(text, "%"):
            _refuse_bare_percents(name, text, numbers, place)
        return numbers

    def _cast(self, name: str, digits: Column) -> Column:
        numbers = digits.cast(pa.float64())
        if _any(pc.greater_equal(pc.abs(numbers), float(EXACT_INTEGERS))):
            self.irregular |= {name}
            with contextlib.suppress(pa.ArrowInvalid):
                return digits.cast(pa.int64())
        return numbers


def _as_truths(text: Column) -> Column | None:
    """Return text as 0 and 1, if it has nothing but truth values. That is the quick way to."""
    if not is_text(text) or not len(text) or text[0].as_py() not in TRUTH:
        return None
    which = pc.index_in(text, pa.array(list(TRUTH), text.type))
    values = pa.array(list(TRUTH.values()), pa.bool_()).take(which)
    return values if values.null_count == text.null_count else None


def _refuse_bare_percents(name: str, text: Column, numbers: Column, place: Place) -> None:
    """Refuse a number such as 20 beside 10%, which may have lost its sign. 0.2 is a fraction."""
    is_bare = pc.invert(pc.match_substring(text, "%"))
    is_doubtful = pc.and_(is_bare, pc.greater(pc.abs(numbers), 1))
    if _any(is_doubtful):
        row = _first(is_doubtful)
        raise DataError(
            f"{place.cell(row, name)}: {text[row].as_py()!r} has no percent sign, as others in the "
            "column do. Write them all in one way"
        )


def _marks_in(text: Column, marks: Iterable[str]) -> list[str]:
    """Return the marks that some text holds. A look at its bytes rules out most at once."""
    characters = b"".join(piece.buffers()[2] or b"" for piece in pieces(text))
    return [m for m in marks if m.encode() in characters and _any(pc.match_substring(text, m))]


def _any(flags: Column) -> bool:
    return bool(pc.any(flags).as_py())


def _first(flags: Column) -> int:
    return pc.index(flags, True).as_py()


def _ambiguous(name: str, text: Column, row: int, place: Place, why: str) -> DataError:
    return DataError(
        f"{place.cell(row, name)}: {text[row].as_py()!r} {why}. Say how numbers are written, "
        f"with {option('decimal', ',')} or {option('decimal', '.')}, or with {option('thousands')}"
    )
