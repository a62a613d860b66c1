"""A CSV file, read block by block: checked by a kernel, then parsed by Polars."""

import codecs
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from fastlin.errors import DataError
from fastlin.kernels import csv_rows as records
from fastlin.kernels.jit import Floats
from fastlin.runtime.threads import read_ahead
from fastlin.sources.chunk import Label, Place, batch_rows
from fastlin.sources.columns import Column
from fastlin.sources.csv_header import CsvOptions, find_header
from fastlin.sources.csv_numbers import NumberFormat, Style

Parsed = tuple[pl.DataFrame, Floats]  # the columns, and the numeric ones as one array
FIRST_BLOCK, BLOCK = 1 << 20, 12 << 20
ENCODING_HINT = "is not valid UTF-8. Name the file's encoding, such as encoding='cp1252'"


class CsvFile:
    """An open CSV file. No type is guessed: a used column is numbers unless declared labels."""

    def __init__(
        self, path: Path, options: CsvOptions, known: list[str], na_values: frozenset[Label]
    ) -> None:
        self.place, self.size, self.n_rows = Place(str(path)), path.stat().st_size, 0
        self.file = self.stream = pa.OSFile(str(path))
        if codec := {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}.get(path.suffix.lower()):
            self.stream = pa.CompressedInputStream(self.file, codec)
        self.stream = pa.transcoding_input_stream(self.stream, options.encoding, "utf-8")
        head = self.stream.read(FIRST_BLOCK).removeprefix(codecs.BOM_UTF8)
        self.header = find_header(head, known, options, self.place)
        self.rest, self.fraction = head[self.header.n_bytes :], 0.0
        if not set(known) <= set(self.header.names):
            self._require_legible(self.header.names)
        self.numbers = NumberFormat(options, self.header.separator, na_values)

    def estimate_rows(self) -> int:
        """Estimate the rows in the whole file from those read so far."""
        return int(self.n_rows / self.fraction) if self.fraction else 0

    def read(self, names: list[str], labels: set[str]) -> Iterator[tuple[dict[str, Column], Place]]:
        """Yield the named columns of each block: as text if in `labels`, else as float64."""
        self._require_legible(names)
        numeric = [name for name in names if name not in labels]

        def attempt(text: bytes, place: Place, style: Style) -> Parsed | None:
            return self._parse(text, names, numeric, style, place) if style.reads(text) else None

        def started(pool: ThreadPoolExecutor) -> Iterator[tuple[Any, ...]]:
            for text, place in self._blocks():
                style = self.numbers.style
                yield text, place, style, pool.submit(attempt, text, place, style)

        # Two blocks are parsed at once, so no core idles. What they show is weighed in order.
        with (
            self.stream,
            ThreadPoolExecutor(2) as pool,
            closing(read_ahead(started(pool))) as blocks,
        ):
            for text, place, style, future in blocks:
                parsed = future.result()
                if style != self.numbers.style and (not parsed or self.numbers.decimal == ","):
                    parsed = attempt(text, place, self.numbers.style)
                if parsed:
                    frame, values = parsed
                    self.numbers.learn(values)
                else:
                    frame, _ = self._parse(text, names, [], style, place) or (pl.DataFrame(), None)
                    values = _as_array(self.numbers.convert(frame, numeric, place), numeric)
                columns: dict[str, Column] = dict(zip(numeric, values.T, strict=True))
                for name in labels.intersection(names):
                    columns[name] = self._labels(frame.get_column(name), place).to_arrow()
                yield columns, place

    def _blocks(self) -> Iterator[tuple[bytes, Place]]:
        """Yield whole rows, with no blank ones among them."""
        header, rest, wanted = self.header, self.rest, 0
        line, newline = header.n_lines + 1, ord(header.newline)
        text, lines = np.empty(0, np.uint8), np.empty(0, np.int64)
        while True:
            if len(text) < len(rest) + wanted + records.WORD + 1:
                text = np.empty(len(rest) + wanted * 17 // 16 + records.WORD + 1, np.uint8)
                lines = np.empty(len(text) // max(2, len(header.fields)) + 1, np.int64)
            text[: len(rest)] = np.frombuffer(rest, np.uint8)
            size = len(rest) + (
                self.stream.readinto(text[len(rest) : len(rest) + wanted]) if wanted else 0
            )
            if ended := bool(wanted) and size == len(rest):
                text[size], size = newline, size + 1
            verdict, line, fields, rows, kept, used = records.check_records(
                text, size, ord(header.separator), newline, len(header.fields), line, lines
            )
            if (
                verdict in (records.RAGGED, records.STRAY_QUOTE)
                or (ended and verdict)
                or size - used > BLOCK
            ):
                raise self._broken(verdict, line, fields, ended)
            self.n_rows, self.fraction = self.n_rows + rows, self.file.tell() / self.size
            if rows:
                yield text[:kept].tobytes(), self.place._replace(lines=lines[:rows].copy())
            if ended:
                return
            rest, wanted = text[used:size].tobytes(), self._block_size()

    def _block_size(self) -> int:
        """Cut a short file finely, so that reading and parsing overlap, and a wide one coarsely."""
        n_fields = len(self.header.fields)
        usual = min(BLOCK, max(BLOCK // 3, self.size // 16))
        wide = min(4 * BLOCK, 10 * n_fields * batch_rows(n_fields, 0))  # at 10 bytes a field
        return min(max(usual, wide), 4 * self.size + 4096)

    def _broken(self, verdict: int, line: int, fields: int, ended: bool) -> DataError:
        if verdict == records.RAGGED:
            expected = len(self.header.fields)
            cause = f"the row is ragged, with {fields} fields where the header has {expected}"
            cause += ". The file may be truncated" * ended
        elif verdict == records.STRAY_QUOTE:
            cause = (
                f"field {fields} has an unclosed or stray quote. "
                "A quote inside a value must be doubled"
            )
        else:
            cause = "a quote is unclosed" if verdict else f"the row is longer than {BLOCK >> 20} MB"
        return DataError(f"{self.place.file}, line {line}: {cause}")

    def _parse(
        self, text: bytes, names: list[str], numeric: list[str], style: Style, place: Place
    ) -> Parsed | None:
        """Return the columns, or None if one in `numeric` is not plain numbers."""
        fields, floats = self.header.fields, set(numeric)
        position = {name: k for k, name in enumerate(fields)}
        try:
            frame = pl.read_csv(
                text,
                has_header=False,
                schema={
                    str(k): pl.Float64 if name in floats else pl.String
                    for k, name in enumerate(fields)
                },
                columns=sorted(position[name] for name in names),
                separator=self.header.separator,
                eol_char=self.header.newline,
                null_values=list(style.gaps) if style.gaps and numeric else None,
                decimal_comma=style.decimal == "," and bool(numeric),
                quote_char='"' if b'"' in text else None,
                raise_if_empty=False,
                encoding="utf8-lossy",
            )
        except pl.exceptions.PolarsError as error:
            if numeric:
                return None
            raise place.error(f"cannot be parsed: {str(error).splitlines()[0]}") from None
        if place.lines is None or len(frame) != len(place.lines):
            raise place.error(
                "the parser and the row count disagree. Check the quotes and line endings"
            )
        frame.columns = [fields[int(column)] for column in frame.columns]
        return frame, _as_array(frame, numeric)

    def _labels(self, column: pl.Series, place: Place) -> pl.Series:
        column = column.str.strip_chars()
        if (garbled := column.str.contains("\ufffd", literal=True)).any():
            raise DataError(
                f"{place.cell(garbled.arg_true()[0], column.name)}: the text {ENCODING_HINT}"
            )
        return self.numbers.without_missing(column)

    def _require_legible(self, names: list[str]) -> None:
        for name in names:
            if "\ufffd" in name:
                raise self.place.error(f"the column name {name!r} {ENCODING_HINT}")


def _as_array(frame: pl.DataFrame, names: list[str]) -> Floats:
    """Return columns as one array, which costs far less than each column's many small pieces."""
    if frame.columns != names:
        frame = pl.DataFrame([frame.get_column(name) for name in names])
    return frame.to_numpy(order="fortran") if names else np.empty((0, 0))
