"""Mini-batch epochs. Every rule shares one read, one forward product and one backward product.

Vectors hold coefficients of the packed terms. With `k` targets, the rows of `Walk.vectors` are:

- `SUMS`: any, the first `k` with their targets. Their gradients are only added up.
- `PROPOSE`: the model, its preconditioned gradient, the last proposal, and the new one, `k` each.
- `TEXTBOOK`: the model, then the model as the epoch began, whose error alone is wanted.
- `ONLINE`: the model, then one probe of the curvature.
"""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.jit import OutMatrix, OutVector, inline, kernel, noinline, reduction
from fastlin.kernels.packing.pack import PackArgs, pack, whole_steps
from fastlin.kernels.predict import combine
from fastlin.kernels.tiles import DOT_HEIGHT, STRIP, dot_tile
from fastlin.kernels.vectors import axpy, dot, weighted_sums

SUMS, PROPOSE, TEXTBOOK, ONLINE = range(4)
PENDING, STEPS = range(2)


class Walk(NamedTuple):
    """The settings and the running state of one sequence of steps."""

    rule: int
    batch: int
    rate: float  # the learning rate; for the rules that choose their own, 1 / the mean weight
    means: OutVector  # the preconditioner centres each term,
    inverse: OutVector  # and divides by its variance
    penalty: OutVector  # the diagonal of the penalty's curvature, for one unit of weight
    vectors: OutMatrix
    gradients: OutMatrix
    squares: OutVector  # each model's weighted squared residuals
    average: OutMatrix  # of the proposals, or of the online models
    curvature: OutVector  # its running mean along each proposal, or along the probe
    counts: OutVector  # rows in the unfinished batch, and steps taken
    step: OutVector  # scratch


@kernel
def descend(
    args: PackArgs, first: int, last: int, finish: bool, walk: Walk, values: OutMatrix
) -> None:
    """Take a step for each batch of the rows `first:last`. A short batch waits, unless `finish`."""
    for start in range(first, last, args.block):
        top, n_rows = 0, min(args.block, last - start)
        pack(args, start, n_rows)
        while top < n_rows:
            rows = min(walk.batch - int(walk.counts[PENDING]), n_rows - top)
            _add_gradients(args, top, rows, walk, values)
            top += rows
            walk.counts[PENDING] += rows
            if walk.counts[PENDING] == walk.batch:
                _step(walk)
    if finish and walk.counts[PENDING]:
        _step(walk)


@inline
def _add_gradients(args: PackArgs, top: int, rows: int, walk: Walk, values: OutMatrix) -> None:
    """Add the gradients of the packed rows from `top` on."""
    panel, weights, n_targets = args.panel, args.panel[args.weights, top:], len(walk.average)
    padded, n_backward = whole_steps(rows), len(walk.gradients)
    combine(args, walk.vectors, top, rows, values)
    for v in range(len(walk.squares)):
        residual, target = values[v], panel[args.n_dense + v % n_targets, top:]
        for r in range(rows):
            residual[r] -= target[r]
        walk.squares[v] += weighted_sums(residual, weights, 0.0, rows)[1]
    for r in range(rows if args.weights else 0):
        walk.squares[0] += np.nan if weights[r] < 0.0 else 0.0
    for v in range(n_backward):
        for r in range(rows if args.weights else 0):
            values[v, r] *= weights[r]
        values[v, rows:padded] = 0.0
    for j in range(args.n_dense, min(args.n_packed, args.n_dense + STRIP - 1)):
        panel[j, top : top + rows] = 0.0  # the last strip reaches into the targets
    height = 2 if n_backward % DOT_HEIGHT == 1 else DOT_HEIGHT
    for j in range(0, args.n_dense, STRIP):
        for v in range(0, n_backward, height):
            dot_tile(values, panel, walk.gradients, v, j, min(height, n_backward - v), top, padded)
    for c in range(len(args.codes)):
        for r in range(rows):
            level = np.uint64(args.codes[c, np.uint64(args.visited[top + r])])
            for v in range(n_backward):
                walk.gradients[v, level] += values[v, r]


@noinline
def _step(walk: Walk) -> None:
    walk.counts[STEPS] += 1
    if walk.rule == PROPOSE:
        _propose(walk)
    elif walk.rule == TEXTBOOK:
        _textbook(walk)
    elif walk.rule == ONLINE:
        _online(walk)
    walk.counts[PENDING] = 0


@inline
def _precondition(walk: Walk, v: int, scale: float, keep: float, loss: float) -> float:
    """Put vector `v`'s preconditioned gradient in `walk.step`, and return the curvature it shows.

    That is `|H d|**2 / (d' H d)`, which leans towards the batch's largest eigenvalue. For a model,
    its `loss` is the denominator. The stored gradient is then multiplied by `keep`.
    """
    vector, gradient, step, n = walk.vectors[v], walk.gradients[v], walk.step, len(walk.step)
    means, inverse, penalty, ones = walk.means, walk.inverse, walk.penalty, gradient[0] * scale
    for j in range(n):
        step[j] = (gradient[j] * scale + penalty[j] * vector[j] - means[j] * ones) * inverse[j]
    step[0] -= dot(means, step, n)
    pushed, bent = _energies(gradient, scale, penalty, vector, step)
    for j in range(n):
        gradient[j] *= keep
    bent = loss or bent
    return pushed / bent if bent > 0.0 else 0.0


@inline
def _propose(walk: Walk) -> None:
    """Step towards the Newton direction: `d -= eta * (H_B d + g)`."""
    k, n, steps = len(walk.average), len(walk.step), walk.counts[STEPS]
    for t in range(k):
        proposal, gradient, average = walk.vectors[3 * k + t], walk.vectors[k + t], walk.average[t]
        scale = walk.rate / walk.counts[PENDING]
        along_gradient = _precondition(walk, k + t, scale, 1.0, 0.0) if steps == 1 else 0.0
        curvature = max(_precondition(walk, 3 * k + t, scale, 0.0, 0.0), along_gradient)
        walk.curvature[t] += (curvature - walk.curvature[t]) / steps
        eta = 1.0 / max(curvature, walk.curvature[t], 1.0)
        for j in range(n):
            proposal[j] -= eta * (walk.step[j] + gradient[j])
            average[j] += proposal[j]


@inline
def _textbook(walk: Walk) -> None:
    scale = 1.0 / walk.counts[PENDING]
    for t in range(len(walk.average)):
        model, gradient = walk.vectors[t], walk.gradients[t]
        for j in range(len(model)):
            model[j] -= (
                walk.rate * walk.inverse[j] * (gradient[j] * scale + walk.penalty[j] * model[j])
            )
            gradient[j] = 0.0


@inline
def _online(walk: Walk) -> None:
    """Take an averaged step. Its size comes from the features alone, so that it has no bias."""
    k, n, steps = len(walk.average), len(walk.step), walk.counts[STEPS]
    scale, probe = walk.rate / walk.counts[PENDING], walk.vectors[k]
    curvature = _precondition(walk, k, scale, 0.0, 0.0)
    walk.curvature[0] += (curvature - walk.curvature[0]) / min(steps, 100.0)
    usual = max(walk.curvature[0], 1.0)
    size = 0.0
    for j in range(n):  # power iteration, damped against the batch's noise
        probe[j] += 0.1 * walk.step[j] / max(curvature, usual)
        size += probe[j] ** 2 / walk.inverse[j] if walk.inverse[j] else 0.0
    for j in range(n):
        probe[j] *= size**-0.5 if size else 1.0
    eta = 1.0 / max(curvature, usual * np.sqrt(1.0 + steps / 1000.0))
    for t in range(k):
        # An outlier that the probe missed shows in the residuals. This cap stops it overshooting.
        steepness = _precondition(walk, t, scale, 0.0, walk.squares[t] * scale + 1e-300)
        axpy(-min(eta, 1.0 / steepness), walk.step, walk.vectors[t], n)
        walk.squares[t] *= 0.0  # which keeps a NaN
        for j in range(n):  # later models weigh more, so the start is soon forgotten
            walk.average[t, j] += (walk.vectors[t, j] - walk.average[t, j]) * (3.0 / (steps + 2.0))


@reduction
def _energies(
    gradient: OutVector, scale: float, penalty: OutVector, vector: OutVector, step: OutVector
) -> tuple[float, float]:
    pushed, bent = 0.0, 0.0
    for j in range(len(step)):
        full = gradient[j] * scale + penalty[j] * vector[j]
        pushed += full * step[j]
        bent += full * vector[j]
    return pushed, bent
