"""Register tiles that add outer products, for many terms.

One operand is transposed: a few terms wide, with a row for each sample, so that vectors run across
the terms. Such a tile has no lanes to sum, and loads less for each FMA than a grid of dot products.
"""

import itertools
from typing import Any

from fastlin.kernels.simd import TARGET, Array, Code, Target, Value, Variable, intrinsic
from fastlin.kernels.tiles import STRIP, flush

Cells = dict[tuple[int, int], Variable]
FORWARD, BACKWARD, UPDATE = range(3)


def outer_shape(target: Target) -> tuple[int, int]:
    """Return the height and width, in terms, of the largest tile that spills no register."""
    height = max(target.lanes, STRIP)  # which is also the length of its vectors
    return height, (target.registers - 1) * target.lanes // (height + 1) // height * height


def make_outer_tile(target: Target) -> Any:
    """Generate the Gram tile for `panel[i:i+height] @ transposed`, whose terms start at `j`.

    It prefetches `ahead` as the other Gram tiles do, and the terms and sums of the tile below it.
    """
    length, width = outer_shape(target)

    def outer_tile(
        code: Code,
        panel: Array,
        transposed: Array,
        sums: Array,
        i: Value,
        j: Value,
        heights: Value,
        rows: Value,
        ahead: Value,
        pace: Value,
    ) -> None:
        for height in code.cases(heights, range(STRIP, length + 1, STRIP)):
            cells = _zeros(code, target, height)
            for a, b in itertools.product(range(height), range(0, width, STRIP)):
                code.prefetch(sums.address((j + b) // STRIP, i + height + a, 0))
            address = Variable(ahead)
            below = panel.address(i + height, 0)
            with code.loop(rows, target.lanes) as r:
                code.prefetch(address.value)
                address.value += pace
                for line in range(0, 8 * height * target.lanes, 64):
                    code.prefetch(below + r * (8 * height) + line)
                for s in range(target.lanes):
                    _add_outer_product(code, cells, panel, i, transposed, r + s)
            for (a, b), cell in cells.items():
                for k in range(0, length, STRIP):
                    strip = cell.value.shuffle(cell.value, range(k, k + STRIP))
                    flush(sums, i + a, j + b + k, strip)

    return intrinsic(outer_tile)


def make_solve_tile(target: Target) -> Any:
    """Generate `x[i:i+STRIP] -= factor[i:i+STRIP, start:stop] @ x[start:stop]`.

    `x` has a column for each right-hand side. Unless the mode is `UPDATE`, the tile goes on to
    substitute through the factor's diagonal block.
    """
    length, width = outer_shape(target)

    def solve_tile(
        code: Code, factor: Array, x: Array, i: Value, start: Value, stop: Value, modes: Value
    ) -> None:
        cells = _zeros(code, target, STRIP)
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


@intrinsic
def transpose(code: Code, panel: Array, transposed: Array, j: Value, rows: Value) -> None:
    """Set `transposed[:rows]` to the transpose of as many terms as it has columns, from `j` on."""
    with code.loop(transposed.shape[1], STRIP) as b, code.loop(rows, 2) as r:
        pairs = [panel.load(j + b + k, r, lanes=2) for k in range(STRIP)]
        even, odd = (pairs[k].shuffle(pairs[k + 2], range(4)) for k in (0, 1))
        for s in (0, 1):
            transposed.store(r + s, b, value=even.shuffle(odd, (s, s + 4, s + 2, s + 6)))


def _zeros(code: Code, target: Target, height: int) -> Cells:
    length, width = outer_shape(target)
    grid = itertools.product(range(height), range(0, width, length))
    return {cell: Variable(code.zeros(length)) for cell in grid}


def _add_outer_product(
    code: Code, cells: Cells, terms: Array, i: Value, transposed: Array, r: Value
) -> None:
    for (a, b), cell in cells.items():  # LLVM merges the repeated loads
        length = cell.value.lanes
        down = terms.load(i + a, r).splat(length)
        across = transposed.load(r, b, lanes=length)
        cell.value = code.call("fmuladd", down, across, cell.value)


OUTER_HEIGHT, OUTER_WIDTH = outer_shape(TARGET)
outer_tile = make_outer_tile(TARGET)
solve_tile = make_solve_tile(TARGET)
