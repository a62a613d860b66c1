"""One epoch of mini-batches, which propose a direction while they measure some products."""

import functools
from typing import NamedTuple

import numpy as np

from fastlin.design.operator import new_product
from fastlin.errors import TOO_LARGE
from fastlin.kernels import tuning
from fastlin.kernels.descent.newton import newton_steps
from fastlin.kernels.descent.workspace import Workspace
from fastlin.kernels.jit import Floats
from fastlin.kernels.packing.pack import PackArgs
from fastlin.runtime import threads
from fastlin.runtime.memory import private_zeros
from fastlin.solvers.descent import batches
from fastlin.solvers.descent.batches import Batching
from fastlin.solvers.jacobi import Jacobi
from fastlin.sources.chunk import Chunk
from fastlin.sources.schema import Schema
from fastlin.sources.source import Source
from fastlin.stats.summary import DataSummary


class Read(NamedTuple):
    """What an epoch gives."""

    products: Floats  # X'W(Xv - y) for the models, and X'W(Xv) for the other vectors
    rss: Floats  # of the models
    proposals: Floats  # a direction for each


class _Sequence(NamedTuple):
    """One thread's steps."""

    work: Workspace
    total: Floats
    curvature: Floats

    def steps(self, args: PackArgs, first: int, last: int) -> None:
        newton_steps(args, first, last, self.work, self.total, self.curvature)

    def merge(self, other: _Sequence) -> _Sequence:
        mine = self.work.product
        theirs = other.work.product
        product = mine._replace(sums=mine.sums + theirs.sums, squares=mine.squares + theirs.squares)
        return self._replace(
            work=self.work._replace(product=product), total=self.total + other.total
        )


class _Epoch(NamedTuple):
    """The sequences of one partition, which its chunks advance in place."""

    summary: DataSummary
    batching: Batching
    number: int
    sequences: list[_Sequence]

    def update(self, chunk: Chunk) -> _Epoch:
        terms = self.summary.terms
        shift = self.summary.inputs.mean
        steps = [sequence.steps for sequence in self.sequences]
        key = self.number, chunk.position.partition, chunk.position.chunk
        for window in self.batching.windows(chunk, *key):
            batches.run(steps, window, terms, shift, self.sequences[0].work)
        if not all(np.isfinite(each.work.product.squares).all() for each in self.sequences):
            chunk.refuse(TOO_LARGE)
        return self

    def merge(self, other: _Epoch) -> _Epoch:
        total = functools.reduce(_Sequence.merge, self.sequences + other.sequences)
        return self._replace(sequences=[total])


def propose(
    source: Source,
    summary: DataSummary,
    preconditioner: Jacobi,
    batching: Batching,
    vectors: Floats,
    number: int,
) -> Read:
    """Run an epoch. `vectors` are the models, their preconditioned gradients, and one more each."""
    terms = summary.terms
    with_proposals = np.vstack([vectors, np.zeros((terms.n_targets, terms.n_coef))])

    def new_sequence() -> _Sequence:
        product = new_product(with_proposals, len(with_proposals), terms.n_targets)
        work = batches.new_workspace(
            product,
            batch_size=batching.size,
            inverse_variance=preconditioner.inverse_variance,
            penalty=preconditioner.penalty,
            means=preconditioner.means,
            mean_weight=summary.inputs.weight / summary.n_rows,
        )
        total = private_zeros(terms.n_targets, len(work.step))
        return _Sequence(work, total, curvature=private_zeros(terms.n_targets))

    def empty(_: Schema) -> _Epoch:
        row_cost = tuning.gradient_row_cost(terms.n_dense, terms.n_coef, len(with_proposals))
        n_threads = threads.worthwhile(row_cost * summary.n_rows)
        return _Epoch(summary, batching, number, [new_sequence() for _ in range(n_threads)])

    epoch = source.accumulate(empty)
    assert epoch  # the source has as many rows as it had for the summary
    work, total, _ = functools.reduce(_Sequence.merge, epoch.sequences)
    return Read(
        products=work.product.sums[: len(vectors), : terms.n_coef],
        rss=work.product.squares,
        proposals=total[:, : terms.n_coef],
    )
