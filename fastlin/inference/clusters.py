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
        """Add the rows in use, with a row of scores for each target."""
        assert rows.groups
        indices = np.ascontiguousarray(rows.groups.indices)
        labels = rows.groups.labels
        sums = [self._sum(rows.reweighted(each), indices, len(labels)) for each in scores]
        weights = None if rows.weight is None else rows.weights()
        present = np.flatnonzero(np.bincount(rows.in_use(indices), weights))
        self._add([labels[k] for k in present.tolist()], np.stack(sums, axis=1)[present])

    def merge(self, other: ClusterSums) -> ClusterSums:
        """Return the sums of both sets of rows."""
        total = ClusterSums(self.terms, self.shift)
        for part in (self, other):
            total._add(list(part.row_of), part.sums)
        return total

    def _sum(self, rows: Chunk, clusters: Ints, n_clusters: int) -> Floats:
        packer = Packer(rows, self.terms, self.shift)

        def task(slices: threads.Slices) -> Floats:
            args = packer.args()
            table = np.zeros((n_clusters, self.terms.n_coef))
            for first, last in slices:
                sum_by_group(args, first, last, clusters, table)
            return table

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
