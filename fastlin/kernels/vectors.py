"""Loops over one vector that LLVM vectorises by itself."""

from fastlin.kernels.jit import OutVector, Vector, reduction
from fastlin.kernels.simd import Code, Value, intrinsic

UNDERFLOW = 1e-300  # stands in for a sum of squares that is not zero but rounds to it


@intrinsic
def fma(code: Code, a: Value, b: Value, c: Value) -> Value:
    """Return `a * b + c`, rounded once."""
    return code.call("fma", a, b, c)


@reduction
def dot(left: Vector, right: Vector, n: int) -> float:
    """Return `left[:n] @ right[:n]`."""
    total = 0.0
    for i in range(n):
        total += left[i] * right[i]
    return total


@reduction
def axpy(factor: float, values: Vector, out: OutVector, n: int) -> None:
    """Add `factor * values[:n]` to `out`."""
    for i in range(n):
        out[i] += factor * values[i]


@reduction
def weighted_sums(values: Vector, weights: Vector, pivot: float, n: int) -> tuple[float, float]:
    """Return the weighted sums of `values - pivot` and of its square."""
    first = 0.0
    second = 0.0
    for i in range(n):
        deviation = values[i] - pivot
        first += weights[i] * deviation
        second += weights[i] * deviation * deviation
    return first, second
