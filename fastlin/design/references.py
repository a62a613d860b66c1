"""Reference levels: the terms that an unpenalised fit leaves out, as others already span them."""

import itertools
from collections.abc import Callable

import numpy as np

from fastlin.design.factors import Factor
from fastlin.design.terms import NO_TERMS, Terms
from fastlin.kernels.jit import Ints

# Takes some terms, and a group for each. Tells if the fixed effects explain every group's sum.
Explains = Callable[[Ints, Ints], bool]


def reference_terms(terms: Terms, has_intercept: bool, explains: Explains | None = None) -> Ints:
    """Return the reference levels, by the rule of R's formulas.

    A factor drops a column's first level if the model has the same term without that column.
    """
    margins = _Margins(terms, has_intercept)
    references = [NO_TERMS]
    for factor, span in zip(terms.factors, terms.spans, strict=True):
        if factor.is_absorbed or not factor.categorical or not len(span):
            continue
        ranks = dict(
            zip(factor.categorical, terms.categories.ranks(factor.categorical), strict=True)
        )
        dropped = [name for name in ranks if margins.has(set(ranks) - {name}, factor)]
        is_reference = np.any(
            [np.zeros(len(span), bool), *(ranks[name] == 0 for name in dropped)], axis=0
        )
        for name in ranks:
            if explains and factor.is_interaction and name not in dropped:
                others = [
                    np.zeros(len(span), np.int64),
                    *(ranks[other] for other in ranks if other != name),
                ]
                groups = np.unique(np.array(others)[:, ~is_reference], axis=1, return_inverse=True)[
                    1
                ]
                if explains(span.start + np.flatnonzero(~is_reference), groups):
                    is_reference |= ranks[name] == 0
        if not is_reference.any() and margins.has(set(), factor):
            is_reference[factor.in_order(terms.categories)[0]] = True
        references.append(span.start + np.flatnonzero(is_reference))
        margins.add(factor)
    return np.concatenate(references)


class _Margins:
    """The products of columns that the terms so far span."""

    def __init__(self, terms: Terms, has_intercept: bool) -> None:
        self.terms = terms
        self.known: set[frozenset[str]] = {frozenset()} if has_intercept else set()
        for f in terms.absorbed:
            self.add(terms.factors[f])

    def add(self, factor: Factor) -> None:
        for n in range(len(factor.categorical) + 1):
            subsets = itertools.combinations(factor.categorical, n)
            self.known.update(frozenset(subset + factor.numeric) for subset in subsets)

    def has(self, categorical: set[str], factor: Factor) -> bool:
        """Tell whether they span some of a factor's categorical columns times its numeric ones."""
        columns = categorical.union(factor.numeric)
        are_features = columns <= set(self.terms.schema.numeric)
        is_monomial = are_features and 0 < len(columns) <= self.terms.spec.degree
        return is_monomial or frozenset(columns) in self.known
