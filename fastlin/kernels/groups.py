"""Sums of the terms within groups of rows, for clustered errors."""

import numpy as np

from fastlin.kernels.jit import Indices, OutMatrix, kernel
from fastlin.kernels.packing.pack import Feed, pack


@kernel
def sum_by_group(feed: Feed, first: int, last: int, groups: Indices, table: OutMatrix) -> None:
    """Add each row's terms, times its weight, to its group's row of `table`."""
    panel = feed.panel
    for top in range(first, last, feed.block):
        rows = min(feed.block, last - top)
        pack(feed, top, rows)
        for r in range(rows):
            at = np.uint64(feed.visited[r] if len(feed.order) else top + r)
            sums, weight = table[np.uint64(groups[at])], panel[feed.weights, r]
            for j in range(feed.n_dense):
                sums[j] += weight * panel[j, r]
            for c in range(len(feed.codes)):
                sums[np.uint64(feed.codes[c, at])] += weight
