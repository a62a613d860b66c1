"""Stochastic gradient descent: `w -= rate * g_B`, for the gradient of each batch `B`.

The vectors are the models, and then the models as the epoch began, whose errors alone are wanted.
"""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.descent.workspace import (
    PENDING,
    Workspace,
    end_batch,
    fill_batch,
    is_full,
)
from fastlin.kernels.jit import OutIndexTable, OutVector, kernel, noinline
from fastlin.kernels.normal_product import flag_negative
from fastlin.kernels.packing.pack import PackArgs, pack, read
from fastlin.kernels.vectors import dot, weighted_sums


class Loads(NamedTuple):
    """The features, for the loads that sum them as they read."""

    of_model: OutIndexTable
    of_first_model: OutIndexTable  # empty if that has no slopes
    transposed: OutIndexTable
    shift: OutVector


@kernel
def sgd(args: PackArgs, first: int, last: int, work: Workspace, rate: float) -> None:
    """Take a step for each full batch of the rows `first:last`. With no rows, end the batch."""
    for start in range(first, last, args.block):
        rows = min(args.block, last - start)
        pack(args, start, rows)
        top = np.int64(0)
        while top < rows:
            top += fill_batch(args, start, top, rows, work)
            if is_full(work):
                _step(work, rate)
    if first == last and work.counts[PENDING]:
        _step(work, rate)


@kernel
def collapsed_sgd(
    args: PackArgs, first: int, last: int, work: Workspace, rate: float, loads: Loads
) -> None:
    """Do the same for one linear model, on rows that are read where they lie, with no panel."""
    product = work.product
    residuals = args.panel[1]
    weights = args.panel[args.weights]
    top = first
    while top < last:
        rows = min(work.batch_size - int(work.counts[PENDING]), args.block, last - top)
        padded = pack(args, top, rows)
        for v in range(1, -1, -1):  # the model comes last, and leaves its residuals
            for r in range(padded):
                residuals[r] = product.vectors[v, 0] - args.panel[2, r]
            arrays = loads.of_first_model if v else loads.of_model
            read(args, arrays, loads.shift, product.vectors[v], rows, True)
            product.squares[v] += weighted_sums(residuals, weights, 0.0, rows)[1]
        flag_negative(weights, rows, product)
        product.sums[0, 0] += dot(residuals, weights, rows)
        for r in range(padded):
            residuals[r] *= weights[r]
        read(args, loads.transposed, loads.shift, product.sums[0], rows, True)
        top += rows
        work.counts[PENDING] += rows
        if is_full(work):
            _step(work, rate)


@noinline
def _step(work: Workspace, rate: float) -> None:
    scale = end_batch(work)
    for k in range(len(work.product.sums)):
        model = work.product.vectors[k]
        batch_sum = work.product.sums[k]
        for j in range(len(model)):
            gradient = batch_sum[j] * scale + work.penalty[j] * model[j]
            model[j] -= rate * work.inverse_variance[j] * gradient
            batch_sum[j] = 0.0
