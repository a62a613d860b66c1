"""From each thread's strips of sums to one symmetric matrix."""

import numpy as np

from fastlin.kernels.jit import Index, OutStack, Stack, Stacks, kernel, noinline
from fastlin.kernels.linalg.double_double import add
from fastlin.kernels.tiles import STRIP

BAND = 16  # rows that are mirrored together, so that each write fills whole cache lines


@kernel
def reduce_sums(
    sums: Stacks,
    base: Stack,
    n_dense: int,
    n_packed: int,
    gram: OutStack,
    n_shares: int,
    first: int,
    last: int,
) -> None:
    """Write `base` plus all the strips into zeros, for the shares `first:last` of the rows.

    `base` may be empty. In both matrices, the indicators lie before the targets.
    """
    gap = gram.shape[1] - n_packed
    for top in range(0, n_packed, BAND):
        if first <= top // BAND % n_shares < last:
            bottom = min(top + BAND, n_packed)
            for j in range(top, bottom):
                if j < n_dense:
                    _fill_row(sums, base, gram, j, j, n_dense, j, np.int64(0))
                    _fill_row(sums, base, gram, j, n_dense, n_packed, j, gap)
                else:  # a target meets only itself
                    _fill_row(sums, base, gram, j, j, j + 1, j + gap, gap)
            for i in range(top, n_packed):
                row = np.uint64(i if i < n_dense else i + gap)
                for k in range(np.uint64(top), np.uint64(min(bottom, i, n_dense))):
                    gram[0, row, k], gram[1, row, k] = gram[0, k, row], gram[1, k, row]


@noinline
def _fill_row(
    sums: Stacks, base: Stack, gram: OutStack, j: int, start: int, stop: int, row: int, skip: Index
) -> None:
    """Write packed term `j` times the terms `start:stop`, to a row whose columns are `skip` on."""
    high, low, lane = gram[0, row, skip:], gram[1, row, skip:], np.uint64(j % STRIP)
    for i in range(np.uint64(start), np.uint64(stop if len(base) else 0)):
        high[i], low[i] = base[0, row, skip:][i], base[1, row, skip:][i]
    for part in range(len(sums)):
        strip = sums[part, j // STRIP]
        for i in range(np.uint64(start), np.uint64(stop)):
            value = strip[i, lane], strip[i, lane + np.uint64(STRIP)]
            high[i], low[i] = add((high[i], low[i]), value)
