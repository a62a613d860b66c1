"""Labels in a CSV file, where `NA` may be a gap or North America."""

from collections.abc import Container

import pyarrow as pa
import pyarrow.compute as pc

from fastlin.errors import DataError, option
from fastlin.sources.columns.column import Column
from fastlin.sources.columns.missing import DEFAULT_NA
from fastlin.sources.files.csv.blocks import Block
from fastlin.sources.files.csv.layout import Layout
from fastlin.sources.files.csv.parser import Parser
from fastlin.sources.place import Place
from fastlin.sources.schema import Label


class LabelColumn:
    """Reads one column. A spelling of "missing" is a label if it is quoted or a known level."""

    def __init__(
        self,
        name: str,
        layout: Layout,
        levels: list[Container[Label]],
        keep_default_na: bool,
        allows_gaps: bool,
    ) -> None:
        self.name = name
        self.allows_gaps = allows_gaps
        self.gaps = set(DEFAULT_NA) - {""} if keep_default_na else set()
        if levels and not _quotes_its_labels(layout, name):
            self.gaps = {gap for gap in self.gaps if not any(gap in each for each in levels)}

    def read(self, text: Column, block: Block, parser: Parser, place: Place) -> Column:
        """Return a block's labels, dictionary-encoded, without padding and with null for gaps."""
        encoded = text.dictionary_encode()
        indices = encoded.indices
        labels = pc.utf8_trim_whitespace(encoded.dictionary)
        garbled = pc.match_substring(labels, "\ufffd")
        if pc.any(garbled).as_py():
            cell = place.cell(pc.index(garbled.take(indices), True).as_py(), self.name)
            raise DataError(f"{cell}: the text {not_utf8()}")
        is_gap = pc.is_in(labels, pa.array(sorted(self.gaps), labels.type))
        if spellings := encoded.dictionary.filter(is_gap).to_pylist():
            if b'"' in block.text and any(
                f'"{spelling}"'.encode() in block.text for spelling in spellings
            ):
                is_absent = parser.with_arrow(block, [self.name], spellings)[self.name].is_null()
            else:
                is_absent = is_gap.take(indices)
            self._require_no_gap(pc.and_(is_absent, indices.is_valid()), text, place)
            indices = pc.if_else(is_absent, None, indices)
        labels = pc.if_else(pc.equal(labels, ""), None, labels)
        return pa.DictionaryArray.from_arrays(indices, labels, safe=False)

    def _require_no_gap(self, is_absent: Column, text: Column, place: Place) -> None:
        if self.allows_gaps or (row := pc.index(is_absent, True).as_py()) < 0:
            return
        raise DataError(
            f"{place.cell(row, self.name)}: {text[row].as_py().strip()!r} is read as missing. "
            f"If it is a label, pass {option('keep_default_na', False)}. "
            f"To leave such rows out, pass {option('missing', 'drop')}"
        )


def not_utf8() -> str:
    """Return the end of the message for text that cannot be decoded."""
    return f"is not valid UTF-8. Name the file's encoding, such as {option('encoding', 'cp1252')}"


def _quotes_its_labels(layout: Layout, name: str) -> bool:
    """Tell whether labels that need no quotes have them, as in R. A bare `NA` is then a gap."""
    column = layout.fields.index(name)
    labels = [(row.fields[column], row.text) for row in layout.sample if column < len(row.fields)]
    return any(label.isalnum() and f'"{label}"' in line for label, line in labels)
