"""The dense sums and the sums of the levels, as the blocks of one symmetric matrix."""

import itertools
from collections.abc import Mapping

import numpy as np

from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.double_double import DD
from fastlin.linalg.tables import as_lanes, as_matrix, column_sums, new_table
from fastlin.stats.level_sums import LevelSums
from fastlin.stats.sums import Sums


def squares(sums: Sums, levels: LevelSums) -> Floats:
    """Return the sum of squares of each term, and then of each target."""
    terms = levels.terms
    of_dense, of_targets = np.split(sums.squares(), [terms.n_dense])
    of_levels = (levels.squares(f).hi[0] for f in range(len(terms.factors)))
    return np.concatenate([of_dense, *of_levels, of_targets])


def xty(sums: Sums, levels: LevelSums) -> DD:
    """Return each target's products with all the terms."""
    terms = levels.terms
    targets = slice(terms.n_dense, terms.n_packed)
    of_levels = (as_matrix(levels.table(f)[:, :, targets]).T for f in range(len(terms.factors)))
    return DD.join([sums.xty, *of_levels], axis=1)


def expanded(sums: Sums, levels: LevelSums, codes: Mapping[int, Ints | None]) -> Sums:
    """Return whole matrices over the dense terms and some levels of some factors, or all."""
    n_dense = levels.terms.n_dense
    chosen = {f: slice(None) if each is None else each for f, each in codes.items()}
    of_factors = [levels.products(f)[each] for f, each in chosen.items()]
    products = DD.join(of_factors, axis=0)
    edges = itertools.accumulate(map(len, of_factors), initial=n_dense)
    spans = dict(zip(codes, itertools.starmap(slice, itertools.pairwise(edges)), strict=True))
    size = n_dense + len(products)
    xtx = DD.zeros(size, size)
    xtx[:n_dense, :n_dense] = sums.xtx
    xtx[n_dense:, :n_dense] = products[:, :n_dense]
    xtx[:n_dense, n_dense:] = products[:, :n_dense].T
    own = np.arange(n_dense, size)
    diagonal = DD.join([levels.squares(f)[:, each] for f, each in chosen.items()], axis=1)
    xtx.parts[:, own, own] = diagonal.parts[:, 0]
    for (f, rows), (g, columns) in itertools.combinations(codes.items(), 2):
        between = levels.between(f, g)
        if rows is not None and columns is not None:
            between = between.block(rows, columns)
        xtx[spans[f], spans[g]] = block = between.to_dense()
        xtx[spans[g], spans[f]] = block.T
    return Sums(xtx, DD.join([sums.xty, products[:, n_dense:].T], axis=1), sums.yty)


def times(sums: Sums, levels: LevelSums, coef: DD) -> DD:
    """Return `coef @ X'WX`. Where two factors meet, the low parts of `coef` are left out."""
    terms = levels.terms
    dense = coef[:, : terms.n_dense]
    own = [coef[:, span.start : span.stop] for span in terms.spans]
    lanes = [as_lanes(each.hi.T) for each in own] if levels.pairs else []
    at_dense = dense @ sums.xtx
    at_levels = []
    for f, span in enumerate(terms.spans):
        products = levels.products(f)[:, : terms.n_dense]
        at_dense += own[f] @ products
        total = dense @ products.T + own[f] * levels.squares(f)
        if lanes:
            of_others = new_table(len(span), len(coef))
            for g in set(range(len(lanes))) - {f}:
                levels.between(f, g).add_product(lanes[g], of_others)
            total += as_matrix(of_others[:, :, : len(coef)]).T
        at_levels.append(total)
    return DD.join([at_dense, *at_levels], axis=1)


def take_ones_from_levels(sums: Sums, levels: LevelSums) -> None:
    """Replace the products with the ones, so that a factor's indicators add up to them exactly."""
    terms = levels.terms
    for f in [f for f, factor in enumerate(terms.factors) if not factor.numeric][:1]:
        totals = column_sums(levels.table(f))
        sums.xtx[:1] = totals[:, : terms.n_dense]
        sums.xtx[:, :1] = totals[:, : terms.n_dense].T
        sums.xty[:, :1] = totals[:, terms.n_dense : terms.n_packed].T
