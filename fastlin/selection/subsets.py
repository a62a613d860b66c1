"""The rows of some folds as a source, for what their moments cannot answer."""

import collections
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from fastlin.selection.folds import dealt
from fastlin.sources.chunk import Chunk
from fastlin.sources.schema import Label, Schema
from fastlin.sources.source import Mergeable, Source


class Dealing(NamedTuple):
    """A source, and how its rows go to folds: at random, or else by their own labels."""

    source: Source
    n_random: int = 0
    seed: int = 0

    def labels(self) -> list[Label]:
        """Return the folds that have rows."""
        found = self.read(lambda _: _Dealt(self.n_random, self.seed, {}, None))
        return sorted(found.labels if found else (), key=str)

    def read(self, empty: Callable[[Schema], _Dealt]) -> _Dealt | None:
        """Make a pass in which each chunk knows its place."""
        return (self.source.numbered() if self.n_random else self.source).accumulate(empty)


class Subset(Source):
    """The rows of some folds, as often as each is listed. It can only be accumulated."""

    def __init__(self, dealing: Dealing, labels: Iterable[Label]) -> None:
        super().__init__(tuple)
        self.dealing = dealing
        self.uses = collections.Counter(labels)

    def accumulate[M: Mergeable](
        self, empty: Callable[[Schema], M], start: M | None = None
    ) -> M | None:
        """Update a state with the rows."""
        _, n_random, seed = self.dealing
        uses = self.uses
        found = self.dealing.read(lambda schema: _Dealt(n_random, seed, uses, empty(schema)))
        return found.state if found else None


class _Dealt(NamedTuple):
    n_random: int
    seed: int
    uses: dict[Label, int]
    state: Any
    labels: frozenset[Label] = frozenset()
    n_read: int = 0

    def update(self, chunk: Chunk) -> _Dealt:
        parts = list(dealt(chunk, self.n_random, self.seed, self.n_read))
        used = [part.rows for label, part in parts for _ in range(self.uses.get(label, 0))]
        state = self.state
        if used:
            rows = np.sort(np.concatenate(used))
            state = state.update(dataclasses.replace(chunk, rows=rows, mask=None))
        return self._replace(
            state=state,
            labels=self.labels.union(label for label, _ in parts),
            n_read=self.n_read + sum(len(part.rows) for _, part in parts),
        )

    def merge(self, other: _Dealt) -> _Dealt:
        state = self.state and self.state.merge(other.state)
        return self._replace(state=state, labels=self.labels | other.labels)
