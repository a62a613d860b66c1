"""Register tiles: the micro-kernels, generated for any vector width.

A panel holds each term as one contiguous run of samples. So a tile is a grid of dot products,
vectorised along the samples: a few terms against a strip of four. That wastes no lanes on narrow
data or on the diagonal. The lanes are summed once, at the end.
"""

import functools
import operator
from typing import Any

from fastlin.kernels.simd import TARGET, Array, Code, Target, Value, Variable, intrinsic

STRIP = 4
ROW_STEP = 8  # samples are padded with zeros to a multiple of this: whole vectors on every target
COMBINE_STEP = 32  # `combine` reads and writes samples up to a multiple of this
DIAGONAL = 0  # the height that stands for the triangle on the diagonal
DOT_HEIGHT = 3
COUNTS = 1, 2, 4, 6  # of combinations in one tile


def tile_height(target: Target, precise: bool) -> int:
    """Return how many terms a tile can hold against a strip without spilling a register."""
    fast = (target.registers - 1) // (STRIP + 1)
    return fast // 2 if precise else fast


def make_gram_tile(target: Target, precise: bool) -> Any:
    """Generate `sums[j // STRIP, i:i+height] += panel[i:i+height] @ panel[j:j+STRIP].T`.

    A row of `sums` is a strip of high parts, then a strip of low parts. The fast tile also takes
    the height `DIAGONAL`. Each step prefetches `ahead`, which then advances by `pace` bytes.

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
        lowest = 1 if precise else DIAGONAL
        for height in code.cases(heights, range(lowest, tile_height(target, precise) + 1)):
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
                for a, b in cells:  # LLVM merges the repeated loads
                    down = panel.load(i + a, r, lanes=lanes)
                    across = panel.load((j if height else i) + b, r, lanes=lanes)
                    old = high[a, b].value
                    new = code.call("fma" if precise else "fmuladd", down, across, old)
                    high[a, b].value = new
                    if precise:
                        low[a, b].value += code.call("fma", down, across, old - new)
            for a in range(height or STRIP):
                part = _sum_lanes([high[a, b].value - anchors[a, b] for b in range(STRIP)])
                error = _sum_lanes([low[a, b].value for b in range(STRIP)]) if precise else None
                flush(sums, i + a, j, part, error)

    return intrinsic(gram_tile)


def make_dot_tile(target: Target) -> Any:
    """Generate `out[i:i+height, j:j+STRIP] += left[i:i+height] @ panel[j:j+STRIP, top:].T`."""
    lanes = target.lanes

    def dot_tile(
        code: Code,
        left: Array,
        panel: Array,
        out: Array,
        i: Value,
        j: Value,
        heights: Value,
        top: Value,
        rows: Value,
    ) -> None:
        for height in code.cases(heights, range(1, DOT_HEIGHT + 1)):
            sums = [[Variable(code.zeros(lanes)) for _ in range(STRIP)] for _ in range(height)]
            with code.loop(rows, lanes) as r:
                down = [left.load(i + a, r, lanes=lanes) for a in range(height)]
                for b in range(STRIP):
                    across = panel.load(j + b, top + r, lanes=lanes)
                    for a in range(height):
                        sums[a][b].value = code.call("fmuladd", down[a], across, sums[a][b].value)
            for a in range(height):
                part = _sum_lanes([cell.value for cell in sums[a]])
                out.store(i + a, j, value=out.load(i + a, j, lanes=STRIP) + part)

    return intrinsic(dot_tile)


def make_combine_tile(target: Target) -> Any:
    """Generate `out[k:k+count, :rows] = coef[k:k+count, first:last] @ panel[first:last, top:]`.

    Unless `first` is 0, it carries on from `out`. Terms are added in order on every CPU, so that a
    saved model predicts the same bits. The count is one of `COUNTS`.
    """
    lanes = target.lanes

    def combine_tile(
        code: Code,
        coef: Array,
        panel: Array,
        out: Array,
        k: Value,
        counts: Value,
        first: Value,
        last: Value,
        top: Value,
        rows: Value,
    ) -> None:
        for count in code.cases(counts, COUNTS):
            span = min(COMBINE_STEP, lanes * target.registers // 2 // min(count, 4))
            starts = range(0, span, lanes)
            with code.loop(rows, span) as r:
                sums = {(a, s): Variable(code.zeros(lanes)) for a in range(count) for s in starts}
                with code.when(first):
                    for (a, s), cell in sums.items():
                        cell.value = out.load(k + a, r + s, lanes=lanes)
                with code.loop(last - first) as j:
                    values = {s: panel.load(first + j, top + r + s, lanes=lanes) for s in starts}
                    for (a, s), cell in sums.items():
                        factor = coef.load(k + a, first + j).splat(lanes)
                        cell.value = code.call("fmuladd", factor, values[s], cell.value)
                for (a, s), cell in sums.items():
                    out.store(k + a, r + s, value=cell.value)

    return intrinsic(combine_tile)


def flush(sums: Array, i: Value, j: Value, part: Value, error: Value | None = None) -> None:
    """Add a strip of partial sums to the double-double totals, by Knuth's two-sum.

    Strips of targets meet only themselves, so they all share the last strip of `sums`.
    """
    strip = Code(j.builder).call("smin", j // STRIP, sums.shape[0] - 1)
    old, low = (sums.load(strip, i, k, lanes=STRIP) for k in (0, STRIP))
    new = old + part
    seen = new - old
    low += (old - (new - seen)) + (part - seen)
    sums.store(strip, i, 0, value=new)
    sums.store(strip, i, STRIP, value=low + error if error else low)


def _sum_lanes(vectors: list[Value]) -> Value:
    """Reduce four vectors to one vector of their four totals."""
    lanes = vectors[0].lanes
    evens = [lane + half for lane in range(0, lanes, 2) for half in (0, lanes)]
    odds = [lane + 1 for lane in evens]
    left, right = (a.shuffle(b, evens) + a.shuffle(b, odds) for a, b in (vectors[:2], vectors[2:]))
    parts = [left.shuffle(right, [k, k + 1, lanes + k, lanes + k + 1]) for k in range(0, lanes, 2)]
    return functools.reduce(operator.add, parts)


FAST_HEIGHT = tile_height(TARGET, False)
PRECISE_HEIGHT = tile_height(TARGET, True)
fast_tile = make_gram_tile(TARGET, False)
precise_tile = make_gram_tile(TARGET, True)
dot_tile = make_dot_tile(TARGET)
combine_tile = make_combine_tile(TARGET)
