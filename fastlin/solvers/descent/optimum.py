"""The exact optimum, to judge a descent by where its terms are few enough."""

from typing import NamedTuple

import numpy as np

from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.kernels.jit import Floats
from fastlin.linalg.double_double import DD
from fastlin.model.objective import Objective
from fastlin.solvers.normal import NormalEquations
from fastlin.sources.source import Source, require_rows
from fastlin.stats.gram import Gram


class Optimum(NamedTuple):
    """The minimum of each target's objective."""

    equations: NormalEquations
    coef: Floats
    loss: Floats
    penalties: Floats  # the penalty's part of that

    def excess(self, coef: Floats) -> Floats:
        """Return by how much the objective is higher at other coefficients."""
        rss, penalties = _objective(self.equations, coef)
        return rss + penalties - self.loss


def exact_optimum(
    source: Source, terms: Terms, shift: Floats, objective: Objective
) -> Optimum | None:
    """Find it in one pass, on terms with this shift. Return None if it cannot be resolved."""
    gram = require_rows(source.accumulate(lambda _: Gram.empty(terms))).rebased(shift)
    try:
        equations = NormalEquations(gram, objective)
        factor = equations.factor(objective.penalty.alpha_of(0))
    except DataError:
        return None
    coef = equations.solve(factor, np.arange(terms.n_targets)).hi
    rss, penalties = _objective(equations, coef)
    return Optimum(equations, coef, rss + penalties, penalties)


def _objective(equations: NormalEquations, coef: Floats) -> tuple[Floats, Floats]:
    rss = equations.gram.sums.rss(DD.of(coef), np.arange(len(coef))).hi[:, 0]
    return rss, equations.objective.penalty.alpha_of(0) * equations.norm.squared(coef)
