"""The groups that rows belong to."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from fastlin.design.categories import NO_CATEGORIES, Categories
from fastlin.design.factors import Factor
from fastlin.kernels.jit import Codes, Ints
from fastlin.sources.chunk import Array, Chunk, Encoded
from fastlin.sources.labels import Labels
from fastlin.sources.schema import Schema


class Keys(NamedTuple):
    """The labels of the groups so far, in one column or several."""

    factor: Factor = Factor((), ())
    categories: Categories = NO_CATEGORIES

    @property
    def n_groups(self) -> int:
        """The number of groups. With no column, there is one."""
        return self.factor.size(self.categories)

    def covering(self, chunk: Chunk) -> tuple[Keys, Codes]:
        """Return the keys with those of a chunk's rows of any weight, and all its rows' codes."""
        factor, categories = self
        if not factor.columns:
            factor = Factor(tuple(chunk.groups), tuple(chunk.groups))
            categories = Categories.start(dict.fromkeys(factor.columns), [factor.columns])
        categories, codes = categories.covering(dataclasses.replace(chunk, categories=chunk.groups))
        return Keys(factor, categories), codes[-1]

    @staticmethod
    def of_labels(columns: dict[str, Array]) -> Keys:
        """Return the keys whose `labels` these are, for all the codes in order."""
        if not columns:
            return Keys()
        groups = {name: Encoded(Labels.of(each.tolist())) for name, each in columns.items()}
        n_groups = len(next(iter(columns.values())))
        chunk = Chunk(
            schema=Schema((), ()), X=[], groups=groups, length=n_groups, rows=range(n_groups)
        )
        return Keys().covering(chunk)[0]

    def find(self, chunk: Chunk) -> Codes:
        """Return each row's code, or `ABSENT`."""
        by_position = dict(zip(self.factor.columns, chunk.groups.values(), strict=True))
        return self.categories.find(dataclasses.replace(chunk, categories=by_position))[-1]

    def merge(self, other: Keys) -> tuple[Keys, Codes]:
        """Return the keys of both, and the new code of each of the other's."""
        if not self.factor.columns or not other.factor.columns:
            keys = self if self.factor.columns else other
            return keys, np.arange(other.n_groups, dtype=np.int32)
        categories = self.categories.merge(other.categories)
        return Keys(self.factor, categories), self.factor.codes_in(other.categories, categories)

    def warn_of_lookalikes(self) -> None:
        """Tell the user if some labels may be meant as one."""
        for name in self.factor.columns:
            self.categories[name,].warn_of_lookalikes(name)

    def in_order(self) -> Ints:
        """Return the codes, sorted by their labels."""
        return self.factor.in_order(self.categories)

    def of(self, codes: Ints) -> Array:
        """Return the labels of some codes, as tuples if there are several columns."""
        first, *others = self.labels(codes).values()
        if not others:
            return first
        return np.fromiter(zip(*(each.tolist() for each in (first, *others)), strict=True), object)

    def labels(self, codes: Codes | Ints) -> dict[str, Any]:
        """Return each column's labels for some codes, as arrays."""
        if not self.factor.columns:
            return {}
        columns = {}
        for name, part in zip(
            self.factor.columns, self.categories.parts(self.factor.columns), strict=True
        ):
            labels = self.categories[name,].labels
            values = (
                labels.arrays.keys if labels.are_integers else np.array(labels.tolist(), object)
            )
            columns[name] = values[part[codes]]
        return columns
