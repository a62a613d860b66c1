"""The product X'W(Xv - y), for several vectors at once, in one read of the rows."""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.jit import Index, OutMatrix, OutVector, inline, kernel
from fastlin.kernels.labels import ABSENT
from fastlin.kernels.packing.pack import PackArgs, has_unpacked, placed, read, whole_steps
from fastlin.kernels.predict import Collapse, combine, pack_collapsed
from fastlin.kernels.sparse_product import multiply_rows
from fastlin.kernels.tiles import DOT_HEIGHT, STRIP, dot_tile
from fastlin.kernels.vectors import weighted_sums


class Product(NamedTuple):
    """Some vectors, and the running sums of their products. Rows are padded to whole strips.

    The first vectors are models: one for each entry of `squares`, taking the targets in turn. The
    others have no `y` to subtract.
    """

    vectors: OutMatrix
    sums: OutMatrix  # X'W(Xv - y), for as many of the vectors as it has rows
    squares: OutVector  # each model's weighted squared residuals
    values: OutMatrix  # scratch, for Xv on one panel


@kernel
def normal_product(
    args: PackArgs,
    first: int,
    last: int,
    product: Product,
    features: Collapse,
    feature_sums: Collapse,
    scores: OutMatrix,
    start: int,
) -> None:
    """Add the rows `first:last` to the product.

    If `features` are collapsed, there is one vector, and `feature_sums` has the transposed loads
    and what they add to. Unless `scores` has no rows, it takes each model's `W(Xv - y)`, with a
    column for each row from `start` on.
    """
    for top in range(first, last, args.block):
        rows = min(args.block, last - top)
        pack_collapsed(args, top, rows, features)
        add_panel(args, np.int64(0), rows, product)
        if len(features.arrays):
            for r in range(whole_steps(rows)):
                args.panel[1, r] = product.values[0, r]
            read(args, feature_sums.arrays, feature_sums.shift, feature_sums.slopes, rows, True)
        for v in range(len(scores)):
            out = scores[v, top - start :]
            for r in range(rows):
                out[r] = product.values[v, r]


@inline
def add_panel(args: PackArgs, top: Index, rows: int, product: Product) -> None:
    """Add the packed rows from `top` on, and spoil their targets. A bad weight leaves NaN."""
    panel = args.panel
    values = product.values
    sums = product.sums
    weights = panel[args.weights, top:]
    padded = whole_steps(rows)
    combine(args, product.vectors, top, rows, values)
    for v in range(len(product.squares)):
        residual = values[v]
        target = panel[args.n_dense + v % (args.n_packed - args.n_dense), top:]
        for r in range(rows):
            residual[r] -= target[r]
    if has_unpacked(args):
        for v in range(len(product.vectors)):
            own_sums = sums[v] if v < len(sums) else values[v, :0]
            multiply_rows(args, top, product.vectors[v], values[v, :rows], own_sums)
    for v in range(len(product.squares)):
        product.squares[v] += weighted_sums(values[v], weights, 0.0, rows)[1]
    if args.weights:
        flag_negative(weights, rows, product)
        for v in range(len(sums)):
            for r in range(rows):
                values[v, r] *= weights[r]
    for v in range(len(sums)):
        values[v, rows:padded] = 0.0
    for j in range(args.n_dense, min(args.n_packed, args.n_dense + STRIP - 1)):
        panel[j, top : top + rows] = 0.0  # the last strip reaches into the targets
    height = 2 if len(sums) % DOT_HEIGHT == 1 else DOT_HEIGHT  # which leaves no tile of height 1
    for j in range(0, args.n_dense, STRIP):
        for v in range(0, len(sums), height):
            dot_tile(values, panel, sums, v, j, min(height, len(sums) - v), top, padded)
    for f in range(len(args.codes)):
        factor = placed(args, f)
        for r in range(rows):
            code = args.codes[f, np.uint64(args.visited[top + r])]
            if code != ABSENT:
                term = np.uint64(factor.first_term + code)
                for v in range(len(sums)):
                    sums[v, term] += values[v, r] * panel[factor.values, top + r]


@inline
def flag_negative(weights: OutVector, rows: int, product: Product) -> None:
    """Leave NaN for the caller to find, if a weight is negative."""
    for r in range(rows):
        if weights[r] < 0.0:
            product.squares[:] = np.nan
