"""Packing: a block of the user's rows becomes a cache-sized panel of float64 terms.

`panel[0]` is ones. Then come the shifted features, their products, the shifted targets, zeros up
to a whole strip, and last the weights. Every other kernel reads the panel and nothing else.
"""

from typing import NamedTuple

from fastlin.kernels.jit import (
    IndexTable,
    OutIndexTable,
    OutIndices,
    OutMatrix,
    OutVector,
    Vector,
    inline,
)
from fastlin.kernels.packing.loads import ALONG, LISTED, PAIRS, RUN, STREAMS, Job
from fastlin.kernels.simd import address_of, invoke
from fastlin.kernels.tiles import ROW_STEP

LEAD = 32  # listed rows are prefetched up to this many ahead
SPARE = LEAD + ROW_STEP  # listed rows past a block, that those prefetches may look up
LINE, PAGE = 64, 4096


class PackArgs(NamedTuple):
    """Where a chunk's values lie, how to turn them into terms, and one thread's room to do so."""

    arrays: OutIndexTable  # address, row and column strides, width, item size, place, loader
    order: OutIndices  # the rows to visit, or empty for all of them in turn
    codes: OutIndexTable  # for each categorical column and row, the term that is 1
    shift: OutVector
    products: OutIndexTable  # term, and the two terms that it is the product of
    n_dense: int  # ones, features and products
    n_packed: int  # those and the targets
    weights: int  # the place of the weights, which is that of the ones if there are none
    block: int  # rows in a panel
    panel: OutMatrix
    visited: OutIndices  # each panel row's row in the chunk. Plain blocks fill only the first
    offsets: OutIndices  # scratch


@inline
def pack(args: PackArgs, top: int, rows: int) -> int:
    """Fill the panel with `rows` rows from position `top`. Return their padded count."""
    panel, visited, order, padded = args.panel, args.visited, args.order, whole_steps(rows)
    n_listed = padded + SPARE
    if len(order):
        upcoming = order[top : top + n_listed]  # past its end, stale rows are only prefetched
        for r in range(len(upcoming)):
            visited[r] = upcoming[r]
    else:
        for r in range(n_listed if len(args.codes) or rows < padded else 1):
            visited[r] = top + r
    for r in range(rows, padded):
        visited[r] = visited[0]
    for r in range(padded):
        panel[0, r] = 1.0
    read(args, args.arrays, args.shift, args.shift, rows, False)
    for r in range(rows, padded):
        for j in range(len(panel)):
            panel[j, r] = 0.0
    weights, products = panel[args.weights], args.products
    for k in range(len(products)):
        term, left, right = panel[products[k, 0]], panel[products[k, 1]], panel[products[k, 2]]
        for r in range(padded):  # a row of no weight must not overflow
            term[r] = (left[r] if weights[r] else 0.0) * right[r]
    return padded


@inline
def read(
    args: PackArgs, arrays: IndexTable, shift: Vector, slopes: Vector, rows: int, collapse: bool
) -> None:
    """Give each array to its loader, for the rows that `pack` is visiting."""
    padded, pitch = whole_steps(rows), args.panel.strides[0]
    listed = len(args.order) > 0 or rows < padded
    for a in range(len(arrays)):
        start, stride, across, width = arrays[a, 0], arrays[a, 1], arrays[a, 2], arrays[a, 3]
        size, place, loader = arrays[a, 4], arrays[a, 5], arrays[a, 6]
        if listed:
            for r in range(padded + SPARE):
                args.offsets[r] = args.visited[r] * stride
        else:
            start += args.visited[0] * stride
        way, ahead, pace, sweep = _route(stride, across, width, size, padded, listed, collapse)
        job = Job(
            way=way,
            rows=padded,
            columns=width,
            start=start,
            stride=stride,
            across=across,
            offsets=address_of(args.offsets),
            ahead=ahead,
            pace=pace,
            sweep=sweep,
            out=address_of(args.panel) + pitch * (1 if collapse else place),
            pitch=pitch,
            shift=address_of(shift) + 8 * place,
            slopes=address_of(slopes) + 8 * place,
        )
        invoke(loader, job)


@inline
def whole_steps(rows: int) -> int:
    """Return a count of rows, padded to whole vectors."""
    return (rows + ROW_STEP - 1) // ROW_STEP * ROW_STEP


@inline
def _route(
    stride: int, across: int, width: int, size: int, rows: int, listed: bool, collapse: bool
) -> tuple[int, int, int, int]:
    """Return the way to load a layout, and the `ahead`, `pace` and `sweep` of its prefetch."""
    if width == 1 or not 0 < across < stride:  # by column
        way = LISTED if listed else RUN if stride == size else 0
        if way == RUN and (width > 1 if collapse else 3 < width <= STREAMS):
            return RUN + ALONG, 64 * stride, stride, across
        # The next column, or further down a short or lone one.
        ahead = across if width > 1 and (listed or rows > 128) else 128 * stride
        return way, ahead, stride, across
    pairs = across == size and width % 2 == 0
    way = LISTED * listed + PAIRS * pairs
    if stride <= LINE:  # the next block, a part with each column
        pace = stride * (1 + pairs) // width
        return way, (LEAD if listed else rows) * stride, pace, rows * stride // width
    if listed:
        return way + ALONG, 8 * (LEAD if stride < PAGE // 4 else ROW_STEP), 0, 0
    # Later rows, as one run of memory. The CPU follows rows of a page or more by itself.
    ahead = max(ROW_STEP * stride, PAGE // 2) if stride < PAGE else 0
    return way + ALONG, ahead, stride, ROW_STEP * across if ahead else across
