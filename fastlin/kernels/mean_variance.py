"""Weighted means and variances, merged block by block with Chan's formula."""

import math

import numpy as np

from fastlin.kernels.jit import Index, OutMatrix, OutVector, Stack, Vector, inline, kernel
from fastlin.kernels.packing.pack import PackArgs, pack
from fastlin.kernels.vectors import UNDERFLOW, dot, weighted_sums

# The rows of a table of statistics, which has a column for each term.
WEIGHT, MEAN, M2 = range(3)
# How many standard deviations a shift may lie from the mean. Powers magnify the distance.
SLACK = 4.0
POLYNOMIAL_SLACK = 0.5


@kernel
def choose_shift(
    shift: Vector,
    weight: float,
    mean: Vector,
    m2: Vector,
    n_powered: int,
    strictness: float,
    out: OutVector,
) -> bool:
    """Write a shift near `shift + mean`, and tell if any of it had to move."""
    moved = False
    for j in range(len(shift)):
        deviation = np.sqrt(max(m2[j], 0.0) / weight)
        slack = POLYNOMIAL_SLACK if j < n_powered else SLACK
        out[j] = shift[j]
        if abs(mean[j]) * strictness > deviation * slack:
            grid = math.ldexp(0.125, math.frexp(deviation)[1])
            out[j] += mean[j]
            if deviation > 1e-15 * abs(out[j]):
                out[j] = np.rint(out[j] / grid) * grid
            moved |= out[j] != shift[j]
    return moved


@kernel
def from_sums(xtx: Stack, xty: Stack, yty: Stack, out: OutMatrix) -> None:
    """Write the means, and below them the sums of squared deviations, of features and targets."""
    n_features = out.shape[1] - yty.shape[1]
    weight = xtx[0, 0, 0] if xtx[0, 0, 0] else 1.0
    for j in range(out.shape[1]):
        if j < n_features:
            total = xtx[0, 0, 1 + j]
            squares = xtx[0, 1 + j, 1 + j]
        else:
            total = xty[0, j - n_features, 0]
            squares = yty[0, j - n_features, 0]
        out[0, j] = total / weight
        out[1, j] = squares - out[0, j] * total


@kernel
def mean_variance(args: PackArgs, first: int, last: int, stats: OutMatrix) -> None:
    """Merge the rows `first:last` into the statistics of every packed term."""
    for top in range(first, last, args.block):
        rows = min(args.block, last - top)
        pack(args, top, rows)
        merge_panel(args, rows, np.int64(0), stats)


@inline
def merge_panel(args: PackArgs, rows: int, start: Index, stats: OutMatrix) -> None:
    """Merge the panel's terms from `start` on into `stats`. A bad weight leaves NaN."""
    weights = args.panel[args.weights]
    weight = float(rows)
    heaviest = 0
    if args.weights:
        weight = dot(weights, args.panel[0], rows)
        for r in range(rows):
            heaviest = r if weights[r] > weights[heaviest] else heaviest
            weight = np.nan if weights[r] < 0.0 else weight
    for j in range(args.n_packed - start):
        # Deviations from one of the values are exactly zero for a constant.
        values: OutVector = args.panel[start + j]
        pivot = values[heaviest]
        total, squares = weighted_sums(values, weights, pivot, rows)
        if squares == 0.0:
            for r in range(rows):
                squares = UNDERFLOW if values[r] != pivot and weights[r] else squares
        stats[M2, j] += squares
        if weight != 0.0:
            gap = pivot + total / weight - stats[MEAN, j]
            share = weight / (stats[WEIGHT, j] + weight)
            stats[M2, j] += stats[WEIGHT, j] * share * gap * gap - total * (total / weight)
            stats[MEAN, j] += share * gap
            stats[WEIGHT, j] += weight
