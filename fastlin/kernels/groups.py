"""Sums of the terms within groups of rows, for clustered errors."""

import numpy as np

from fastlin.kernels.jit import Indices, OutMatrix, kernel
from fastlin.kernels.packing.pack import PackArgs, pack


@kernel
def sum_by_group(args: PackArgs, first: int, last: int, groups: Indices, table: OutMatrix) -> None:
    """Add each row's terms, times its weight, to its group's row of `table`."""
    panel = args.panel
    for top in range(first, last, args.block):
        rows = min(args.block, last - top)
        pack(args, top, rows)
        for r in range(rows):
            at = np.uint64(args.visited[r] if len(args.order) else top + r)
            sums = table[np.uint64(groups[at])]
            weight = panel[args.weights, r]
            for j in range(args.n_dense):
                sums[j] += weight * panel[j, r]
            for c in range(len(args.codes)):
                sums[np.uint64(args.codes[c, at])] += weight
