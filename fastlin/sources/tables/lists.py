"""A column of lists of one length, such as an embedding, as a feature for each position.

The feature `name[3]` is the fourth number of each list. A run of them is read in place, together.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastlin.errors import DataError
from fastlin.kernels import tuning
from fastlin.sources.chunk import Array
from fastlin.sources.columns.column import Column, is_arrow, pieces
from fastlin.sources.columns.numbers import from_arrow
from fastlin.sources.tables.table import Batch, Table


class Element(NamedTuple):
    """One position of a column of lists."""

    lists: Array
    position: int


def element_names(table: Table, wanted: Iterable[str]) -> dict[str, list[str]]:
    """Return the features of each of some columns of lists."""
    lengths = {name: table.lists[name] or _first_length(table, name) for name in wanted}
    return {name: [f"{name}[{k}]" for k in range(n)] for name, n in lengths.items() if n}


def with_elements(table: Table, elements: dict[str, list[str]]) -> Table:
    """Return a table that has those features too, as `Element`s."""
    owners = {each: (name, k) for name in elements for k, each in enumerate(elements[name])}

    def read(names: list[str], labels: set[str]) -> Iterator[Batch]:
        lists = list(dict.fromkeys(owners[name][0] for name in names if name in owners))
        stored = list(dict.fromkeys([*lists, *(name for name in names if name not in owners)]))
        for whole in table.read(stored, labels):
            for batch in _in_pieces(whole, lists):
                blocks = {name: _as_block(batch, name, len(elements[name])) for name in lists}
                for name in owners.keys() & names:
                    batch.columns[name] = Element(blocks[owners[name][0]], owners[name][1])
                yield batch

    names = [each for name in table.names for each in elements.get(name, [name])]
    return table._replace(names=names, read=read, matrix=lambda: None)


def joined(columns: list[Column | Element]) -> list[Column]:
    """Return columns with each run of elements as one array."""

    def run_of(numbered: tuple[int, Column | Element]) -> object:
        k, column = numbered
        return (id(column.lists), column.position - k) if isinstance(column, Element) else k

    blocks = []
    for _, run in itertools.groupby(enumerate(columns), run_of):
        first, *later = (column for _, column in run)
        is_element = isinstance(first, Element)
        blocks.append(
            first.lists[:, first.position :][:, : 1 + len(later)] if is_element else first
        )
    return blocks


def single(column: Column | Element) -> Column:
    """Return a column, or an element as a vector."""
    return column.lists[:, column.position] if isinstance(column, Element) else column


def _first_length(table: Table, name: str) -> int:
    assert table.peek
    for batch in table.peek([name], set()):
        if len(lists := batch.columns[name][:1000].drop_null()) and hasattr(lists[0], "values"):
            return len(lists[0].values)
    return 0


def _in_pieces(batch: Batch, lists: list[str]) -> Iterator[Batch]:
    """Cut a batch where a column of lists is cut, so that no long piece is copied."""
    if not lists or not is_arrow(column := batch.columns[lists[0]]):
        yield batch
        return
    edges = [0]
    for edge in itertools.accumulate(map(len, pieces(column))):
        if edge == len(column) or (
            edge - edges[-1]
        ) * column.nbytes >= 8 * tuning.SMALL_CELLS * len(column):
            edges.append(edge)
    for start, stop in itertools.pairwise(edges):
        columns = {name: each[start:stop] for name, each in batch.columns.items()}
        yield Batch(columns, batch.place.skip(start))


def _as_block(batch: Batch, name: str, length: int) -> Array:
    """Return lists as the rows of an array, with any gaps masked."""
    import pyarrow.compute as pc

    column = batch.columns[name]
    if column.null_count == len(column):
        return np.full((len(column), length), np.nan)
    lengths = pc.list_value_length(column)
    if (row := pc.index(pc.not_equal(lengths, length), True).as_py()) >= 0:
        raise DataError(
            f"{batch.place.cell(row, name)}: the list has {lengths[row].as_py()} numbers, "
            f"and the others have {length}. Give every list the same length"
        )
    block = from_arrow(pc.list_flatten(column)).reshape(-1, length)
    if not column.null_count:
        return block
    whole = np.ma.masked_all((len(column), length), block.dtype)
    whole[column.is_valid().to_numpy(zero_copy_only=False)] = block
    return whole
