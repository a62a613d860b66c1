"""The indicators' rows of the Gram matrix, in double-double, at a cost that ignores their number.

A thread's tables are compact, so that they stay in cache. `dense[level, term]` is a level's product
with a packed term. `pairs[level - n_first, other]` is the weight that it shares with a level of an
earlier column, where the first column has `n_first` levels. The last axis is high and low parts.
"""

import numpy as np

from fastlin.kernels.jit import Index, OutStack, Stack, inline, kernel
from fastlin.kernels.linalg.double_double import Pair, add, add_at, multiply
from fastlin.kernels.packing.pack import PackArgs


@inline
def scatter_add(args: PackArgs, rows: int, dense: OutStack, pairs: OutStack) -> None:
    """Add the packed rows, scaled by the roots of their weights, to their levels."""
    panel = args.panel
    codes = args.codes
    n_first = len(dense) - len(pairs)
    for r in range(rows):
        if not panel[0, r]:
            continue
        at = np.uint64(args.visited[r])
        root = panel[0, r], 0.0
        for c in range(len(codes)):
            level = codes[c, at] - args.n_dense
            for j in range(args.n_packed):
                _add(dense, level, j, multiply(root, (panel[j, r], 0.0)))
            for earlier in range(c):
                other = codes[earlier, at] - args.n_dense
                _add(pairs, level - n_first, other, multiply(root, root))


@kernel
def reduce_levels(dense: Stack, pairs: Stack, n_dense: int, xtx: OutStack, xty: OutStack) -> None:
    """Add a thread's tables to both triangles of `xtx`, and to `xty`."""
    n_levels, n_packed, _ = dense.shape
    for level in range(n_levels):
        term = n_dense + level
        _add_both(xtx, term, term, (dense[level, 0, 0], dense[level, 0, 1]))
        for j in range(n_dense):
            _add_both(xtx, term, j, (dense[level, j, 0], dense[level, j, 1]))
        for j in range(n_dense, n_packed):
            add_at(xty, j - n_dense, term, (dense[level, j, 0], dense[level, j, 1]))
    for k in range(len(pairs)):
        term = n_dense + n_levels - len(pairs) + k
        for other in range(pairs.shape[1]):
            if pairs[k, other, 0]:
                _add_both(xtx, term, n_dense + other, (pairs[k, other, 0], pairs[k, other, 1]))


@inline
def _add(table: OutStack, row: Index, column: Index, value: Pair) -> None:
    i = np.uint64(row)
    j = np.uint64(column)
    table[i, j, 0], table[i, j, 1] = add((table[i, j, 0], table[i, j, 1]), value)


@inline
def _add_both(gram: OutStack, i: int, j: int, value: Pair) -> None:
    add_at(gram, i, j, value)
    gram[0, j, i], gram[1, j, i] = gram[0, i, j], gram[1, i, j]
