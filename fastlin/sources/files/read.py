"""One pass over the files of a scan."""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import pyarrow as pa

from fastlin.errors import option
from fastlin.sources.chunk import Chunk
from fastlin.sources.columns.canonical import canonical
from fastlin.sources.columns.column import Column, length
from fastlin.sources.files.csv.decimal_marks import DecimalMarks
from fastlin.sources.files.find import File
from fastlin.sources.files.formats import FileOpener
from fastlin.sources.files.options import FileOptions
from fastlin.sources.place import Place
from fastlin.sources.reader import Reader
from fastlin.sources.tables.table import Batch, Table

T = TypeVar("T")
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_DAMAGE = pa.ArrowInvalid, OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error


def read_files(
    files: list[File], reader: Reader, options: FileOptions, expect: Callable[[int], None]
) -> Iterator[Chunk]:
    """Yield the chunks of every file, and tell `expect` how many rows there seem to be in all."""
    sizes = [file.path.stat().st_size for file in files]
    total_bytes = sum(sizes)
    bytes_reached = 0
    n_rows = 0
    decimal_marks = DecimalMarks()
    for file, size in zip(files, sizes, strict=True):
        bytes_reached += size
        earlier_rows = n_rows
        opener = FileOpener(file, reader, options, decimal_marks)
        for table in _explaining_errors(opener.tables(), opener):
            for chunk in reader.table(_with_partitions(_guarded(table, opener), file.partitions)):
                n_rows += chunk.length
                rows_reached = max(n_rows, earlier_rows + table.estimate_rows())
                expect(rows_reached * total_bytes // max(1, bytes_reached))
                yield chunk
    if not n_rows and reader.request.target:
        raise Place(", ".join(str(file.path) for file in files[:3])).error("there are no rows")


def _guarded(table: Table, opener: FileOpener) -> Table:
    return table._replace(read=lambda *wanted: _explaining_errors(table.read(*wanted), opener))


def _explaining_errors(reading: Iterator[T], opener: FileOpener) -> Iterator[T]:
    """Name the file in a library's error. Only one that comes from reading can suggest damage."""
    place = opener.place
    try:
        yield from reading
    except (PermissionError, FileNotFoundError, NotImplementedError) as error:
        raise place.error(f"cannot be read: {error}") from None
    except UnicodeError:
        raise place.error(
            f"is not {opener.options.encoding} text. Name its encoding with {option('encoding')}"
        ) from None
    except _DAMAGE as error:
        raise place.error(f"cannot be read, and may be truncated or damaged: {error}") from None


def _with_partitions(table: Table, partitions: dict[str, str]) -> Table:
    """Add a constant column for each `key=value` folder."""
    added = {key: value for key, value in partitions.items() if key not in table.names}
    if not added:
        return table

    def read(names: list[str], labels: set[str]) -> Iterator[Batch]:
        stored = [name for name in names if name not in added]
        if not stored:  # a column is still needed for its length, and any can be read as labels
            stored = [table.names[0]]
            labels = {table.names[0]}
        for batch in table.read(stored, labels):
            n_rows = length(batch.columns[stored[0]])
            for name in added.keys() & names:
                batch.columns[name] = _constant(added[name], n_rows)
            yield batch

    return table._replace(names=[*table.names, *added], read=read)


def _constant(text: str, n_rows: int) -> Column:
    if text == HIVE_NULL:
        return pa.nulls(n_rows, pa.string())
    label = canonical(text)
    is_too_long = isinstance(label, int) and abs(label) >= 2**63
    return pa.repeat(text if is_too_long else label, n_rows)
