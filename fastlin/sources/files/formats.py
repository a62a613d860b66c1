"""Telling a file's format, by its first bytes or its suffix, and opening it as tables."""

import contextlib
import dataclasses
import io
import os
from collections.abc import Iterator
from typing import Any

from fastlin.sources.columns.column import length
from fastlin.sources.files import compression, delta, excel, ipc, json_lines, stata
from fastlin.sources.files.csv.decimal_marks import DecimalMarks
from fastlin.sources.files.file import File
from fastlin.sources.files.options import FileOptions
from fastlin.sources.place import Place
from fastlin.sources.reader import Reader
from fastlin.sources.tables.table import Batch, Table

EXCEL = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
JSON_LINES = ".jsonl", ".ndjson", ".json"


class FileOpener:
    """Opens one file that is not Parquet."""

    def __init__(
        self,
        file: File,
        magic: bytes,
        reader: Reader,
        options: FileOptions,
        decimal_marks: DecimalMarks,
    ) -> None:
        self.file = file
        self.magic = magic
        self.place = Place(file.name)
        self.reader = reader
        self.options = options
        self.decimal_marks = decimal_marks
        self.known_names = [name for name in reader.known_names if name not in file.partitions]

    def tables(self) -> Iterator[Table]:
        """Yield the file as one table or, where its parts may differ in their columns, several."""
        file = self.file
        place = self.place
        n_rows = self.options.n_rows
        suffix = file.base_name.suffix.lower()
        if file.size is None:
            if not os.path.isdir(file.path):
                raise place.error("is a pipe or a device. Save it to a file first")
            yield limited(delta.open_table(file.path, place), n_rows)
        elif self.magic == b"ARROW1":
            yield limited(ipc.open_file(file, place), n_rows)
        elif self.magic.startswith(b"\xff\xff\xff\xff"):
            yield limited(ipc.open_stream(file, place), n_rows)
        elif suffix == ".dta":
            yield limited(stata.open_table(self._content(), place), n_rows)
        elif suffix in EXCEL and self.magic.startswith((b"PK", b"\xd0\xcf")):
            text = excel.sheet_as_csv(self._content(), self.options.sheet, self.known_names, place)
            options = dataclasses.replace(self.options, separator=",", encoding="utf-8")
            yield self._csv(compression.Stream.of(io.BytesIO(text), len(text)), options)
        else:
            yield from self._text()

    def _content(self) -> io.BytesIO:
        with self.file.open() as source:
            return io.BytesIO(source.read())

    def _text(self) -> Iterator[Table]:
        with contextlib.ExitStack() as open_files:
            stream, suffix = compression.open_stream(self.file, self.options.encoding, open_files)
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


def limited(table: Table, n_rows: int | None) -> Table:
    """Return a table cut short. Text is cut sooner, before it is parsed."""
    if n_rows is None:
        return table

    def read(names: list[str], labels: set[str]) -> Iterator[Batch]:
        left = n_rows
        for batch in table.read(names, labels):
            columns = {name: column[:left] for name, column in batch.columns.items()}
            yield batch._replace(columns=columns)
            left -= length(columns[names[0]])
            if not left:
                return

    return table._replace(read=read)
