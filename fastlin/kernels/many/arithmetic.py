"""Arithmetic across fits, in float64 or in double-double, so that one generator serves both.

A cell holds one number for each of `FITS` fits: their high parts and then, if it is precise, their
low parts. An array of cells has a row for each, so its width tells the precision.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from fastlin.kernels.simd import F64, Array, Code, Value, Variable, intrinsic

FITS = 8  # one AVX-512 register. Two of AVX2 hide some of each other's latency


class Number:
    """A number for each fit, in registers. Only `+` normalises its result."""

    def __init__(self, code: Code, high: Value, low: Value | None = None) -> None:
        self.code = code
        self.high = high
        self.low = low

    def __neg__(self) -> Number:
        return self._with(self.high * -1.0, self.low and self.low * -1.0)

    def __add__(self, other: Number) -> Number:
        return self._plus(other).normalised()

    def __mul__(self, other: Number) -> Number:
        product = self.high * other.high
        if not self.low and not other.low:
            return self._with(product, None)
        error = self.code.call("fma", self.high, other.high, product * -1.0)
        for a, b in (self, other), (other, self):
            error = self.code.call("fma", a.low, b.high, error) if a.low else error
        return self._with(product, error)

    def plus_product(self, a: Number, b: Number) -> Number:
        """Return `self + a * b`."""
        if self.low:
            return self._plus(a * b)
        return self._with(self.code.call("fmuladd", a.high, b.high, self.high), None)

    def normalised(self) -> Number:
        """Return the same sum, with a low part that is only the rounding of the high."""
        if not self.low:
            return self
        rounded = self.high + self.low
        return self._with(rounded, self.low - (rounded - self.high))

    def _plus(self, other: Number) -> Number:
        total = self.high + other.high
        if not self.low:
            return self._with(total, None)
        seen = total - self.high
        error = (self.high - (total - seen)) + (other.high - seen)
        return self._with(total, error + (self.low + other.low if other.low else self.low))

    def _with(self, high: Value, low: Value | None) -> Number:
        return Number(self.code, high, low)


class Sum:
    """A number that grows inside a loop."""

    def __init__(self, start: Number) -> None:
        self.code = start.code
        self.parts = [Variable(part) for part in (start.high, start.low) if part]

    @property
    def value(self) -> Number:
        """The sum so far."""
        return Number(self.code, *(part.value for part in self.parts))

    def add_product(self, a: Number, b: Number) -> None:
        """Add `a * b`."""
        total = self.value.plus_product(a, b)
        for variable, part in zip(self.parts, (total.high, total.low), strict=False):
            assert part
            variable.value = part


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
