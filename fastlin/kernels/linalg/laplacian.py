"""An approximate Cholesky factor of a graph Laplacian (Gao, Kyng and Spielman, 2023).

Eliminating a vertex joins all its neighbours. Here a random tree stands in for that clique, with
the same expectation, so the edges never grow in number. Vertices are eliminated in the order of
their numbers, and each edge is listed at the end that goes first.
"""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.hashing import mix
from fastlin.kernels.jit import Codes, OutCodes, OutMatrix, OutVector, Vector, inline, kernel
from fastlin.kernels.linalg.sparse import CSR, gather, scatter
from fastlin.kernels.rows import copy_row
from fastlin.kernels.simd import address_of

END = -1  # of a list of edges


class Graph(NamedTuple):
    """Linked lists of edges, and what each vertex has on the diagonal beyond its edges."""

    first_edge: OutCodes
    next_edge: OutCodes
    far_end: OutCodes
    weights: OutVector
    excess: OutVector


class Star(NamedTuple):
    """Room for the distinct neighbours of one vertex."""

    edge_to: OutCodes  # for each vertex, an edge of the star that reaches it, or `END`
    edges: OutCodes
    weights: OutVector
    cumulative: OutVector


@kernel
def link_edges(graph: Graph, left: Codes, right: Codes) -> None:
    """List each edge at its lower vertex."""
    for edge in range(len(left)):
        _link(graph, edge, left[edge], right[edge])


@kernel
def eliminate(
    graph: Graph, star: Star, factor: CSR, inverse: OutVector, n_skipped: int, first: int
) -> int:
    """Eliminate vertices from `first` on, and return the one at which `factor` was full.

    The first `n_skipped` are left out of the factor, which is then that of a Schur complement.
    """
    for vertex in range(first, len(graph.excess)):
        row = vertex - n_skipped
        if row >= 0 and factor.starts[row] + len(graph.excess) - vertex > len(factor.columns):
            return vertex
        degree = _gather_star(graph, star, vertex)
        pivot = graph.excess[vertex] + star.cumulative[degree]
        for k in range(degree):
            neighbour = graph.far_end[star.edges[k]]
            graph.excess[neighbour] += star.weights[k] / pivot * graph.excess[vertex]
            if row >= 0:
                factor.columns[factor.starts[row] + k] = neighbour - n_skipped
                factor.high[factor.starts[row] + k] = star.weights[k] / pivot
        if row >= 0:
            factor.starts[row + 1] = factor.starts[row] + degree
            inverse[row] = 1.0 / pivot if pivot else 0.0
        _sample_tree(graph, star, vertex, degree, pivot)
    return len(graph.excess)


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
def _link(graph: Graph, edge: int, left: int, right: int) -> None:
    near = min(left, right)
    graph.far_end[edge] = max(left, right)
    graph.next_edge[edge] = graph.first_edge[near]
    graph.first_edge[near] = edge


@inline
def _gather_star(graph: Graph, star: Star, vertex: int) -> int:
    """Merge a vertex's parallel edges, and sort them by weight. Return how many are left."""
    degree = 0
    edge = graph.first_edge[vertex]
    while edge != END:
        twin = star.edge_to[graph.far_end[edge]]
        if twin != END:
            graph.weights[twin] += graph.weights[edge]
        elif graph.weights[edge]:
            star.edge_to[graph.far_end[edge]] = star.edges[degree] = edge
            degree += 1
        edge = graph.next_edge[edge]
    for k in range(degree):
        star.edge_to[graph.far_end[star.edges[k]]] = END
        star.weights[k] = graph.weights[star.edges[k]]
    _sort(star, degree)
    for k in range(degree):
        star.cumulative[k + 1] = star.cumulative[k] + star.weights[k]
    return degree


@inline
def _sort(star: Star, degree: int) -> None:
    """Sort by Shell's method. Numba's own sorts allocate."""
    gap = degree
    while gap > 1:
        gap = max(1, gap * 4 // 11)
        for k in range(gap, degree):
            weight, edge = star.weights[k], star.edges[k]
            at = k
            while at >= gap and star.weights[at - gap] > weight:
                star.weights[at], star.edges[at] = star.weights[at - gap], star.edges[at - gap]
                at -= gap
            star.weights[at], star.edges[at] = weight, edge


@inline
def _sample_tree(graph: Graph, star: Star, vertex: int, degree: int, pivot: float) -> None:
    """Join each neighbour to one heavier, drawn by weight. It takes over the old edge's place."""
    for k in range(degree - 1):
        heavier = star.cumulative[degree] - star.cumulative[k + 1]
        uniform = (mix(np.uint64(vertex << 32 | k)) >> np.uint64(11)) * 2.0**-53
        drawn = star.cumulative[k + 1] + uniform * heavier
        low, high = k + 1, degree - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if star.cumulative[middle + 1] < drawn else (low, middle)
        edge = star.edges[k]
        graph.weights[edge] = star.weights[k] / pivot * heavier
        _link(graph, edge, graph.far_end[edge], graph.far_end[star.edges[low]])
