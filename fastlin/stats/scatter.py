"""Driving the kernel that adds rows to the tables of their levels."""

import functools
import itertools
import math

import numpy as np

from fastlin.design.packer import Packer
from fastlin.kernels import tuning
from fastlin.kernels.gram.levels import Share, add_table, scatter_add
from fastlin.kernels.jit import Codes, Floats
from fastlin.kernels.pairs import number_cells
from fastlin.linalg.sparse import NO_VALUES, Entries
from fastlin.linalg.tables import add_tables, padded
from fastlin.runtime import threads
from fastlin.runtime.memory import private_zeros


def add_to_levels(packer: Packer, tables: list[Floats]) -> dict[tuple[int, int], Entries]:
    """Add a packer's rows to a table for each of its factors.

    Small factors are summed as one, by the cell of their combination, so that a row is added once
    for them all. The cells also give their pairs, which are returned.
    """
    codes = dict(enumerate(packer.codes))
    joint = _small_factors(packer, tables)
    if len(joint) < 2:
        _scatter(packer, dict(enumerate(tables)), codes)
        return {}
    shape = [len(tables[f]) for f in joint]
    cells = codes[joint[0]] = np.empty(packer.chunk.length, np.int32)
    operands = packer.codes, np.array(joint), np.array(shape), cells
    threads.each(number_cells, operands, range(len(cells)), len(joint))
    of_cells = private_zeros(math.prod(shape), *tables[0].shape[1:])
    apart = {f: table for f, table in enumerate(tables) if f not in joint}
    _scatter(packer, apart | {joint[0]: of_cells}, codes)

    occurring = np.flatnonzero(of_cells[:, 0, packer.n_packed])
    of_cells = of_cells[occurring]
    levels = dict(zip(joint, np.array(np.unravel_index(occurring, shape), np.int32), strict=True))
    for f in joint:
        add_table(of_cells, levels[f], tables[f], 0, len(of_cells))
    high, low = of_cells[:, :, packer.n_packed].T.copy()
    low = NO_VALUES if packer.chunk.weight is None else low
    return {
        (f, g): Entries(levels[f], levels[g], high, low)
        for f, g in itertools.permutations(joint, 2)
    }


def _small_factors(packer: Packer, tables: list[Floats]) -> list[int]:
    """Return as many factors of plain indicators as have few cells together."""
    if 8 * len(packer.rows) < packer.chunk.length:  # as every row of the chunk gets a cell
        return []
    most_cells = min(tuning.JOINT_CELLS, len(packer.rows) // 16)
    plain = [f for f, values in enumerate(packer.indicators.values) if values is None]
    plain.sort(key=lambda f: len(tables[f]))
    n_cells = itertools.accumulate((len(tables[f]) for f in plain), lambda a, b: a * b)
    return [f for f, n in zip(plain, n_cells, strict=True) if 0 < n <= most_cells]


def _scatter(packer: Packer, tables: dict[int, Floats], codes: dict[int, Codes]) -> None:
    """Run the kernel.

    Threads split the rows for small tables, and each has a copy. A large table is not copied: every
    thread reads all the rows, and adds those of its own levels.
    """
    rows = packer.rows
    row_cost = tuning.scatter_row_cost(packer.n_packed, len(tables))
    n_threads = threads.worthwhile(len(rows) * row_cost)

    def shares_of(own: dict[int, Floats], share: int, n_shares: int) -> list[Share]:
        return [
            Share(
                factor=f,
                first_level=len(table) * share // n_shares,
                last_level=len(table) * (share + 1) // n_shares,
                codes=codes[f].ctypes.data,
                table=table.ctypes.data,
            )
            for f, table in own.items()
        ]

    copies = []
    if 8 * n_threads * sum(map(len, tables.values())) <= len(rows):
        parts = threads.divide(rows, n_threads)
        copies = [
            {f: private_zeros(*table.shape) for f, table in tables.items()} for _ in parts[1:]
        ]
        shares = [shares_of(own, 0, 1) for own in (tables, *copies)]
    else:
        parts = [rows] * n_threads
        shares = [shares_of(tables, k, n_threads) for k in range(n_threads)]

    def task(own: list[Share], slices: threads.Slices) -> None:
        args = packer.args()
        transposed = private_zeros(packer.block, padded(packer.n_packed + 1))
        chosen = np.empty((len(own), packer.block + 2), np.int64)
        for first, last in slices:
            scatter_add(args, first, last, np.array(own, np.int64), transposed, chosen)

    threads.run([functools.partial(task, own) for own in shares], parts, row_cost)
    for own in copies:
        for f, table in tables.items():
            add_tables(own[f], table)
