"""Parquet files, decoded on every core.

A task reads some row groups, of one file or of many small ones, and joins them into one batch.
Tasks are cut by the data alone and yielded in order, so the threads change no result.
"""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from fastlin.kernels import tuning
from fastlin.runtime import threads
from fastlin.sources.chunk import batch_rows
from fastlin.sources.files import damage, partitions
from fastlin.sources.files.file import File
from fastlin.sources.place import Part, Place
from fastlin.sources.tables.arrow import arrow_table, column_reader, register_pandas_types
from fastlin.sources.tables.table import Batch, Table

LEAST_BATCH_ROWS = 1024


class Opening(NamedTuple):
    """What the ends of a file say: its first bytes or, if it is Parquet, its footer."""

    file: File
    magic: bytes = b""
    metadata: Any = None
    schema: Any = None

    def kind(self) -> tuple[Any, ...] | None:
        """Return what Parquet files must share to be read as one table, or None for any other."""
        if self.metadata is None:
            return None
        folders = [
            (key, type(partitions.value_of(text))) for key, text in self.file.partitions.items()
        ]
        return self.schema, _described_by_pandas(self.schema), tuple(folders)


class _Piece(NamedTuple):
    """Consecutive row groups of one file."""

    opening: Opening
    groups: range
    first_row: int
    n_rows: int


def open_all(files: Sequence[File]) -> Iterator[Opening]:
    """Yield the opening of each file, while threads read the next ones."""
    is_remote = any(file.store for file in files)
    step = 1 if is_remote else tuning.FOOTERS
    tasks = [files[start : start + step] for start in range(0, len(files), step)]
    if len(tasks) == 1:
        return map(_open, files)
    opened = threads.map_ahead(
        _open_some, tasks, tuning.REQUESTS if is_remote else threads.available()
    )
    return itertools.chain.from_iterable(opened)


def open_run(openings: Iterator[Opening]) -> Table:
    """Describe files of one kind as a table, which can be read once."""
    first = next(openings)
    run = _Run(first, openings)
    table = arrow_table(first.schema, run.first_rows, Place(first.file.name), from_parquet=True)
    column = column_reader(first.schema)
    added = [key for key in first.file.partitions if key not in table.names]

    def read(names: list[str], labels: set[str]) -> Iterator[Batch]:
        for rows, parts in run.read(names, labels):
            columns = {name: column(rows, name) for name in names}
            yield Batch(columns, Place(parts[0].file, parts=parts))

    return table._replace(names=[*table.names, *added], read=read, estimate_rows=lambda: run.n_rows)


class _Run:
    """Files with the same schema."""

    def __init__(self, first: Opening, later: Iterator[Opening]) -> None:
        self.first = first
        self.openings = itertools.chain([first], later)
        self.n_rows = 0  # of the files that have been reached

    def first_rows(self, names: list[str]) -> Iterator[Any]:
        """Yield short batches from the start."""
        with damage.explaining(self.first.file.name), _reader(self.first, [], (), 1 << 16) as file:
            yield from file.iter_batches(LEAST_BATCH_ROWS, columns=names)

    def read(self, names: list[str], labels: set[str]) -> Iterator[tuple[Any, tuple[Part, ...]]]:
        """Yield tables of some columns, each with where its rows came from."""
        columns = _Columns(self.first, names, labels)
        wanted = max(LEAST_BATCH_ROWS, batch_rows(columns.width, tuning.CHUNK_CELLS))
        most = max(wanted, tuning.WHOLE_GROUP_CELLS // columns.width)
        n_threads = max(threads.available(), tuning.REQUESTS if self.first.file.store else 1)
        tasks = self._tasks(wanted, 4 if self.first.file.store else wanted)
        for is_long, alike in itertools.groupby(tasks, lambda task: task[0].n_rows > most):
            if is_long:
                for (piece,) in alike:
                    yield from columns.stream(piece, wanted)
            else:
                yield from columns.read_each(alike, n_threads)

    def _tasks(self, wanted: int, most_files: int) -> Iterator[list[_Piece]]:
        """Gather row groups until they have the wanted rows. A long one goes by itself."""
        task: list[_Piece] = []
        n_rows = 0
        for opening in self.openings:
            self.n_rows += opening.metadata.num_rows
            first_row = 0
            for group in range(opening.metadata.num_row_groups):
                length = opening.metadata.row_group(group).num_rows
                is_same_file = task and task[-1].opening is opening
                if task and (
                    n_rows + length > wanted or (len(task) == most_files and not is_same_file)
                ):
                    yield task
                    task, n_rows, is_same_file = [], 0, False
                piece = (
                    task.pop()
                    if is_same_file
                    else _Piece(opening, range(group, group), first_row, 0)
                )
                task.append(
                    piece._replace(
                        groups=range(piece.groups.start, group + 1), n_rows=piece.n_rows + length
                    )
                )
                n_rows += length
                first_row += length
        if task:
            yield task


class _Columns:
    """Reads some columns of the files of a run."""

    def __init__(self, first: Opening, names: list[str], labels: set[str]) -> None:
        schema = first.schema
        stored = set(schema.names)
        self.added = [name for name in names if name not in stored]
        self.stored = [name for name in names if name in stored] or schema.names[:1]
        # Text is then decoded once for each label, and not for each row.
        is_text = {field.name for field in schema if "string" in str(field.type)[:12]}
        self.encoded = [name for name in self.stored if name in labels & is_text]
        leaves = [first.metadata.schema.column(k).path for k in range(first.metadata.num_columns)]
        wanted = set(self.stored)
        self.leaves = [
            k for k, path in enumerate(leaves) if path in wanted or path.partition(".")[0] in wanted
        ]
        self.width = len(self.stored)
        if first.metadata.num_row_groups and (group := first.metadata.row_group(0)).num_rows:
            n_values = sum(group.column(k).num_values for k in self.leaves)  # a list has many
            self.width = max(self.width, n_values // group.num_rows)

    def n_bytes(self, task: list[_Piece]) -> int:
        """Estimate the memory of a task's table, and of decoding it."""
        return 12 * self.width * sum(piece.n_rows for piece in task)

    def read_each(
        self, tasks: Iterator[list[_Piece]], n_threads: int
    ) -> Iterator[tuple[Any, tuple[Part, ...]]]:
        """Decode tasks side by side or, if there is only one, its columns."""
        first = list(itertools.islice(tasks, 2))
        if len(first) == 1:
            return iter([self.read(first[0], use_threads=threads.available() > 1)])
        return threads.map_ahead(self.read, itertools.chain(first, tasks), n_threads, self.n_bytes)

    def read(self, task: list[_Piece], use_threads: bool = False) -> tuple[Any, tuple[Part, ...]]:
        """Return a task's rows as one table, with one piece and one dictionary in each column."""
        tables = []
        for piece in task:
            with damage.explaining(piece.opening.file.name), self._open(piece) as file:
                rows = file.read_row_groups(piece.groups, self.stored, use_threads)
            tables.append(self._with_partitions(rows, piece))
        starts = itertools.accumulate((piece.n_rows for piece in task), initial=0)
        parts = tuple(
            Part(start, piece.opening.file.name, piece.first_row)
            for start, piece in zip(starts, task, strict=False)
        )
        return _joined(pa.concat_tables(tables), self.encoded), parts

    def stream(self, piece: _Piece, n_rows: int) -> Iterator[tuple[Any, tuple[Part, ...]]]:
        """Yield a long row group in batches, with its columns decoded side by side."""
        name = piece.opening.file.name
        first_row = piece.first_row
        buffer_size = tuning.RANGE_BYTES // 8 if piece.opening.file.store else 1 << 16
        with damage.explaining(name), _reader(piece.opening, [], self.encoded, buffer_size) as file:
            use_threads = threads.available() > 1
            for batch in file.iter_batches(n_rows, piece.groups, self.stored, use_threads):
                yield self._with_partitions(batch, piece), (Part(0, name, first_row),)
                first_row += len(batch)

    def _open(self, piece: _Piece) -> Any:
        opening = piece.opening
        ranges = []
        if opening.file.store:
            chunks = (
                opening.metadata.row_group(g).column(k) for g in piece.groups for k in self.leaves
            )
            ranges = list(map(_bytes_of, chunks))
        return _reader(opening, ranges, self.encoded)

    def _with_partitions(self, rows: Any, piece: _Piece) -> Any:
        for name in self.added:
            text = piece.opening.file.partitions[name]
            rows = rows.append_column(name, partitions.constant(text, len(rows)))
        return rows


def _open_some(files: Sequence[File]) -> list[Opening]:
    return list(map(_open, files))


def _open(file: File) -> Opening:
    if file.size is None:
        return Opening(file)
    file = file._replace(whole=[]) if file.store else file
    with damage.explaining(file.name), file.open(ranges=[]) as source:
        is_named = file.name.lower().endswith(".parquet")
        if not is_named and not (magic := source.read(6)).startswith(b"PAR1"):
            return Opening(file, magic)
        import pyarrow.parquet as pq

        opened = pq.ParquetFile(source)
        if register_pandas_types(schema := opened.schema_arrow):
            schema = pq.ParquetFile(source, metadata=opened.metadata).schema_arrow
        return Opening(file, metadata=opened.metadata, schema=schema)


@contextlib.contextmanager
def _reader(
    opening: Opening, ranges: list[range], encoded: Sequence[str] = (), buffer_size: int = 0
) -> Iterator[Any]:
    """Open a file. With no buffer, each column of a row group is read whole."""
    import pyarrow.parquet as pq

    with opening.file.open(ranges) as source:
        yield pq.ParquetFile(
            source,
            metadata=opening.metadata,
            read_dictionary=encoded,
            pre_buffer=False,
            buffer_size=buffer_size,
            page_checksum_verification=True,
        )


def _bytes_of(chunk: Any) -> range:
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    return range(start, start + chunk.total_compressed_size)


def _joined(table: Any, encoded: list[str]) -> Any:
    """Join each column's pieces, unless they are the file's own dictionaries, with orders."""
    columns = [
        column
        if column.num_chunks == 1 or (pa.types.is_dictionary(column.type) and name not in encoded)
        else column.combine_chunks()
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    return pa.table(columns, table.column_names)


def _described_by_pandas(schema: Any) -> bytes:
    """Return pandas' notes on the columns. Those on a range index differ between files."""
    notes = (schema.metadata or {}).get(b"pandas", b"")
    return re.sub(rb'"start": \d+, "stop": \d+', b"", notes)
