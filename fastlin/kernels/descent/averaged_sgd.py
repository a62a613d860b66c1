"""Averaged SGD, whose step size comes from a power iteration for the largest curvature.

The vectors are the latest iterates, and then the power iteration's probe.
"""

import numpy as np

from fastlin.kernels.descent.workspace import (
    PENDING,
    STEPS,
    Workspace,
    clear,
    curvature_along,
    end_batch,
    fill_batch,
    is_full,
    precondition,
)
from fastlin.kernels.jit import OutMatrix, OutVector, kernel, noinline
from fastlin.kernels.packing.pack import PackArgs, pack
from fastlin.kernels.vectors import axpy

CURVATURE_MEMORY = 100.0  # steps that its running mean covers
PROBE_DAMPING = 0.1  # against the noise of one batch
DECAY_STEPS = 1000.0  # after which the step size falls with the root of their number


@kernel
def averaged_sgd(
    args: PackArgs, first: int, last: int, work: Workspace, average: OutMatrix, curvature: OutVector
) -> None:
    """Take a step for each full batch of the rows `first:last`. With no rows, end the batch."""
    for start in range(first, last, args.block):
        rows = min(args.block, last - start)
        pack(args, start, rows)
        top = np.int64(0)
        while top < rows:
            top += fill_batch(args, start, top, rows, work)
            if is_full(work):
                _step(work, average, curvature)
    if first == last and work.counts[PENDING]:
        _step(work, average, curvature)


@noinline
def _step(work: Workspace, average: OutMatrix, mean_curvature: OutVector) -> None:
    """Take a step. Its size comes from the features alone, so that it has no bias."""
    scale = end_batch(work)
    steps = work.counts[STEPS]
    product = work.product
    n_targets = len(average)
    n = len(work.step)
    probe = product.vectors[n_targets]
    probe_sum = product.sums[n_targets]
    curvature = curvature_along(work, probe, probe_sum, scale)
    clear(probe_sum)
    mean_curvature[0] += (curvature - mean_curvature[0]) / min(steps, CURVATURE_MEMORY)
    usual = max(mean_curvature[0], 1.0)
    norm = 0.0
    for j in range(n):
        probe[j] += PROBE_DAMPING * work.step[j] / max(curvature, usual)
        if work.inverse_variance[j]:
            norm += probe[j] ** 2 / work.inverse_variance[j]
    if norm:
        for j in range(n):
            probe[j] *= norm**-0.5
    rate = 1.0 / max(curvature, usual * np.sqrt(1.0 + steps / DECAY_STEPS))
    for k in range(n_targets):
        iterate = product.vectors[k]
        slope, _ = precondition(work, iterate, product.sums[k], scale)
        # An outlier that the probe missed shows in the residuals. This cap stops it overshooting.
        steepness = slope / (product.squares[k] * scale + 1e-300)
        axpy(-min(rate, 1.0 / steepness), work.step, iterate, n)
        clear(product.sums[k])
        for j in range(n):  # later iterates weigh more, so the start is soon forgotten
            average[k, j] += (iterate[j] - average[k, j]) * (3.0 / (steps + 2.0))
    clear(product.squares)
