"""A CSV file as a table. No type is guessed: a used column is numbers unless declared labels."""

import codecs
from collections.abc import Iterator
from contextlib import closing

import numpy as np
import pyarrow as pa

from fastlin.errors import DataError
from fastlin.kernels import tuning
from fastlin.runtime import threads
from fastlin.sources.columns.column import Column, is_arrow
from fastlin.sources.columns.missing import DEFAULT_NA
from fastlin.sources.columns.not_numbers import NotNumbersError
from fastlin.sources.columns.number_format import NumberFormat
from fastlin.sources.columns.number_grammar import is_number
from fastlin.sources.files.compression import Stream
from fastlin.sources.files.csv.blocks import Block, BlockReader, end_of_table_hint
from fastlin.sources.files.csv.decimal_marks import DecimalMarks
from fastlin.sources.files.csv.labels import LabelColumn, not_utf8
from fastlin.sources.files.csv.layout import find_layout
from fastlin.sources.files.csv.parser import Parsed, Parser, Style
from fastlin.sources.files.options import FileOptions
from fastlin.sources.place import Place
from fastlin.sources.roles import Request, Roles
from fastlin.sources.tables.table import Batch, Table, stored_index

TITLE_ROWS = 3  # that a second table may have above its header


class CsvFile:
    """An open CSV file, which can be read once."""

    def __init__(
        self,
        *,
        stream: Stream,
        place: Place,
        known_names: list[str],
        options: FileOptions,
        roles: Roles,
        request: Request,
        decimal_marks: DecimalMarks,
    ) -> None:
        self.place = place
        self.options = options
        self.roles = roles
        self.request = request
        self.decimal_marks = decimal_marks
        head, n_whole = _read_head(stream)
        self.is_one_block = len(head) + len(codecs.BOM_UTF8) < tuning.FIRST_TEXT_BYTES
        layout = find_layout(head[:n_whole], [name.strip() for name in known_names], options, place)
        # A name is read without its padding, but the user may have copied it with that.
        given = [*known_names, *roles.categorical, *roles.exclude, roles.weight, *request.groups]
        given += [*roles.filtered_by, *request.keep]
        padded = {name.strip(): name for name in given if name and name != name.strip()}
        self.layout = layout._replace(fields=[padded.get(name, name) for name in layout.fields])
        if not set(known_names) <= set(self.layout.fields):
            self._require_legible(layout.fields)
        rest = memoryview(head)[layout.n_bytes :]
        self.header_line = head[: layout.n_bytes].rstrip().rpartition(layout.newline.encode())[2]
        self.blocks = BlockReader(stream, rest, self.layout, options.n_rows, place)
        self.format = NumberFormat(roles, doubt_points=layout.dialect.separator == ";")

    def table(self) -> Table:
        """Describe the file."""
        names = [name for name in self.layout.fields if name]
        return Table(
            names=names,
            read=self.read,
            place=self.place,
            index_columns=stored_index(names),
            estimate_rows=self.blocks.estimate_rows,
            is_untyped=True,
        )

    def read(self, names: list[str], labels: set[str]) -> Iterator[Batch]:
        """Yield the named columns of each block: as labels if in `labels`, and else as numbers."""
        self._require_legible(names)
        numeric = [name for name in names if name not in labels]
        schema = self.request.schema
        verbatim = labels.intersection(self.request.keep).difference(
            schema.categorical if schema else ()
        )
        label_columns = [self._label_column(name) for name in names if name in labels - verbatim]
        gaps = frozenset() if verbatim else self._gaps_everywhere(label_columns)
        parser = Parser(self.layout, names, labels - verbatim, gaps, self.place)
        self._weigh_sample(numeric)

        def parse(task: tuple[Block, Style]) -> tuple[Block, Style, Parsed | None]:
            return *task, parser.in_style(*task)

        # Blocks are parsed side by side, and what they show is then weighed in order.
        tasks = ((block, self._style(numeric)) for block in self.blocks)
        parsing = (parse(task) for task in tasks)
        if not self.is_one_block:
            n_threads = max(2, threads.available() // 2)  # as the parser has threads of its own
            ahead = threads.map_ahead(parse, tasks, n_threads, lambda task: 3 * len(task[0].text))
            parsing = threads.read_ahead(ahead)
        with closing(parsing) as pending:
            for block, style, attempt in pending:
                place = self.place._replace(lines=block.lines)
                parsed = self._sound(attempt, block, style, parser, numeric)
                columns = self._numbers(parsed, numeric, block, place)
                columns |= {name: parsed.texts[name] for name in verbatim}
                for column in label_columns:
                    text = parsed.texts[column.name]
                    columns[column.name] = column.read(text, block, parser, place)
                yield self._with_empty_rows(Batch(columns, place), block)
        self.decimal_marks.add(
            self.place.file,
            self.layout.dialect.separator,
            self.format.decimal,
            self.format.assumed_point,
        )

    def _label_column(self, name: str) -> LabelColumn:
        fitted = (self.request.levels or {}).get(name)
        return LabelColumn(
            name,
            self.layout,
            levels=[each for each in (self.roles.categorical.get(name), fitted) if each],
            keep_default_na=self.options.keep_default_na,
            allows_gaps=self.roles.drop or self.roles.where is not None,  # which may leave them out
        )

    def _gaps_everywhere(self, label_columns: list[LabelColumn]) -> frozenset[str]:
        """Return the spellings that are missing in every column of labels, unless quoted."""
        gaps = frozenset(DEFAULT_NA).intersection(*(column.gaps for column in label_columns))
        return gaps | self.roles.na_values.spellings

    def _weigh_sample(self, numeric: list[str]) -> None:
        """Look for the decimal mark in the text itself: once parsed, 1.5 and 1.500 are alike."""
        wanted = set(numeric)
        n_fields = len(self.layout.fields)
        columns = [k for k, name in enumerate(self.layout.fields) if name in wanted]
        rows = [row for row in self.layout.sample[: self.options.n_rows] if row.fits(n_fields)]
        self.format.weigh(row.fields[k] for row in rows for k in columns)
        for k in columns:  # which saves parsing the first blocks twice
            self.format.expect(self.layout.fields[k], {row.fields[k] for row in rows})

    def _style(self, numeric: list[str]) -> Style:
        floats = tuple(name for name in numeric if name not in self.format.irregular)
        return Style(floats, self.format.decimal, self.format.gaps)

    def _sound(
        self, parsed: Parsed | None, block: Block, style: Style, parser: Parser, numeric: list[str]
    ) -> Parsed:
        """Return a block's columns, parsed again if the first attempt failed or cannot stand."""
        latest = self._style(numeric)
        has_new_mark = latest.decimal == "," and style.decimal != ","
        if has_new_mark or (parsed is None and latest != style):
            parsed = parser.in_style(block, latest)
        return parsed or parser.as_text(block)

    def _numbers(
        self, parsed: Parsed, numeric: list[str], block: Block, place: Place
    ) -> dict[str, Column]:
        floats = dict(zip(parsed.float_names, parsed.floats.T, strict=True))
        if not self.format.decimal and b"." in block.text:
            self.format.weigh_parsed(floats.values())
        self._refuse_repeated_header(numeric, block)
        texts = {name: parsed.texts[name] for name in numeric if name in parsed.texts}
        try:
            return floats | (self.format.convert(texts, place) if texts else {})
        except NotNumbersError as error:
            row = min(finding.row for finding in error.findings)
            is_header = any(finding.value == finding.name for finding in error.findings)
            is_all_text = len(error.findings) == len(numeric)
            if not block.n_earlier + row:
                raise
            if is_header or (is_all_text and _gaps(block, row)):
                raise self._second_table(block, row) from None
            if is_all_text or row in _gaps(block, row):
                error.add_note(end_of_table_hint(block.n_earlier + row))
            raise

    def _refuse_repeated_header(self, numeric: list[str], block: Block) -> None:
        """Find the header of a second table where it would pass for a row: one of years, say."""
        if not (numeric and self.header_line and all(map(is_number, numeric))):
            return
        if not any(name and not is_number(name) for name in self.layout.fields):
            return
        newline = self.layout.newline.encode()
        if (found := block.text.find(newline + self.header_line)) >= 0:
            raise self._second_table(block, block.text.count(newline, 0, found))

    def _second_table(self, block: Block, row: int) -> DataError:
        row = min(row, len(block.lines) - 1)
        start = max(_gaps(block, row), default=row)
        return DataError(
            f"{self.place.file}, line {block.lines[start]}: this is not a row of the table. "
            f"{end_of_table_hint(block.n_earlier + start)}"
        )

    def _with_empty_rows(self, batch: Batch, block: Block) -> Batch:
        """Put back the rows of empty fields, where they need a prediction or count as dropped."""
        if (self.request.target and not self.roles.drop) or not block.empty_before.any():
            return batch
        stored = np.arange(len(block.lines)).repeat(block.empty_before + 1)
        is_empty = np.diff(stored, append=-1) == 0
        columns = {
            name: column.take(pa.array(stored, mask=is_empty))
            if is_arrow(column)
            else np.where(is_empty, np.nan, column[stored])
            for name, column in batch.columns.items()
        }
        return Batch(columns, self.place._replace(lines=block.lines[stored]), is_empty)

    def _require_legible(self, names: list[str]) -> None:
        for name in names:
            if "\ufffd" in name:
                raise self.place.error(f"the column name {name!r} {not_utf8()}")


def _read_head(stream: Stream) -> tuple[bytes, int]:
    """Return a file's start, with its header however wide, and the length of its whole lines."""
    head = stream.read(tuning.FIRST_TEXT_BYTES)
    is_whole_file = len(head) < tuning.FIRST_TEXT_BYTES
    head = head.removeprefix(codecs.BOM_UTF8)
    while not is_whole_file and len(head) <= tuning.TEXT_BYTES:
        if n_whole := head.rfind(b"\n") + 1 or head.rfind(b"\r") + 1:
            return head, n_whole
        more = stream.read(tuning.FIRST_TEXT_BYTES)
        is_whole_file = len(more) < tuning.FIRST_TEXT_BYTES
        head += more
    return head, len(head)


def _gaps(block: Block, row: int) -> list[int]:
    """Return which of a row and the few above it follow a blank line."""
    rows = range(max(1, row - TITLE_ROWS), row + 1)
    return [k for k in rows if block.lines[k] - block.lines[k - 1] > 1]
