"""Weighted means and variances, merged block by block with Chan's formula.

A table of statistics has a column for each term and three rows: total weight, mean, and the sum
of squared deviations.
"""

import math

import numpy as np

from fastlin.kernels.jit import Index, OutMatrix, OutVector, Vector, inline, kernel
from fastlin.kernels.packing.pack import PackArgs, pack
from fastlin.kernels.vectors import UNDERFLOW, dot, weighted_sums

# How many standard deviations a shift may lie from the mean. Powers magnify the distance.
SLACK, POLYNOMIAL_SLACK = 4.0, 0.5


@kernel
def choose_shift(
    shift: Vector,
    weight: float,
    mean: Vector,
    scatter: Vector,
    n_powered: int,
    strictness: float,
    out: OutVector,
) -> bool:
    """Write a shift near `shift + mean`, and tell if any of it had to move."""
    moved = False
    for j in range(len(shift)):
        deviation, out[j] = np.sqrt(max(scatter[j], 0.0) / weight), shift[j]
        if abs(mean[j]) * strictness > deviation * (POLYNOMIAL_SLACK if j < n_powered else SLACK):
            grid = math.ldexp(0.125, math.frexp(deviation)[1])
            out[j] += mean[j]
            if deviation > 1e-15 * abs(out[j]):
                out[j] = np.rint(out[j] / grid) * grid
            moved |= out[j] != shift[j]
    return moved


@kernel
def describe(args: PackArgs, first: int, last: int, stats: OutMatrix) -> None:
    """Merge the rows `first:last` into the statistics of every packed term."""
    for top in range(first, last, args.block):
        rows = min(args.block, last - top)
        pack(args, top, rows)
        absorb(args, rows, np.int64(0), stats)


@inline
def absorb(args: PackArgs, rows: int, start: Index, stats: OutMatrix) -> None:
    """Merge the panel's terms from `start` on into `stats`. A bad weight leaves NaN."""
    weights, heaviest, weight = args.panel[args.weights], 0, float(rows)
    if args.weights:
        weight = dot(weights, args.panel[0], rows)
        for r in range(rows):
            heaviest = r if weights[r] > weights[heaviest] else heaviest
            weight = np.nan if weights[r] < 0.0 else weight
    for j in range(args.n_packed - start):
        # Deviations from one of the values are exactly zero for a constant.
        values: OutVector = args.panel[start + j]
        first, second = weighted_sums(values, weights, values[heaviest], rows)
        if second == 0.0:
            for r in range(rows):
                second = UNDERFLOW if values[r] != values[heaviest] and weights[r] else second
        stats[2, j] += second
        if weight != 0.0:
            gap = values[heaviest] + first / weight - stats[1, j]
            share = weight / (stats[0, j] + weight)
            stats[2, j] += stats[0, j] * share * gap * gap - first * (first / weight)
            stats[1, j] += share * gap
            stats[0, j] += weight
