"""Small fits of plain arrays, whose time would otherwise go to Python.

The kernels are those of any other fit, in the same order, so the result has the same bits. Their
arguments are planned once for each layout. Whatever is unusual is left to the general path.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fastlin.design.packer import Packer
from fastlin.design.polynomial import TermSpec
from fastlin.design.terms import NO_TERMS, Terms
from fastlin.kernels import tuning
from fastlin.kernels.gram.accumulate import accumulate
from fastlin.kernels.gram.reduce import reduce_sums
from fastlin.kernels.jit import Floats, unchecked
from fastlin.kernels.linalg import cholesky
from fastlin.kernels.linalg.solve_tile import GROUP
from fastlin.kernels.mean_variance import choose_shift, from_sums
from fastlin.kernels.tiles import Precision
from fastlin.linalg.cholesky import is_dear, refinement_steps
from fastlin.linalg.double_double import DD
from fastlin.linalg.ldl import REFINABLE
from fastlin.model.fitted import FittedModel, raw_coefficients
from fastlin.model.objective import Objective
from fastlin.sources.chunk import Array, Chunk
from fastlin.sources.source import Source
from fastlin.stats import products
from fastlin.stats.gram import Gram
from fastlin.stats.schedule import NO_FETCHES, schedule
from fastlin.stats.sums import Sums

Arrays = tuple[Array, ...]
MOST_PLANS = 32
ORDINARY = 1e100  # sums between this and its inverse need no check of their range
NEAR_SHIFT = 2.0**50  # below which integers need no care
_plans: dict[tuple[Any, ...], _Plan] = {}


def fit(
    X: Any, y: Any, weight: Any, objective: Objective, opened: Callable[[], Source]
) -> tuple[Gram | None, FittedModel | None]:
    """Return the linear moments if the arrays are small, and the fit too if it is plain ridge."""
    arrays = (X, y) if weight is None else (X, y, weight)
    if set(map(type, arrays)) != {np.ndarray}:
        return None, None
    layout = tuple([(each.shape, each.strides, each.dtype, each.flags.num) for each in arrays])
    # A plan has buffers, so it is out of reach of other threads while it is in use.
    if not (plan := _plans.pop(layout, None) or _Plan.of(arrays, opened)):
        return None, None
    gram = plan.moments(arrays)
    model = plan.solve(gram, objective) if gram and objective.is_plain else None
    if len(_plans) >= MOST_PLANS:
        _plans.clear()
    _plans[layout] = plan
    return gram, model


class _Plan:
    """The arguments of the kernels, for one layout of `X`, `y` and any weights."""

    def __init__(self, chunk: Chunk, arrays: Arrays) -> None:
        self.terms = terms = Terms(chunk.schema, TermSpec())
        self.n_rows = chunk.length
        self.epsilon = np.full(terms.n_numeric, chunk.epsilon)
        self.no_shift = np.zeros(terms.n_inputs)
        block = products.block_rows(terms, Precision.PRECISE)
        packer = Packer(chunk, terms, self.no_shift, block)
        self.args = packer.args()
        self.parts = []  # for each row of the table: the array that it lies in, and where
        for part in packer.arrays:
            k = 0 if part.term < terms.n_dense else 1 if part.term < terms.n_packed else 2
            self.parts.append((k, part.address - arrays[k].ctypes.data))
        self.accumulate = unchecked(accumulate)  # as it is given only what is made here
        self.runs = schedule(terms.n_dense, terms.n_packed, Precision.PRECISE, 0, 1).runs
        self.strips = np.zeros((1, *products.strips_shape(terms)))
        self.norms = np.zeros(self.strips.shape[2])
        self.inputs = np.empty((2, terms.n_inputs))
        self.unknowns = np.arange(terms.n_dense)
        self.ridge, self.scale = np.zeros((2, terms.n_dense))
        self.n_groups = -(-terms.n_dense // GROUP)
        self.factor = np.empty((self.n_groups * GROUP,) * 2)
        self.room = np.zeros((len(self.factor), GROUP))
        self.residual = np.empty((2, min(GROUP, terms.n_targets), terms.n_dense))

    @staticmethod
    def of(arrays: Arrays, opened: Callable[[], Source]) -> _Plan | None:
        X, y, *_ = arrays
        if X.ndim != 2 or not 0 < X.shape[1] < min(len(X), tuning.CHOLESKY_BAND - 1):
            return None
        if len(X) * tuning.gram_row_cost(1 + X.shape[1], y.size // len(X)) >= tuning.CHECK_OVERHEAD:
            return None
        chunk = next(iter(opened()))
        read = chunk.X[0], chunk.y[0], chunk.weight
        is_in_place = all(map(operator.is_, arrays, read, strict=False))
        return _Plan(chunk, arrays) if is_in_place else None

    def moments(self, arrays: Arrays) -> Gram | None:
        """Do as `Gram.update` does, if one move of the shift is enough."""
        args = self.args
        terms = self.terms
        starts = [each.ctypes.data for each in arrays]
        for row, (k, offset) in enumerate(self.parts):
            args.arrays[row, 0] = starts[k] + offset
        shift = self.no_shift
        for _ in range(2):
            args.shift[1 : terms.n_packed] = shift
            self.strips.fill(0.0)
            n_rows = self.accumulate(
                args, 0, self.n_rows, self.runs, NO_FETCHES, self.norms, self.strips[0], True
            )
            xtx = np.zeros((2, terms.n_dense, terms.n_dense))
            xty = np.zeros((2, terms.n_targets, terms.n_dense))
            yty = np.zeros((2, terms.n_targets, 1))
            reduce_sums(self.strips, terms.n_dense, xtx, xty, yty, 1, 0, 1)
            squares = [*xtx[0].diagonal().tolist(), *yty[0, :, 0].tolist()]
            if not (sum(squares) < ORDINARY and min(squares) > 1 / ORDINARY):
                return None
            from_sums(xtx, xty, yty, self.inputs)
            moved = np.empty(len(shift))
            if not choose_shift(shift, squares[0], self.inputs[0], self.inputs[1], 0, 1.0, moved):
                return Gram(terms, shift, Sums(DD(xtx), DD(xty), DD(yty)), self.epsilon, n_rows)
            shift = moved
            if np.abs(shift).max() > NEAR_SHIFT:
                break
        return None

    def solve(self, gram: Gram, objective: Objective) -> FittedModel | None:
        """Do as `normal.solve` does, if Cholesky is enough."""
        (alpha,) = objective.penalty.alpha
        xtx = gram.sums.xtx.parts
        ridge, scale = self.ridge, self.scale
        unknowns, factor, room = self.unknowns, self.factor, self.room
        ridge[1:] = alpha
        cholesky.unit_scale(xtx[0], unknowns, ridge, scale)
        cholesky.factor_block(
            xtx[0], unknowns, scale, factor, 0, len(factor), 0, self.n_groups, room
        )
        room.fill(0.0)
        least = cholesky.smallest_eigenvalue(factor, scale, room)
        if not least > (REFINABLE if alpha else max(REFINABLE, self._doubt(gram, scale))):
            return None
        room.fill(0.0)
        coef = DD.zeros(self.terms.n_targets, len(unknowns))
        steps = refinement_steps(least, is_dear(coef))
        operands = xtx, ridge, unknowns, scale, factor, steps, gram.sums.xty.parts, coef.parts
        cholesky.solve_refined(*operands, 0, len(coef), self.residual, room)
        is_shifted = gram.shift is not self.no_shift
        return FittedModel(
            objective=objective,
            terms=self.terms,
            shift=gram.shift,
            coef=coef,
            raw=raw_coefficients(objective, self.terms, gram.shift, coef)
            if is_shifted
            else coef.hi + 0.0,
            references=NO_TERMS,
            n_rows=gram.n_rows,
            gram=gram,
            rank=None if alpha else self.terms.n_numeric,
        )

    def _doubt(self, gram: Gram, scale: Floats) -> float:
        """Bound the eigenvalue that the rounding of the inputs could account for."""
        offsets = gram.shift[: self.terms.n_numeric] * scale[1:]
        worst = math.sqrt(gram.weight * (offsets @ offsets)) + math.sqrt(len(offsets))
        return 8 * (self.epsilon.item(0) * worst) ** 2
