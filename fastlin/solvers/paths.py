"""The solutions for many alphas, whatever the penalty."""

from collections.abc import Iterator

import numpy as np

from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.double_double import DD
from fastlin.model.fitted import raw_coefficients
from fastlin.model.objective import Objective
from fastlin.runtime import blas
from fastlin.solvers import ridge_path
from fastlin.solvers.lasso import fit as lasso
from fastlin.solvers.lasso.data import OfMoments
from fastlin.stats.gram import Gram

Path = Iterator[tuple[DD, Ints]]  # every target's coefficients for some alphas, and their positions


def path(gram: Gram, objective: Objective, alphas: Floats, refine: bool = False) -> Path:
    """Yield coefficients of the shifted terms."""
    if objective.is_ridge:
        return ridge_path.path(gram, objective, alphas, refine)
    return lasso.path(OfMoments(gram, objective), alphas)


def raw_path(gram: Gram, objective: Objective, alphas: Floats) -> Floats:
    """Return the intercept and coefficients in the user's units, by alpha and target."""
    terms = gram.terms
    ridge_path.require_no_effects(terms)
    raw = np.empty((len(alphas), terms.n_targets, terms.n_coef))
    with blas.limited(terms.n_coef):
        for coef, chosen in path(gram, objective, alphas, refine=not terms.is_linear):
            rows = raw_coefficients(objective, terms, gram.shift, coef)
            raw[chosen] = rows.reshape(len(chosen), terms.n_targets, terms.n_coef)
    return raw
