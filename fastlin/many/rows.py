"""A chunk's rows as the lanes read them, and the groups that they belong to."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from fastlin.design.categories import NO_CATEGORIES, Categories
from fastlin.design.factors import Factor
from fastlin.design.packer import Packer
from fastlin.design.terms import Terms
from fastlin.errors import TOO_LARGE
from fastlin.kernels import pairs, tuning
from fastlin.kernels.jit import Codes, Floats, Ints
from fastlin.kernels.many.sums import Rows
from fastlin.kernels.many.table import copy_rows
from fastlin.runtime import threads
from fastlin.sources.chunk import Chunk, rounding_error
from fastlin.sources.columns.numbers import EXACT_INTEGERS

IN_TURN = np.empty(0, np.int32)
NO_LOW_PARTS = np.empty((0, 0))
LARGEST = 1e90  # of a term or a weight, so that no sum of their products overflows


def rows_of(chunk: Chunk, terms: Terms, room: Floats | None = None) -> Rows:
    """Copy the rows in use, to `room` if there is enough of it."""
    linear = terms.at_degree(1)
    packer = Packer(chunk, linear, np.zeros(linear.n_inputs), packs_sparse=True)
    shape = len(chunk.rows), packer.n_packed - 1 + bool(packer.weights)
    size = shape[0] * shape[1]
    values = np.empty(shape) if room is None or room.size < size else room[:size].reshape(shape)
    largest = LARGEST ** (1 / terms.spec.degree)

    def task(slices: threads.Slices) -> bool:
        args = packer.args()
        starts = ((first, last, values[first - packer.rows.start :]) for first, last in slices)
        return all([copy_rows(args, *each, largest) for each in starts])

    if not all(threads.share(task, packer.rows, tuning.sum_row_cost(shape[1]))):
        chunk.refuse(f"a value is over {largest:.0e}: {TOO_LARGE}")
    return Rows(values, _low_parts(chunk, linear, shape), IN_TURN)


def _low_parts(chunk: Chunk, terms: Terms, shape: tuple[int, int]) -> Floats:
    targets = ((terms.n_numeric, y.reshape(-1)) for y in chunk.y)
    low = NO_LOW_PARTS
    for j, column in (*chunk.dense_columns(), *targets):
        is_long = column.dtype.kind in "iu" and column.itemsize == 8 and len(column) > 0
        if is_long and max(-int(column.min()), int(column.max())) > EXACT_INTEGERS:
            low = low if len(low) else np.zeros(shape)
            low[:, j] = rounding_error(chunk.in_use(column))
    return low


def sorted_by(codes: Codes, n_groups: int) -> tuple[Codes, Ints]:
    """Return the rows in order of their group, or none if they are, and where each group starts."""
    starts = np.zeros(n_groups + 1, np.int64)
    pairs.count_rows(codes, starts[1:])
    np.cumsum(starts, out=starts)
    if all((np.diff(part) >= 0).all() for part in (codes[:1000], codes)):
        return IN_TURN, starts
    order = np.empty(len(codes), np.int32)
    rows = np.arange(len(codes), dtype=np.int32)
    nothing = np.empty(0)
    pairs.place(codes, rows, nothing, nothing, starts[:-1].copy(), order, nothing, nothing)
    return order, starts


def cut(starts: Ints, longest: int) -> tuple[Ints, Ints, Ints]:
    """Cut each group's positions into runs. Return their starts, their stops and their groups."""
    counts = -(-np.diff(starts) // longest)
    groups = np.arange(len(counts)).repeat(counts)
    first = starts[groups] + longest * (np.arange(len(groups)) - (counts.cumsum() - counts)[groups])
    return first, np.minimum(first + longest, starts[1:][groups]), groups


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

    def in_order(self) -> Ints:
        """Return the codes, sorted by their labels."""
        return self.factor.in_order(self.categories)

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
