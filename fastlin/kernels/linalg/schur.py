"""Eliminating a factor, whose own block is diagonal: one pass over its levels does each step.

`links` has a row for each of its levels, and a column for each level of the other factors.
"""

import numpy as np

from fastlin.kernels.jit import (
    Indices,
    Matrix,
    OutCodes,
    OutIndices,
    OutMatrix,
    OutStack,
    OutVector,
    Stack,
    Vector,
    inline,
    kernel,
)
from fastlin.kernels.linalg.double_double import add, multiply
from fastlin.kernels.linalg.sparse import CSR, gather, scatter
from fastlin.kernels.number import Number, Sum
from fastlin.kernels.rows import (
    add_multiple,
    add_row,
    copy_row,
    vectors_of,
)
from fastlin.kernels.simd import Array, Code, Value, Variable, address_of, intrinsic


@kernel
def solve_rows(
    links: CSR,
    inverse: Vector,
    right_sides: Matrix,
    others: Matrix,
    solution: OutMatrix,
    products: OutMatrix,
    row: OutMatrix,
    first: int,
    last: int,
) -> None:
    """Find `x = inverse * (right_sides + links @ others)` for the levels `first:last`.

    Add `x` to `solution`, and `links.T @ x` to `products`. An array with no rows is left out.
    `row` is room for one level, above a row of zeros.
    """
    width = row.shape[1]
    own = address_of(row)
    for level in range(np.uint64(first), np.uint64(last)):
        start, stop = links.starts[level], links.starts[level + np.uint64(1)]
        given = right_sides[level] if len(right_sides) else row[1]
        copy_row(own, width, address_of(given), 1.0)
        if len(others):
            gather(links.columns, links.high, start, stop, others, row, 0)
        copy_row(own, width, own, inverse[level])
        if len(solution):
            add_row(address_of(solution[level]), width, own)
        if len(products):
            scatter(links.columns, links.high, start, stop, row, products, 0)


@kernel
def residual_rows(
    links: CSR,
    diagonal: Matrix,
    right_sides: Stack,
    solution: Matrix,
    others: Matrix,
    residuals: OutMatrix,
    products: OutStack,
    first: int,
    last: int,
) -> None:
    """Set `residuals` to `right_sides - diagonal * solution - links @ others`, rounded once.

    Subtract `links.T @ solution` from `products`, in double-double.
    """
    for level in range(np.uint64(first), np.uint64(last)):
        start, stop = links.starts[level], links.starts[level + np.uint64(1)]
        own = -diagonal[0, level], -diagonal[1, level]
        arrays = right_sides, solution, others, residuals, products
        _residual_row(links.columns, links.high, links.low, start, stop, *own, *arrays, level)


@kernel
def explained_products(
    right_sides: Stack,
    solution: Matrix,
    residuals: Matrix,
    terms: Indices,
    targets: Indices,
    of_terms: OutStack,
    of_targets: OutMatrix,
    first: int,
    last: int,
) -> None:
    """Add `right_sides.T @ solution + solution.T @ residuals`, for the levels `first:last`.

    `of_terms` takes its rows at the columns `terms`, and `of_targets` its diagonal at `targets`.
    """
    for level in range(np.uint64(first), np.uint64(last)):
        sums = right_sides[level]
        effects = solution[level]
        for k in range(len(terms)):
            j = np.uint64(terms[k])
            if sums[0, j] or effects[j]:
                add_multiple(of_terms, np.uint64(k), (sums[0, j], sums[1, j]), solution, level)
                add_multiple(of_terms, np.uint64(k), (effects[j], 0.0), residuals, level)
        for k in range(len(targets)):
            j = np.uint64(targets[k])
            both = add((sums[0, j], sums[1, j]), (residuals[level, j], 0.0))
            total = add((of_targets[0, k], of_targets[1, k]), multiply(both, (effects[j], 0.0)))
            of_targets[0, k], of_targets[1, k] = total


@kernel
def subtract_from_diagonal(
    links: CSR, inverse: Vector, diagonal: OutVector, first: int, last: int
) -> None:
    """Take from the other factors' diagonal what eliminating the levels `first:last` does."""
    for level in range(first, last):
        for k in range(links.starts[level], links.starts[level + 1]):
            entry = links.high[np.uint64(k)]
            diagonal[np.uint64(links.columns[np.uint64(k)])] -= entry * inverse[level] * entry


@kernel
def append_block(
    block: CSR, first_column: int, links: CSR, ends: OutIndices, first: int, last: int
) -> None:
    """Copy the rows `first:last` of a block to where those of `links` end so far."""
    for level in range(first, last):
        at = np.uint64(ends[level])
        for k in range(np.uint64(block.starts[level]), np.uint64(block.starts[level + 1])):
            links.columns[at] = first_column + block.columns[k]
            links.high[at] = block.high[k]
            if len(block.low):
                links.low[at] = block.low[k]
            at += np.uint64(1)
        ends[level] = at


@kernel
def connect_columns(matrix: CSR, lightest: float, roots: OutCodes) -> None:
    """Give one root to all the columns that rows join, by union-find. Each starts as its own.

    Entries below `lightest` are passed over.
    """
    n_roots = len(roots)
    for row in range(len(matrix.starts) - 1):
        if n_roots == 1:
            break
        joined = -1
        for k in range(matrix.starts[row], matrix.starts[row + 1]):
            if matrix.high[k] < lightest:
                continue
            root = find_root(roots, matrix.columns[k])
            if joined >= 0 and root != joined:
                roots[max(root, joined)] = min(root, joined)
                n_roots -= 1
            joined = root if joined < 0 else min(root, joined)
    for column in range(len(roots)):
        roots[column] = roots[roots[column]]


@inline
def find_root(roots: OutCodes, column: int) -> int:
    """Return the root of a tree of union-find, and halve the path to it."""
    while roots[column] != column:
        roots[column] = roots[roots[column]]
        column = roots[column]
    return column


@intrinsic
def _residual_row(
    code: Code,
    columns: Array,
    high: Array,
    low: Array,
    start: Value,
    stop: Value,
    own_high: Value,
    own_low: Value,
    right_sides: Array,
    solution: Array,
    others: Array,
    residuals: Array,
    products: Array,
    level: Value,
) -> None:
    entry_low = Variable(code.constant(0.0))
    for j, lanes in vectors_of(code, residuals.shape[1]):
        effects = Number(code, solution.load(level, j, lanes=lanes))
        # A row is short enough to go unnormalised, which keeps its chain of additions short.
        total = Sum(
            Number(code, *(right_sides.load(level, part, j, lanes=lanes) for part in (0, 1)))
        )
        total.add_product(Number(code, own_high.splat(lanes), own_low.splat(lanes)), effects)
        with code.loop(stop - start) as k:
            other = columns.load(start + k).widened()
            with code.when(low.shape[0]):
                entry_low.value = low.load(start + k)
            entry = -Number(code, high.load(start + k).splat(lanes), entry_low.value.splat(lanes))
            total.add_product(entry, Number(code, others.load(other, j, lanes=lanes)))
            sums = Number(code, *(products.load(other, part, j, lanes=lanes) for part in (0, 1)))
            for part, value in enumerate((sums + entry * effects).parts):
                products.store(other, part, j, value=value)
        residuals.store(level, j, value=total.value.normalised().high)
