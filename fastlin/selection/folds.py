"""One pass that keeps separate moments for each fold."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fastlin.design.levels import Levels
from fastlin.design.polynomial import TermSpec
from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.kernels import tuning
from fastlin.kernels.folds import deal
from fastlin.kernels.jit import Ints
from fastlin.runtime import threads
from fastlin.sources.chunk import Chunk
from fastlin.sources.schema import Label, Schema
from fastlin.sources.source import Source
from fastlin.stats.gram import Gram, require_room

MAX_FOLDS = 10_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Folds:
    """The moments of each fold, by label."""

    terms: Terms  # with the levels of all folds
    seed: int
    n_random: int  # the number of random folds, or 0 if the rows bring their labels
    grams: dict[Label, Gram] = field(default_factory=dict)
    n_read: int = 0
    n_dropped: int = 0
    n_earlier: int = 0  # on a cluster, the rows of earlier calls, which this state lacks

    @staticmethod
    def of(grams: Sequence[Gram]) -> Folds:
        """Return folds that have these moments."""
        renamed = [gram.renamed_like(grams[0].terms) for gram in grams]
        terms = functools.reduce(Terms.merge, (gram.terms for gram in renamed))
        return Folds(
            terms=terms,
            seed=0,
            n_random=0,
            grams={k: gram.arranged(terms) for k, gram in enumerate(renamed)},
            n_read=sum(gram.n_rows for gram in grams),
            n_dropped=sum(gram.n_dropped for gram in grams),
        )

    @property
    def n_rows(self) -> int:
        """The rows of positive weight."""
        return sum(gram.n_rows for gram in self.grams.values())

    def update(self, chunk: Chunk) -> Folds:
        """Return the folds with each of a chunk's rows added to its own."""
        terms = self.terms.covering(chunk)
        if terms is not self.terms:
            require_room(terms, 2 * max(self.n_random, len(self.grams)))
        grams = dict(self.grams)
        n_read = self.n_read
        position = self.n_earlier + n_read
        for label, rows in dealt(chunk, self.n_random, self.seed, position):
            if label not in grams:
                grams[label] = _new_fold(terms, max(self.n_random, len(grams) + 1))
            grams[label] = grams[label].add_rows(rows, terms)
            n_read += len(rows.rows)
        n_dropped = self.n_dropped + chunk.n_dropped
        return replace(self, terms=terms, grams=grams, n_read=n_read, n_dropped=n_dropped)

    def copy(self) -> Folds:
        """Return the same folds with the same codes, for a pass to add to."""
        grams = {label: gram.copy(self.terms) for label, gram in self.grams.items()}
        return replace(self, grams=grams)

    def merge(self, other: Folds) -> Folds:
        """Return the folds of both sets of rows."""
        grams = dict(self.grams)
        for label, gram in other.grams.items():
            grams[label] = grams[label].merge(gram) if label in grams else gram
        return replace(
            self,
            terms=self.terms.merge(other.terms),
            grams=grams,
            n_read=self.n_read + other.n_read,
            n_dropped=self.n_dropped + other.n_dropped,
        )


def accumulate_folds(
    source: Source, spec: TermSpec, n_random: int, seed: int, start: Folds | None
) -> Folds | None:
    """Return `start` with each of the source's rows added to its fold."""
    n_earlier = 0
    if start:
        if start.n_random != n_random:
            raise DataError("the folds cannot change between calls of partial_fit")
        seed = start.seed
        n_earlier = start.n_read

    def empty(schema: Schema) -> Folds:
        return Folds(terms=Terms(schema, spec), seed=seed, n_random=n_random, n_earlier=n_earlier)

    return (source.numbered() if n_random else source).accumulate(empty, start and start.copy())


def dealt(chunk: Chunk, n_random: int, seed: int, position: int) -> Iterator[tuple[Label, Chunk]]:
    """Yield a chunk's rows of positive weight by fold, given its partition's earlier count."""
    position += chunk.position.partition_start
    for segment in map(Chunk.with_weight, chunk.segments(tuning.FOLD_ROWS)):
        parts = _random(segment, position, n_random, seed) if n_random else _labelled(segment)
        for label, rows in parts:
            yield label, segment.take(rows)
        position += len(segment.rows)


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
    n_runs = (position + n_rows - 1) // k - position // k + 1
    table = np.empty((k, n_runs), np.int64)
    threads.each(deal, (seed, position, table), range(n_runs), tuning.deal_cost(k))
    for fold, rows in enumerate(table):  # the first and last runs may reach outside the chunk
        start = 1 if rows[0] < 0 else 0
        stop = n_runs - 1 if rows[-1] >= n_rows else n_runs
        if start < stop:
            yield fold, rows[start:stop]


def _labelled(chunk: Chunk) -> Iterator[tuple[Label, Ints]]:
    if len(chunk.groups) > 1:
        raise DataError("folds takes one column, or one label for each row")
    (column,) = chunk.groups.values()
    levels, codes = Levels.start().covering(column, chunk.rows_where, "folds")
    indices = chunk.in_use(codes)
    counts = np.bincount(indices)
    # A radix sort.
    order = np.argsort(indices.astype(np.min_scalar_type(len(counts))), kind="stable")
    return zip(levels.labels.tolist(), np.split(order, counts.cumsum()[:-1]), strict=False)
