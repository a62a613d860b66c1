"""From a block of rows to columns: by Polars, which is the faster, or else by Arrow."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastlin.kernels.jit import Floats
from fastlin.runtime.fork import polars_is_safe
from fastlin.sources.columns.column import Column
from fastlin.sources.columns.numbers import EXACT_INTEGERS
from fastlin.sources.files.csv.blocks import Block
from fastlin.sources.files.csv.layout import Layout
from fastlin.sources.files.csv.lines import SAMPLE_ROWS
from fastlin.sources.place import Place

_NO_FLOATS = np.empty((0, 0))


class Style(NamedTuple):
    """Which columns the parser is to read as numbers, and how. It leaves the others as text."""

    floats: tuple[str, ...] = ()
    decimal: str | None = None
    gaps: frozenset[str] = frozenset()  # each slows the parser, so only those that turned up


class Parsed(NamedTuple):
    """The columns of a block."""

    float_names: tuple[str, ...]
    floats: Floats  # as one array, they cost far less than each column's many small pieces
    texts: dict[str, Column]


class Parser:
    """Parses some columns of the blocks of one file."""

    def __init__(
        self,
        layout: Layout,
        names: list[str],
        labels: set[str],
        label_gaps: frozenset[str],
        place: Place,
    ) -> None:
        self.labels = labels
        self.label_gaps = label_gaps
        self.separator = layout.dialect.separator
        self.newline = layout.newline
        self.place = place
        self.n_fields = len(layout.fields)
        position = {name: k for k, name in enumerate(layout.fields)}
        self.positions = {name: position[name] for name in sorted(names, key=position.__getitem__)}

    def as_text(self, block: Block) -> Parsed:
        """Return every column as text."""
        if polars_is_safe():
            return self._with_polars(block, Style())
        return Parsed((), _NO_FLOATS, self.with_arrow(block, self.positions))

    def in_style(self, block: Block, style: Style) -> Parsed | None:
        """Return the columns, or None if the floats are not all plain or could be misread."""
        if not style.floats or not polars_is_safe():
            return self.as_text(block)
        if self._could_misread(block.text, style.decimal):
            return None
        import polars as pl

        try:
            parsed = self._with_polars(block, style)
        except pl.exceptions.PolarsError:
            return None
        sample = np.abs(parsed.floats[:: 1 + len(block.lines) // SAMPLE_ROWS])
        may_be_long_integers = ((sample >= EXACT_INTEGERS) & (sample < 2.0**63)).any()
        return None if may_be_long_integers else parsed

    def with_arrow(
        self, block: Block, names: Collection[str], unquoted_gaps: Collection[str] = ()
    ) -> dict[str, Column]:
        """Return columns as text. Unlike Polars, Arrow can tell `NA` from `"NA"`."""
        from pyarrow import csv

        text = block.text.decode(errors="replace").encode()
        keys = {name: str(self.positions[name]) for name in names}
        all_keys = [str(k) for k in range(self.n_fields)]
        table = csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(skip_rows=1, column_names=all_keys, block_size=len(text) + 1),
            csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
            csv.ConvertOptions(
                include_columns=list(keys.values()),
                column_types=dict.fromkeys(keys.values(), pa.string()),
                null_values=list(unquoted_gaps),
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        self._require_every_row(table, block)
        return {name: table.column(key).combine_chunks() for name, key in keys.items()}

    def _could_misread(self, text: bytes, decimal: str | None) -> bool:
        """Tell whether a point in this text may separate thousands."""
        if decimal == ",":
            return self.separator == "," or b"." in text
        return decimal is None and self.separator == ";" and b"." in text

    def _with_polars(self, block: Block, style: Style) -> Parsed:
        import polars as pl

        schema: dict[str, Any] = {str(k): pl.String for k in range(self.n_fields)}
        schema |= {str(self.positions[name]): pl.Float64 for name in style.floats}
        try:
            frame = pl.read_csv(
                block.text,
                has_header=False,
                skip_lines=1,
                schema=schema,
                columns=list(self.positions.values()),
                separator=self.separator,
                eol_char=self.newline,
                null_values=self._null_values(block.text, style),
                decimal_comma=style.decimal == ",",
                quote_char='"' if b'"' in block.text else None,
                raise_if_empty=False,
                encoding="utf8-lossy",
            )
        except pl.exceptions.PolarsError as error:
            if style.floats:
                raise
            raise self.place.error(f"cannot be parsed: {str(error).splitlines()[0]}") from None
        self._require_every_row(frame, block)
        columns = dict(zip(self.positions, frame.get_columns(), strict=True))
        floats = [columns.pop(name) for name in style.floats]
        return Parsed(
            float_names=style.floats,
            floats=pl.DataFrame(floats).to_numpy(order="fortran") if floats else _NO_FLOATS,
            texts={
                name: _encoded(column) if name in self.labels else column.to_arrow()
                for name, column in columns.items()
            },
        )

    def _null_values(self, text: bytes, style: Style) -> list[str] | dict[str, str] | None:
        """Return the gaps in a form that spares `NA` where it may be a label."""
        if not style.gaps:
            return None
        has_quoted_gaps = (b'"' in text and f'"{gap}"'.encode() in text for gap in style.gaps)
        if len(style.floats) == len(self.positions) or (
            len(style.gaps) > 1 and style.gaps <= self.label_gaps and not any(has_quoted_gaps)
        ):
            return list(style.gaps)
        # Polars takes only one for each column. A block that has another is read as text.
        return {str(self.positions[name]): min(style.gaps) for name in style.floats}

    def _require_every_row(self, table: Any, block: Block) -> None:
        if len(table) != len(block.lines):
            raise self.place.error(
                "the parser and the row count disagree. Check the quotes and line endings"
            )


def _encoded(labels: Any) -> Column:
    """Return a Polars column of text as a dictionary, without first copying the text."""
    import polars as pl

    encoded = labels.to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode()
    dictionary = encoded.dictionary.cast(pa.large_string())
    return pa.DictionaryArray.from_arrays(encoded.indices, dictionary, safe=False)
