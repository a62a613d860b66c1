"""What every table and file is described as."""

import collections
import difflib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from fastlin.errors import listing, option
from fastlin.sources.chunk import Array
from fastlin.sources.columns.column import Column
from fastlin.sources.place import Place


class Batch(NamedTuple):
    """Some rows of some columns."""

    columns: dict[str, Column]
    place: Place
    empty_rows: Array | None = None  # marks rows of a file that hold nothing at all


# Takes the columns to read, and those of them that are wanted as labels.
Read = Callable[[list[str], set[str]], Iterator[Batch]]


class Table(NamedTuple):
    """What a table or file holds, and how to read some of its columns, batch by batch."""

    names: Sequence[str]
    read: Read
    place: Place
    categorical: Collection[str] = ()  # the columns whose own type is categorical
    index_columns: Collection[str] = ()  # stored row labels, which are read only if they are named
    named: bool = True  # if not, the names are x0, x1, ...
    matrix: Callable[[], Array | None] = lambda: None  # all the columns, if they are one array
    estimate_rows: Callable[[], int] = lambda: 0
    lists: Mapping[str, int | None] = MappingProxyType({})  # columns of lists, and any fixed length
    peek: Read | None = None  # reads from the start, and leaves `read` as it was
    is_untyped: bool = False  # whether its text may stand for numbers or dates, as in CSV

    def require(self, names: Collection[str]) -> None:
        """Raise if a column is absent."""
        present = set(self.names) if names else set()
        for name in names:
            if name not in present:
                lowered = {other.lower(): other for other in self.names}
                near = difflib.get_close_matches(name.lower(), list(lowered), 1)
                if near:
                    hint = f"Did you mean {lowered[near[0]]!r}?"
                else:
                    hint = f"The columns are {listing(self.names)}"
                raise self.place.error(f"there is no column {name!r}. {hint}")

    def refuse_duplicates(self, used: Sequence[str]) -> None:
        """Raise if a used name could mean two columns."""
        if len(set(self.names)) == len(self.names):
            return
        counts = collections.Counter(self.names)
        if twins := sorted({name for name in used if counts[name] > 1}):
            raise self.place.error(
                f"duplicate column names: {listing(twins)}. Rename them, "
                f"or for CSV pass {option('names')}"
            )


def reading(
    pieces: Callable[[list[str]], Iterable[Any]],
    column: Callable[[Any, str], Column],
    place: Place,
) -> Read:
    """Return a table's `read`, given how to get its pieces and one column of a piece."""

    def read(names: list[str], _: set[str]) -> Iterator[Batch]:
        n_read = 0
        for piece in pieces(names):
            yield Batch({name: column(piece, name) for name in names}, place.skip(n_read))
            n_read += len(piece)

    return read


def stored_index(names: Iterable[str]) -> set[str]:
    """Return the names under which pandas and Dask store an index that has none of its own."""
    names = list(names)
    joined = "".join(names)
    if all(names) and "__" not in joined and "Unnamed" not in joined:  # quicker, on many columns
        return set()
    return {
        name
        for name in names
        if name.startswith(("__index_level_", "__null_dask_index__")) or name in ("", "Unnamed: 0")
    }
