"""Mini-batch steps towards the Newton direction: `d -= rate * P (H_B d + g)`.

The vectors are four groups, with one for each target: the models, their preconditioned gradients
`P g`, any other directions, and the directions `d`. The first three keep their sums for the whole
epoch, so the same read measures their products.
"""

import numpy as np

from fastlin.kernels.descent.workspace import (
    STEPS,
    Workspace,
    clear,
    curvature_along,
    end_batch,
    fill_batch,
    is_full,
)
from fastlin.kernels.jit import OutMatrix, OutVector, kernel, noinline
from fastlin.kernels.packing.pack import PackArgs, pack


@kernel
def newton_steps(
    args: PackArgs, first: int, last: int, work: Workspace, total: OutMatrix, curvature: OutVector
) -> None:
    """Take a step for each full batch of the rows `first:last`, and add each `d` to `total`."""
    for start in range(first, last, args.block):
        rows = min(args.block, last - start)
        pack(args, start, rows)
        top = np.int64(0)
        while top < rows:
            top += fill_batch(args, start, top, rows, work)
            if is_full(work):
                _step(work, total, curvature)


@noinline
def _step(work: Workspace, total: OutMatrix, mean_curvature: OutVector) -> None:
    scale = end_batch(work)
    steps = work.counts[STEPS]
    vectors = work.product.vectors
    sums = work.product.sums
    n_targets = len(total)
    gradients = vectors[n_targets:]
    gradient_sums = sums[n_targets:]
    directions = vectors[-n_targets:]
    direction_sums = sums[-n_targets:]
    for k in range(n_targets):
        gradient = gradients[k]
        direction = directions[k]
        curvature = 0.0
        if steps == 1:  # the direction is still zero, so it shows no curvature
            curvature = curvature_along(work, gradient, gradient_sums[k], scale)
        curvature = max(curvature_along(work, direction, direction_sums[k], scale), curvature)
        clear(direction_sums[k])
        mean_curvature[k] += (curvature - mean_curvature[k]) / steps
        rate = 1.0 / max(curvature, mean_curvature[k], 1.0)
        for j in range(len(direction)):
            direction[j] -= rate * (work.step[j] + gradient[j])
            total[k, j] += direction[j]
