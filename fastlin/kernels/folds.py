"""Random folds that depend on nothing but a seed and each row's position."""

import numpy as np

from fastlin.kernels.jit import OutIndexTable, helper, kernel


@kernel
def deal(seed: int, first_hand: int, positions: OutIndexTable) -> None:
    """Deal each run of `k` consecutive rows to the `k` folds, in a random order of its own.

    `positions[f, h]` becomes the row of the run `first_hand + h` that fold `f` gets.
    """
    k = len(positions)
    for h in range(positions.shape[1]):
        for f in range(k):  # Fisher-Yates, inside out
            position = (first_hand + h) * k + f
            other = (_mix(np.uint64(seed) + np.uint64(position)) >> np.uint64(32)) * np.uint64(
                f + 1
            ) >> np.uint64(32)
            positions[f, h] = positions[other, h]
            positions[other, h] = position


@helper
def _mix(counter: np.uint64) -> np.uint64:
    """Return the output of SplitMix64 (Steele, Lea and Flood) for a counter."""
    z = counter * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))
