"""Tables, queries and iterables, read item by item."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from fastlin.errors import DataError
from fastlin.runtime import threads
from fastlin.sources.chunk import Chunk
from fastlin.sources.libraries import is_dataset, is_query, is_table, library
from fastlin.sources.place import Place
from fastlin.sources.reader import Reader
from fastlin.sources.sparse_items import with_long_items
from fastlin.sources.tables import open_table
from fastlin.sources.tables.records import are_records, to_table, with_tables

SPENT = (
    "the iterator has no rows: it is empty, or has been read already. For several passes, give "
    "fastlin.scan a function that returns a new iterator each time"
)


def read_stream(stream: Any, reader: Reader) -> Iterator[Chunk]:
    """Yield the chunks of a table, a query, or an iterable of tables or arrays."""
    stream = to_table(stream) if are_records(stream) else stream
    if is_table(stream):
        yield from reader.table(open_table(stream, Place()))
        return
    if is_query(stream):
        chunks = threads.read_ahead(reader.table(open_table(stream, Place())))
        is_empty = True
        for chunk in chunks:
            is_empty = False
            yield chunk
        if is_empty and is_one_shot(stream) and not reader.n_filtered:
            raise DataError(SPENT)
        return
    if not isinstance(stream, Iterable) or isinstance(stream, Mapping | bytes):
        raise DataError(
            f"cannot scan a {type(stream).__name__}: it is not a path, a table or a stream"
        )
    # No reading ahead: a generator may refill one buffer, or be bound to its thread.
    place = Place()
    item = None
    items = with_tables(stream)
    for item in with_long_items(items) if reader.request.fitting else items:
        n_rows = -reader.n_filtered
        for chunk in _read_item(item, reader, place):
            n_rows += chunk.length
            yield chunk
        place = place.skip(n_rows + reader.n_filtered)
    if item is None and not isinstance(stream, Sequence):  # it may wrap an iterator, as tqdm does
        raise DataError(SPENT)


def is_one_shot(source: Any) -> bool:
    """Tell whether a source is known to allow only one pass."""
    if is_table(source) or is_dataset(source) or library(source)[0] in ("duckdb", "polars"):
        return False
    return isinstance(source, Iterator) or is_query(source)


def _read_item(item: Any, reader: Reader, place: Place) -> Iterator[Chunk]:
    if is_table(item):
        return reader.table(open_table(item, place))
    if isinstance(item, tuple | list) and len(item) in (2, 3):
        weight = item[2] if len(item) == 3 else None
        return reader.arrays(item[0], item[1], weight, None, place)
    return reader.arrays(item, None, None, None, place)
