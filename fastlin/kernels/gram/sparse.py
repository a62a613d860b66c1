"""The Gram kernel for sparse rows: each pair of a row's entries, added in double-double.

Row by row, the pairs would fall all over the sums, and miss the cache. So the entries of many rows
are listed, and then visited strip by strip, as in Gustavson's product of sparse matrices.
"""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.jit import OutCodes, OutMatrix, OutStack, OutVector, inline, kernel, noinline
from fastlin.kernels.linalg.double_double import add
from fastlin.kernels.packing.pack import LINE, PackArgs, pack
from fastlin.kernels.simd import address_of, prefetch
from fastlin.kernels.tiles import STRIP
from fastlin.kernels.vectors import UNDERFLOW, fma

END = -1  # the term that follows a row's last
LEAD = 12  # entries whose rows are on their way from memory


class Entries(NamedTuple):
    """Room for the entries of many rows: each row's terms in order, its targets, and `END`."""

    terms: OutCodes
    values: OutVector
    by_strip: OutCodes  # their positions
    strip_ends: OutCodes


@kernel
def accumulate_pairs(
    args: PackArgs,
    first: int,
    last: int,
    n_dense: int,
    share: int,
    n_shares: int,
    entries: Entries,
    sums: OutStack,
) -> int:
    """Add the rows `first:last` to one share of the strips, and count those of positive weight.

    The sparse terms are left unshifted.
    """
    longest_row = n_dense + args.n_packed
    count = 0
    n_listed = np.int64(0)
    for top in range(first, last, args.block):
        n_rows = min(args.block, last - top)
        pack(args, top, n_rows)
        for r in range(n_rows):
            weight = args.panel[args.weights, r]
            count += weight > 0.0
            n_listed = _list_row(args, r, np.sqrt(weight), n_dense, entries, n_listed)
            if n_listed + longest_row > len(entries.terms) or top + r + 1 == last:
                _add_listed(entries, n_listed, n_dense, share, n_shares, sums)
                n_listed = np.int64(0)
    return count


@inline
def _list_row(
    args: PackArgs, r: int, root: float, n_dense: int, entries: Entries, start: np.int64
) -> np.int64:
    """List a packed row from `start` on, times the root of its weight. Return where it ends."""
    features = args.unpacked
    rows = features.rows
    row = args.visited[r]
    terms = entries.terms[start:]
    values = entries.values[start:]
    terms[0] = 0
    values[0] = root
    n = np.uint64(1)
    for k in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
        n = _insert(terms, values, n, 1 + rows.columns[k], root * rows.values[k])
    for k in range(len(features.dense)):
        value = root * args.panel[features.dense[k, 1], r]
        n = _insert(terms, values, n, features.dense[k, 0], value)
    for k in range(args.n_packed - args.n_dense):
        n = _insert(terms, values, n, n_dense + k, root * args.panel[args.n_dense + k, r])
    terms[n] = END
    return start + np.int64(n) + 1


@inline
def _insert(terms: OutCodes, values: OutVector, n: np.uint64, term: int, value: float) -> np.uint64:
    """Put an entry among the first `n`, which begin with the ones. Return their new count."""
    one = np.uint64(1)
    place = n
    while terms[place - one] > term:
        terms[place] = terms[place - one]
        values[place] = values[place - one]
        place -= one
    terms[place] = term
    values[place] = value
    return n + one


@noinline
def _add_listed(
    entries: Entries, n_listed: np.int64, n_dense: int, share: int, n_shares: int, sums: OutStack
) -> None:
    _sort_by_strip(entries, n_listed)
    terms, values, by_strip, ends = entries
    for strip in range(share, len(ends) - 1, n_shares):
        cells = sums[min(strip, len(sums) - 1)]
        next_sums = address_of(cells) + n_shares * sums.strides[0] + strip * STRIP * LINE
        first = ends[strip]
        for k in range(first, ends[strip + 1]):
            upcoming = np.uint32(by_strip[np.uint64(k + LEAD)])
            prefetch(address_of(terms[upcoming:]))
            prefetch(address_of(values[upcoming:]))
            prefetch(address_of(values[upcoming:]) + LINE)
            prefetch(next_sums + min(k - first, len(cells) - strip * STRIP) * LINE)
            _add_pairs(terms, values, np.uint64(by_strip[np.uint64(k)]), n_dense, cells)


@inline
def _sort_by_strip(entries: Entries, n_listed: np.int64) -> None:
    """Sort by counting. The ends of rows come first, so strip `s` starts at `strip_ends[s]`."""
    terms, _, by_strip, ends = entries
    ends[:] = 0
    for term in terms[:n_listed]:
        ends[np.uint32(term + STRIP) // np.uint32(STRIP)] += 1
    start = 0
    for k in range(len(ends)):
        start, ends[k] = start + ends[k], start
    for position in range(n_listed):
        bucket = np.uint32(terms[np.uint64(position)] + STRIP) // np.uint32(STRIP)
        by_strip[np.uint32(ends[bucket])] = position
        ends[bucket] += 1


@inline
def _add_pairs(
    terms: OutCodes, values: OutVector, position: np.uint64, n_dense: int, cells: OutMatrix
) -> None:
    """Add an entry's products with itself and the rest of its row. A target meets only itself."""
    term = terms[position]
    value = values[position]
    high = np.uint64(term) % np.uint64(STRIP)
    low = high + np.uint64(STRIP)
    is_target = term >= n_dense
    if value * value == 0.0 and value != 0.0:
        cells[term, high] += UNDERFLOW
    while term != END:
        i = np.uint32(term)
        product = value * values[position]
        error = fma(value, values[position], -product)
        cells[i, high], cells[i, low] = add((cells[i, high], cells[i, low]), (product, error))
        if is_target:
            break
        position += np.uint64(1)
        term = terms[position]
