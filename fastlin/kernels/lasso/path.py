"""Coordinate descent along a path of penalties.

Sweeps are cheap, but on correlated terms they are many. Once they have cost as much as the
active-set method would, that takes over.
"""

import numpy as np

from fastlin.kernels import tuning
from fastlin.kernels.hashing import below
from fastlin.kernels.jit import OutStack, Vector, inline, kernel
from fastlin.kernels.lasso import active_set
from fastlin.kernels.lasso.problem import (
    FACTORED_L2,
    N_ACTIVE,
    N_ITERATIONS,
    SWEPT,
    Iterate,
    Problem,
)
from fastlin.kernels.linalg.double_double import entry, put
from fastlin.kernels.vectors import axpy

LEAST_RESIDUAL = 1e-6  # of the target's sum of squares, for float64 to see such a change
SWEEPING, SOLVING = range(2)


@kernel
def follow(
    problem: Problem,
    iterate: Iterate,
    l1: Vector,
    l2: Vector,
    is_exact: bool,
    out: OutStack,
    done: int,
    stage: int,
) -> tuple[int, int]:
    """Write the solution for each pair of penalties, from `done` on, for a slice of time.

    Return the new `done` and `stage`. If `is_exact`, the active-set method finishes each one.
    """
    n_terms = len(iterate.signs)
    spent = 0.0
    while done < len(l1) and spent < tuning.SLICE_COST:
        if stage == SOLVING:
            is_solved = active_set.step(problem, iterate, l1[done])
            spent += tuning.ACTIVE_STEP_COST * n_terms * (1 + iterate.counts[N_ACTIVE])
        else:
            is_solved, n_changed, n_nonzero = _sweep(problem, iterate, l1[done], l2[done])
            cost = n_terms * (tuning.COORDINATE_COST + tuning.UPDATE_COST * n_changed)
            spent += cost
            iterate.notes[SWEPT] += cost
            is_slow = iterate.notes[SWEPT] > _exact_cost(iterate, n_nonzero, l2[done])
            if is_exact if is_solved else is_slow:
                active_set.start(problem, iterate, l2[done])
                stage = SOLVING
                is_solved = False
        if is_solved:
            for term in range(n_terms):
                put(out, done, term, entry(iterate.coef, 0, term))
            done += 1
            stage = SWEEPING
            if done < len(l1) and l2[done] != l2[done - 1]:  # no factor would have served both
                iterate.notes[SWEPT] = 0.0
    return done, stage


@inline
def _sweep(problem: Problem, iterate: Iterate, l1: float, l2: float) -> tuple[bool, int, int]:
    """Minimise over each term. Tell if that was enough, and count the changes and non-zeros.

    The order is shuffled, as a fixed one is many times slower on columns that share a component.
    """
    iterate.counts[N_ITERATIONS] += 1
    coef = iterate.coef[0, 0]
    correlations = iterate.correlations[0, 0]
    largest_change = 0.0
    n_changed = 0
    for k in range(len(coef)):
        other = below(iterate.counts[N_ITERATIONS] * len(coef) + k, k + 1)
        iterate.order[k] = iterate.order[other]
        iterate.order[other] = k
    for k in range(len(coef)):
        term = iterate.order[k]
        norm = problem.norms[term]
        scale = problem.scale[term]
        free = correlations[term] + norm * norm * coef[term]
        excess = (free if problem.positive else abs(free)) - l1 * scale
        new = 0.0
        if excess > 0.0 and norm > problem.noise[term]:
            new = np.sign(free) * excess / (norm * norm + l2 * scale * scale)
        change = new - coef[term]
        if change != 0.0:
            put(iterate.coef, 0, term, (new, 0.0))
            axpy(-change, problem.gram[0, term], correlations, len(coef))
            largest_change = max(largest_change, abs(change) * norm)
            n_changed += 1
    rss = problem.squares
    n_nonzero = 0
    for term in range(len(coef)):
        rss -= coef[term] * (problem.products[0, 0, term] + correlations[term])
        n_nonzero += coef[term] != 0.0
    is_visible = rss > LEAST_RESIDUAL * problem.squares
    return is_visible and largest_change <= problem.tolerance * np.sqrt(rss), n_changed, n_nonzero


@inline
def _exact_cost(iterate: Iterate, n_nonzero: int, l2: float) -> float:
    n_factored = iterate.counts[N_ACTIVE] if l2 == iterate.notes[FACTORED_L2] else 0
    to_factor = abs(n_nonzero**3 - n_factored**3) / 9
    return tuning.ACTIVE_STEP_COST * (to_factor + n_nonzero * len(iterate.signs))
