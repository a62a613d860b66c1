"""Sums of the weighted terms within clusters."""

from __future__ import annotations

import numpy as np

from fastlin.design.packer import Packer
from fastlin.design.terms import Terms
from fastlin.kernels import tuning
from fastlin.kernels.groups import sum_by_group
from fastlin.kernels.jit import Floats, Ints
from fastlin.runtime import threads
from fastlin.sources.chunk import Chunk
from fastlin.sources.schema import Label


class ClusterSums:
    """For each target and cluster, the sum of `score * terms`. It grows in place."""

    def __init__(self, terms: Terms, shift: Floats) -> None:
        self.terms = terms
        self.shift = shift
        self.row_of: dict[Label, int] = {}
        self.table = np.zeros((0, terms.n_targets, terms.n_coef))  # with rows to spare

    @property
    def sums(self) -> Floats:
        """A row for each cluster."""
        return self.table[: len(self.row_of)]

    def add(self, rows: Chunk, scores: Floats) -> None:
        """Add the rows in use, with a score for each of them and each target."""
        assert rows.groups
        indices = rows.in_use(rows.groups.indices)
        # Number the clusters that these rows have, as the chunk may have many more.
        present = np.flatnonzero(np.bincount(indices, rows.weights()))
        number_of = np.zeros(len(rows.groups.labels), np.int64)  # a row of no weight adds nothing
        number_of[present] = np.arange(len(present))
        numbers = np.empty(rows.length, np.int64)
        numbers[rows.index] = number_of[indices]
        sums = [self._sum(rows.reweighted(each), numbers, len(present)) for each in scores.T]
        self._add([rows.groups.labels[k] for k in present.tolist()], np.stack(sums, axis=1))

    def merge(self, other: ClusterSums) -> ClusterSums:
        """Return the sums of both sets of rows."""
        total = ClusterSums(self.terms, self.shift)
        for part in (self, other):
            total._add(list(part.row_of), part.sums)
        return total

    def _sum(self, rows: Chunk, numbers: Ints, n_clusters: int) -> Floats:
        packer = Packer(rows, self.terms, self.shift)

        def task(slices: threads.Slices) -> Floats:
            args, table = packer.args(), np.zeros((n_clusters + 1, self.terms.n_coef))
            for first, last in slices:
                sum_by_group(args, first, last, numbers, table)
            return table[:n_clusters]

        cost = tuning.sum_row_cost(self.terms.n_dense)
        return np.sum(threads.share(task, packer.rows, cost, data=True), axis=0)

    def _add(self, labels: list[Label], sums: Floats) -> None:
        rows = [self.row_of.setdefault(label, len(self.row_of)) for label in labels]
        if (n_lacking := len(self.row_of) - len(self.table)) > 0:
            more = np.zeros((max(n_lacking, len(self.table) // 2), *self.table.shape[1:]))
            self.table = np.concatenate([self.table, more])
        if len(set(rows)) == len(rows):
            self.table[rows] += sums
        else:  # two spellings of one label
            np.add.at(self.table, rows, sums)
