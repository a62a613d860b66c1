"""A covariance of the coefficients, in a form whose size is not the square of the levels."""

from typing import Any, NamedTuple

import numpy as np

from fastlin.errors import DataError
from fastlin.kernels.jit import Floats, Ints
from fastlin.runtime import memory


class Covariance(NamedTuple):
    """`root.T @ middle @ root`, plus what the levels of an eliminated factor add to it.

    That is `root.T @ cross` and its transpose, a diagonal, and a weighted sum of `S.T @ S` for
    sparse matrices `S`. Each of those is given as its weight, its height and its CSC arrays.
    """

    root: Floats
    middle: Floats
    cross: Floats | None = None
    own: Floats | None = None
    scores: tuple[tuple[Any, ...], ...] = ()

    def scaled(self, factor: float) -> Covariance:
        """Return the covariance times a number."""
        return Covariance(
            root=self.root,
            middle=factor * self.middle,
            cross=None if self.cross is None else factor * self.cross,
            own=None if self.own is None else factor * self.own,
            scores=tuple((factor * weight, *rest) for weight, *rest in self.scores),
        )

    def diagonal(self) -> Floats:
        """Return the variances."""
        left = self.middle @ self.root
        if self.cross is not None:
            left += 2 * self.cross
        variances = np.einsum("ij,ij->j", left, self.root)
        if self.own is not None:
            variances += self.own
        for weight, matrix in self._sparse():
            variances += weight * matrix.power(2).sum(axis=0)
        return variances

    def block(self, terms: Ints) -> Floats:
        """Return the whole matrix for some terms."""
        if not memory.fits(n_bytes := 32 * len(terms) ** 2):
            raise DataError(
                f"the covariance of {len(terms):,} terms needs {memory.in_gigabytes(n_bytes)} of "
                "memory. Use stderr, or test fewer terms"
            )
        root = self.root[:, terms]
        block = root.T @ self.middle @ root
        if self.cross is not None:
            mixed = root.T @ self.cross[:, terms]
            block += mixed + mixed.T
        if self.own is not None:
            block[np.diag_indices(len(terms))] += self.own[terms]
        for weight, matrix in self._sparse():
            block += weight * (matrix[:, terms].T @ matrix[:, terms]).toarray()
        return block

    def _sparse(self) -> list[tuple[float, Any]]:
        if not self.scores:
            return []
        from scipy.sparse import csc_array

        n_terms = self.root.shape[1]
        return [
            (weight, csc_array(tuple(arrays), (n, n_terms))) for weight, n, *arrays in self.scores
        ]
