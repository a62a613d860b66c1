"""Packing: a block of the user's rows becomes a cache-sized panel of float64 terms.

`panel[0]` is ones. Then come the shifted features, their products, the shifted targets, zeros up
to a whole strip, and last the weights. Every other kernel reads the panel and nothing else.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlin.kernels.jit import (
    IndexTable,
    OutIndexTable,
    OutIndices,
    OutMatrix,
    OutVector,
    Vector,
    helper,
)
from fastlin.kernels.loads import DTYPES, make_loads
from fastlin.kernels.tiles import ROW_STEP

_ITEM_SIZES = np.array([dtype.itemsize for dtype in DTYPES])


class Feed(NamedTuple):
    """Where a chunk's values lie, how to turn them into terms, and one thread's room to do so."""

    arrays: OutIndexTable  # address, row stride, column stride, width, dtype, place in the panel
    order: OutIndices  # the rows to visit, or empty for all of them in turn
    codes: OutIndexTable  # for each categorical column and row, the term that is 1
    shift: OutVector
    products: OutIndexTable  # term, and the two terms that it is the product of
    n_dense: int  # ones, features and products
    n_packed: int  # those and the targets
    weights: int  # the place of the weights, which is that of the ones if there are none
    block: int  # rows in a panel
    lead: int  # how many rows ahead to prefetch
    panel: OutMatrix
    visited: OutIndices  # each panel row's row in the chunk. Plain blocks fill only the first
    addresses: OutIndices  # and where it starts in memory


def make_reader(collapse: bool) -> Callable[[Feed, IndexTable, Vector, Vector, int], None]:
    """Generate the loop that gives each of a chunk's arrays to the load that suits its layout."""
    load_run, load_scattered, load_pairs = make_loads(collapse)

    def read(feed: Feed, arrays: IndexTable, shift: Vector, slopes: Vector, rows: int) -> None:
        panel = feed.panel
        visited = feed.visited
        addresses = feed.addresses
        in_turn = not len(feed.order)
        padded = (rows + ROW_STEP - 1) // ROW_STEP * ROW_STEP
        for a in range(len(arrays)):
            address, stride, across, width = arrays[a, 0], arrays[a, 1], arrays[a, 2], arrays[a, 3]
            kind, to = arrays[a, 4], arrays[a, 5]
            size = _ITEM_SIZES[kind]
            if stride == size and in_turn and rows == padded:
                for j in range(width):  # a long run prefetches the next column, a short one itself
                    ahead = across if rows > 4 * feed.lead and j + 1 < width else feed.lead * size
                    load_run(
                        panel,
                        shift,
                        slopes,
                        to + j,
                        kind,
                        address + j * across + visited[0] * size,
                        rows,
                        ahead,
                    )
                continue
            if in_turn and rows == padded:
                start = address + visited[0] * stride
                for r in range(padded + feed.lead):
                    addresses[r] = start + r * stride
            else:
                for r in range(padded + feed.lead):
                    addresses[r] = address + visited[r] * stride
            if across == size and width > 1:
                load_pairs(
                    panel, shift, slopes, to, kind, addresses, padded, width, feed.lead, 1 - in_turn
                )
            else:
                for j in range(width):
                    ahead = across if abs(across) > 64 else 64 + 4 * across
                    load_scattered(
                        panel, shift, slopes, to + j, kind, addresses, padded, j * across, ahead
                    )

    return helper(read)


_read, collapse = make_reader(False), make_reader(True)


@helper
def pack(feed: Feed, top: int, rows: int) -> int:
    """Fill the panel with `rows` rows from position `top`. Return their padded count."""
    panel, visited, order = feed.panel, feed.visited, feed.order
    padded = (rows + ROW_STEP - 1) // ROW_STEP * ROW_STEP
    if len(order):
        for r in range(padded + feed.lead):
            visited[r] = order[np.uint64(min(top + r, len(order) - 1))]
    else:  # whole blocks of plain rows need only the first
        for r in range(padded + feed.lead if len(feed.codes) or rows < padded else 1):
            visited[r] = top + r
    for r in range(rows, padded):
        visited[r] = visited[0]
    for r in range(padded):
        panel[0, r] = 1.0
    _read(feed, feed.arrays, feed.shift, feed.shift, rows)
    for r in range(rows, padded):
        for j in range(len(panel)):
            panel[j, r] = 0.0
    weights, products = panel[feed.weights], feed.products
    for k in range(len(products)):
        term, left, right = panel[products[k, 0]], panel[products[k, 1]], panel[products[k, 2]]
        for r in range(padded):  # a row of no weight must not overflow
            term[r] = (left[r] if weights[r] else 0.0) * right[r]
    return padded
