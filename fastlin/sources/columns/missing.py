"""The values that stand for a missing one."""

import contextlib
from collections.abc import Iterable
from typing import Any, NamedTuple

from fastlin.sources.columns.canonical import canonical
from fastlin.sources.schema import Label

# How text spells a missing value, with no option given.
DEFAULT_NA = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "?", "\\N")


class MissingValues(NamedTuple):
    """The user's `na_values`. One that spells a number matches by its value too."""

    spellings: frozenset[str] = frozenset()
    labels: frozenset[Label] = frozenset()
    numbers: frozenset[float] = frozenset()

    @staticmethod
    def of(values: Iterable[Any]) -> MissingValues:
        """Return the forms in which these values can turn up."""
        values = list(values)
        labels = {label for label in map(canonical, values) if label is not None}
        return MissingValues(
            spellings=frozenset(value.strip() for value in values if isinstance(value, str)),
            labels=frozenset(labels),
            numbers=frozenset(number for number in map(_value, labels) if number is not None),
        )

    def includes(self, label: Label) -> bool:
        """Tell whether a canonical label is one of them."""
        return label in self.labels or (bool(self.numbers) and _value(label) in self.numbers)


def _value(label: Label) -> float | None:
    if not isinstance(label, str):
        return label
    with contextlib.suppress(ValueError):
        return float(label)
    return None
