"""Which factors to eliminate. The others stay in a whole matrix with the dense terms."""

from fastlin.design.terms import Terms
from fastlin.kernels import tuning


def to_eliminate(terms: Terms, is_penalised: bool) -> tuple[int, ...]:
    """Return the factors to eliminate, the largest first.

    One factor goes exactly, and every term keeps its standard error. Several need conjugate
    gradients, which are quicker. So only a penalised fit, which has no errors, prefers those.
    """
    if not terms.spec.absorb and not terms.has_many_levels:
        return ()
    sizes = [len(span) for span in terms.spans]
    by_size = sorted(range(len(sizes)), key=lambda f: (-sizes[f], bool(terms.factors[f].numeric)))
    eliminated = set(terms.absorbed or by_size[:1])

    def can_keep_the_rest() -> bool:
        n_eliminated = sum(sizes[f] for f in eliminated)
        n_kept = sum(sizes) - n_eliminated
        if is_penalised:
            is_few = n_kept <= tuning.FEW_LEVELS
            return is_few and n_kept * n_eliminated <= tuning.PENALISED_KEPT_CELLS
        is_small = n_kept * n_eliminated <= tuning.KEPT_CELLS and n_kept <= tuning.MOST_KEPT_LEVELS
        return is_small or n_kept <= tuning.KEPT_COLUMNS

    if can_keep_the_rest():
        return tuple(f for f in by_size if f in eliminated)
    if is_penalised:
        return tuple(by_size)
    # The rank of several factors can be found only if they are all indicators.
    indicators = [f for f in by_size if not terms.factors[f].numeric]
    if not indicators:
        return tuple(by_size[:1])
    eliminated = set(terms.absorbed or indicators[:1])
    for f in indicators:
        if not can_keep_the_rest():
            eliminated.add(f)
    return tuple(f for f in by_size if f in eliminated)
