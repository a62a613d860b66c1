"""Driving the kernel that adds rows to the tables of their levels."""

import functools
import itertools

import numpy as np

from fastlin.design.packer import Packer
from fastlin.kernels import tuning
from fastlin.kernels.gram.levels import Share, scatter_add
from fastlin.kernels.jit import Floats
from fastlin.linalg.tables import add_tables
from fastlin.runtime import threads
from fastlin.runtime.memory import private_zeros


def add_to_levels(packer: Packer, tables: list[Floats]) -> None:
    """Add a packer's rows to a table for each of its factors.

    Threads split the rows for small tables, and each has a copy. A large table is not copied: every
    thread reads all the rows, and adds those of its own levels.
    """
    rows = packer.rows
    n_threads = threads.worthwhile(
        len(rows) * tuning.scatter_row_cost(packer.n_packed, len(tables))
    )
    if 8 * n_threads * sum(map(len, tables)) <= len(rows):
        parts = threads.divide(rows, n_threads)
        copies = [[private_zeros(*table.shape) for table in tables] for _ in parts]
        shares = [_shares(own, 0, 1) for own in copies]
    else:
        parts = [rows] * n_threads
        copies = []
        shares = [_shares(tables, k, n_threads) for k in range(n_threads)]

    def task(own: list[Share], slices: threads.Slices) -> None:
        args = packer.args()
        transposed = private_zeros(packer.block, tables[0].shape[2])
        chosen = np.empty((len(own), packer.block + 2), np.int64)
        for first, last in slices:
            scatter_add(args, first, last, np.array(own, np.int64), transposed, chosen)

    tasks = [functools.partial(task, own) for own in shares]
    threads.run(tasks, parts, tuning.scatter_row_cost(packer.n_packed, len(tables)))
    for own, table in zip(itertools.chain(*copies), itertools.cycle(tables)):
        add_tables(own, table)


def _shares(tables: list[Floats], share: int, n_shares: int) -> list[Share]:
    return [
        Share(
            factor=f,
            first_level=len(table) * share // n_shares,
            last_level=len(table) * (share + 1) // n_shares,
            address=table.ctypes.data,
        )
        for f, table in enumerate(tables)
    ]
