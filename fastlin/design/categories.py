"""The levels of several columns, and the combinations of them that occur."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from fastlin.design.levels import Levels
from fastlin.kernels.jit import Codes, Ints
from fastlin.kernels.labels import pair_keys
from fastlin.sources.chunk import Chunk, Encoded
from fastlin.sources.labels import Labels
from fastlin.sources.schema import DeclaredLevels

Columns = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Categories:
    """Levels, by their columns.

    A combination's label is a pair of codes: for all its columns but the last, and for the last.
    So `levels` lists those parts before it.
    """

    levels: Mapping[Columns, Levels]

    @staticmethod
    def start(declared: DeclaredLevels, combinations: Iterable[Columns] = ()) -> Categories:
        """Return the categories before any rows."""
        levels: dict[Columns, Levels] = {
            (name,): Levels.start(each) for name, each in declared.items()
        }
        prefixes = [each[:n] for each in combinations for n in range(2, len(each) + 1)]
        return Categories({**levels, **{prefix: Levels.start() for prefix in prefixes}})

    def __getitem__(self, columns: Columns) -> Levels:
        return self.levels[columns]

    def find(self, chunk: Chunk) -> Codes:
        """Return each row's code, with a row for each entry of `levels`."""
        table, codes = self._room(chunk)
        for columns, levels in self.levels.items():
            levels.find(_column(columns, chunk, codes), codes[columns])
        return table

    def covering(self, chunk: Chunk) -> tuple[Categories, Codes]:
        """Return the categories with those of a chunk's rows of any weight, and its codes."""
        rows = chunk.with_weight().rows_where
        table, codes = self._room(chunk)
        levels = {
            columns: known.covering(
                _column(columns, chunk, codes), rows, columns[0], codes[columns]
            )[0]
            for columns, known in self.levels.items()
        }
        return self._with(levels), table

    def merge(self, other: Categories) -> Categories:
        """Return the categories of both sets of rows. These keep their codes."""
        levels: dict[Columns, Levels] = {}
        merged = Categories(levels)
        for columns, mine in self.levels.items():
            if len(columns) == 1:
                levels[columns] = mine.merge(other[columns], columns[0])
            else:
                theirs = Encoded(other._respelt_for(merged, columns))
                levels[columns] = mine.covering(theirs, np.flatnonzero, "")[0]
        return self._with(levels)

    def codes_in(self, other: Categories, columns: Columns) -> Codes:
        """Return the code that each of these levels has among others, or `ABSENT`."""
        mine = self[columns].dictionary
        theirs = other[columns].dictionary
        if len(columns) == 1 and theirs.starts_with(mine):
            return np.arange(len(mine), dtype=np.int32)
        return theirs.find(self._respelt_for(other, columns))

    def parts(self, columns: Columns) -> list[Codes]:
        """Return, for each of the columns, its code in each of their combinations."""
        if len(columns) == 1:
            return [np.arange(len(self[columns]), dtype=np.int32)]
        head, last = split_pairs(self[columns].labels)
        return [*(part[head] for part in self.parts(columns[:-1])), last]

    def ranks(self, columns: Columns) -> list[Ints]:
        """Return the same as places in each column's order."""
        parts = zip(columns, self.parts(columns), strict=True)
        return [self[name,].ranks[codes] for name, codes in parts]

    def _room(self, chunk: Chunk) -> tuple[Codes, dict[Columns, Codes]]:
        table = np.empty((len(self.levels), chunk.length), np.int32)
        return table, dict(zip(self.levels, table, strict=True))

    def _respelt_for(self, other: Categories, columns: Columns) -> Labels:
        """Return the labels of some levels, with the other's codes in any pairs."""
        labels = self[columns].labels
        if len(columns) == 1:
            return labels
        head, last = split_pairs(labels)
        return pair_labels(
            self.codes_in(other, columns[:-1])[head], self.codes_in(other, columns[-1:])[last]
        )

    def _with(self, levels: dict[Columns, Levels]) -> Categories:
        is_same = all(levels[columns] is mine for columns, mine in self.levels.items())
        return self if is_same else Categories(levels)


NO_CATEGORIES = Categories({})


def pair_labels(head: Codes, last: Codes) -> Labels:
    """Return a label for each pair of codes. No level has that of a pair with one `ABSENT`."""
    keys = np.empty(len(head), np.int64)
    pair_keys(head, last, keys)
    return Labels(keys)


def split_pairs(labels: Labels) -> tuple[Codes, Codes]:
    """Undo `pair_labels`."""
    keys = labels.arrays.keys
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)


def _column(columns: Columns, chunk: Chunk, codes: dict[Columns, Codes]) -> Encoded:
    if len(columns) == 1:
        return chunk.categories[columns[0]]
    return Encoded(pair_labels(codes[columns[:-1]], codes[columns[-1:]]))
