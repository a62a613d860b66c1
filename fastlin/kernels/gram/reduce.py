"""From each thread's strips of sums to X'X, X'y and y'y."""

import numpy as np

from fastlin.kernels.jit import Floats, Index, OutStack, Stacks, kernel, noinline
from fastlin.kernels.linalg.double_double import add
from fastlin.kernels.tiles import STRIP
from fastlin.kernels.tuning import MIRRORED_ROWS


@kernel
def reduce_sums(
    sums: Stacks,
    n_dense: int,
    xtx: OutStack,
    xty: OutStack,
    yty: OutStack,
    n_shares: int,
    first: int,
    last: int,
) -> None:
    """Add every thread's strips to the totals, for the shares `first:last` of the dense terms."""
    for top in range(0, n_dense, MIRRORED_ROWS):
        if not first <= top // MIRRORED_ROWS % n_shares < last:
            continue
        bottom = min(top + MIRRORED_ROWS, n_dense)
        for j in range(top, bottom):
            _add_column(sums, j // STRIP, j, j, xtx[:, j, j:n_dense])
            _add_column(sums, j // STRIP, j, n_dense, xty[:, :, j])
        for i in range(top, n_dense):
            row = np.uint64(i)
            for column in range(np.uint64(top), np.uint64(min(bottom, i))):
                xtx[0, row, column] = xtx[0, column, row]
                xtx[1, row, column] = xtx[1, column, row]
    if first == 0:
        targets_strip = (n_dense + STRIP - 1) // STRIP
        for k in range(yty.shape[1]):
            j = n_dense + k
            _add_column(sums, min(j // STRIP, targets_strip), j, j, yty[:, k])


@noinline
def _add_column(sums: Stacks, strip: Index, j: Index, start: Index, out: Floats) -> None:
    """Add the products of packed term `j` and terms from `start` on to high and low parts."""
    lane = np.uint64(j % STRIP)
    for thread in range(len(sums)):
        rows = sums[thread, strip, start:]
        for i in range(np.uint64(out.shape[1])):
            product = rows[i, lane], rows[i, lane + np.uint64(STRIP)]
            out[0, i], out[1, i] = add((out[0, i], out[1, i]), product)
