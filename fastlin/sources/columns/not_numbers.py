"""The error for columns that are not numbers, with the remedy that suits each."""

import enum
import re
from typing import Any, NamedTuple

from fastlin.errors import DataTypeError, listing, option, scan_option
from fastlin.sources.columns.column import Column, is_text
from fastlin.sources.place import Place

_DATE_OR_TIME = re.compile(
    r"\d{4}[-/.]\d\d?([-/.]\d\d?|$)|\d\d?[-/.]\d\d?[-/.]\d\d|\d\d?:\d\d|\d{8}T\d"
    r"|(\d\d?[- ])?[A-Z][a-z]{2,8}[- ](\d\d?,? )?\d{4}"
)
SAMPLE_ROWS = 10_000
LONGEST_LABEL = 40  # characters
MOST_ADVISED = 100  # columns in one option


class Content(enum.Enum):
    """What a column holds instead of numbers."""

    STRAY_TEXT = enum.auto()  # among numbers
    LABELS = enum.auto()
    DATES_OR_FREE_TEXT = enum.auto()  # which has about as many levels as rows


class Finding(NamedTuple):
    """A column's first value that is not a number."""

    name: str
    row: int
    value: Any
    content: Content

    @staticmethod
    def of(name: str, others: Column, row: int, n_numbers: int = 0) -> Finding:
        """Judge a column by `others`, its values that are neither numbers nor missing."""
        value = others[0].as_py()
        if n_numbers >= len(others):
            return Finding(name, row, value, Content.STRAY_TEXT)
        if not is_text(others):
            return Finding(name, row, value, Content.DATES_OR_FREE_TEXT)
        sample = others[:SAMPLE_ROWS]
        n_distinct = len(sample.unique())
        is_free = len(value) > LONGEST_LABEL or n_distinct > max(5, 0.9 * len(sample))
        if is_free or _DATE_OR_TIME.match(value):
            return Finding(name, row, value, Content.DATES_OR_FREE_TEXT)
        return Finding(name, row, value, Content.LABELS)


class NotNumbersError(Exception):
    """Some columns are not numbers. The reader knows their roles, so it words the advice."""

    def __init__(self, findings: list[Finding], place: Place) -> None:
        self.findings = findings
        self.place = place

    def explained(self, movable: set[str], is_scan: bool) -> DataTypeError:
        """Return the user's error. Only the `movable` columns can be given another role."""
        first, *others = self.findings
        shown = repr(str(first.value)[:60]) if not isinstance(first.value, bytes) else "the value"
        sentences = [f"{self.place.cell(first.row, first.name)}: {shown} is not a number"]
        if others:
            sentences.append(f"The same goes for {listing([each.name for each in others])}")
        by_content: dict[Content, list[Finding]] = {content: [] for content in Content}
        for finding in self.findings[:MOST_ADVISED]:
            if finding.name in movable or finding.content is Content.STRAY_TEXT:
                by_content[finding.content].append(finding)
            elif finding is first:
                sentences.append("This column must be numeric, so mend it or choose another")
        free, labels = (
            [finding.name for finding in by_content[content]]
            for content in (Content.DATES_OR_FREE_TEXT, Content.LABELS)
        )
        spell = option if is_scan else scan_option
        if free:
            drop = "" if is_scan else "drop them, or "
            sentences.append(
                f"To leave out dates and free text, {drop}pass {spell('exclude', free)}"
            )
        if labels:
            convert = "" if is_scan else "convert it to a category dtype, or "
            to_whom = "" if is_scan else " to the estimator"
            sentences.append(
                f"To fit the effect of each label in a column, {convert}"
                f"pass {option('categorical', labels)}{to_whom}"
            )
        elif free:
            sentences.append(
                f"If the values are labels, list the column in {option('categorical')}"
            )
        if strays := sorted({str(each.value)[:60] for each in by_content[Content.STRAY_TEXT]}):
            sentences.append(
                f"If {listing(strays)} means that a value is missing, "
                f"pass {spell('na_values', strays)} and {option('missing', 'drop')}"
            )
        return DataTypeError(". ".join([*sentences, *getattr(self, "__notes__", ())]))
