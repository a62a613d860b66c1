"""Operations on many vectors at once, which are the columns of a tall, narrow matrix.

NumPy would make a call of its inner loop for each short row.
"""

from collections.abc import Iterator

from fastlin.kernels.jit import Matrix, OutMatrix, OutVector, Vector, kernel
from fastlin.kernels.rows import ROW_LANES, copy_row, vectors_of
from fastlin.kernels.simd import Array, Code, Value, Variable, address_of, intrinsic


@kernel
def dots(left: Matrix, right: Matrix, weights: Vector, out: OutVector) -> None:
    """Set `out` to the weighted dot product of each column with its like."""
    _dots(left, right, weights, out)


@kernel
def combine(out: OutMatrix, own_factors: Vector, values: Matrix, factors: Vector) -> None:
    """Set `out` to `own_factors * out + factors * values`, with factors for each column."""
    _combine(out, own_factors, values, factors)


@kernel
def scale_rows(values: Matrix, factors: Vector, out: OutMatrix) -> None:
    """Set `out` to `factors[:, None] * values`."""
    for row in range(len(out)):
        copy_row(address_of(out[row]), out.shape[1], address_of(values[row]), factors[row])


@intrinsic
def _dots(code: Code, left: Array, right: Array, weights: Array, out: Array) -> None:
    for j, lanes in _all_vectors(code, out.shape[0]):
        total = Variable(code.zeros(lanes))
        with code.loop(weights.shape[0]) as row:
            weighted = left.load(row, j, lanes=lanes) * weights.load(row).splat(lanes)
            total.value = code.call("fma", weighted, right.load(row, j, lanes=lanes), total.value)
        out.store(j, value=total.value)


@intrinsic
def _combine(code: Code, out: Array, own_factors: Array, values: Array, factors: Array) -> None:
    with code.loop(out.shape[0]) as row:
        for j, lanes in _all_vectors(code, out.shape[1]):
            own = out.load(row, j, lanes=lanes) * own_factors.load(j, lanes=lanes)
            term = values.load(row, j, lanes=lanes)
            out.store(row, j, value=code.call("fma", term, factors.load(j, lanes=lanes), own))


def _all_vectors(code: Code, width: Value) -> Iterator[tuple[Value, int]]:
    """Emit a body for the vectors of a row that need not be padded."""
    n_left = width % ROW_LANES
    yield from vectors_of(code, width - n_left)
    with code.loop(n_left) as k:
        yield width - n_left + k, 1
