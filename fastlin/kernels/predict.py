"""Linear combinations of the packed terms: predictions and their errors."""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.jit import Index, Matrix, OutIndexTable, OutMatrix, OutVector, inline, kernel
from fastlin.kernels.labels import ABSENT
from fastlin.kernels.mean_variance import merge_panel
from fastlin.kernels.packing.pack import PackArgs, has_unpacked, pack, placed, read
from fastlin.kernels.rows import transpose_panel
from fastlin.kernels.sparse_product import multiply_rows
from fastlin.kernels.tiles import COUNTS, STRIP, combine_tile
from fastlin.kernels.tuning import COMBINE_CELLS
from fastlin.kernels.vectors import dot, weighted_sums


class Collapse(NamedTuple):
    """Features, if any, that are summed as they are read into the panel's only feature."""

    arrays: OutIndexTable
    shift: OutVector
    slopes: OutVector


@kernel
def predict(
    args: PackArgs,
    first: int,
    last: int,
    features: Collapse,
    coef: Matrix,
    values: OutMatrix,
    out: OutMatrix,
) -> bool:
    """Write the predictions for the rows `first:last` to `out`. Tell if all are finite."""
    check = 0.0
    for top in range(first, last, args.block):
        rows = min(args.block, last - top)
        _evaluate(args, top, rows, features, coef, values)
        check += 0.0 * dot(values[0], args.panel[0], rows)
        block = out[top - first :]
        n_whole = len(coef) // STRIP * STRIP
        whole_rows = rows // STRIP * STRIP
        transpose_panel(values, n_whole, whole_rows, block)
        for k in range(len(coef)):
            for r in range(np.uint64(whole_rows if k < n_whole else 0), np.uint64(rows)):
                block[r, k] = values[k, r]
    return check == 0.0


@kernel
def squared_errors(
    args: PackArgs,
    first: int,
    last: int,
    features: Collapse,
    coef: Matrix,
    values: OutMatrix,
    rss: OutVector,
    stats: OutMatrix,
) -> None:
    """Add the rows' weighted squared residuals to `rss`, and merge their targets into `stats`."""
    for top in range(first, last, args.block):
        rows = min(args.block, last - top)
        _evaluate(args, top, rows, features, coef, values)
        for k in range(len(coef)):
            residual = values[k]
            target = args.panel[args.n_dense + k]
            for r in range(rows):
                residual[r] -= target[r]
            rss[k] += weighted_sums(residual, args.panel[args.weights], 0.0, rows)[1]
        merge_panel(args, rows, args.n_dense, stats)


@inline
def _evaluate(
    args: PackArgs, top: int, rows: int, features: Collapse, coef: Matrix, values: OutMatrix
) -> None:
    pack_collapsed(args, top, rows, features)
    combine(args, coef, np.int64(0), rows, values)
    if has_unpacked(args):
        for k in range(len(coef)):
            multiply_rows(args, np.int64(0), coef[k], values[k, :rows], values[k, :0])


@inline
def pack_collapsed(args: PackArgs, top: int, rows: int, features: Collapse) -> None:
    """Pack some rows, and sum any such features."""
    padded = pack(args, top, rows)
    if len(features.arrays):
        for r in range(padded):
            args.panel[1, r] = 0.0
        read(args, features.arrays, features.shift, features.slopes, rows, True)


@inline
def combine(args: PackArgs, coef: Matrix, top: Index, rows: int, values: OutMatrix) -> None:
    """Set `values[k, r]` to `coef[k]` times the terms of packed row `top + r`, indicators too."""
    band = COMBINE_CELLS // rows
    for first in range(0, args.n_dense, band):
        k = 0
        last = min(first + band, args.n_dense)
        while k < len(coef):
            count = max(1, min(len(coef) - k, COUNTS[-1]) // 2 * 2)
            combine_tile(coef, args.panel, values, k, count, first, last, top, rows)
            k += count
    for f in range(len(args.codes)):
        factor = placed(args, f)
        for r in range(rows):
            code = args.codes[f, np.uint64(args.visited[top + r])]
            if code != ABSENT:
                term = np.uint64(factor.first_term + code)
                for k in range(len(coef)):
                    values[k, r] += coef[k, term] * args.panel[factor.values, top + r]
