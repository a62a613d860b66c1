"""Stochastic gradient descent: `w -= rate * g_B`, for the gradient of each batch `B`.

The vectors are the models, and then the models as the epoch began, whose errors alone are wanted.
"""

import numpy as np

from fastlin.kernels.descent.workspace import (
    PENDING,
    Workspace,
    end_batch,
    fill_batch,
    is_full,
)
from fastlin.kernels.jit import kernel, noinline
from fastlin.kernels.packing.pack import PackArgs, pack


@kernel
def sgd(args: PackArgs, first: int, last: int, work: Workspace, rate: float) -> None:
    """Take a step for each full batch of the rows `first:last`. With no rows, end the batch."""
    for start in range(first, last, args.block):
        rows = min(args.block, last - start)
        pack(args, start, rows)
        top = np.int64(0)
        while top < rows:
            top += fill_batch(args, top, rows, work)
            if is_full(work):
                _step(work, rate)
    if first == last and work.counts[PENDING]:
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
