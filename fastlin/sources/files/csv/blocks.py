"""Cutting a CSV file into blocks of whole rows, each of which has the header's number of fields."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastlin.errors import DataError, option
from fastlin.kernels import csv_rows, tuning
from fastlin.kernels.csv_rows import Checked, RowRules
from fastlin.kernels.jit import Ints
from fastlin.sources.chunk import Array, batch_rows
from fastlin.sources.files.compression import Stream
from fastlin.sources.files.csv import footer
from fastlin.sources.files.csv.layout import Layout
from fastlin.sources.place import Place

FIELD_BYTES = 10  # on average


class Block(NamedTuple):
    """Rows that a parser can take. No blank or empty row is among them."""

    text: bytes  # after one line for the parser to skip, or it could take a row for compressed data
    lines: Ints  # in the file, of each row
    empty_before: Ints  # the rows of empty fields just above each row
    n_earlier: int  # rows in the blocks before


class BlockReader:
    """Reads the rows of one file, from the bytes `head` on."""

    def __init__(
        self,
        stream: Stream,
        head: bytes | memoryview,
        layout: Layout,
        limit: int | None,
        place: Place,
    ) -> None:
        self.stream = stream
        self.head = head
        self.layout = layout
        self.limit = limit
        self.place = place
        self.n_rows = 0
        self.n_used = 0  # bytes of the latest buffer
        self.share_read = 0.0

    def estimate_rows(self) -> int:
        """Estimate the rows in the whole file from those read so far."""
        return int(self.n_rows / self.share_read) if self.share_read else 0

    def __iter__(self) -> Iterator[Block]:
        layout = self.layout
        newline = layout.newline.encode()
        line = layout.n_lines + 1
        n_empty = 0
        for buffer, size, is_last in self._buffers():
            lines, empty_before = np.empty((2, size // max(2, len(layout.fields)) + 1), np.int64)
            rules = RowRules(
                separator=ord(layout.dialect.separator),
                newline=ord(newline),
                n_fields=len(layout.fields),
                most_rows=len(lines) if self.limit is None else self.limit - self.n_rows,
            )
            found = csv_rows.check_rows(buffer, size, rules, line, n_empty, lines, empty_before)
            checked = Checked(*found)
            line = checked.line
            n_empty = checked.n_empty
            self.n_used = checked.bytes_used
            n_earlier = self.n_rows
            self.n_rows += checked.n_rows
            self._require_sound(checked, size, is_last)
            if checked.n_rows:
                text = b"".join([b"-", newline, buffer.data[: checked.bytes_kept]])
                rows = slice(checked.n_rows)
                block = Block(text, lines[rows].copy(), empty_before[rows].copy(), n_earlier)
                if is_last and self.limit is None and footer.is_total(text, layout):
                    raise self._total_error(block)
                yield block
            if self.n_rows == self.limit:
                return

    def _buffers(self) -> Iterator[tuple[Array, int, bool]]:
        """Yield a buffer, how much of it to check, and whether that ends the file.

        What the check leaves unused starts the next. The last bytes are held back until the end of
        the file is known, as they may be notes.
        """
        held_back = tuning.TEXT_BYTES >> 9
        rest = self.head
        buffer = np.empty(0, np.uint8)
        wanted = held_back
        while True:
            room = len(rest) + wanted + csv_rows.WORD + 1
            if len(buffer) < room:
                buffer = np.empty(room + wanted // 16, np.uint8)
            buffer[: len(rest)] = np.frombuffer(rest, np.uint8)
            n_new = self.stream.fill(buffer[len(rest) : len(rest) + wanted])
            self.share_read = self.stream.file_position() / max(1, self.stream.file_size)
            size = len(rest) + n_new
            is_last = n_new < wanted
            if is_last:
                size = self._end_of_rows(buffer, size, held_back)
            if least_spaces := self.layout.dialect.least_spaces:
                size = csv_rows.collapse_blanks(
                    buffer, size, least_spaces, ord(self.layout.newline)
                )
            yield buffer, size if is_last else max(0, size - held_back), is_last
            if is_last:
                return
            rest = buffer[self.n_used : size].tobytes()
            wanted = self._block_size()

    def _end_of_rows(self, buffer: Array, size: int, searched: int) -> int:
        """Cut the notes from the end of the file, and end its last row with a newline."""
        newline = self.layout.newline.encode()
        start = max(0, size - searched)
        tail = buffer[start:size].tobytes()
        if start:  # only whole lines can be judged
            skipped = tail.find(newline) + 1 or len(tail)
            start += skipped
            tail = tail[skipped:]
        end = start + len(footer.without_notes(tail, self.layout))
        # What looks like a note may be the inside of a quoted field.
        if end < size and not np.count_nonzero(buffer[:end] == csv_rows.QUOTE) % 2:
            size = end
        buffer[size] = ord(newline)
        return size + 1

    def _block_size(self) -> int:
        """Cut a short file finely, so that reading and parsing overlap, and a wide one coarsely."""
        n_fields = len(self.layout.fields)
        file_size = self.stream.file_size
        usual = min(tuning.TEXT_BYTES, max(tuning.TEXT_BYTES // 3, file_size // 16))
        wide = min(4 * tuning.TEXT_BYTES, FIELD_BYTES * n_fields * batch_rows(n_fields, 0))
        return min(max(usual, wide), 4 * file_size + 4096)

    def _require_sound(self, checked: Checked, size: int, is_last: bool) -> None:
        if self.n_rows == self.limit:
            return
        if checked.verdict == csv_rows.RAGGED:
            cause = (
                f"the row is ragged, with {checked.n_fields} fields "
                f"where the header has {len(self.layout.fields)}"
            )
            if is_last and checked.bytes_checked >= size - 2:
                cause += ". The file may be truncated"
        elif checked.verdict == csv_rows.STRAY_QUOTE:
            cause = (
                f"field {checked.n_fields} has an unclosed or stray quote. "
                "A quote inside a value must be doubled"
            )
        elif checked.verdict == csv_rows.OPEN_QUOTE and (
            is_last or size - checked.bytes_used > tuning.TEXT_BYTES
        ):
            cause = "a quote is unclosed"
        elif size - checked.bytes_used > tuning.TEXT_BYTES:
            cause = f"the row is longer than {tuning.TEXT_BYTES >> 20} MB"
        else:
            return
        if self.n_rows:
            cause += f". {end_of_table_hint(self.n_rows)}"
        raise DataError(f"{self.place.file}, line {checked.line}: {cause}")

    def _total_error(self, block: Block) -> DataError:
        return DataError(
            f"{self.place.file}, line {block.lines[-1]}: "
            "the last row is labelled as a total or a mean. "
            f"To leave it out, pass {option('n_rows', self.n_rows - 1)}. "
            f"If it is data, pass {option('n_rows', self.n_rows)}"
        )


def end_of_table_hint(n_rows: int) -> str:
    """Return the remedy for something other than rows below a table."""
    return f"If a second table or a note begins there, pass {option('n_rows', n_rows)}"
