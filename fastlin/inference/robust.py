"""Sandwich covariances, from a second pass through the same kernels."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from fastlin.design.packer import Packer
from fastlin.errors import DataError
from fastlin.inference.classical import Inference
from fastlin.kernels.groups import sum_by_group
from fastlin.kernels.jit import Floats
from fastlin.runtime import threads
from fastlin.sources.chunk import Chunk
from fastlin.sources.schema import Label
from fastlin.sources.source import Source
from fastlin.stats.conditioning import accumulate
from fastlin.stats.gram import Gram

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
SEGMENT_ROWS = 1 << 18


class Meat(NamedTuple):
    """The middle of a sandwich, in the orthonormal basis, with its degrees of freedom."""

    matrix: Floats
    df: int
    label: str


class Clusters:
    """The sum of `weight * residual * terms` in each cluster, for one target."""

    def __init__(self, size: int) -> None:
        self.slots: dict[Label, int] = {}
        self.scores = np.zeros((0, size))

    def add(self, labels: list[Label], scores: Floats) -> Clusters:
        """Add scores to those of their clusters."""
        slots = [self.slots.setdefault(label, len(self.slots)) for label in labels]
        rows, room = np.array(slots, np.int64), len(self.scores)
        if len(self.slots) > room:
            self.scores = np.pad(self.scores, ((0, max(len(self.slots) - room, room // 2)), (0, 0)))
        if len(np.unique(rows)) == len(rows):
            self.scores[rows] += scores
        else:  # two spellings of one label
            np.add.at(self.scores, rows, scores)
        return self

    def __add__(self, other: Clusters) -> Clusters:
        total = Clusters(self.scores.shape[1])
        for part in (self, other):
            total.add(list(part.slots), part.scores[: len(part.slots)])
        return total


class _Pass(NamedTuple):
    sums: list[Any]  # a Gram, or Clusters, for each target
    checks: Floats  # rows and weight, then each target's sums of y and of squared residuals

    def merged(self, other: _Pass) -> _Pass:
        return _Pass(
            [a + b for a, b in zip(self.sums, other.sums, strict=True)], self.checks + other.checks
        )


def sandwich(inference: Inference, source: Source, cov_type: str, clustered: bool) -> list[Meat]:
    """Return each target's meat. The source must hold the rows that were fitted."""
    gram, linear = inference.gram, inference.solution.linear
    terms, power = gram.terms, LEVERAGE_POWERS[cov_type]

    def work(part: Source) -> _Pass:
        blank = dataclasses.replace(Gram.empty(terms), shift=gram.shift)
        sums = [Clusters(terms.size) if clustered else blank for _ in range(terms.n_targets)]
        checks = np.zeros(2 + 2 * terms.n_targets)
        for chunk in part:
            for segment in chunk.segments(SEGMENT_ROWS):
                weights, residuals = segment.weights(), linear.residuals(segment)
                scores = residuals * weights[:, None]
                shifted = segment.targets() - gram.shift[terms.n_numeric :]
                checks += [
                    np.count_nonzero(weights),
                    weights.sum(),
                    *np.einsum("i,ik->k", weights, shifted),
                    *np.einsum("ik,ik->k", scores, residuals),
                ]
                if power:  # a row that alone fixes a coefficient has no residual, and adds nothing
                    rest = 1 - weights * inference.leverage(segment)
                    scores /= np.where(rest > 1e-10, rest, np.inf)[:, None] ** (power / 2)
                for k, total in enumerate(sums):
                    if isinstance(total, Clusters):
                        total.add(*_cluster_scores(_weighted(segment, scores[:, k]), weights, gram))
                    else:
                        sums[k] = accumulate(total, _weighted(segment, scores[:, k] ** 2))
        return _Pass(sums, checks)

    sums, checks = source.reduce(work, _Pass.merged)
    _require_same_data(inference, checks)
    n, df = gram.n_rows, inference.df_residual if inference.df_residual > 0 else np.nan
    if not clustered:
        factor = n / df if cov_type == "HC1" else 1.0
        meats = [factor * inference.in_basis(meat.rebased(gram.shift).sums) for meat in sums]
        return [Meat(meat, inference.df_residual, cov_type) for meat in meats]
    if (g := len(sums[0].slots)) < 2:
        raise DataError("clustered errors need at least two clusters")
    whitened = [clusters.scores[:g] @ inference.whitener.hi.T for clusters in sums]
    return [
        Meat(g / (g - 1) * (n - 1) / df * scores.T @ scores, g - 1, f"clustered, {g:,} groups")
        for scores in whitened
    ]


def _weighted(segment: Chunk, weights: Floats) -> Chunk:
    full = np.empty(segment.length)  # pages outside the segment are never touched
    full[segment.index] = weights
    return dataclasses.replace(segment, weight=full)


def _cluster_scores(segment: Chunk, weights: Floats, gram: Gram) -> tuple[list[Label], Floats]:
    assert segment.groups
    labels, groups = segment.groups.labels, np.ascontiguousarray(segment.groups.indices)
    packer = Packer(segment, gram.terms, gram.shift)

    def task(slices: threads.Slices) -> Floats:
        args, table = packer.args(), np.zeros((len(labels), gram.terms.size))
        for first, last in slices:
            sum_by_group(args, first, last, groups, table)
        return table

    scores = np.sum(threads.share(task, packer.rows, 3 * gram.terms.n_dense, data=True), axis=0)
    present = np.flatnonzero(np.bincount(segment.in_use(groups), weights))
    return [labels[k] for k in present.tolist()], scores[present]


def _require_same_data(inference: Inference, checks: Floats) -> None:
    gram, n_coef = inference.gram, inference.gram.terms.n_coef
    (n_rows, weight), (y_sums, rss) = checks[:2], checks[2:].reshape(2, -1)
    if n_rows != gram.n_rows:
        raise DataError(
            f"this is not the data that was fitted: it has {n_rows:,.0f} rows, "
            f"and the fit had {gram.n_rows:,}"
        )
    # Residuals carry the rounding of the largest terms that went into them.
    diagonal, coef = gram.sums.hi.diagonal(), inference.solution.linear.coef
    rounding = 1e-14 * (np.abs(coef) @ np.sqrt(diagonal[:n_coef]) + np.sqrt(diagonal[n_coef:]))
    weight_agrees = abs(weight - gram.weight) <= 1e-10 * weight
    y_agrees = abs(y_sums - gram.sums.hi[0, n_coef:]) <= 1e-10 * np.sqrt(weight * diagonal[n_coef:])
    rss_agrees = abs(np.sqrt(rss) - np.sqrt(inference.rss)) <= 1e-7 * np.sqrt(rss) + rounding
    if not (weight_agrees and y_agrees.all() and rss_agrees.all()):
        raise DataError("this is not the data that was fitted: its values or weights differ")
