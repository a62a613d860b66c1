"""Mini-batches: the order of the rows, and the loop that gives them to a rule's kernel."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastlin.design.operator import product_block
from fastlin.design.packer import Packer
from fastlin.design.terms import Terms
from fastlin.kernels import tuning
from fastlin.kernels.descent.workspace import Workspace
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.normal_product import Product
from fastlin.kernels.packing.pack import PackArgs
from fastlin.runtime import threads
from fastlin.runtime.memory import private_zeros
from fastlin.sources.chunk import Chunk

RUN = 8  # rows of a column that share a cache line
Steps = Callable[[PackArgs, int, int], None]  # takes the steps for the rows `first:last`


class Batching(NamedTuple):
    """How rows are cut into batches."""

    size: int
    shuffle: bool
    seed: int

    def windows(self, chunk: Chunk, *key: int) -> Iterator[Chunk]:
        """Yield the chunk's rows of positive weight, in the order that the seed and key give."""
        chunk = chunk.with_weight()
        if not self.shuffle:
            yield chunk
            return
        rng = np.random.default_rng([self.seed, *key])
        windows = list(chunk.segments(tuning.SHUFFLED_ROWS))
        orders = {n: self._order(n, rng) for n in sorted({len(window.rows) for window in windows})}
        for k in rng.permutation(len(windows)):
            yield windows[k].take(orders[len(windows[k].rows)])

    def _order(self, n: int, rng: np.random.Generator) -> Ints:
        """Shuffle whole runs of rows, then deal each run out to `RUN` batches.

        So every batch comes from all over the window, and yet each cache line is fetched once.
        """
        width = min(self.size, tuning.DESCENT_BLOCK)
        if n <= 8 * RUN * width:
            return rng.permutation(n)
        n_runs = n // (RUN * width) * width
        dealt = rng.permutation(n_runs).reshape(-1, 1, width) * RUN + np.arange(RUN)[:, None]
        return np.concatenate([dealt.ravel(), dealt.size + rng.permutation(n - dealt.size)])


def new_workspace(
    product: Product,
    *,
    batch_size: int,
    inverse_variance: Floats,
    penalty: Floats,
    means: Floats | float = 0.0,
    mean_weight: float = 1.0,
) -> Workspace:
    """Return one thread's workspace, with its vectors padded like those of the product."""
    rows = private_zeros(4, product.vectors.shape[1])
    n_coef = len(penalty)
    work = Workspace(
        product=product,
        batch_size=batch_size,
        counts=private_zeros(2),
        mean_weight=float(mean_weight),
        means=rows[0],
        inverse_variance=rows[1],
        penalty=rows[2],
        step=rows[3],
    )
    work.means[:n_coef] = means
    work.inverse_variance[:n_coef] = inverse_variance
    work.penalty[:n_coef] = penalty
    return work


def run(
    sequences: Sequence[Steps],
    chunk: Chunk,
    terms: Terms,
    shift: Floats,
    work: Workspace,
    collapsed: bool = False,
) -> None:
    """Advance sequences of steps like `work`, each over its own share of the rows, if that pays."""
    block = product_block(chunk, terms)
    if work.batch_size < block:
        block -= block % work.batch_size
    packer = Packer(chunk, terms, shift, block, collapsed=collapsed)
    cost = tuning.gradient_row_cost(packer.width, terms.n_coef, len(work.product.vectors))
    n_threads = min(len(sequences), threads.worthwhile(cost * len(packer.rows)))
    parts = threads.divide(packer.rows, n_threads)

    def task(steps: Steps, slices: threads.Slices) -> None:
        args = packer.args()
        for first, last in slices:
            steps(args, first, last)

    tasks = [functools.partial(task, steps) for steps in sequences[: len(parts)]]
    threads.run(tasks, parts, cost, len(packer.rows))
