"""One pass that keeps separate moments for each fold."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.kernels.folds import deal
from fastlin.kernels.jit import Ints
from fastlin.runtime import threads
from fastlin.sources.chunk import Chunk
from fastlin.sources.schema import Label
from fastlin.sources.source import Source
from fastlin.stats.conditioning import accumulate
from fastlin.stats.gram import Gram, require_room

SEGMENT_ROWS = 1 << 20  # bounds the arrays of row numbers
MAX_FOLDS = 10_000


@dataclass(frozen=True, eq=False)
class Folds:
    """The moments of each fold, by label."""

    terms: Terms  # the levels of all folds
    seed: int
    n_random: int  # the number of random folds, or 0 if the rows bring their labels
    grams: dict[Label, Gram] = field(default_factory=dict)
    n_read: int = 0  # which is the next row's position
    n_dropped: int = 0

    @property
    def n_rows(self) -> int:
        """The rows of positive weight."""
        return sum(gram.n_rows for gram in self.grams.values())

    def including(self, chunk: Chunk, position: int) -> Folds:
        """Return the folds with a chunk added, whose first row has this position among them all."""
        terms, grams, n_read = self.terms.covering(chunk), dict(self.grams), 0
        for segment in map(Chunk.with_weight, chunk.segments(SEGMENT_ROWS)):
            if self.n_random:
                hands = _random(segment, position + n_read, self.n_random, self.seed)
            else:
                hands = _labelled(segment)
            for label, rows in hands:
                if label not in grams:
                    grams[label] = _new_fold(terms, max(self.n_random, len(grams) + 1))
                grams[label] = accumulate(grams[label].arranged(terms), segment.take(rows))
            n_read += len(segment.rows)
        counts = self.n_read + n_read, self.n_dropped + chunk.length - len(chunk.rows)
        return Folds(terms, self.seed, self.n_random, grams, *counts)

    def __add__(self, other: Folds) -> Folds:
        grams = dict(self.grams)
        for label, gram in other.grams.items():
            grams[label] = grams[label] + gram if label in grams else gram
        terms = self.terms.with_levels(other.terms.levels)
        counts = self.n_read + other.n_read, self.n_dropped + other.n_dropped
        return Folds(terms, self.seed, self.n_random, grams, *counts)


def gather_folds(
    source: Source,
    degree: int,
    interaction_only: bool,
    n_random: int,
    seed: int,
    start: Folds | None,
) -> Folds | None:
    """Return `start` with each of the source's rows added to its fold."""
    if start:
        start.terms.require_degree(degree, interaction_only)
        if start.n_random != n_random:
            raise DataError("the folds cannot change between calls of partial_fit")
    seed, offset = (start.seed, start.n_read) if start else (seed, 0)

    def work(part: Source, folds: Folds | None) -> Folds | None:
        position = offset + part.start
        for chunk in part:
            folds = folds or Folds(Terms(chunk.schema, degree, interaction_only), seed, n_random)
            before, folds = folds, folds.including(chunk, position)
            position += folds.n_read - before.n_read
        return folds

    return (source.numbered() if n_random else source).extend(work, Folds.__add__, start)


def _new_fold(terms: Terms, n_folds: int) -> Gram:
    require_room(terms, 2 * n_folds)
    if n_folds > MAX_FOLDS:
        raise DataError(
            f"there are more than {MAX_FOLDS:,} folds. To leave one row out, use cv='loo'"
        )
    return Gram.empty(terms)


def _random(chunk: Chunk, position: int, k: int, seed: int) -> Iterator[tuple[Label, Ints]]:
    if not (n_rows := len(chunk.rows)):
        return
    hands = np.empty((k, (position + n_rows - 1) // k - position // k + 1), np.int64)
    threads.each(deal, (seed, position, hands), range(hands.shape[1]), 10 * k)
    for fold, rows in enumerate(hands):  # the first and last runs may reach outside the chunk
        if len(inside := rows[int(rows[0] < 0) : len(rows) - int(rows[-1] >= n_rows)]):
            yield fold, inside


def _labelled(chunk: Chunk) -> Iterator[tuple[Label, Ints]]:
    assert chunk.groups
    indices = chunk.in_use(chunk.groups.indices)
    counts = np.bincount(indices)
    # A radix sort.
    order = np.argsort(indices.astype(np.min_scalar_type(len(counts))), kind="stable")
    for k, rows in enumerate(np.split(order, counts.cumsum()[:-1])):
        if len(rows):
            yield chunk.groups.labels[k], rows
