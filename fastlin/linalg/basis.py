"""Changes of basis between polynomials in differently shifted variables."""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.linalg.double_double import shear
from fastlin.linalg.double_double import DD


class BasisChange(NamedTuple):
    """The map `new terms = B @ old terms`, as a sequence of elementary steps in double-double.

    The step `(to, source, j)` adds `offsets[j]` times one term to another. Repeated synthetic
    division is such a sequence, so `B`, the binomial transform, is never formed.
    """

    steps: Ints
    offsets: DD

    def of_moments(self, moments: DD) -> DD:
        """Return `B @ moments @ B.T`: the same sums of products, in the new terms."""
        return self._apply(moments, self.steps, rows_too=True)

    def of_terms(self, rows: DD) -> DD:
        """Return `rows @ B.T`: sums of old terms, as sums of the new ones."""
        return self._apply(rows, self.steps, rows_too=False)

    def back(self, coef: DD) -> DD:
        """Return `coef @ B`: coefficients of the new terms, as coefficients of the old ones."""
        return self._apply(coef, self.steps[::-1].take((1, 0, 2), 1), rows_too=False)

    def absolute(self) -> BasisChange:
        """Return the change with no cancellation, which carries bounds on errors."""
        return BasisChange(self.steps, DD.of(np.abs(self.offsets.hi)))

    def bound(self, errors: Floats) -> Floats:
        """Return how far `back` can move if its input moves by `errors`."""
        return self.absolute().back(DD.of(errors)).hi

    def _apply(self, matrix: DD, steps: Ints, rows_too: bool) -> DD:
        result = matrix.copy()
        shear(result.parts, steps, self.offsets.parts[:, 0], rows_too)
        return result
