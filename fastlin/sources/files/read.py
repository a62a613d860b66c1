"""One pass over the files of a scan."""

import itertools
from collections.abc import Callable, Iterator

from fastlin.sources.chunk import Chunk
from fastlin.sources.files import damage, parquet
from fastlin.sources.files.csv.decimal_marks import DecimalMarks
from fastlin.sources.files.file import File
from fastlin.sources.files.formats import FileOpener, limited
from fastlin.sources.files.options import FileOptions
from fastlin.sources.files.partitions import with_partitions
from fastlin.sources.place import Place
from fastlin.sources.reader import Reader
from fastlin.sources.tables.table import Table


def read_files(
    files: list[File], reader: Reader, options: FileOptions, expect: Callable[[int], None]
) -> Iterator[Chunk]:
    """Yield the chunks of every file, and tell `expect` how many rows there seem to be in all."""
    total_bytes = sum(file.size or 0 for file in files)
    bytes_reached = 0
    n_rows = 0

    def counted(openings: Iterator[parquet.Opening]) -> Iterator[parquet.Opening]:
        nonlocal bytes_reached
        for opening in openings:
            bytes_reached += opening.file.size or 0
            yield opening

    for table in _tables(counted(parquet.open_all(files)), reader, options):
        earlier_rows = n_rows
        for chunk in reader.table(table):
            n_rows += chunk.length
            rows_reached = max(n_rows, earlier_rows + table.estimate_rows())
            expect(rows_reached * total_bytes // max(1, bytes_reached))
            yield chunk
    if not (n_rows or reader.n_filtered) and reader.request.target:
        raise Place(", ".join(file.name for file in files[:3])).error("there are no rows")


def _tables(
    openings: Iterator[parquet.Opening], reader: Reader, options: FileOptions
) -> Iterator[Table]:
    """Yield each run of like Parquet files as one table, and other files as tables of their own."""
    decimal_marks = DecimalMarks()
    for kind, run in itertools.groupby(openings, parquet.Opening.kind):
        if kind and not options.n_rows:
            yield parquet.open_run(run)
            continue
        for opening in run:
            file = opening.file
            if kind:
                yield limited(parquet.open_run(iter([opening])), options.n_rows)
                continue
            opener = FileOpener(file, opening.magic, reader, options, decimal_marks)
            for table in _explained(opener.tables(), file, options):
                yield with_partitions(_guarded(table, file, options), file.partitions)


def _guarded(table: Table, file: File, options: FileOptions) -> Table:
    return table._replace(read=lambda *wanted: _explained(table.read(*wanted), file, options))


def _explained[T](reading: Iterator[T], file: File, options: FileOptions) -> Iterator[T]:
    with damage.explaining(file.name, options.encoding):
        yield from reading
