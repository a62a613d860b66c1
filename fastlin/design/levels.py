"""The levels of a categorical column."""

from __future__ import annotations

import collections
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fastlin.errors import DataError, listing
from fastlin.sources.columns.labels import Order, merge_orders, sort_labels
from fastlin.sources.schema import Label


@dataclass(frozen=True)
class Levels:
    """The labels that have an indicator, in order."""

    labels: tuple[Label, ...] = ()
    order: Order = ()  # that the column's type gives, for these labels and any that come later
    is_declared: bool = False
    unseen: frozenset[Label] = frozenset()  # declared, but not yet in any row

    @staticmethod
    def start(declared: tuple[Label, ...] | None) -> Levels:
        """Return the levels before any rows."""
        if not declared:
            return Levels()
        return Levels(declared, is_declared=True, unseen=frozenset(declared))

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Label]:
        return iter(self.labels)

    def __contains__(self, label: object) -> bool:
        return label in self.labels

    def including(self, seen: Iterable[Label], order: Order, column: str) -> Levels:
        """Return the levels once rows with these labels have been seen."""
        seen = set(seen)
        new = seen.difference(self.labels)
        if self.is_declared:
            if new:
                raise DataError(
                    f"column {column!r} has the level {listing(sorted(map(str, new)))}, "
                    "which was not declared"
                )
            if self.unseen.isdisjoint(seen):
                return self
            return Levels(self.labels, is_declared=True, unseen=self.unseen - seen)
        order = merge_orders(self.order, order)
        if not new and order == self.order:
            return self
        labels = sort_labels([*self.labels, *new])
        if order == sort_labels(order):  # which is no reason to put other labels last
            return Levels(labels, order)
        rank = {label: k for k, label in enumerate(order)}
        return Levels(tuple(sorted(labels, key=lambda label: rank.get(label, len(rank)))), order)

    def merge(self, other: Levels, column: str) -> Levels:
        """Return the levels of both sets of rows."""
        order = other.labels if other.is_declared else other.order
        return self.including(set(other.labels) - other.unseen, order, column)

    def lookalikes(self) -> list[Label]:
        """Return the first labels that differ only in case, padding or a full stop, if any do."""
        alike = collections.defaultdict(list)
        for label in self.labels:
            alike[
                unicodedata.normalize("NFKC", str(label)).strip(" \t\0").rstrip(".").casefold()
            ].append(label)
        return next((labels for labels in alike.values() if len(labels) > 1), [])
