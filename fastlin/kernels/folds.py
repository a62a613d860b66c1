"""Random folds that depend on nothing but a seed and each row's position."""

import numpy as np

from fastlin.kernels.hashing import mix
from fastlin.kernels.jit import OutIndexTable, kernel


@kernel
def deal(seed: int, start: int, rows: OutIndexTable, first: int, last: int) -> None:
    """Deal each run of `k` consecutive rows to the `k` folds, in a random order of its own.

    Rows are counted from position `start`, and runs from the one that holds it. For the runs
    `first:last`, `rows[f, h]` becomes the row of run `h` that fold `f` gets.
    """
    k = len(rows)
    half = np.uint64(32)
    for h in range(first, last):
        for f in range(k):  # Fisher-Yates, inside out
            position = (start // k + h) * k + f
            other = (mix(np.uint64(seed + position)) >> half) * np.uint64(f + 1) >> half
            rows[f, h] = rows[other, h]
            rows[other, h] = position - start
