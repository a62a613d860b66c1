"""The two factors' block of X'WX as a graph: its components, and an approximate inverse.

With the signs of one factor reversed, the block is the Laplacian of the graph that joins the levels
which share rows.
"""

import functools

import numpy as np

from fastlin.kernels.jit import Codes, Floats
from fastlin.kernels.linalg import laplacian as kernels
from fastlin.kernels.linalg.laplacian import END, Graph, Lists, Star
from fastlin.kernels.linalg.schur import connect_columns
from fastlin.kernels.linalg.sparse import CSR
from fastlin.linalg.sparse import NO_VALUES, Sparse
from fastlin.linalg.tables import scaled_rows

N_OCTAVES = 12  # below a vertex's heaviest edge, that are sorted
N_FORESTS = 4  # a cut of this many edges or fewer is kept whole
DENSITY = 8.0  # sampled edges for each vertex, where there are more


class ApproximateCholesky:
    """A factor of the block whose edges are `pairs`, with an excess added to its diagonal.

    The rows are eliminated first. Where that leaves the columns densely joined, a sample of those
    edges serves as well, and keeps the factor short.
    """

    def __init__(self, pairs: Sparse, row_excess: Floats, column_excess: Floats) -> None:
        self.pairs = pairs
        self.row_excess = row_excess
        n = len(column_excess)
        star = Star(
            given_neighbours=np.empty(n, np.int32),
            given_weights=np.empty(n),
            octaves=np.empty(N_OCTAVES, np.int32),
            neighbours=np.empty(n, np.int32),
            weights=np.empty(n),
            cumulative=np.zeros(n + 1),
        )
        ends = np.empty((2, pairs.n_entries), np.int32)
        graph = Graph(ends[0], ends[1], np.empty(pairs.n_entries), column_excess.copy())
        graph = _first_edges(
            graph, kernels.eliminate_rows(pairs.by_rows(), row_excess, star, graph)
        )
        degrees = graph.excess + sum(np.bincount(each, graph.weights, n) for each in graph[:2])
        forests = np.tile(np.arange(n, dtype=np.int32), (N_FORESTS, 1))
        graph = _first_edges(graph, kernels.sparsify(graph, degrees, DENSITY, forests))

        n_edges = np.bincount(graph.left, minlength=n) + np.bincount(graph.right, minlength=n)
        shuffled = np.random.default_rng(0).permutation(n)
        self.order = shuffled[n_edges[shuffled].argsort(kind="stable")]  # the fewest edges first
        self.place = self.order.argsort().astype(np.int32)
        graph = Graph(
            self.place[graph.left], self.place[graph.right], graph.weights, graph.excess[self.order]
        )
        self.factor, self.inverse = _factorise(graph, star)

    def solve_columns(self, right_sides: Floats) -> Floats:
        """Solve with the Schur complement on the columns."""
        values = right_sides.take(self.order, axis=0)
        kernels.solve(self.factor, self.inverse, values)
        return values.take(self.place, axis=0)

    def solve(self, of_rows: Floats, of_columns: Floats) -> tuple[Floats, Floats]:
        """Solve with the whole block, for right sides and a solution in two parts."""
        reduced = of_columns.copy()
        self.pairs.T.add_product(scaled_rows(of_rows, -self._row_inverse), reduced)
        at_columns = self.solve_columns(reduced)
        at_rows = of_rows.copy()
        self.pairs.add_product(-at_columns, at_rows)
        return scaled_rows(at_rows, self._row_inverse, at_rows), at_columns

    @functools.cached_property
    def _row_inverse(self) -> Floats:
        rows, _, weights, _ = self.pairs.entries()
        return 1 / (self.row_excess + np.bincount(rows, weights, len(self.row_excess)))


def _first_edges(graph: Graph, count: int) -> Graph:
    return Graph(graph.left[:count], graph.right[:count], graph.weights[:count], graph.excess)


def _factorise(graph: Graph, star: Star) -> tuple[CSR, Floats]:
    """Return the unit triangle with its signs reversed, and the inverse of each pivot."""
    n = len(graph.excess)
    n_edges = len(graph.weights)
    lists = Lists(np.full(n, END, np.int32), np.empty(n_edges, np.int32), np.full(n, END, np.int32))
    kernels.link_edges(graph, lists)
    factor = CSR(np.zeros(n + 1, np.int64), np.empty(0, np.int32), NO_VALUES, NO_VALUES)
    inverse = np.empty(n)
    done = 0
    while done < n:
        n_filled = factor.starts[done]
        size = 2 * n_filled + 8 * n_edges + n
        longer = factor._replace(columns=np.empty(size, np.int32), high=np.empty(size))
        longer.columns[:n_filled] = factor.columns[:n_filled]
        longer.high[:n_filled] = factor.high[:n_filled]
        factor = longer
        done = kernels.eliminate(graph, lists, star, factor, inverse, done)
    return factor, inverse


def components(pairs: Sparse) -> tuple[Codes, Codes]:
    """Return the number of each row's connected component, and of each column's.

    A row or column with no entries is in none, and gets -1.
    """
    starts, columns, _, _ = pairs.stored
    roots = _roots(pairs, -np.inf)
    has_entries = starts[1:] > starts[:-1]
    if not roots.any():  # the usual case, which need not look at the rows
        of_rows = has_entries.astype(np.int32) - 1
        return (roots, of_rows) if pairs.is_transposed else (of_rows, roots)
    root_of_row = roots[columns[starts[:-1][has_entries]]]
    is_used = np.bincount(root_of_row, minlength=len(roots)) > 0
    numbers = np.where(is_used, is_used.cumsum() - 1, -1).astype(np.int32)
    of_rows = np.full(len(has_entries), -1, np.int32)
    of_rows[has_entries] = numbers[root_of_row]
    return (numbers[roots], of_rows) if pairs.is_transposed else (of_rows, numbers[roots])


def hangs_on_light_edges(pairs: Sparse, lightest: float) -> bool:
    """Tell whether some levels are connected only through edges that weigh less than this."""
    return not np.array_equal(_roots(pairs, lightest), _roots(pairs, -np.inf))


def _roots(pairs: Sparse, lightest: float) -> Codes:
    roots = np.arange(pairs.n_stored_columns, dtype=np.int32)
    connect_columns(pairs.stored, lightest, roots)
    return roots
