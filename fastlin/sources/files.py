"""Finding files, and reading each by its format."""

import glob
import os
import urllib.parse
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fastlin.errors import DataError
from fastlin.sources.chunk import Chunk, Place, batch_rows
from fastlin.sources.columns import Column, canonical
from fastlin.sources.csv_header import CsvOptions
from fastlin.sources.reader import Reader
from fastlin.sources.tables import Table, arrow_table, gathered

BATCH_CELLS = 1 << 21
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class File(NamedTuple):
    """A file, and the `key=value` folders that lead to it."""

    path: Path
    partitions: dict[str, str]


def find_files(patterns: Sequence[str | os.PathLike[str]]) -> list[File]:
    """Expand paths, globs and folders. A name that exists is never treated as a glob."""
    files = []
    for pattern in patterns:
        root = Path(pattern).expanduser()
        if root.exists():
            matches = [root]
        else:
            matches = [Path(match) for match in sorted(glob.glob(str(root), recursive=True))]
            root = next(folder for folder in root.parents if folder.exists())
            matches = [match for match in matches if _is_data(match, root)]
        found = [
            path for match in matches for path in (_folder(match) if match.is_dir() else [match])
        ]
        if not found:
            raise DataError(f"no data file matches {str(pattern)!r}")
        for path in dict.fromkeys(found):
            pairs = [
                part.split("=", 1) for part in path.relative_to(root).parts[:-1] if "=" in part
            ]
            files.append(File(path, {key: urllib.parse.unquote(value) for key, value in pairs}))
    return files


def read_files(
    files: list[File], reader: Reader, csv: CsvOptions, expect: Callable[[int], None]
) -> Iterator[Chunk]:
    """Yield the chunks of every file, and tell `expect` how many rows there seem to be in all."""
    import pyarrow as pa

    sizes = [file.path.stat().st_size for file in files]
    total, passed, rows = sum(sizes), 0, 0
    for file, size in zip(files, sizes, strict=True):
        place, before = Place(str(file.path)), rows
        try:
            table, estimate = _open(file.path, reader, csv, place, set(file.partitions))
            for chunk in reader.table(_with_partitions(table, file.partitions)):
                rows += chunk.length
                expect((before + estimate()) * total // max(1, passed + size))
                yield chunk
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise place.error(f"cannot be read, and may be truncated or damaged: {error}") from None
        passed += size
    if not rows and reader.request.target:
        raise Place(", ".join(str(file.path) for file in files[:3])).error("there are no rows")


def _open(
    path: Path, reader: Reader, csv: CsvOptions, place: Place, elsewhere: set[str]
) -> tuple[Table, Callable[[], int]]:
    """Return a file's table, and a function that estimates its rows."""
    import pyarrow as pa

    if not path.is_file():
        raise place.error("is a pipe or a device. Save it to a file first")
    with path.open("rb") as file:
        magic, size = file.read(6), path.stat().st_size
    if magic.startswith(b"PAR1") or path.suffix == ".parquet":
        import pyarrow.parquet as pq

        # Without a buffer size, each column of a row group is read whole, however long it is.
        parquet = pq.ParquetFile(
            path, pre_buffer=False, buffer_size=1 << 16, page_checksum_verification=True
        )

        def batches(names: list[str]) -> Iterator[Any]:
            return parquet.iter_batches(
                max(1024, batch_rows(len(names), BATCH_CELLS)), columns=names
            )

        return arrow_table(parquet.schema_arrow, batches, place), lambda: parquet.metadata.num_rows
    if magic == b"ARROW1":
        schema = pa.ipc.open_file(path).schema

        def stored(names: list[str]) -> Iterator[Any]:
            options = pa.ipc.IpcReadOptions(
                included_fields=sorted(map(schema.get_field_index, names))
            )
            file = pa.ipc.open_file(pa.OSFile(str(path)), options=options)
            return gathered(map(file.get_batch, range(file.num_record_batches)))

        return arrow_table(schema, stored, place), lambda: size // (8 * len(schema))
    if magic.startswith(b"\xff\xff\xff\xff"):
        stream = pa.ipc.open_stream(pa.OSFile(str(path)))
        table = arrow_table(stream.schema, lambda _: gathered(stream), place)
        return table, lambda: size // (8 * len(stream.schema))
    from fastlin.sources.csv_file import CsvFile

    known = [name for name in reader.known_names if name not in elsewhere]
    text = CsvFile(path, csv, known, reader.roles.na_values)
    return Table(text.header.names, (), text.read, place), text.estimate_rows


def _with_partitions(table: Table, partitions: dict[str, str]) -> Table:
    """Add a constant column for each `key=value` folder."""
    import pyarrow as pa

    added = {key: value for key, value in partitions.items() if key not in table.names}

    def read(names: list[str], labels: set[str]) -> Iterator[tuple[dict[str, Column], Place]]:
        stored = [name for name in names if name not in added] or [table.names[0]]  # for its length
        for columns, place in table.read(stored, labels | (set(stored) - set(names))):
            length = len(next(iter(columns.values())))
            for name in added.keys() & names:
                label = canonical([added[name]])[0]
                value = pa.scalar(None, pa.string()) if label == HIVE_NULL else pa.scalar(label)
                columns[name] = pa.repeat(value, length)
            yield columns, place

    return table._replace(names=[*table.names, *added], read=read)


def _folder(folder: Path) -> list[Path]:
    # Spark leaves an empty part for each empty partition.
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and _is_data(path, folder) and path.stat().st_size
    )


def _is_data(path: Path, root: Path) -> bool:
    """Leave out what Spark and Hive keep beside the data, such as `_SUCCESS` and `.crc` files."""
    return not any(
        part.startswith(("_", ".")) and "=" not in part for part in path.relative_to(root).parts
    )
