"""Turning a counter or a key into bits that look random."""

import numpy as np

from fastlin.kernels.jit import inline


@inline
def mix(counter: np.uint64) -> np.uint64:
    """Return the output of SplitMix64 (Steele, Lea and Flood) for a counter."""
    z = counter * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def below(key: int, bound: int) -> np.uint64:
    """Return a number from 0 up to a bound that looks random, and depends only on the key."""
    half = np.uint64(32)
    return (mix(np.uint64(key)) >> half) * np.uint64(bound) >> half
