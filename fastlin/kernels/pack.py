"""Packing: a block of the user's rows becomes a cache-sized panel of float64 terms.

`panel[0]` is ones. Then come the shifted features, their products, the shifted targets, zeros up
to a whole strip, and last the weights. Every other kernel reads the panel and nothing else.
"""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.jit import OutIndexTable, OutIndices, OutMatrix, OutVector, helper
from fastlin.kernels.loads import DTYPES, load_pairs, load_run, load_scattered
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
    index: OutIndices  # the chunk's row at each place in the panel
    addresses: OutIndices  # and where it starts in memory


@helper
def pack(feed: Feed, top: int, rows: int) -> int:
    """Fill the panel with `rows` rows from position `top`. Return their padded count."""
    panel, shift, index, order = feed.panel, feed.shift, feed.index, feed.order
    padded = (rows + ROW_STEP - 1) // ROW_STEP * ROW_STEP
    if len(order):
        for r in range(padded + feed.lead):
            index[r] = order[np.uint64(min(top + r, len(order) - 1))]
    else:
        for r in range(padded + feed.lead):
            index[r] = top + r
    for r in range(rows, padded):
        index[r] = index[0]
    for r in range(padded):
        panel[0, r] = 1.0

    for a in range(len(feed.arrays)):
        array = feed.arrays[a]
        address, stride, across, width, kind, to = (
            array[0],
            array[1],
            array[2],
            array[3],
            array[4],
            array[5],
        )
        size = _ITEM_SIZES[kind]
        if across == size and width > 1:
            for r in range(padded + feed.lead):
                feed.addresses[r] = address + index[r] * stride
            load_pairs(panel, shift, to, kind, feed.addresses, padded, width, feed.lead)
            continue
        for j in range(width):
            column = address + j * across
            if stride == size and rows == padded and not len(order):
                load_run(panel, shift, to + j, kind, column + top * size, rows, feed.lead * size)
            else:
                load_scattered(panel, shift, to + j, kind, column, stride, index, padded)

    for r in range(rows, padded):
        for j in range(len(panel)):
            panel[j, r] = 0.0
    weights = panel[feed.weights]
    for k in range(len(feed.products)):
        term, left, right = (
            panel[feed.products[k, 0]],
            panel[feed.products[k, 1]],
            panel[feed.products[k, 2]],
        )
        for r in range(padded):  # a row of no weight must not overflow
            term[r] = (left[r] if weights[r] else 0.0) * right[r]
    return padded
