"""Predictions as Arrow record batches, beside the columns that identify their rows."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from fastlin.errors import listing, option
from fastlin.kernels.jit import Floats
from fastlin.sources.chunk import Chunk
from fastlin.sources.columns.column import as_arrow, one_piece
from fastlin.sources.columns.numbers import decoded


class Frames:
    """Makes the batches of one call. They all have the types of the first."""

    def __init__(self, targets: Sequence[str], keep: str | Sequence[str]) -> None:
        self.keep = tuple(dict.fromkeys([keep] if isinstance(keep, str) else map(str, keep)))
        # The prefix also keeps a spreadsheet from taking a column's name for a formula.
        self.names = (
            ["prediction"] if len(targets) == 1 else [f"predicted_{name}" for name in targets]
        )
        if clashes := [name for name in self.keep if name in self.names]:
            raise ValueError(
                f"{option('keep')} cannot hold {listing(clashes)}, which is the output's"
            )
        self.types: dict[str, Any] = {}

    def of(self, chunk: Chunk, predicted: Floats) -> pa.RecordBatch:
        """Return a chunk's batch."""
        kept = [self._kept(chunk, name) for name in self.keep]
        return pa.record_batch([*kept, *predicted.T], [*self.keep, *self.names])

    def empty_schema(self) -> pa.Schema:
        """Return a schema for the case that there are no rows."""
        kept = [(name, pa.string()) for name in self.keep]
        return pa.schema([*kept, *((name, pa.float64()) for name in self.names)])

    def _kept(self, chunk: Chunk, name: str) -> pa.Array:
        column = chunk.kept[name]
        column = decoded(as_arrow(column))
        kind = self.types.setdefault(
            name, pa.large_string() if column.type == pa.null() else column.type
        )
        try:
            return one_piece(column).cast(kind)
        except pa.ArrowException:
            raise chunk.place.error(
                f"column {name!r} has the type {column.type} here, and had {kind} before. "
                "To keep it, give it one type throughout"
            ) from None
