"""Packing: a block of the user's rows becomes a cache-sized panel of float64 terms.

`panel[0]` is ones. Then come the shifted features, their products, the shifted targets, zeros up
to a whole strip, the values of any interactions, and last the weights. Every other kernel reads the
panel and the codes, and nothing else, unless it multiplies sparse features without packing them.
"""

from typing import NamedTuple

from fastlin.kernels.jit import (
    IndexTable,
    OutCodeTable,
    OutIndexTable,
    OutIndices,
    OutMatrix,
    OutVector,
    Vector,
    inline,
)
from fastlin.kernels.packing.loads import ALONG, LEAD, LISTED, PAIRS, RUN, STREAMS, Job
from fastlin.kernels.packing.sparse import Unpacked, pack_rows
from fastlin.kernels.simd import address_of, invoke, prefetch
from fastlin.kernels.tiles import ROW_STEP
from fastlin.kernels.tuning import PREFETCHED_ROW_BYTES

SPARE = LEAD + ROW_STEP  # listed rows past a block, that those prefetches may look up
LINE = 64
PAGE = 4096


class Strided(NamedTuple):
    """A row of `PackArgs.arrays`: where one of the user's arrays lies. Distances are in bytes."""

    address: int
    row_stride: int
    column_stride: int
    n_columns: int
    item_size: int
    term: int  # the row of the panel that its first column goes to
    loader: int  # the address of the function that reads its dtype


class Multiplication(NamedTuple):
    """A row of `PackArgs.products`: a term, and the two that it is the product of."""

    term: int
    left: int
    right: int


class Placed(NamedTuple):
    """A row of `PackArgs.factors`."""

    first_term: int
    values: int  # the panel's row of what each row's term equals: the ones, unless it interacts


class PackArgs(NamedTuple):
    """Where a chunk's values lie, how to turn them into terms, and one thread's room to do so."""

    arrays: OutIndexTable
    order: OutIndices  # the rows to visit, or empty for all of them in turn
    codes: OutCodeTable  # each row's level in each factor, or `ABSENT`
    factors: OutIndexTable
    unpacked: Unpacked
    n_sparse: int  # features to pack from its rows, which are then not to be multiplied
    shift: OutVector
    products: OutIndexTable
    n_dense: int  # ones, features and products
    n_packed: int  # those and the targets
    weights: int  # the panel's row of weights, which is that of the ones if there are none
    is_masked: bool  # whether the weights are a mask, whose zeros may hide NaN
    block: int  # rows in a panel
    panel: OutMatrix
    visited: OutIndices  # each panel row's row in the chunk. Plain blocks fill only the first
    offsets: OutIndices  # scratch


@inline
def pack(args: PackArgs, top: int, rows: int) -> int:
    """Fill the panel with `rows` rows from position `top`. Return their padded count."""
    panel = args.panel
    visited = args.visited
    padded = whole_steps(rows)
    n_listed = padded + SPARE
    if len(args.order):
        upcoming = args.order[top : top + n_listed]  # past its end, stale rows are only prefetched
        for r in range(len(upcoming)):
            visited[r] = upcoming[r]
    elif len(args.codes) or len(args.unpacked.rows.starts) or rows < padded:
        for r in range(n_listed):
            visited[r] = top + r
    else:
        visited[0] = top
    for r in range(rows, padded):
        visited[r] = visited[0]
    for r in range(padded):
        panel[0, r] = 1.0
    if args.n_sparse:
        starts, columns, values = args.unpacked.rows
        pack_rows(starts, columns, values, visited, args.shift, panel, rows, args.n_sparse)
    read(args, args.arrays, args.shift, args.shift, rows, False)
    for r in range(rows, padded):
        for j in range(len(panel)):
            panel[j, r] = 0.0
    weights = panel[args.weights]
    products = args.products
    for k in range(len(products)):
        product = Multiplication(term=products[k, 0], left=products[k, 1], right=products[k, 2])
        term = panel[product.term]
        left = panel[product.left]
        right = panel[product.right]
        for r in range(padded):  # a row of no weight must not overflow
            term[r] = (left[r] if weights[r] else 0.0) * right[r]
    return padded


@inline
def read(
    args: PackArgs, arrays: IndexTable, shift: Vector, slopes: Vector, rows: int, collapse: bool
) -> None:
    """Give each array to its loader, for the rows that `pack` is visiting."""
    padded = whole_steps(rows)
    pitch = args.panel.strides[0]
    listed = len(args.order) > 0 or rows < padded
    for k in range(len(arrays)):
        array = _strided(arrays, k)
        start = array.address
        if listed:
            for r in range(padded + SPARE):
                args.offsets[r] = args.visited[r] * array.row_stride
        else:
            start += args.visited[0] * array.row_stride
        way, ahead, pace, sweep = _route(array, padded, listed, collapse)
        job = Job(
            way=way,
            rows=padded,
            columns=array.n_columns,
            start=start,
            row_stride=array.row_stride,
            column_stride=array.column_stride,
            offsets=address_of(args.offsets),
            ahead=ahead,
            pace=pace,
            sweep=sweep,
            out=address_of(args.panel) + pitch * (1 if collapse else array.term),
            pitch=pitch,
            shift=address_of(shift) + 8 * array.term,
            slopes=address_of(slopes) + 8 * array.term,
        )
        invoke(array.loader, job)


@inline
def prefetch_listed(args: PackArgs, top: int, rows: int) -> None:
    """Start to fetch short listed rows from position `top` on, which the CPU cannot foresee."""
    upcoming = args.order[top : top + rows]
    for k in range(len(args.arrays)):
        array = _strided(args.arrays, k)
        row_bytes = array.n_columns * array.column_stride
        if row_bytes <= PREFETCHED_ROW_BYTES:
            for r in range(len(upcoming)):
                for line in range(0, row_bytes, LINE):
                    prefetch(array.address + upcoming[r] * array.row_stride + line)


@inline
def has_unpacked(args: PackArgs) -> bool:
    """Tell whether there are sparse features that the panel lacks."""
    return len(args.unpacked.rows.starts) > 0 and not args.n_sparse


@inline
def placed(args: PackArgs, factor: int) -> Placed:
    """Return where a factor's terms and values lie."""
    return Placed(first_term=args.factors[factor, 0], values=args.factors[factor, 1])


@inline
def whole_steps(rows: int) -> int:
    """Return a count of rows, padded to whole vectors."""
    return (rows + ROW_STEP - 1) // ROW_STEP * ROW_STEP


@inline
def _strided(arrays: IndexTable, k: int) -> Strided:
    row = arrays[k]
    return Strided(row[0], row[1], row[2], row[3], row[4], row[5], row[6])


@inline
def _route(array: Strided, rows: int, listed: bool, collapse: bool) -> tuple[int, int, int, int]:
    """Return the way to load a layout, and the `ahead`, `pace` and `sweep` of its prefetch."""
    down = array.row_stride
    across = array.column_stride
    width = array.n_columns
    way = LISTED if listed else 0
    if width == 1 or not 0 < across < down:  # by column
        if not listed and down == array.item_size:
            way = RUN
            side_by_side = width > 1 if collapse else 3 < width <= STREAMS
            if side_by_side:
                return RUN + ALONG, 64 * down, down, across
        # The next column, or further down a short or lone one.
        ahead = across if width > 1 and (listed or rows > 128) else 128 * down
        return way, ahead, down, across
    columns_in_step = 1
    if across == array.item_size and width % 2 == 0:
        way += PAIRS
        columns_in_step = 2
    if down <= LINE:  # the next block, a part with each column
        ahead = (LEAD if listed else rows) * down
        return way, ahead, down * columns_in_step // width, rows * down // width
    if listed:
        return way + ALONG, 8 * (LEAD if down < PAGE // 4 else ROW_STEP), 0, 0
    if down >= PAGE:  # the CPU follows rows of a page or more by itself
        return way + ALONG, 0, down, across
    # Later rows, as one run of memory.
    return way + ALONG, max(ROW_STEP * down, PAGE // 2), down, ROW_STEP * across
