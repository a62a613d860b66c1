"""Sandwich covariances, `inv(X'WX) M inv(X'WX)`, whose meat `M` takes a second pass."""

from __future__ import annotations

import copy
import dataclasses
from typing import NamedTuple

import numpy as np

from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.inference import same_data
from fastlin.inference.classical import Inference
from fastlin.inference.clusters import ClusterSums
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats
from fastlin.sources.chunk import Array, Chunk
from fastlin.sources.source import Source
from fastlin.stats.gram import Gram, require_room

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
FULL_LEVERAGE = 1 - 1e-9
SMALL_RESIDUAL = 1e-5  # of their standard deviation. A row of full leverage has none
LEAST_RELIANCE = 1e-10  # of a coefficient's variance on such rows, that is more than rounding


class Sandwich(NamedTuple):
    """Each target's covariance in the orthonormal basis, with what they share."""

    matrices: list[Floats]
    df: int
    label: str
    rests_on_one_row: Array  # for each term


class _Pass:
    """The sums of the second pass so far. A partition's chunks update them in place."""

    def __init__(self, inference: Inference, leverage_power: int, clustered: bool) -> None:
        gram = inference.gram
        self.inference = inference
        self.leverage_power = leverage_power
        self.n_rows = 0
        self.check = same_data.empty_check(inference)
        # Each term's variance from rows of leverage 1, which their residuals cannot show.
        self.hidden_variance = np.zeros(gram.terms.n_coef)
        self.clusters = ClusterSums(gram.terms, gram.shift) if clustered else None
        self.meats: list[Gram] = []
        if not clustered:
            schema = dataclasses.replace(gram.terms.schema, targets=())
            terms = Terms(schema, gram.terms.spec, gram.terms.levels)
            require_room(terms, gram.terms.n_targets)
            empty = Gram.empty(terms).rebased(gram.shift[: terms.n_numeric])
            self.meats = [empty] * gram.terms.n_targets

    def update(self, chunk: Chunk) -> _Pass:
        n_targets = len(self.check.rss)
        for rows in chunk.segments(
            max(tuning.PROBE_ROWS, tuning.TEMPORARY_CELLS // (1 + n_targets))
        ):
            scores = np.empty((n_targets, len(rows.rows)))
            self.check = self.check.update(rows, scores)
            weights = 1.0 if rows.weight is None else rows.weights()
            self.n_rows += len(rows.with_weight().rows)
            self._find_full_leverage(rows, weights, scores[0])
            if self.leverage_power:
                leverage = weights * self.inference.leverage(rows)
                rest = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.inf)
                scores /= rest ** (self.leverage_power / 2)
            if self.clusters:
                self.clusters.add(rows, scores)
            for k, meat in enumerate(self.meats):
                self.meats[k] = meat.add_rows(rows.reweighted(scores[k] ** 2))
        return self

    def merge(self, other: _Pass) -> _Pass:
        total = copy.copy(self)
        total.n_rows = self.n_rows + other.n_rows
        total.check = self.check.merge(other.check)
        total.hidden_variance = self.hidden_variance + other.hidden_variance
        total.meats = list(map(Gram.merge, self.meats, other.meats))
        if self.clusters and other.clusters:
            total.clusters = self.clusters.merge(other.clusters)
        return total

    def _find_full_leverage(self, rows: Chunk, weights: Floats | float, scores: Floats) -> None:
        """Measure the leverage of the few rows that are fitted almost exactly."""
        inference = self.inference
        typical = np.sqrt(inference.rss[0] / inference.gram.n_rows)
        small = SMALL_RESIDUAL * typical + inference.rounding[0]
        suspects = rows.take(np.flatnonzero(np.abs(scores) <= small * np.sqrt(weights)))
        if not len(suspects.rows):
            return
        is_lone = suspects.weights() * inference.leverage(suspects) >= FULL_LEVERAGE
        if is_lone.any():
            lone = suspects.take(np.flatnonzero(is_lone))
            self.hidden_variance += (
                lone.weights() @ (inference.coordinates(lone) @ inference.to_raw) ** 2
            )


def sandwich(inference: Inference, source: Source, cov_type: str, clustered: bool) -> Sandwich:
    """Return the robust covariances. The source must hold the rows that were fitted."""

    def empty(_: object = None) -> _Pass:
        return _Pass(inference, LEVERAGE_POWERS[cov_type], clustered)

    done = source.accumulate(empty) or empty()
    same_data.require_same_data(inference, done.check, done.n_rows)
    rests_on_one_row = done.hidden_variance > LEAST_RELIANCE * (inference.to_raw**2).sum(axis=0)
    n_rows = inference.gram.n_rows
    whitener = inference.whitener
    df = inference.df_residual if inference.df_residual > 0 else np.nan
    if not done.clusters:
        factor = n_rows / df if cov_type == "HC1" else 1.0
        shift = inference.gram.shift[: inference.gram.terms.n_numeric]
        meats = (meat.rebased(shift).sums.xtx for meat in done.meats)
        matrices = [factor * (whitener @ meat @ whitener.T).hi for meat in meats]
        return Sandwich(matrices, inference.df_residual, cov_type, rests_on_one_row)
    n_clusters = len(done.clusters.sums)
    if n_clusters < 2:
        raise DataError("clustered errors need at least two clusters")
    factor = n_clusters / (n_clusters - 1) * (n_rows - 1) / df
    scores = (sums @ whitener.hi.T for sums in done.clusters.sums.transpose(1, 0, 2))
    matrices = [factor * each.T @ each for each in scores]
    return Sandwich(matrices, n_clusters - 1, f"clustered, {n_clusters:,} groups", rests_on_one_row)
