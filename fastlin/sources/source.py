"""A stream of chunks, and the ways to compute over one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from fastlin.errors import DataError
from fastlin.runtime import progress
from fastlin.sources.chunk import Chunk

T = TypeVar("T")


class Source:
    """Data that can be read from start to end.

    Passes go through `reduce`, `extend` or `fold`, so that they run unchanged where a cluster holds
    the rows.
    """

    def __init__(
        self, read: Callable[[], Iterable[Chunk]], shape: tuple[int, ...] = (), once: bool = False
    ) -> None:
        self.read = read
        self.shape = shape  # of X, if it was given as one array or table
        self.n_rows = shape[0] if shape else None
        self.expected_rows = self.n_rows  # an estimate, to show progress against
        self.once = once  # whether a second pass is impossible
        # If this is a partition: its number, and its first row's position.
        self.index = 0
        self.start = 0

    def __iter__(self) -> Iterator[Chunk]:
        bar = progress.current.get()
        if bar:
            bar.restart()
        for chunk in self.read():
            if bar:
                bar.begin_chunk(chunk.length, self.expected_rows)
            yield chunk

    def reduce(self, work: Callable[[Source], T], merge: Callable[[T, T], T]) -> T:
        """Apply `work` to each partition and merge the results, in order."""
        return work(self)

    def extend(
        self,
        work: Callable[[Source, T | None], T | None],
        merge: Callable[[T, T], T],
        state: T | None,
    ) -> T | None:
        """Add the rows to a state that can also be built in parts, from None, and merged."""
        return work(self, state)

    def fold(self, work: Callable[[Source, T], T], state: T) -> T:
        """Pass a state through the partitions, one after another."""
        return work(self, state)

    def numbered(self) -> Source:
        """Return the source with the `start` of each partition known."""
        return self

    def require_passes(self, purpose: str) -> None:
        """Refuse up front if the data cannot be read twice."""
        if self.once:
            raise DataError(
                f"{purpose} reads the data more than once, but an iterator can be read only once. "
                "Give fastlin.scan a function that returns a new iterator each time"
            )


def require_rows(state: T | None) -> T:
    """Return a state that has rows of positive weight, and refuse any other."""
    if state is None or not (getattr(state, "n_rows", None) or getattr(state, "weight", None)):
        n_dropped = getattr(state, "n_dropped", 0)
        dropped = f" after {n_dropped:,} with missing values were dropped" if n_dropped else ""
        raise DataError(f"there are no rows (0 samples){dropped}, or every sample weight is zero")
    return state
