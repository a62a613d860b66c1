"""An approximate Cholesky factor of a graph Laplacian (Gao, Kyng and Spielman, 2023).

Eliminating a vertex joins all its neighbours. Here a random tree stands in for that clique, with
the same expectation, so the edges never grow in number.
"""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.hashing import mix
from fastlin.kernels.jit import (
    OutCodes,
    OutCodeTable,
    OutMatrix,
    OutVector,
    Vector,
    inline,
    kernel,
)
from fastlin.kernels.linalg.schur import find_root
from fastlin.kernels.linalg.sparse import CSR, gather, scatter
from fastlin.kernels.rows import copy_row
from fastlin.kernels.simd import address_of

END = -1  # of a list of edges


class Graph(NamedTuple):
    """Weighted edges, and what each vertex has on the diagonal beyond them."""

    left: OutCodes
    right: OutCodes
    weights: OutVector
    excess: OutVector


class Lists(NamedTuple):
    """The edges in linked lists. Each is in that of its lower vertex, which is its `left`."""

    first_edge: OutCodes
    next_edge: OutCodes
    edge_to: OutCodes  # for each vertex, an edge of the current star that reaches it, or `END`


class Star(NamedTuple):
    """Room for the distinct neighbours of one vertex, as they are given and then by weight."""

    given_neighbours: OutCodes
    given_weights: OutVector
    octaves: OutCodes
    neighbours: OutCodes
    weights: OutVector
    cumulative: OutVector


@kernel
def eliminate_rows(pairs: CSR, row_excess: Vector, star: Star, graph: Graph) -> int:
    """Eliminate the rows of a bipartite graph, and return the edges that join its columns."""
    n_edges = 0
    for row in range(len(row_excess)):
        degree = 0
        for k in range(pairs.starts[row], pairs.starts[row + 1]):
            star.given_neighbours[degree] = pairs.columns[k]
            star.given_weights[degree] = pairs.high[k]
            degree += pairs.high[k] > 0
        pivot = _open_star(star, degree, row_excess[row], graph)
        for k in range(degree - 1):
            _sample_edge(star, degree, k, pivot, graph, n_edges, np.uint64(n_edges))
            n_edges += 1
    return n_edges


@kernel
def sparsify(graph: Graph, degrees: Vector, density: float, forests: OutCodeTable) -> int:
    """Keep a reweighted sample of the edges at the front, and return their number.

    Each row of `forests` starts as the vertices. An edge that extends one is always kept, so no
    narrow cut loses any. The others are drawn by a local estimate of their effective resistance.
    """
    n_kept = 0
    for edge in range(len(graph.weights)):
        left, right, weight = graph.left[edge], graph.right[edge], graph.weights[edge]
        chance = min(1.0, density * weight * (1 / degrees[left] + 1 / degrees[right]))
        if _extends_a_forest(forests, left, right):
            chance = 1.0
        if _uniform(np.uint64(edge) | np.uint64(1 << 63)) < chance:
            graph.left[n_kept], graph.right[n_kept] = left, right
            graph.weights[n_kept] = weight / chance
            n_kept += 1
    return n_kept


@kernel
def link_edges(graph: Graph, lists: Lists) -> None:
    """Put every edge in its list."""
    for edge in range(len(graph.weights)):
        _link(graph, lists, edge)


@kernel
def eliminate(
    graph: Graph, lists: Lists, star: Star, factor: CSR, inverse: OutVector, first: int
) -> int:
    """Eliminate the vertices in turn from `first`, and return the one at which `factor` is full."""
    for vertex in range(first, len(inverse)):
        start = factor.starts[vertex]
        if start + len(inverse) - vertex > len(factor.columns):
            return vertex
        degree = _gather_star(graph, lists, star, vertex)
        pivot = _open_star(star, degree, graph.excess[vertex], graph)
        inverse[vertex] = 1.0 / pivot if pivot else 0.0
        factor.starts[vertex + 1] = start + degree
        for k in range(degree):
            neighbour = star.neighbours[k]
            factor.columns[start + k] = neighbour
            factor.high[start + k] = star.weights[k] / pivot
            edge = lists.edge_to[neighbour]  # whose place the new one takes
            lists.edge_to[neighbour] = END
            if k < degree - 1:
                _sample_edge(star, degree, k, pivot, graph, edge, np.uint64(vertex + 1 << 32 | k))
                _link(graph, lists, edge)
    return len(inverse)


@kernel
def solve(factor: CSR, inverse: Vector, values: OutMatrix) -> None:
    """Solve in place, for each column."""
    starts = factor.starts
    for row in range(len(values)):
        scatter(factor.columns, factor.high, starts[row], starts[row + 1], values, values, row)
    for row in range(len(values) - 1, -1, -1):
        own = address_of(values[row])
        copy_row(own, values.shape[1], own, inverse[row])
        gather(factor.columns, factor.high, starts[row], starts[row + 1], values, values, row)


@inline
def _link(graph: Graph, lists: Lists, edge: int) -> None:
    ends = graph.left[edge], graph.right[edge]
    graph.left[edge], graph.right[edge] = min(ends), max(ends)
    lists.next_edge[edge] = lists.first_edge[min(ends)]
    lists.first_edge[min(ends)] = edge


@inline
def _gather_star(graph: Graph, lists: Lists, star: Star, vertex: int) -> int:
    """Fill the star of a vertex, with parallel edges merged. Return its degree."""
    degree = 0
    edge = lists.first_edge[vertex]
    while edge != END:
        neighbour = graph.right[edge]
        if lists.edge_to[neighbour] != END:
            graph.weights[lists.edge_to[neighbour]] += graph.weights[edge]
        elif graph.weights[edge]:
            lists.edge_to[neighbour] = edge
            star.given_neighbours[degree] = neighbour
            degree += 1
        edge = lists.next_edge[edge]
    for k in range(degree):
        star.given_weights[k] = graph.weights[lists.edge_to[star.given_neighbours[k]]]
    return degree


@inline
def _open_star(star: Star, degree: int, excess: float, graph: Graph) -> float:
    """Sort a star, and share its centre's excess among the neighbours. Return the pivot."""
    _sort(star, degree)
    for k in range(degree):
        star.cumulative[k + 1] = star.cumulative[k] + star.weights[k]
    pivot = excess + star.cumulative[degree]
    if excess:
        for k in range(degree):
            graph.excess[star.neighbours[k]] += excess / pivot * star.weights[k]
    return pivot


@inline
def _sort(star: Star, degree: int) -> None:
    """Sort the weights to within a factor of two, by counting their exponents."""
    highest = 0
    for k in range(degree):
        highest = max(highest, _exponent(star.given_weights[k]))
    ends = star.octaves
    for octave in range(len(ends)):
        ends[octave] = 0
    for k in range(degree):
        ends[_octave(star, k, highest)] += 1
    for octave in range(1, len(ends)):
        ends[octave] += ends[octave - 1]
    for k in range(degree):
        place = _octave(star, k, highest)
        ends[place] -= 1
        star.neighbours[ends[place]] = star.given_neighbours[k]
        star.weights[ends[place]] = star.given_weights[k]


@inline
def _octave(star: Star, k: int, highest: int) -> np.uint64:
    """Return a weight's place. The order of those far below the heaviest does not matter."""
    return np.uint64(max(0, _exponent(star.given_weights[k]) - highest + len(star.octaves) - 1))


@inline
def _exponent(weight: float) -> int:
    return int(np.float64(weight).view(np.int64) >> 52)


@inline
def _sample_edge(
    star: Star, degree: int, k: int, pivot: float, graph: Graph, edge: int, counter: np.uint64
) -> None:
    """Make an edge from neighbour `k` to a heavier one, which is drawn by weight."""
    heavier = star.cumulative[degree] - star.cumulative[k + 1]
    drawn = star.cumulative[k + 1] + _uniform(counter) * heavier
    chosen, n_left = k + 1, degree - k - 1
    while n_left > 1:
        half = n_left // 2
        chosen += half * (star.cumulative[np.uint64(chosen + half)] <= drawn)
        n_left -= half
    graph.left[edge], graph.right[edge] = star.neighbours[k], star.neighbours[chosen]
    graph.weights[edge] = star.weights[k] / pivot * heavier


@inline
def _extends_a_forest(forests: OutCodeTable, left: int, right: int) -> bool:
    """Add an edge to the first forest in which it joins two trees, if there is one."""
    if find_root(forests[-1], left) == find_root(forests[-1], right):  # as in all before it
        return False
    for k in range(len(forests)):
        forest = forests[k]
        roots = find_root(forest, left), find_root(forest, right)
        if roots[0] != roots[1]:
            forest[max(roots)] = min(roots)
            break
    return True


@inline
def _uniform(counter: np.uint64) -> float:
    return (mix(counter) >> np.uint64(11)) * 2.0**-53
