"""Noticing levels that only rows of tiny weight connect.

An error along such a link hardly shows in the residuals, so refinement could stop before it had
met it. A trial on known errors tells how many rounds it takes, or that no number would do.
"""

import itertools

import numpy as np

from fastlin.kernels.rows import ROW_LANES
from fastlin.linalg.laplacian import hangs_on_light_edges
from fastlin.linalg.tables import column_dots, new_table, scaled_rows
from fastlin.solvers.levels.refine import FULL_REDUCTION, MOST_ROUNDS
from fastlin.solvers.levels.system import LevelSystem

LIGHT = 1e-3  # of the mean weight of a pair of levels
FEW_PAIRS = 100_000  # for which the trial costs too little to be worth avoiding
VANISHED = 1e-28  # of the squared errors, which is near their rounding


def least_rounds(system: LevelSystem) -> int:
    """Return the rounds that an unpenalised system needs at least, or raise if none are enough."""
    if not _may_have_weak_links(system):
        return 1
    diagonal = system.diagonal.hi[0]
    errors = np.random.default_rng(0).normal(size=(len(diagonal), ROW_LANES))
    errors = scaled_rows(errors, np.sqrt(system.inverse))
    zeros = [new_table(span.stop - span.start, ROW_LANES) for span in system.spans.values()]
    residuals = np.empty_like(errors)
    for number in range(MOST_ROUNDS):
        system.find_residuals(zeros, errors, residuals)
        energy = np.abs(column_dots(errors, residuals, system.is_free.astype(np.float64)))
        # What is left must lie in the null space, where it has no energy.
        if (energy <= VANISHED * (len(diagonal) + column_dots(errors, errors, diagonal))).all():
            return number + 1
        own, of_others = np.split(residuals, [system.n_pivot])
        system.correct(own, of_others, errors, ROW_LANES, FULL_REDUCTION, goal=0.0)
    raise system.failure()


def _may_have_weak_links(system: LevelSystem) -> bool:
    for pair in itertools.combinations(system.factors, 2):
        block = system.levels.between(*pair)
        weights = block.stored.high
        is_weighted = len(block.stored.low) > 0
        if not is_weighted or weights.min() >= (lightest := LIGHT * weights.mean()):
            continue
        if system.links.n_entries <= FEW_PAIRS or hangs_on_light_edges(block, lightest):
            return True
    return False
