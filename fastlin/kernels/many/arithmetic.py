"""Arithmetic across fits, in float64 or in double-double, so that one generator serves both.

A cell holds one number for each of `FITS` fits: their high parts and then, if it is precise, their
low parts. An array of cells has a row for each, so its width tells the precision.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from fastlin.kernels.number import Number
from fastlin.kernels.simd import F64, Array, Code, Value, intrinsic

FITS = 8  # one AVX-512 register. Two of AVX2 hide some of each other's latency


class Cells:
    """Cells from some address on."""

    def __init__(self, code: Code, address: Value, is_precise: bool) -> None:
        self.code = code
        self.address = address
        self.is_precise = is_precise

    def __getitem__(self, k: Value | int) -> Number:
        at = self.at(k).address
        low = (at + 8 * FITS).load(F64, FITS) if self.is_precise else None
        return Number(self.code, at.load(F64, FITS), low)

    def __setitem__(self, k: Value | int, number: Number) -> None:
        at = self.at(k).address
        at.store(number.high)
        if self.is_precise:
            (at + 8 * FITS).store(number.low or self.code.zeros(FITS))

    def at(self, k: Value | int) -> Cells:
        """Return the cells from one on."""
        size = 8 * FITS * (1 + self.is_precise)
        return Cells(self.code, self.address + k * size, self.is_precise)

    def row(self, i: Value) -> Cells:
        """Return a row of a packed lower triangle."""
        return self.at(i * (i + 1) // 2)


class Arithmetic:
    """Makes the cells and numbers of one precision."""

    def __init__(self, code: Code, is_precise: bool) -> None:
        self.code = code
        self.is_precise = is_precise

    def cells(self, array: Array) -> Cells:
        """Return an array of this precision."""
        return Cells(self.code, array.address(0, 0), self.is_precise)

    def plain(self, array: Array) -> Cells:
        """Return an array that is float64 in either precision."""
        return Cells(self.code, array.address(0, 0), False)

    def number(self, value: Value | float) -> Number:
        """Return a number, or a vector of them, in this precision."""
        value = value if isinstance(value, Value) else self.code.constant(value)
        value = value if hasattr(value.ir.type, "count") else value.splat(FITS)
        return Number(self.code, value, self.code.zeros(FITS) if self.is_precise else None)

    def inverse_root(self, number: Number) -> Number:
        """Return `1 / sqrt(number)`, which is not finite unless that is positive."""
        one = self.number(1.0)
        guess = self.number(one.high / self.code.call("sqrt", number.high))
        if not self.is_precise:
            return guess
        shortfall = one + -(number * guess * guess)
        return guess + self.number(guess.high * shortfall.high * 0.5)  # by a step of Newton's

    @contextlib.contextmanager
    def between(self, start: Value, stop: Value, step: int = 1) -> Iterator[Value]:
        """Loop over `range(start, stop, step)`."""
        with self.code.loop(stop - start, step) as k:
            yield start + k


def in_both_precisions(generate: Callable[..., None]) -> Any:
    """Make an intrinsic of `generate(arithmetic, cells, ...)`, whose first array picks the case."""

    def either(code: Code, first: Array, *others: Any) -> None:
        for width in code.cases(first.shape[1], (FITS, 2 * FITS)):
            generate(Arithmetic(code, width > FITS), first, *others)

    either.__name__ = generate.__name__
    return intrinsic(either)
