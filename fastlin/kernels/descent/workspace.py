"""What every rule shares: filling a batch, and preconditioning its gradient."""

from typing import NamedTuple

from fastlin.kernels.jit import Index, OutVector, inline, reduction
from fastlin.kernels.normal_product import Product, add_panel
from fastlin.kernels.packing.pack import PackArgs, prefetch_listed
from fastlin.kernels.vectors import dot

PENDING, STEPS = range(2)  # the entries of `Workspace.counts`


class Workspace(NamedTuple):
    """The settings and the running state of one sequence of steps."""

    product: Product  # the gradients of the unfinished batch
    batch_size: int
    counts: OutVector  # rows in the unfinished batch, and steps taken
    mean_weight: float
    means: OutVector  # the preconditioner centres each term,
    inverse_variance: OutVector  # and scales it
    penalty: OutVector  # the diagonal of the penalty's Hessian, for one unit of weight
    step: OutVector  # scratch


@inline
def fill_batch(args: PackArgs, start: int, top: Index, n_packed_rows: int, work: Workspace) -> int:
    """Add packed rows from `top` on to the batch, until it is full. Return how many it took.

    The panel was packed from position `start`. As many rows of the next one are fetched meanwhile.
    """
    rows = min(work.batch_size - int(work.counts[PENDING]), n_packed_rows - int(top))
    prefetch_listed(args, start + args.block + int(top), rows)
    add_panel(args, top, rows, work.product)
    work.counts[PENDING] += rows
    return rows


@inline
def is_full(work: Workspace) -> bool:
    """Tell whether the batch is due for a step."""
    return work.counts[PENDING] == work.batch_size


@inline
def end_batch(work: Workspace) -> float:
    """Count a step, and start a new batch. Return one over the old one's expected weight."""
    scale = 1.0 / work.mean_weight / work.counts[PENDING]
    work.counts[STEPS] += 1
    work.counts[PENDING] = 0
    return scale


@inline
def precondition(
    work: Workspace, vector: OutVector, batch_sum: OutVector, scale: float
) -> tuple[float, float]:
    """Put `P g` in `work.step`, for the gradient `g` at a vector `v`. Return `g'Pg` and `g'v`.

    Their ratio is a curvature that leans towards the batch's largest eigenvalue.
    """
    step = work.step
    means = work.means
    along_ones = batch_sum[0] * scale
    for j in range(len(step)):
        gradient = batch_sum[j] * scale + work.penalty[j] * vector[j]
        step[j] = (gradient - means[j] * along_ones) * work.inverse_variance[j]
    step[0] -= dot(means, step, len(step))
    return _gradient_dots(batch_sum, scale, work.penalty, vector, step)


@inline
def curvature_along(
    work: Workspace, vector: OutVector, batch_sum: OutVector, scale: float
) -> float:
    """Precondition as above, and return the curvature that the batch shows."""
    numerator, denominator = precondition(work, vector, batch_sum, scale)
    return numerator / denominator if denominator > 0.0 else 0.0


@inline
def clear(sums: OutVector) -> None:
    """Set sums to zero, but keep any NaN for the caller to find."""
    for j in range(len(sums)):
        sums[j] *= 0.0


@reduction
def _gradient_dots(
    batch_sum: OutVector, scale: float, penalty: OutVector, vector: OutVector, step: OutVector
) -> tuple[float, float]:
    with_step = with_vector = 0.0
    for j in range(len(step)):
        gradient = batch_sum[j] * scale + penalty[j] * vector[j]
        with_step += gradient * step[j]
        with_vector += gradient * vector[j]
    return with_step, with_vector
