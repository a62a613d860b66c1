"""Vectors of numbers in generated code, in float64 or in double-double."""

from fastlin.kernels.simd import Code, Value, Variable


class Number:
    """A number in each lane, which is double-double if it has a low part.

    Only `+` normalises its result.
    """

    def __init__(self, code: Code, high: Value, low: Value | None = None) -> None:
        self.code = code
        self.high = high
        self.low = low

    @property
    def parts(self) -> list[Value]:
        """The high part, and then any low one."""
        return [part for part in (self.high, self.low) if part]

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
        self.parts = [Variable(part) for part in start.parts]

    @property
    def value(self) -> Number:
        """The sum so far."""
        return Number(self.code, *(part.value for part in self.parts))

    def add_product(self, a: Number, b: Number) -> None:
        """Add `a * b`."""
        total = self.value.plus_product(a, b)
        for variable, part in zip(self.parts, total.parts, strict=True):
            variable.value = part
