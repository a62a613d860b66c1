"""Which factors to eliminate. The others stay in a whole matrix with the dense terms.

One factor goes exactly, and every term keeps its standard error. Several need conjugate gradients,
which are quicker than a large matrix, but give no errors for their own levels. Each function
returns the factors with the largest first.
"""

from fastlin.design.terms import Terms
from fastlin.kernels import tuning


def for_solving(terms: Terms, is_penalised: bool) -> tuple[int, ...]:
    """Return the factors without which the coefficients are found soonest."""
    if not is_penalised:
        most_kept = tuning.MOST_KEPT_LEVELS if terms.spec.interactions else tuning.QUICK_KEPT_LEVELS
        return for_inference(terms, most_kept)
    if not terms.has_many_levels:
        return ()
    largest, *others = _by_size(terms)
    n_kept = sum(len(terms.spans[f]) for f in others)
    is_small = n_kept * len(terms.spans[largest]) <= tuning.PENALISED_KEPT_CELLS
    return (largest,) if is_small and n_kept <= tuning.FEW_LEVELS else (largest, *others)


def for_inference(terms: Terms, most_kept: int | None = None) -> tuple[int, ...]:
    """Return as few factors as must go."""
    if not terms.spec.absorb and not terms.has_many_levels:
        return ()
    by_size = _by_size(terms)

    def can_keep_the_rest(eliminated: set[int]) -> bool:
        n_eliminated = sum(len(terms.spans[f]) for f in eliminated)
        n_kept = terms.n_coef - terms.n_dense - n_eliminated
        is_small = n_kept * n_eliminated <= tuning.KEPT_CELLS
        return n_kept <= tuning.KEPT_COLUMNS or (
            is_small and n_kept <= (most_kept or tuning.MOST_KEPT_LEVELS)
        )

    # The rank of several factors can be found only if they are all indicators.
    indicators = [f for f in by_size if not terms.factors[f].numeric]
    eliminated = set(terms.absorbed or by_size[:1])
    if indicators and not can_keep_the_rest(eliminated):
        eliminated = set(terms.absorbed)
        for f in indicators:
            if not eliminated or not can_keep_the_rest(eliminated):
                eliminated.add(f)
    return tuple(f for f in by_size if f in eliminated)


def kept_size(terms: Terms) -> int:
    """Return the number of terms in the whole matrix that is left for inference."""
    return terms.n_coef - sum(len(terms.spans[f]) for f in for_inference(terms))


def _by_size(terms: Terms) -> list[int]:
    factors = range(len(terms.factors))
    return sorted(factors, key=lambda f: (-len(terms.spans[f]), bool(terms.factors[f].numeric)))
