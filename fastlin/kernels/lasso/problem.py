"""The problem `w'Gw / 2 - c'w + l1 * sum(scale * |w|) + l2 * sum((scale * w)**2) / 2`.

Vectors in double-double are stacks of one row.
"""

from typing import NamedTuple

from fastlin.kernels.jit import OutIndices, OutStack, OutVector

# The entries of `Iterate.counts`.
N_ACTIVE, N_ITERATIONS = range(2)
# The entries of `Iterate.notes`: the `l2` of the factor, and the cycles that sweeps have taken.
FACTORED_L2, SWEPT = range(2)


class Problem(NamedTuple):
    """The moments of the penalised terms, with any intercept partialled out."""

    gram: OutStack  # G
    products: OutStack  # c
    squares: float  # of the target
    scale: OutVector
    norms: OutVector
    noise: OutVector  # the uncertainty of each norm. A term that is only noise stays at zero
    positive: bool
    tolerance: float  # of the residuals' norm, for the most that a sweep may still change the fit


class Iterate(NamedTuple):
    """The coefficients so far, and the factor of their active set."""

    coef: OutStack
    correlations: OutStack  # `c - G @ coef`
    signs: OutVector  # of the active terms, and 0 for the others
    is_barred: OutIndices  # for terms that would only add noise to this active set
    active: OutIndices  # in the factor's order
    order: OutIndices  # of a sweep
    factor: OutStack  # `U` above the diagonal, `D` on it and `U.T` below it, of `U.T @ D @ U`
    work: OutStack  # two rows
    counts: OutIndices
    notes: OutVector
