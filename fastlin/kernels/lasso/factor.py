"""The active set's factor, in double-double, kept up to date as terms enter and leave."""

import numpy as np

from fastlin.kernels.jit import Index, OutStack, noinline
from fastlin.kernels.lasso.problem import FACTORED_L2, N_ACTIVE, Iterate, Problem
from fastlin.kernels.linalg.double_double import (
    Pair,
    add,
    add_row,
    divide,
    entry,
    multiply,
    negative,
    put,
)


@noinline
def add_multiple(
    factor: Pair, source: OutStack, k: int, out: OutStack, i: Index, start: Index, stop: int
) -> None:
    """Do as `add_row` does, in one copy for all callers."""
    add_row(factor, source, k, out, i, start, stop)


@noinline
def solve(iterate: Iterate) -> None:
    """Solve for the first row of `work`. The second gets what forward substitution made of it."""
    factor = iterate.factor
    work = iterate.work
    n = iterate.counts[N_ACTIVE]
    first = np.int64(0)
    for k in range(n):
        add_multiple(negative(entry(work, 0, k)), factor, k, work, first, k + 1, n)
        put(work, 1, k, entry(work, 0, k))
        put(work, 0, k, divide(entry(work, 0, k), entry(factor, k, k)))
    for k in range(n - 1, 0, -1):
        add_multiple(negative(entry(work, 0, k)), factor, k, work, first, first, k)


@noinline
def append(problem: Problem, iterate: Iterate, term: int) -> bool:
    """Add a term, unless the active ones explain it. `work` gets its regression on them."""
    factor = iterate.factor
    work = iterate.work
    n = iterate.counts[N_ACTIVE]
    for k in range(n):
        put(work, 0, k, entry(problem.gram, term, iterate.active[k]))
    solve(iterate)
    ridge = iterate.notes[FACTORED_L2] * problem.scale[term] ** 2
    pivot = add(entry(problem.gram, term, term), (ridge, 0.0))
    noise = problem.noise[term]
    for k in range(n):
        multiplier = divide(entry(work, 1, k), entry(factor, k, k))
        put(factor, k, n, multiplier)
        put(factor, n, k, multiplier)
        pivot = add(pivot, negative(multiply(multiplier, entry(work, 1, k))))
        noise += abs(work[0, 0, k]) * problem.noise[iterate.active[k]]
    if not np.sqrt(pivot[0]) > noise:
        return False
    put(factor, n, n, pivot)
    iterate.active[n] = term
    iterate.counts[N_ACTIVE] = n + 1
    return True


@noinline
def remove(iterate: Iterate, position: int) -> None:
    """Set an active term to zero. Its share goes to the later ones, by a rank-one update."""
    factor = iterate.factor
    n = iterate.counts[N_ACTIVE]
    put(iterate.coef, 0, iterate.active[position], (0.0, 0.0))
    iterate.signs[iterate.active[position]] = 0.0
    weight = entry(factor, position, position)
    for k in range(position + 1, n):
        share = entry(factor, position, k)
        gain = multiply(weight, share)
        pivot = add(entry(factor, k, k), multiply(gain, share))
        weight = multiply(weight, divide(entry(factor, k, k), pivot))
        put(factor, k, k, pivot)
        add_multiple(negative(share), factor, k, factor, position, k + 1, n)
        add_multiple(divide(gain, pivot), factor, position, factor, k, k + 1, n)
    for i in range(n - 1):
        old = i + (i >= position)
        iterate.active[i] = iterate.active[old]
        for k in range(max(i, position), n - 1):
            value = entry(factor, old, k + 1)
            put(factor, i, k, value)
            put(factor, k, i, value)
    iterate.counts[N_ACTIVE] = n - 1
