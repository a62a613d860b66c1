"""The meat of clustered errors: the sums of `score * terms` within each cluster, and their squares.

A cluster is a level of one more factor, whose values are the scores. So its sums are kept as those
of any level are: a row for the dense terms, and only the pairs with other levels that occur.
"""

import copy
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastlin.design.categories import Categories
from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.inference.classical import Inference
from fastlin.inference.covariance import Covariance
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats
from fastlin.sources.chunk import Chunk
from fastlin.stats.level_sums import LevelSums


class ClusterSums:
    """The sums for each target and each way of clustering. They grow in place.

    With two columns of clusters, the ways are each by itself and both together.
    """

    def __init__(self, inference: Inference, names: Sequence[str]) -> None:
        model = inference.gram.terms
        self.names = names
        self.columns = [f"{name} (cluster)" for name in names]
        self.score_columns = [f"(score {k})" for k in range(model.n_targets)]
        self.ways = [
            way for n in range(len(names)) for way in itertools.combinations(self.columns, n + 1)
        ]
        added = tuple((*way, score) for score in self.score_columns for way in self.ways)
        schema = dataclasses.replace(
            model.schema,
            targets=(),
            categorical=model.schema.categorical | dict.fromkeys(self.columns),
            auxiliary=(*model.schema.auxiliary, *self.columns, *self.score_columns),
        )
        spec = model.spec._replace(interactions=model.spec.interactions + added)
        fresh = Categories.start(dict.fromkeys(self.columns), self.ways)
        terms = Terms(schema, spec, Categories({**model.categories.levels, **fresh.levels}))
        self.first_added = len(model.factors) - len(model.absorbed)
        self.of_model = [terms.factors.index(factor) for factor in model.factors]
        added_factors = range(self.first_added, self.first_added + len(added))
        wanted = itertools.product(added_factors, self.of_model)
        self.sums = LevelSums(terms, inference.gram.shift[: model.n_numeric], wanted)

    @property
    def counts(self) -> dict[str, int]:
        """The number of clusters in each column."""
        levels = self.sums.terms.levels
        return {
            name: len(levels[column]) for name, column in zip(self.names, self.columns, strict=True)
        }

    def add(self, chunk: Chunk, scores: Floats) -> None:
        """Add the rows in use, given a row of scores for each target."""
        full = np.zeros((len(scores), chunk.length))
        full[:, chunk.index] = scores
        rows = dataclasses.replace(
            chunk.with_weight(),
            y=(),
            weight=None,
            categories={
                **chunk.categories,
                **dict(zip(self.columns, chunk.groups.values(), strict=True)),
            },
            auxiliary={**chunk.auxiliary, **dict(zip(self.score_columns, full, strict=True))},
            cache={},
        )
        if len(rows.rows):
            self.sums.add_rows(rows, self.sums.terms.covering(rows), self.sums.shift)

    def merge(self, other: ClusterSums) -> ClusterSums:
        """Return the sums of both sets of rows."""
        total = copy.copy(self)
        total.sums = self.sums.converted(self.sums.terms.merge(other.sums.terms), self.sums.shift)
        total.sums.add(other.sums)
        return total

    def covariance(self, inference: Inference, target: int) -> Covariance:
        """Return a target's covariance, with the correction for small samples."""
        n_clusters = min(self.counts.values())
        if n_clusters < 2:
            raise DataError("clustered errors need at least two clusters")
        rank = inference.factor.rank
        has_own = inference.shows_eliminated and inference.has_leverage
        middle = np.zeros((rank, rank))
        cross = np.zeros((rank, len(inference.shown))) if has_own else None
        sparse = []
        for k, way in enumerate(self.ways):
            sign = 1.0 if len(way) % 2 else -1.0  # by inclusion and exclusion
            factor = self.first_added + target * len(self.ways) + k
            levels = self._with_levels(factor)
            own = self._own_scores(inference, levels) if has_own else None
            for rows, scores in self._in_basis(inference, factor, levels):
                middle += sign * scores.T @ scores
                if own is not None:
                    cross += sign * (own[rows].T @ scores).T
            if own is not None:
                own = own.tocsc()
                sparse.append((sign, own.shape[0], own.data, own.indices, own.indptr))
        n_rows = inference.gram.n_rows
        n_free = n_rows - inference.n_parameters + self._n_nested(inference)
        correction = (
            n_clusters / (n_clusters - 1) * (n_rows - 1) / (n_free if n_free > 0 else np.nan)
        )
        return Covariance(inference.to_raw, middle, cross, scores=tuple(sparse)).scaled(correction)

    def _with_levels(self, factor: int) -> Any:
        """Return the clusters' sums at all the model's levels, if it has any."""
        if not self.of_model:
            return None
        from scipy.sparse import hstack

        return hstack(
            [self.sums.between(factor, f).to_scipy().tocsr() for f in self.of_model], "csr"
        )

    def _in_basis(
        self, inference: Inference, factor: int, levels: Any
    ) -> Iterator[tuple[slice, Floats]]:
        """Yield the clusters' sums in the orthonormal basis, a block at a time."""
        n_dense = self.sums.terms.n_dense
        of_dense, of_levels = np.split(np.ascontiguousarray(inference.whitener.hi.T), [n_dense])
        table = self.sums.table(factor)
        step = max(256, tuning.TEMPORARY_CELLS // (inference.factor.rank or 1))
        for top in range(0, len(table), step):
            rows = slice(top, top + step)
            scores = table[rows, 0, :n_dense] @ of_dense
            yield rows, scores if levels is None else scores + levels[rows] @ of_levels

    def _own_scores(self, inference: Inference, levels: Any) -> Any:
        """Return what each cluster adds to the mean of each eliminated level, by shown term."""
        from scipy.sparse import csr_array

        own = np.flatnonzero(inference.own_inverse)
        positions = inference.shown[own] - self.sums.terms.n_dense, own
        shape = levels.shape[1], len(inference.shown)
        return levels @ csr_array((inference.own_inverse[own], positions), shape)

    def _n_nested(self, inference: Inference) -> int:
        """Count the parameters that are spared, as a fixed effect within clusters counts as one."""
        n_spared = 0
        for f in inference.gram.terms.absorbed:
            ways = range(self.first_added, self.first_added + len(self.names))
            n_pairs = min(self.sums.between(way, self.of_model[f]).n_entries for way in ways)
            if n_pairs == inference.n_levels(f):
                n_spared += n_pairs - 1
        return n_spared
