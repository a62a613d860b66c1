"""The two factors' block of X'WX as a graph: its components, and an approximate inverse.

With the signs of one factor reversed, the block is the Laplacian of the graph that joins the levels
which share rows.
"""

import numpy as np

from fastlin.kernels.jit import Codes, Floats
from fastlin.kernels.linalg import laplacian as kernels
from fastlin.kernels.linalg.laplacian import END, Graph, Star
from fastlin.kernels.linalg.schur import connect_columns
from fastlin.kernels.linalg.sparse import CSR
from fastlin.linalg.sparse import NO_VALUES, Sparse


class ApproximateCholesky:
    """A factor of the block whose edges are `pairs`, with `excess` added to its diagonal.

    If `rows_too` is false, it is that of the Schur complement on the columns' factor.
    """

    def __init__(self, pairs: Sparse, excess: Floats, rows_too: bool) -> None:
        n_rows, n_columns = pairs.shape
        n = n_rows + n_columns
        rows, columns, weights, _ = pairs.entries()
        # Levels with few edges go first, which keeps the factor short.
        by_degree = np.bincount(columns, minlength=n_columns).argsort(kind="stable")
        order = np.concatenate([np.arange(n_rows), n_rows + by_degree])
        vertex_of_column = (n_rows + by_degree.argsort()).astype(np.int32)
        graph = Graph(
            first_edge=np.full(n, END, np.int32),
            next_edge=np.empty(len(rows), np.int32),
            far_end=np.empty(len(rows), np.int32),
            weights=weights.copy(),
            excess=excess[order],
        )
        kernels.link_edges(graph, rows, vertex_of_column[columns])
        n_skipped = 0 if rows_too else n_rows
        self.order = order[n_skipped:] - n_skipped
        self.signs = np.where(order[n_skipped:] < n_rows, -1.0, 1.0)[:, None]
        self.inverse = np.empty(n - n_skipped)
        star = Star(np.full(n, END, np.int32), np.empty(n, np.int32), np.empty(n), np.zeros(n + 1))
        starts = np.zeros(n - n_skipped + 1, np.int64)
        self.factor = CSR(starts, np.empty(0, np.int32), NO_VALUES, NO_VALUES)
        done = 0
        while done < n:
            size = 2 * len(self.factor.columns) + n
            self.factor = self.factor._replace(
                columns=np.resize(self.factor.columns, size), high=np.resize(self.factor.high, size)
            )
            done = kernels.eliminate(graph, star, self.factor, self.inverse, n_skipped, done)

    def solve(self, right_sides: Floats) -> Floats:
        """Return an approximate solution for each column."""
        values = right_sides[self.order] * self.signs
        kernels.solve(self.factor, self.inverse, values)
        solution = np.empty_like(values)
        solution[self.order] = values * self.signs
        return solution


def components(pairs: Sparse) -> tuple[Codes, Codes]:
    """Return the number of each row's connected component, and of each column's.

    A row or column with no entries is in none, and gets -1.
    """
    starts, columns, _, _ = pairs.stored
    roots = np.arange(pairs.n_stored_columns, dtype=np.int32)
    connect_columns(pairs.stored, roots)
    has_entries = starts[1:] > starts[:-1]
    root_of_row = roots[columns[starts[:-1][has_entries]]]
    is_used = np.bincount(root_of_row, minlength=len(roots)) > 0
    numbers = np.where(is_used, is_used.cumsum() - 1, -1).astype(np.int32)
    of_rows = np.full(len(has_entries), -1, np.int32)
    of_rows[has_entries] = numbers[root_of_row]
    return (numbers[roots], of_rows) if pairs.is_transposed else (of_rows, numbers[roots])
