"""Driving the mini-batch kernel over a source: batches, shuffling and threads."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlin.design.packer import Packer, round_up
from fastlin.design.terms import Terms
from fastlin.kernels import descent as kernels
from fastlin.kernels.descent import Walk
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.tiles import STRIP
from fastlin.runtime import threads
from fastlin.runtime.memory import private_zeros
from fastlin.sources.chunk import Chunk
from fastlin.sources.source import Source
from fastlin.stats.mean_variance import MeanVariance, describe_inputs

WINDOW = 1 << 17  # rows that are shuffled together
RUN = 8  # rows of a column that share a cache line
SHORTEST_BLOCK, LONGEST_BLOCK = 32, 256
WIDE = 128  # terms from which a long block leaves L2
BYTES_PER_TERM = 2048  # panels, vectors and past steps


class Batching(NamedTuple):
    """How rows are cut into batches."""

    size: int
    shuffle: bool
    seed: int

    def windows(self, chunk: Chunk, *key: int) -> Iterator[Chunk]:
        """Yield the chunk's rows in the order that this seed and key give them."""
        if not self.shuffle:
            yield chunk
            return
        rng, windows = np.random.default_rng([self.seed, *key]), list(chunk.segments(WINDOW))
        orders = {n: self._order(n, rng) for n in sorted({len(window.rows) for window in windows})}
        for k in rng.permutation(len(windows)):
            yield windows[k].take(orders[len(windows[k].rows)])

    def _order(self, n: int, rng: np.random.Generator) -> Ints:
        """Shuffle whole runs of rows, then deal each run out to `RUN` batches.

        So every batch comes from all over the window, and yet each cache line is fetched once.
        """
        width = min(self.size, LONGEST_BLOCK)
        if n <= 8 * RUN * width:
            return rng.permutation(n)
        n_runs = n // (RUN * width) * width
        dealt = rng.permutation(n_runs).reshape(-1, 1, width) * RUN + np.arange(RUN)[:, None]
        return np.concatenate([dealt.ravel(), dealt.size + rng.permutation(n - dealt.size)])


@dataclass(frozen=True, eq=False)
class DataSummary:
    """What gradient descent keeps of the data: levels, counts, means and variances."""

    terms: Terms
    spread: MeanVariance
    n_rows: int = 0
    n_dropped: int = 0

    @staticmethod
    def empty(terms: Terms) -> DataSummary:
        """Return the survey of no rows."""
        terms.require_room(BYTES_PER_TERM * terms.size * terms.n_targets)
        zeros = np.zeros(terms.n_inputs)
        return DataSummary(terms, MeanVariance(0.0, zeros, zeros))

    def counting(self, chunk: Chunk) -> DataSummary:
        """Return the survey with a chunk's levels and counts added, without reading `X`."""
        n_rows = len(chunk.with_weight().rows)
        return DataSummary(
            self.terms.covering(chunk),
            self.spread,
            self.n_rows + n_rows,
            self.n_dropped + chunk.length - len(chunk.rows),
        )

    def including(self, chunk: Chunk) -> DataSummary:
        """Return the survey with a chunk added."""
        counted = self.counting(chunk)
        spread = describe_inputs(chunk, counted.terms, np.zeros_like(self.spread.mean))
        return dataclasses.replace(counted, spread=self.spread.pooled(spread))

    def __add__(self, other: DataSummary) -> DataSummary:
        terms, spread = self.terms.with_levels(other.terms.levels), self.spread.pooled(other.spread)
        return DataSummary(
            terms, spread, self.n_rows + other.n_rows, self.n_dropped + other.n_dropped
        )


def survey(source: Source, degree: int, interaction_only: bool) -> DataSummary | None:
    """Return the survey of a whole source."""

    def work(part: Source, seen: DataSummary | None) -> DataSummary | None:
        for chunk in part:
            seen = seen or DataSummary.empty(Terms(chunk.schema, degree, interaction_only))
            seen = seen.including(chunk)
        return seen

    return source.extend(work, DataSummary.__add__, None)


def new_walk(
    rule: int,
    terms: Terms,
    batch: int,
    rate: float,
    vectors: Floats,
    inverse: Floats,
    penalty: Floats,
    means: Floats | float = 0.0,
) -> Walk:
    """Return a walk that starts from these vectors."""
    n, k, textbook = round_up(terms.n_coef, STRIP), terms.n_targets, rule == kernels.TEXTBOOK
    n_vectors, n_backward = len(vectors), k if textbook else len(vectors)
    rows, totals = private_zeros(4 + n_vectors + n_backward + k, n), private_zeros(3, n_vectors + 1)
    given = rows[:, : terms.n_coef]
    given[1], given[2], given[3], given[4 : 4 + n_vectors] = means, inverse, penalty, vectors
    return Walk(
        rule,
        batch,
        float(rate),
        means=rows[1],
        inverse=rows[2],
        penalty=rows[3],
        vectors=rows[4 : 4 + n_vectors],
        gradients=rows[4 + n_vectors : -k],
        squares=totals[0, : n_vectors if textbook else k],
        average=rows[-k:],
        curvature=totals[1, :k],
        counts=totals[2, :2],
        step=rows[0],
    )


def run(walks: list[Walk], chunk: Chunk, terms: Terms, shift: Floats, finish: bool = False) -> None:
    """Advance the walks, each over its own share of the rows, if there is work for all."""
    walk = walks[0]
    # Shuffled columns are packed many batches at once, while their lines and pages are at hand.
    block = LONGEST_BLOCK if terms.n_dense < WIDE or chunk.by_column else SHORTEST_BLOCK
    block -= block % walk.batch if walk.batch < block else 0
    packer, cost = Packer(chunk, terms, shift, block), row_cost(terms, len(walk.vectors))
    n_threads = min(len(walks), threads.worthwhile(cost * len(packer.rows)))
    parts = threads.divide(packer.rows, n_threads)

    def task(walk: Walk, slices: threads.Slices) -> None:
        args, values = packer.args(), packer.room(len(walk.vectors))
        for first, last in slices:
            kernels.descend(args, first, last, False, walk, values)
        if finish:
            kernels.descend(args, 0, 0, True, walk, values)

    tasks = [functools.partial(task, walk) for walk in walks[: len(parts)]]
    threads.run(tasks, parts, cost, len(packer.rows))


def row_cost(terms: Terms, n_vectors: int) -> float:
    """Estimate the cycles that a row takes."""
    return (terms.n_dense + 8) * (1.5 + n_vectors / 3) + terms.n_coef * n_vectors / 32
