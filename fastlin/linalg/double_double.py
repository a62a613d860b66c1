"""Matrices of double-double numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.linalg import double_double as kernels
from fastlin.runtime import threads


class DD:
    """A matrix whose entries are `hi + lo`, with NumPy's operators. Vectors are rows.

    The right operand of an entrywise operation may be a row, a column, or plain floats.
    """

    __slots__ = ("parts",)
    __array_ufunc__ = None

    def __init__(self, parts: Floats) -> None:
        self.parts = np.ascontiguousarray(parts)

    @staticmethod
    def zeros(n_rows: int, n_columns: int) -> DD:
        """Return a matrix of zeros."""
        return DD(np.zeros((2, n_rows, n_columns)))

    @staticmethod
    def of(values: DD | ArrayLike) -> DD:
        """Return a number, row or matrix as double-double."""
        if isinstance(values, DD):
            return values
        floats = np.array(values, ndmin=2, copy=None)
        result = DD.zeros(*floats.shape)
        result.parts[0] = floats
        return result

    @staticmethod
    def difference(a: Floats | float, b: Floats | float) -> DD:
        """Return the row `a - b`, exactly."""
        high = np.subtract(a, b)
        seen = high - a
        return DD(np.array([[high], [(a - (high - seen)) - (b + seen)]]))

    @staticmethod
    def join(blocks: Sequence[DD], axis: int) -> DD:
        """Concatenate matrices."""
        return DD(np.concatenate([block.parts for block in blocks], axis + 1))

    @property
    def hi(self) -> Floats:
        """The entries, rounded to float64."""
        return self.parts[0]

    @property
    def T(self) -> DD:
        """The transpose."""
        return DD(self.parts.transpose(0, 2, 1))

    def copy(self) -> DD:
        """Return a copy."""
        return DD(self.parts.copy())

    def __len__(self) -> int:
        return self.parts.shape[1]

    def __getitem__(self, index: Any) -> DD:
        return DD(self.parts[:, *index] if isinstance(index, tuple) else self.parts[:, index])

    def __setitem__(self, index: Any, values: DD) -> None:
        self.parts[:, *np.index_exp[index]] = values.parts

    def __neg__(self) -> DD:
        return DD(-self.parts)

    def __add__(self, other: DD | ArrayLike) -> DD:
        return self._elementwise(kernels.ADD, other)

    def __sub__(self, other: DD | ArrayLike) -> DD:
        return self + -DD.of(other)

    def __mul__(self, other: DD | ArrayLike) -> DD:
        return self._elementwise(kernels.MULTIPLY, other)

    def __truediv__(self, other: DD | ArrayLike) -> DD:
        return self._elementwise(kernels.DIVIDE, other)

    def __matmul__(self, other: DD) -> DD:
        out = np.zeros((2, len(self), other.parts.shape[2]))
        operands = self.parts, other.parts, out
        threads.each(kernels.matmul, operands, range(len(self)), other.parts.size + 1)
        return DD(out)

    def dots(self, other: DD) -> DD:
        """Return the column of dot products of each row with the same row of `other`."""
        out = np.zeros((2, len(self), 1))
        kernels.row_dots(self.parts, other.parts, out)
        return DD(out)

    def plus_diagonal(self, columns: Ints, values: Floats) -> DD:
        """Return the matrix with values added to some of its diagonal."""
        result = self.copy()
        index = (slice(None), None, columns, columns)
        result.parts[index] = (DD(self.parts[index]) + values).parts
        return result

    def plus_first_column(self, values: Floats) -> DD:
        """Return the matrix with a value added to the start of each row."""
        added = DD.zeros(*self.hi.shape)
        added.hi[:, 0] = values
        return self + added

    def submatrix(self, columns: Ints) -> DD:
        """Return the square matrix on these rows and columns."""
        return DD(self.parts.take(columns, 1).take(columns, 2))

    def _elementwise(self, operation: int, other: DD | ArrayLike) -> DD:
        out = np.empty_like(self.parts)
        kernels.elementwise(operation, self.parts, DD.of(other).parts, out)
        return DD(out)
