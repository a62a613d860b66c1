"""Register tiles: the micro-kernels, generated for any vector width.

A panel holds each term as one contiguous run of samples. So a tile is a grid of dot products,
vectorised along the samples: a few terms against a strip of four. That wastes no lanes on narrow
data or on the diagonal. The lanes are summed once, at the end.
"""

import functools
import itertools
import operator
from typing import Any

from fastlin.kernels.simd import TARGET, Array, Code, Target, Value, Variable, emitted

STRIP = 4
ROW_STEP = 8  # samples are padded with zeros to a multiple of this: whole vectors on every target
COMBINE_STEP = 32  # `combine` reads and writes samples up to a multiple of this


def tile_height(target: Target, precise: bool) -> int:
    """Return how many terms a tile can hold against a strip without spilling a register."""
    fast = (target.registers - 1) // (STRIP + 1)
    return fast // 2 if precise else fast


def make_gram_tile(target: Target, precise: bool) -> Any:
    """Generate `sums[j // STRIP, i:i+height] += panel[i:i+height] @ panel[j:j+STRIP].T`.

    A row of `sums` is a strip of high parts, then a strip of low parts. In the fast tile, a
    height of 0 stands for the triangle on the diagonal. Each step also prefetches `ahead`, which
    then advances by `pace` bytes.

    The precise tile starts each sum at an anchor of four times its bound `norms[i] * norms[j]`.
    Successive sums then lie within a factor of two, so their difference is exact, and a second
    FMA recovers what the first one rounded away.
    """
    lanes = target.lanes

    def gram_tile(
        code: Code,
        panel: Array,
        norms: Array,
        sums: Array,
        i: Value,
        j: Value,
        heights: Value,
        rows: Value,
        ahead: Value,
        pace: Value,
    ) -> None:
        for height in code.cases(heights, range(precise, tile_height(target, precise) + 1)):
            grid = [(a, b) for a in range(height or STRIP) for b in range(STRIP)]
            cells = [(a, b) for b, a in sorted((b, a) for a, b in grid) if height or b <= a]
            zero = code.zeros(lanes)
            anchors = {
                (a, b): (norms.load(i + a) * norms.load(j + b) * 4.0).splat(lanes)
                if precise
                else zero
                for a, b in grid
            }
            high = {cell: Variable(anchors[cell]) for cell in grid}
            low = {cell: Variable(zero) for cell in grid if precise}
            address = Variable(ahead)
            with code.loop(rows, lanes) as r:
                code.prefetch(address.value)
                address.value += pace
                down = [panel.load(i + a, r, lanes=lanes) for a in range(height or STRIP)]
                across = (
                    [panel.load(j + b, r, lanes=lanes) for b in range(STRIP)] if height else down
                )
                for a, b in cells:
                    old = high[a, b].value
                    new = code.call("fma" if precise else "fmuladd", down[a], across[b], old)
                    high[a, b].value = new
                    if precise:
                        low[a, b].value += code.call("fma", down[a], across[b], old - new)
            for a in range(height or STRIP):
                part = _sum_lanes([high[a, b].value - anchors[a, b] for b in range(STRIP)])
                error = _sum_lanes([low[a, b].value for b in range(STRIP)]) if precise else None
                _flush(sums, i + a, j, part, error)

    return emitted(gram_tile)


def outer_shape(target: Target) -> tuple[int, int]:
    """Return the height and width, in terms, of the largest outer tile that spills no register."""
    height = max(target.lanes, STRIP)
    return height, (target.registers - 1) * target.lanes // (height + 1) // height * height


def make_outer_tile(target: Target) -> Any:
    """Generate the fast tile's sums for `panel[i:i+height] @ flipped`, whose terms start at `j`.

    It adds an outer product for each sample, so it has no lanes to sum and loads less for each
    FMA. On many terms that repays the transposition. It prefetches `ahead` as the fast tile does,
    and also the terms and sums of the tile below it.
    """
    tallest, width = outer_shape(target)

    def outer_tile(
        code: Code,
        panel: Array,
        flipped: Array,
        sums: Array,
        i: Value,
        j: Value,
        heights: Value,
        rows: Value,
        ahead: Value,
        pace: Value,
    ) -> None:
        for height in code.cases(heights, range(STRIP, tallest + 1, STRIP)):
            starts = range(0, width, tallest)
            cells = {(a, b): Variable(code.zeros(tallest)) for a in range(height) for b in starts}
            for a, b in itertools.product(range(height), range(0, width, STRIP)):
                code.prefetch(sums.address((j + b) // STRIP, i + height + a, 0))
            address, below = Variable(ahead), panel.address(i + height, 0)
            with code.loop(rows, target.lanes) as r:
                code.prefetch(address.value)
                address.value += pace
                for line in range(0, 8 * height * target.lanes, 64):
                    code.prefetch(below + r * (8 * height) + line)
                for s in range(target.lanes):
                    across = {b: flipped.load(r + s, b, lanes=tallest) for b in starts}
                    for a in range(height):
                        down = panel.load(i + a, r + s).splat(tallest)
                        for b in starts:
                            cells[a, b].value = code.call("fmuladd", down, across[b], cells[a, b].value)
            for (a, b), cell in cells.items():
                for k in range(0, tallest, STRIP):
                    _flush(sums, i + a, j + b + k, cell.value.shuffle(cell.value, range(k, k + STRIP)))

    return emitted(outer_tile)


@emitted
def flip(code: Code, panel: Array, flipped: Array, j: Value, rows: Value) -> None:
    """Set `flipped[:rows]` to the transpose of as many terms as it has columns, from `j` on."""
    with code.loop(flipped.shape[1], STRIP) as b, code.loop(rows, 2) as r:
        pairs = [panel.load(j + b + k, r, lanes=2) for k in range(STRIP)]
        even, odd = (pairs[k].shuffle(pairs[k + 2], range(4)) for k in (0, 1))
        for s in (0, 1):
            flipped.store(r + s, b, value=even.shuffle(odd, (s, s + 4, s + 2, s + 6)))


def make_dot_tile(target: Target) -> Any:
    """Generate `out[i:i+height, k:k+STRIP] += left[i:i+height, :rows] @ right[j:j+STRIP].T`."""
    lanes = target.lanes

    def dot_tile(
        code: Code,
        left: Array,
        right: Array,
        out: Array,
        i: Value,
        j: Value,
        k: Value,
        heights: Value,
        rows: Value,
    ) -> None:
        for height in code.cases(heights, range(1, DOT_HEIGHT + 1)):
            sums = [[Variable(code.zeros(lanes)) for _ in range(STRIP)] for _ in range(height)]
            with code.loop(rows, lanes) as r:
                down = [left.load(i + a, r, lanes=lanes) for a in range(height)]
                for b in range(STRIP):
                    across = right.load(j + b, r, lanes=lanes)
                    for a in range(height):
                        sums[a][b].value = code.call("fmuladd", down[a], across, sums[a][b].value)
            for a in range(height):
                part = _sum_lanes([cell.value for cell in sums[a]])
                out.store(i + a, k, value=out.load(i + a, k, lanes=STRIP) + part)

    return emitted(dot_tile)


def make_combine_tile(target: Target) -> Any:
    """Generate `out[k:k+count, :rows] = coef[k:k+count, :terms] @ panel[:terms]` for 1, 2 or 4."""
    lanes = target.lanes

    def combine_tile(
        code: Code,
        coef: Array,
        panel: Array,
        out: Array,
        k: Value,
        counts: Value,
        terms: Value,
        rows: Value,
    ) -> None:
        for count in code.cases(counts, (1, 2, 4)):
            span = min(COMBINE_STEP, lanes * target.registers // 2 // count)
            starts = range(0, span, lanes)
            with code.loop(rows, span) as r:
                sums = {(a, s): Variable(code.zeros(lanes)) for a in range(count) for s in starts}
                with code.loop(terms) as j:
                    values = {s: panel.load(j, r + s, lanes=lanes) for s in starts}
                    factors = [coef.load(k + a, j).splat(lanes) for a in range(count)]
                    for (a, s), cell in sums.items():
                        cell.value = code.call("fmuladd", factors[a], values[s], cell.value)
                for (a, s), cell in sums.items():
                    out.store(k + a, r + s, value=cell.value)

    return emitted(combine_tile)


def _flush(sums: Array, i: Value, j: Value, part: Value, error: Value | None = None) -> None:
    """Add a strip of partial sums to the double-double totals, by Knuth's two-sum."""
    old, low = (sums.load(j // STRIP, i, k, lanes=STRIP) for k in (0, STRIP))
    new = old + part
    seen = new - old
    low += (old - (new - seen)) + (part - seen)
    sums.store(j // STRIP, i, 0, value=new)
    sums.store(j // STRIP, i, STRIP, value=low + error if error else low)


def _sum_lanes(vectors: list[Value]) -> Value:
    """Reduce four vectors to one vector of their four totals."""
    lanes = vectors[0].ir.type.count
    evens = [lane + half for lane in range(0, lanes, 2) for half in (0, lanes)]
    odds = [lane + 1 for lane in evens]
    left, right = (a.shuffle(b, evens) + a.shuffle(b, odds) for a, b in (vectors[:2], vectors[2:]))
    parts = [left.shuffle(right, [k, k + 1, lanes + k, lanes + k + 1]) for k in range(0, lanes, 2)]
    return functools.reduce(operator.add, parts)


DOT_HEIGHT = 3
FAST_HEIGHT, PRECISE_HEIGHT = tile_height(TARGET, False), tile_height(TARGET, True)
fast_tile, precise_tile = make_gram_tile(TARGET, False), make_gram_tile(TARGET, True)
(OUTER_HEIGHT, OUTER_WIDTH), outer_tile = outer_shape(TARGET), make_outer_tile(TARGET)
dot_tile, combine_tile = make_dot_tile(TARGET), make_combine_tile(TARGET)
