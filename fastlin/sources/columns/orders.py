"""The order that an enum or an ordered dictionary gives its levels."""

import graphlib
import itertools

from fastlin.sources.labels import Labels
from fastlin.sources.schema import Label


def merge_orders(first: Labels, second: Labels) -> Labels:
    """Return an order for the levels of two parts of a column. The first settles any conflict."""
    if not len(second) or first == second:
        return first
    if not len(first):
        return second
    parts = first.tolist(), second.tolist()
    if set(parts[0]) >= set(parts[1]):
        return first
    if set(parts[0]) <= set(parts[1]):
        return second
    return Labels.of(_interleaved(*parts))


def _interleaved(first: list[Label], second: list[Label]) -> list[Label]:
    union = list(dict.fromkeys(first + second))
    # Parts that were made categorical one by one have each sorted their own labels as text.
    if all(part == sorted(part, key=str) for part in (first, second)):
        return sorted(union, key=str)
    predecessors = graphlib.TopologicalSorter[Label](dict.fromkeys(union, ()))
    for before, after in (*itertools.pairwise(first), *itertools.pairwise(second)):
        predecessors.add(after, before)
    try:
        return list(predecessors.static_order())
    except graphlib.CycleError:
        return union
