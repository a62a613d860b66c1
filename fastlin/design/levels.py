"""The levels of a categorical column."""

import collections
import dataclasses
import functools
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastlin.design.dictionary import Dictionary
from fastlin.errors import DataError, listing
from fastlin.kernels import tuning
from fastlin.kernels.jit import Codes, Ints
from fastlin.kernels.labels import ABSENT
from fastlin.runtime.notices import warn
from fastlin.sources.chunk import Array, Encoded
from fastlin.sources.columns.orders import merge_orders
from fastlin.sources.labels import NO_LABELS, Labels
from fastlin.sources.schema import Label

# Takes a flag for each row of a column, and returns the flagged rows that count.
Rows = Callable[[Array], Ints]
MOST_COMPARED = 10_000  # more levels than this are ids, which may well differ only in case


@dataclass(frozen=True, eq=False)
class Levels:
    """The labels that have a code. Codes follow their arrival, and are sorted only to report."""

    dictionary: Dictionary
    order: Labels = NO_LABELS  # that the column's type gives, for these labels and any later ones
    is_unseen: Array | None = None  # if the levels were declared, those that are in no row yet

    @staticmethod
    def start(declared: tuple[Label, ...] | None = None) -> Levels:
        """Return the levels before any rows."""
        if not declared:
            return Levels(Dictionary.of())
        return Levels(Dictionary.of(Labels.of(declared)), is_unseen=np.ones(len(declared), bool))

    def __len__(self) -> int:
        return len(self.dictionary)

    def __contains__(self, label: object) -> bool:
        return isinstance(label, Label) and self.dictionary.find(Labels.of([label]))[0] != ABSENT

    @property
    def labels(self) -> Labels:
        """The label of each code."""
        return self.dictionary.labels

    @property
    def is_declared(self) -> bool:
        """Whether the user fixed the levels and their order."""
        return self.is_unseen is not None

    @functools.cached_property
    def order_of_codes(self) -> Ints:
        """The codes, in the order in which the user sees the levels."""
        if self.is_declared:
            return np.arange(len(self))
        codes = self.labels.argsort()
        if not self.order.is_sorted():  # a sorted order is no reason to put other labels last
            places = Dictionary.of(self.order).find(self.labels, codes)
            places[places == ABSENT] = len(self.order)
            codes = codes[places.argsort(kind="stable")]
        return codes

    @functools.cached_property
    def ranks(self) -> Ints:
        """Each code's place in that order."""
        ranks = np.empty(len(self), np.int64)
        ranks[self.order_of_codes] = np.arange(len(self))
        return ranks

    def in_order(self) -> list[Label]:
        """Return the labels as the user sees them."""
        return self.labels.tolist(self.order_of_codes)

    def find(self, column: Encoded, out: Codes | None = None) -> Codes:
        """Return each row's code, which is `ABSENT` unless some row has had that level."""
        codes = self.dictionary.find(column.labels, column.indices, out)
        if self.is_unseen is not None and self.is_unseen.any():
            codes[self.is_unseen[codes]] = ABSENT
        return codes

    def covering(
        self, column: Encoded, rows: Rows, name: str, out: Codes | None = None
    ) -> tuple[Levels, Codes]:
        """Return the levels once some rows of a column have been seen, and every row's code."""
        n_labels = len(column.labels)
        if not len(self) and column.indices is None and n_labels > 8 * tuning.SERIAL_LABELS:
            # Only one thread can insert, but all can find the repeats of the first rows' levels.
            is_early = np.zeros(n_labels, bool)
            is_early[: tuning.SERIAL_LABELS] = True
            if len(early := rows(is_early)):
                first = Levels(self.dictionary.including(column.labels, early)[0], self.order)
                return first.covering(column, rows, name, out)
        codes = self.find(column, out)
        absent = absent_rows(codes, rows)
        order = NO_LABELS if self.is_declared else merge_orders(self.order, column.order)
        if not len(absent) and order is self.order:
            return self, codes
        if column.indices is not None and len(column.labels) < len(absent):
            is_used = np.zeros(len(column.labels), bool)
            is_used[column.indices if len(absent) == len(codes) else column.indices[absent]] = True
            dictionary, added = self.dictionary.including(column.labels, np.flatnonzero(is_used))
        else:
            positions = (
                absent if column.indices is None else column.indices[absent].astype(np.int64)
            )
            dictionary, added = self.dictionary.including(column.labels, positions)
            codes[absent] = added
        is_unseen = None
        if self.is_unseen is not None:
            if undeclared := dictionary.labels.tolist(slice(len(self), None)):
                raise DataError(
                    f"column {name!r} has the level {listing(sorted(map(str, undeclared)))}, "
                    "which was not declared"
                )
            is_unseen = self.is_unseen.copy()
            is_unseen[added] = False
        levels = Levels(dictionary, order, is_unseen)
        return levels, levels.find(column, codes) if codes.min(initial=0) == ABSENT else codes

    def merge(self, other: Levels, name: str) -> Levels:
        """Return the levels of both sets of rows. These keep their codes."""
        if self is other:
            return self
        if not (self.is_declared or other.is_declared) and self.order == other.order:
            if self.dictionary.starts_with(other.dictionary):
                return self
            if other.dictionary.starts_with(self.dictionary):
                return dataclasses.replace(self, dictionary=other.dictionary)
        column = Encoded(other.labels, order=other.labels if other.is_declared else other.order)
        is_seen = True if other.is_unseen is None else ~other.is_unseen
        return self.covering(column, lambda flags: np.flatnonzero(flags & is_seen), name)[0]

    def warn_of_lookalikes(self, name: str) -> None:
        """Tell the user if some labels of a column may be meant as one."""
        if alike := self._lookalikes():
            warn(
                f"column {name!r} has the levels {listing(alike)}, "
                "which look like spellings of one. They are fitted apart",
                UserWarning,
            )

    def _lookalikes(self) -> list[Label]:
        """Return the first labels that differ only in case, padding or a full stop, if any do."""
        if self.labels.are_integers or len(self) > MOST_COMPARED:
            return []
        labels = self.labels.tolist()
        folded = [_folded(str(label)) for label in labels]
        if len(set(folded)) == len(labels):
            return []
        alike = collections.defaultdict(list)
        for code in self.order_of_codes.tolist():
            alike[folded[code]].append(labels[code])
        return next(labels for labels in alike.values() if len(labels) > 1)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip(" \t\0").rstrip(".").casefold()


def absent_rows(codes: Codes, rows: Rows) -> Ints:
    """Return those of some rows whose code is `ABSENT`."""
    if codes.min(initial=0) != ABSENT:
        return np.empty(0, np.int64)
    return rows(codes == ABSENT)
