"""An exact fit, from the moments."""

import numpy as np

from fastlin.design.terms import NO_TERMS
from fastlin.errors import RankWarning, listing
from fastlin.kernels.jit import Floats
from fastlin.kernels.linalg.ldl import NOISE_FLOOR
from fastlin.linalg.cholesky import Cholesky
from fastlin.linalg.double_double import DD
from fastlin.linalg.ldl import Factorisation
from fastlin.model.fitted import FittedModel, SumsOfSquares, raw_coefficients
from fastlin.model.objective import Objective
from fastlin.runtime.notices import warn
from fastlin.solvers.equations import NormalEquations
from fastlin.solvers.levels.centring import centre_effects
from fastlin.solvers.levels.eliminate import eliminate
from fastlin.stats.gram import Gram


def solve(gram: Gram, objective: Objective, known: Cholesky | None = None) -> FittedModel:
    """Return the exact minimum, or the minimum of least norm with a warning.

    A `known` factor is used if it proves to be the right one.
    """
    terms = gram.terms
    groups = objective.penalty.by_alpha(terms.n_targets)
    each_equations = NormalEquations.at_each(gram, objective, [alpha for alpha, _ in groups])
    solutions = []
    rank = None
    for (alpha, targets), equations in zip(groups, each_equations, strict=True):
        factor = equations.factor(alpha, known)
        solutions.append(equations.solve(factor, targets))
        if not alpha:
            rank = equations.rank(factor)
            if equations.n_dependent(factor):
                _warn_of_dependence(equations, factor)
    coef = solutions[0]
    if len(groups) > 1:
        coef = DD.join(solutions, axis=0)[np.concatenate([each for _, each in groups]).argsort()]
    elimination = equations.elimination if objective.penalty.is_zero else None
    measured = None
    if elimination:
        rss = elimination.sums.rss(coef[:, elimination.kept], np.arange(terms.n_targets))
        measured = SumsOfSquares.of_sums(rss, gram.sums.tss())
    if gram.levels and terms.spec.absorb:
        centre_effects(gram.levels, coef.hi)
    return FittedModel(
        objective=objective,
        terms=terms,
        shift=gram.shift,
        coef=coef,
        raw=raw_coefficients(objective, terms, gram.shift, coef),
        references=equations.references,
        n_rows=gram.n_rows,
        n_dropped=gram.n_dropped,
        gram=gram,
        measured=measured,
        rank=rank,
        within_tss=_within_tss(equations) if terms.spec.absorb else None,
        elimination=elimination,
    )


def rank_of(model: FittedModel) -> int:
    """Return the number of independent terms of an exact fit, without the intercept."""
    if model.rank is not None:
        return model.rank
    assert model.gram
    equations = NormalEquations.at(model.gram, model.objective, 0.0)
    return equations.rank(equations.factor(0.0))


def warn_rank(rank: int, n_terms: int, involved: list[str], cause: str = "constant") -> None:
    """Tell the user which terms the data cannot tell apart."""
    warn(
        f"the rank is {rank} of {n_terms}: "
        f"the columns {listing(involved)} are {cause} or linearly dependent. "
        "Their coefficients are those of least norm",
        RankWarning,
    )


def _warn_of_dependence(equations: NormalEquations, factor: Factorisation) -> None:
    terms = equations.terms
    rank = equations.rank(factor)
    in_order = terms.reported()
    involved = in_order[np.isin(in_order, equations.unidentified(factor))]
    inputs = equations.gram.inputs().moved(equations.gram.shift)
    if equations.solves_intercept and inputs.are_ones(involved, terms):
        return
    cause = "explained by the fixed effects" if terms.spec.absorb else "constant"
    warn_rank(rank, rank + equations.n_dependent(factor), terms.names(involved), cause)


def _within_tss(equations: NormalEquations) -> Floats:
    """Return each target's sum of squares about the fixed effects."""
    gram = equations.gram
    elimination = equations.elimination
    assert elimination
    absorbed = [f for f in elimination.factors if f in gram.terms.absorbed]
    if len(absorbed) < len(elimination.factors):
        bare = gram.arranged(gram.terms.selecting((), gram.terms.spec._replace(interactions=())))
        order = [f - gram.terms.absorbed[0] for f in absorbed]
        gram, elimination = bare, eliminate(bare, order, 0.0, NO_TERMS)
    left = elimination.sums.yty.hi[:, 0]
    return np.where(left > NOISE_FLOOR**2 * gram.sums.yty.hi[:, 0], left, 0.0)
