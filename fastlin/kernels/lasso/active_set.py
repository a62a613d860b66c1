"""The exact optimum, by an active-set method in double-double.

With their signs fixed, the active terms solve a linear system. A term leaves when the way to that
solution takes it through zero, and one enters when its correlation exceeds its penalty. Each entry
lowers the objective, so no active set comes back.
"""

import numpy as np

from fastlin.kernels.jit import inline, noinline
from fastlin.kernels.lasso import factor
from fastlin.kernels.lasso.problem import (
    FACTORED_L2,
    N_ACTIVE,
    N_ITERATIONS,
    SWEPT,
    Iterate,
    Problem,
)
from fastlin.kernels.linalg.double_double import Pair, add, divide, entry, multiply, negative, put

ROUNDING = 2.0**-86  # of precise moments, relative to the norms of the two columns
LEAST_SAVING = 1e-12  # of the penalty, for which a term replaces others that explain it


@inline
def start(problem: Problem, iterate: Iterate, l2: float) -> None:
    """Make the terms that are not zero the active set, as far as they are independent."""
    coef = iterate.coef
    if l2 != iterate.notes[FACTORED_L2]:
        iterate.counts[N_ACTIVE] = 0
        iterate.signs[:] = 0.0
    iterate.notes[FACTORED_L2] = l2
    iterate.notes[SWEPT] = 0.0
    for k in range(iterate.counts[N_ACTIVE] - 1, -1, -1):
        if coef[0, 0, iterate.active[k]] == 0.0:
            factor.remove(iterate, k)
    for term in range(len(iterate.signs)):
        iterate.is_barred[term] = 0
        is_new = coef[0, 0, term] != 0.0 and not iterate.signs[term]
        if is_new and not factor.append(problem, iterate, term):
            put(coef, 0, term, (0.0, 0.0))
        iterate.signs[term] = np.sign(coef[0, 0, term])


@inline
def step(problem: Problem, iterate: Iterate, l1: float) -> bool:
    """Solve on the active set. Tell if that is the optimum, and if not, let a term enter."""
    iterate.counts[N_ITERATIONS] += 1
    n_terms = len(iterate.signs)
    first = np.int64(0)
    while True:
        for k in range(iterate.counts[N_ACTIVE]):
            term = iterate.active[k]
            penalty = multiply((-l1 * iterate.signs[term], 0.0), (problem.scale[term], 0.0))
            put(iterate.work, 0, k, add(entry(problem.products, 0, term), penalty))
        factor.solve(iterate)
        for k in range(iterate.counts[N_ACTIVE]):
            now = entry(iterate.coef, 0, iterate.active[k])
            put(iterate.work, 0, k, add(entry(iterate.work, 0, k), negative(now)))
        if _advance(iterate, 1.0) == (1.0, 0.0):
            break
    size = np.sqrt(problem.squares)
    for term in range(n_terms):
        put(iterate.correlations, 0, term, entry(problem.products, 0, term))
    for k in range(iterate.counts[N_ACTIVE]):
        term = iterate.active[k]
        value = negative(entry(iterate.coef, 0, term))
        factor.add_multiple(value, problem.gram, term, iterate.correlations, first, first, n_terms)
        size += abs(value[0]) * problem.norms[term]
        if iterate.is_barred[term]:  # it has entered and stayed, so the others may try again
            iterate.is_barred[:] = 0
    term = _worst_violator(problem, iterate, l1, ROUNDING * size)
    if term >= 0:
        _enter(problem, iterate, term, l1)
    return term < 0


@inline
def _worst_violator(problem: Problem, iterate: Iterate, l1: float, tolerance: float) -> int:
    """Return the inactive term that most exceeds its penalty, or -1 if none does."""
    worst = -1
    for term in range(len(iterate.signs)):
        norm = problem.norms[term]
        if iterate.signs[term] or iterate.is_barred[term] or not norm > problem.noise[term]:
            continue
        correlation = entry(iterate.correlations, 0, term)
        if correlation[0] < 0.0 and not problem.positive:
            correlation = negative(correlation)
        excess = add(correlation, multiply((-l1, 0.0), (problem.scale[term], 0.0)))[0] / norm
        if excess > tolerance:
            worst = term
            tolerance = excess
    return worst


@inline
def _enter(problem: Problem, iterate: Iterate, term: int, l1: float) -> None:
    """Make a term active. If others explain it, it must take the place of one of them."""
    sign = np.sign(iterate.correlations[0, 0, term])
    iterate.is_barred[term] = 1  # in case rounding sends it straight back
    while not factor.append(problem, iterate, term):
        saving = -problem.scale[term]
        for k in range(iterate.counts[N_ACTIVE]):
            other = iterate.active[k]
            put(iterate.work, 0, k, multiply((-sign, 0.0), entry(iterate.work, 0, k)))
            saving -= problem.scale[other] * iterate.signs[other] * iterate.work[0, 0, k]
        if not l1 * saving > l1 * LEAST_SAVING * problem.scale[term]:
            put(iterate.coef, 0, term, (0.0, 0.0))
            return
        moved = multiply((sign, 0.0), _advance(iterate, np.inf))
        put(iterate.coef, 0, term, add(entry(iterate.coef, 0, term), moved))
    iterate.signs[term] = sign


@noinline
def _advance(iterate: Iterate, limit: float) -> Pair:
    """Move along the first row of `work`, up to a limit or until a term leaves. Return how far."""
    distance = limit, 0.0
    leaving = -1
    for k in range(iterate.counts[N_ACTIVE]):
        term = iterate.active[k]
        if iterate.signs[term] * iterate.work[0, 0, k] < 0.0:
            to_zero = divide(negative(entry(iterate.coef, 0, term)), entry(iterate.work, 0, k))
            if to_zero < distance:
                distance = to_zero
                leaving = k
    for k in range(iterate.counts[N_ACTIVE]):
        term = iterate.active[k]
        moved = multiply(distance, entry(iterate.work, 0, k))
        put(iterate.coef, 0, term, add(entry(iterate.coef, 0, term), moved))
    if leaving >= 0:
        factor.remove(iterate, leaving)
    return distance
