"""Random folds that depend on nothing but a seed and each row's position."""

from fastlin.kernels.hashing import below
from fastlin.kernels.jit import OutIndexTable, kernel


@kernel
def deal(seed: int, start: int, rows: OutIndexTable, first: int, last: int) -> None:
    """Deal each run of `k` consecutive rows to the `k` folds, in a random order of its own.

    Rows are counted from position `start`, and runs from the one that holds it. For the runs
    `first:last`, `rows[f, h]` becomes the row of run `h` that fold `f` gets.
    """
    k = len(rows)
    for h in range(first, last):
        for f in range(k):  # Fisher-Yates, inside out
            position = (start // k + h) * k + f
            other = below(seed + position, f + 1)
            rows[f, h] = rows[other, h]
            rows[other, h] = position - start
