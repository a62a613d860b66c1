"""The register tile of triangular solves, which adds outer products.

The right-hand sides are columns, so vectors run across them, and there are no lanes to sum.
"""

import itertools
from typing import Any

from fastlin.kernels.simd import TARGET, Array, Code, Target, Value, Variable, intrinsic
from fastlin.kernels.tiles import STRIP

Cells = dict[tuple[int, int], Variable]
FORWARD, BACKWARD, UPDATE = range(3)


def solve_shape(target: Target) -> tuple[int, int]:
    """Return the length of the tile's vectors, and the right-hand sides that it takes at once."""
    length = max(target.lanes, STRIP)
    return length, (target.registers - 1) * target.lanes // (length + 1) // length * length


def make_solve_tile(target: Target) -> Any:
    """Generate `x[i:i+STRIP] -= factor[i:i+STRIP, start:stop] @ x[start:stop]`.

    `x` has a column for each right-hand side. Unless the mode is `UPDATE`, the tile goes on to
    substitute through the factor's diagonal block.
    """
    length, width = solve_shape(target)

    def solve_tile(
        code: Code, factor: Array, x: Array, i: Value, start: Value, stop: Value, modes: Value
    ) -> None:
        grid = itertools.product(range(STRIP), range(0, width, length))
        cells = {cell: Variable(code.zeros(length)) for cell in grid}
        with code.loop(stop - start, 2) as k:
            for s in (0, 1):
                _add_outer_product(code, cells, factor, i, x, start + k + s)
        for (a, b), cell in cells.items():
            cell.value = x.load(i + a, b, lanes=length) - cell.value
        for order in code.cases(modes, [range(STRIP), range(STRIP)[::-1]]):
            for done, a in enumerate(order):
                reciprocal = (code.constant(1.0) / factor.load(i + a, i + a)).splat(length)
                for b in range(0, width, length):
                    for c in order[:done]:
                        entry = factor.load(i + a, i + c).splat(length)
                        cells[a, b].value -= entry * cells[c, b].value
                    cells[a, b].value *= reciprocal
        for (a, b), cell in cells.items():
            x.store(i + a, b, value=cell.value)

    return intrinsic(solve_tile)


def _add_outer_product(
    code: Code, cells: Cells, terms: Array, i: Value, transposed: Array, r: Value
) -> None:
    for (a, b), cell in cells.items():  # LLVM merges the repeated loads
        length = cell.value.lanes
        down = terms.load(i + a, r).splat(length)
        across = transposed.load(r, b, lanes=length)
        cell.value = code.call("fmuladd", down, across, cell.value)


_, GROUP = solve_shape(TARGET)
solve_tile = make_solve_tile(TARGET)
