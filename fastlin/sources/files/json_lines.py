"""JSON Lines files: one object on each line."""

import codecs
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from fastlin.kernels import tuning
from fastlin.sources.files.compression import Stream
from fastlin.sources.place import Place
from fastlin.sources.tables.arrow import open_table
from fastlin.sources.tables.table import Table


def tables(stream: Stream, n_rows: int | None, place: Place) -> Iterator[Table]:
    """Yield a table for each block of lines. Each infers its own types, so they may change."""
    names: dict[str, None] = {}
    for text in _blocks(stream):
        table = _parse(text, place)[:n_rows]
        for name in names.keys() - table.column_names:  # a key that is left out is missing
            table = table.append_column(name, pa.nulls(len(table)))
        names |= dict.fromkeys(table.column_names)
        yield open_table(table.select(list(names)), place)
        place = place.skip(len(table))
        if n_rows is not None and not (n_rows := n_rows - len(table)):
            return


def _blocks(stream: Stream) -> Iterator[bytes]:
    rest = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
    while more := stream.read(tuning.TEXT_BYTES):
        text, _, rest = (rest + more).rpartition(b"\n")
        if text.strip():
            yield text
    if rest.strip():
        yield rest


def _parse(text: bytes, place: Place) -> Any:
    import pyarrow.json

    try:
        options = pyarrow.json.ReadOptions(block_size=len(text) + 1)
        return pyarrow.json.read_json(pa.BufferReader(text), options)
    except pa.ArrowInvalid as error:
        raise place.error(
            f"is not JSON Lines, with one object on each line and one type in each key: {error}"
        ) from None
