"""A stream of chunks, and the one loop that feeds them to a state."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, Self

from fastlin.errors import DataError
from fastlin.kernels.jit import Floats
from fastlin.runtime import progress
from fastlin.sources.chunk import Chunk, Position
from fastlin.sources.schema import Schema


class State(Protocol):
    """What a pass has learnt so far."""

    def update(self, chunk: Chunk) -> Self:
        """Return the state with a chunk's rows added."""


class Mergeable(State, Protocol):
    """A state that can be built in parts."""

    def merge(self, other: Self) -> Self:
        """Return the state of these rows, followed by the other's."""


class Source:
    """Data that can be read from start to end.

    Every pass goes through `accumulate` or `sequential`, so it runs unchanged on a cluster.
    """

    def __init__(
        self, read: Callable[[], Iterable[Chunk]], shape: tuple[int, ...] = (), once: bool = False
    ) -> None:
        self.read = read
        self.shape = shape  # of X, if it was given as one array or table
        self.n_rows = shape[0] if shape else None
        self.expected_rows = self.n_rows  # an estimate, to show progress against
        self.once = once  # whether a second pass is impossible
        self.position = Position()  # of the first chunk
        self.n_read: int | None = None  # the rows of the first whole pass

    def __iter__(self) -> Iterator[Chunk]:
        bar = progress.current.get()
        if bar:
            bar.restart()
        n_read = 0
        for number, chunk in enumerate(self.read()):
            if bar:
                bar.begin_chunk(chunk.length, self.expected_rows)
            chunk.position = self.position._replace(chunk=number) if number else self.position
            n_read += chunk.length
            yield chunk
        self.require_same_rows(n_read)

    def sequential[S: State](
        self, empty: Callable[[Schema], S], start: S | None = None
    ) -> S | None:
        """Update a state with each chunk in turn: `start`, or else an empty one for the columns.

        Return None if there is neither a start nor a chunk.
        """
        state = start
        for chunk in self:
            if state is None:
                state = empty(chunk.schema)
            state = state.update(chunk)
        return state

    def accumulate[M: Mergeable](
        self, empty: Callable[[Schema], M], start: M | None = None
    ) -> M | None:
        """Do the same, except that a cluster builds a state for each partition, and merges."""
        return self.sequential(empty, start)

    def map_rows(self, function: Callable[[Source], Floats], schema: Schema) -> Any:
        """Return a function's values for each row and target, in the shape that `y` had."""
        values = function(self)
        return values[:, 0] if schema.flat else values

    def numbered(self) -> Source:
        """Return the source with `partition_start` known in the position of each chunk."""
        return self

    def require_passes(self, purpose: str) -> None:
        """Refuse up front if the data cannot be read twice."""
        if self.once:
            raise DataError(
                f"{purpose} reads the data more than once, but an iterator can be read only once. "
                "Give fastlin.scan a function that returns a new iterator each time"
            )

    def require_same_rows(self, n_read: int) -> None:
        """Refuse a pass that did not have as many rows as the first."""
        if self.n_read is None:
            self.n_read = n_read
        if n_read != self.n_read:
            raise DataError(
                f"the data changed between passes, from {self.n_read:,} rows to {n_read:,}. "
                "Each pass must read the same rows. For a stream, give fastlin.scan a function "
                "that starts it afresh"
            )


def require_rows[T](state: T | None) -> T:
    """Return a state that has rows of positive weight, and refuse any other."""
    if state is None or not (getattr(state, "n_rows", None) or getattr(state, "weight", None)):
        n_dropped = getattr(state, "n_dropped", 0)
        dropped = f" after {n_dropped:,} with missing values were dropped" if n_dropped else ""
        raise DataError(f"there are no rows (0 samples){dropped}, or every sample weight is zero")
    return state


def merged[T](left: Any, right: T | None) -> T | None:
    """Merge two states, either of which may be absent."""
    if left is None or right is None:
        return right if left is None else left
    return left.merge(right)
