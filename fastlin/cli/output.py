"""Streaming record batches to Parquet or CSV."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from fastlin.runtime.urls import public
from fastlin.sources.columns.column import is_text

_LIKE_A_FORMULA = r"^\s*[-+=@]|^[\t\r]"
_NUMBER = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def format_of(output: str | None) -> str:
    """Return the suffix that tells how to write a table. Standard output gets CSV."""
    name = public(output or "-.csv")
    suffix = Path(name).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise ValueError(f"{name}: the output's name must end in .csv or .parquet")
    return suffix


def write_batches(
    batches: Iterator[pa.RecordBatch], empty_schema: pa.Schema, file: BinaryIO, suffix: str
) -> None:
    """Write batches that share a schema."""
    first = next(batches, pa.RecordBatch.from_pylist([], empty_schema))
    batches = itertools.chain([first], batches)
    if suffix == ".csv":
        writer = pa.csv.CSVWriter(file, _for_spreadsheets(first[:0]).schema)
        batches = map(_for_spreadsheets, batches)
    else:
        texts = [name for name in first.schema.names if is_text(first[name])]
        writer = pa.parquet.ParquetWriter(file, first.schema, use_dictionary=texts)
    with writer:
        for batch in batches:
            writer.write_batch(batch)


def _for_spreadsheets(batch: pa.RecordBatch) -> pa.RecordBatch:
    if nested := [field.name for field in batch.schema if pa.types.is_nested(field.type)]:
        raise ValueError(f"CSV cannot hold the column {nested[0]!r}. Write to a .parquet file")
    names = _as_text(pa.array(batch.schema.names)).to_pylist()
    return pa.record_batch(
        [_as_text(each) if is_text(each) else each for each in batch.columns], names
    )


def _as_text(texts: pa.Array) -> pa.Array:
    """Put an apostrophe before what a spreadsheet would run as a formula, even in quotes."""
    is_formula = pc.match_substring_regex(texts, _LIKE_A_FORMULA)
    if not pc.any(is_formula).as_py():
        return texts
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(texts, _NUMBER))
    return pc.if_else(is_formula, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)
