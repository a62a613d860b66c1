"""One pass that keeps separate moments for each fold."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from fastlin.errors import DataError
from fastlin.kernels.folds import deal
from fastlin.kernels.jit import Ints
from fastlin.passes.accumulate import accumulate
from fastlin.passes.gram import Gram, require_room
from fastlin.passes.terms import Terms
from fastlin.runtime import threads
from fastlin.sources.chunk import Chunk, Label
from fastlin.sources.source import Source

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

    def __add__(self, other: Folds) -> Folds:
        grams = dict(self.grams)
        for label, gram in other.grams.items():
            grams[label] = grams[label] + gram if label in grams else gram
        terms, n_read = self.terms.with_levels(other.terms.levels), self.n_read + other.n_read
        return Folds(
            terms, self.seed, self.n_random, grams, n_read, self.n_dropped + other.n_dropped
        )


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
            terms, grams = folds.terms.covering(chunk), dict(folds.grams)
            first = position
            for segment in map(Chunk.with_weight, chunk.segments(SEGMENT_ROWS)):
                for label, rows in (
                    _random(segment, position, n_random, seed) if n_random else _labelled(segment)
                ):
                    if label not in grams:
                        require_room(terms, 2 * max(n_random, len(grams) + 1))
                        if len(grams) == MAX_FOLDS:
                            raise DataError(
                                f"there are more than {MAX_FOLDS:,} folds. To leave one row out, "
                                "use cv='loo'"
                            )
                    gram = grams[label].arranged(terms) if label in grams else Gram.empty(terms)
                    grams[label] = accumulate(gram, segment.take(rows))
                position += len(segment.rows)
            n_read = folds.n_read + position - first
            n_dropped = folds.n_dropped + chunk.length - len(chunk.rows)
            folds = dataclasses.replace(
                folds, terms=terms, grams=grams, n_read=n_read, n_dropped=n_dropped
            )
        return folds

    return (source.numbered() if n_random else source).extend(work, Folds.__add__, start)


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
