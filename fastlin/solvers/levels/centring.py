"""Choosing among the fixed effects that give the same fit."""

import numpy as np

from fastlin.kernels.jit import Floats
from fastlin.linalg.laplacian import components
from fastlin.stats.level_sums import LevelSums


def centre_effects(levels: LevelSums, coef: Floats) -> None:
    """Give each fixed effect a weighted mean of zero, and the intercept what they lose.

    A later one has it in each group of levels that it connects with the first.
    """
    terms = levels.terms
    first, *later = terms.absorbed
    weights = {f: levels.squares(f).hi[0] for f in terms.absorbed}
    effects = {f: coef[:, terms.spans[f].start : terms.spans[f].stop] for f in terms.absorbed}
    for f in later:
        of_first, own = (each + 1 for each in components(levels.between(first, f)))
        totals = np.maximum(np.bincount(own, weights[f]), 1e-300)
        for target in range(len(coef)):
            means = np.bincount(own, weights[f] * effects[f][target]) / totals
            effects[f][target] -= means[own]
            effects[first][target] += means[of_first]
    means = np.einsum("kl,l->k", effects[first], weights[first]) / weights[first].sum()
    effects[first] -= means[:, None]
    coef[:, 0] += means
