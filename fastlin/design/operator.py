"""The product X'W(Xv), which is all that an iterative solver needs of the data."""

import functools
from dataclasses import dataclass

import numpy as np

from fastlin.design.combinations import Combinations
from fastlin.design.packer import Packer, panel_pitch, round_up
from fastlin.design.terms import Terms
from fastlin.errors import TOO_LARGE
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats
from fastlin.kernels.normal_product import Product, normal_product
from fastlin.kernels.packing.loads import Form
from fastlin.kernels.tiles import ROW_STEP, STRIP
from fastlin.runtime import threads
from fastlin.runtime.memory import private_zeros
from fastlin.sources.chunk import Chunk

_NO_SCORES = np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class NormalProduct:
    """X'W(Xv - y) for a model of each target, then X'W(Xv) for other vectors, on some rows."""

    terms: Terms
    shift: Floats
    vectors: Floats  # the models, and then the others
    sums: Floats  # a row for each vector
    rss: Floats  # of each model

    @staticmethod
    def empty(terms: Terms, shift: Floats, models: Floats, others: Floats) -> NormalProduct:
        """Return the product on no rows."""
        vectors = np.vstack([models, others])
        return NormalProduct(terms, shift, vectors, np.zeros_like(vectors), np.zeros(len(models)))

    def update(self, chunk: Chunk, scores: Floats = _NO_SCORES) -> NormalProduct:
        """Return the product with a chunk's rows added. `scores` takes each model's W(Xv - y)."""
        terms = self.terms
        n_vectors = len(self.vectors)
        combinations = Combinations.of(self.vectors, terms, self.shift, bool(chunk.sparse))
        collapsed = combinations.is_collapsed
        block = _collapsed_block(chunk, terms) if collapsed else product_block(chunk, terms)
        packer = Packer(chunk, terms, self.shift, block, collapsed=collapsed)
        features = combinations.features(chunk, Form.DOT)
        transposed = combinations.features(chunk, Form.TRANSPOSED)

        def task(slices: threads.Slices) -> NormalProduct:
            args = packer.args()
            product = new_product(combinations.coef, n_vectors, len(self.rss))
            sums = transposed._replace(slopes=packer.zeros(len(transposed.slopes)))
            for first, last in slices:
                normal_product(
                    args, first, last, product, features, sums, scores, packer.rows.start
                )
            product.sums[0, 1 : len(sums.slopes)] = sums.slopes[1:]
            return self._with(product.sums[:, : terms.n_coef], product.squares)

        cost = tuning.gradient_row_cost(packer.width, 0, n_vectors)
        parts = threads.share(task, packer.rows, cost, data=True)
        total = functools.reduce(NormalProduct.merge, parts, self)
        if not np.isfinite(total.rss).all():
            chunk.refuse(TOO_LARGE)
        return total

    def merge(self, other: NormalProduct) -> NormalProduct:
        """Return the product on both sets of rows."""
        return self._with(self.sums + other.sums, self.rss + other.rss)

    def _with(self, sums: Floats, rss: Floats) -> NormalProduct:
        return NormalProduct(self.terms, self.shift, self.vectors, sums, rss)


def new_product(vectors: Floats, n_sums: int, n_models: int) -> Product:
    """Return a copy of some vectors, with sums of zero, for one thread to work on."""
    n_vectors, n_coef = vectors.shape
    rows = private_zeros(n_vectors + n_sums, round_up(n_coef, STRIP))
    rows[:n_vectors, :n_coef] = vectors
    return Product(
        vectors=rows[:n_vectors],
        sums=rows[n_vectors:],
        squares=private_zeros(n_models),
        values=private_zeros(n_vectors, panel_pitch(tuning.DESCENT_BLOCK)),
    )


def product_block(chunk: Chunk, terms: Terms) -> int:
    """Return how many rows to pack at a time."""
    is_unpacked = chunk.sparse and terms.is_linear
    is_wide = terms.n_dense >= tuning.WIDE_TERMS and not chunk.by_column and not is_unpacked
    return tuning.WIDE_DESCENT_BLOCK if is_wide else tuning.DESCENT_BLOCK


def _collapsed_block(chunk: Chunk, terms: Terms) -> int:
    """Return how many rows to read twice, with no panel."""
    if chunk.by_column:
        return tuning.DESCENT_BLOCK
    return min(round_up(tuning.REREAD_CELLS // terms.n_dense + 1, ROW_STEP), tuning.DESCENT_BLOCK)
