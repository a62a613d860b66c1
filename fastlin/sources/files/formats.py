"""Telling a file's format, by its first bytes or its suffix, and opening it as tables."""

import contextlib
import dataclasses
import io
from collections.abc import Iterator
from typing import Any

from fastlin.sources.columns.column import length
from fastlin.sources.files import columnar, compression, delta, excel, json_lines, stata
from fastlin.sources.files.csv.decimal_marks import DecimalMarks
from fastlin.sources.files.find import File
from fastlin.sources.files.options import FileOptions
from fastlin.sources.place import Place
from fastlin.sources.reader import Reader
from fastlin.sources.tables.table import Batch, Table

EXCEL = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
JSON_LINES = ".jsonl", ".ndjson", ".json"


class FileOpener:
    """Opens one file of a scan."""

    def __init__(
        self, file: File, reader: Reader, options: FileOptions, decimal_marks: DecimalMarks
    ) -> None:
        self.path = file.path
        self.place = Place(str(file.path))
        self.reader = reader
        self.options = options
        self.decimal_marks = decimal_marks
        self.known_names = [name for name in reader.known_names if name not in file.partitions]

    def tables(self) -> Iterator[Table]:
        """Yield the file as one table or, where its parts may differ in their columns, several."""
        path = self.path
        place = self.place
        if path.is_dir():
            yield self._limited(delta.open_table(path, place))
            return
        if not path.is_file():
            raise place.error("is a pipe or a device. Save it to a file first")
        with path.open("rb") as file:
            magic = file.read(6)
        suffix = path.suffix.lower()
        if magic.startswith(b"PAR1") or suffix == ".parquet":
            yield self._limited(columnar.open_parquet(path, place))
        elif magic == b"ARROW1":
            yield self._limited(columnar.open_ipc_file(path, place))
        elif magic.startswith(b"\xff\xff\xff\xff"):
            yield self._limited(columnar.open_ipc_stream(path, place))
        elif suffix == ".dta":
            yield self._limited(stata.open_table(path, place))
        elif suffix in EXCEL and magic.startswith((b"PK", b"\xd0\xcf")):
            text = excel.sheet_as_csv(path, self.options.sheet, self.known_names, place)
            options = dataclasses.replace(self.options, separator=",", encoding="utf-8")
            yield self._csv(compression.Stream.of(io.BytesIO(text), len(text)), options)
        else:
            yield from self._text()

    def _text(self) -> Iterator[Table]:
        with contextlib.ExitStack() as open_files:
            stream, suffix = compression.open_stream(self.path, self.options.encoding, open_files)
            if suffix in JSON_LINES:
                yield from json_lines.tables(stream, self.options.n_rows, self.place)
            else:
                yield self._csv(stream, self.options)

    def _csv(self, stream: Any, options: FileOptions) -> Table:
        from fastlin.sources.files.csv.file import CsvFile

        return CsvFile(
            stream=stream,
            place=self.place,
            known_names=self.known_names,
            options=options,
            roles=self.reader.roles,
            request=self.reader.request,
            decimal_marks=self.decimal_marks,
        ).table()

    def _limited(self, table: Table) -> Table:
        """Return the table cut short at `n_rows`. Text is cut sooner, before it is parsed."""
        limit = self.options.n_rows
        if limit is None:
            return table

        def read(names: list[str], labels: set[str]) -> Iterator[Batch]:
            left = limit
            for batch in table.read(names, labels):
                columns = {name: column[:left] for name, column in batch.columns.items()}
                yield batch._replace(columns=columns)
                left -= length(columns[names[0]])
                if not left:
                    return

        return table._replace(read=read)
