"""Rows of coefficients, as the kernels take them."""

from typing import NamedTuple

import numpy as np

from fastlin.design.packer import as_table, located_features
from fastlin.design.terms import Terms
from fastlin.kernels.jit import Floats
from fastlin.kernels.packing.loads import Form
from fastlin.kernels.predict import Collapse
from fastlin.sources.chunk import Chunk

_NOTHING = np.empty(0)
NOT_COLLAPSED = Collapse(as_table([]), _NOTHING, _NOTHING)


class Combinations(NamedTuple):
    """Combinations of the shifted terms.

    A single linear one needs no panel of dense features. Its loads sum them, by `shift` and
    `slopes`, and `coef` then acts on that sum.
    """

    coef: Floats
    shift: Floats = _NOTHING
    slopes: Floats = _NOTHING

    @staticmethod
    def of(coef: Floats, terms: Terms, shift: Floats, is_sparse: bool) -> Combinations:
        """Return them for dense or for sparse chunks."""
        n = terms.n_numeric
        if len(coef) > 1 or not terms.is_linear or not n or is_sparse:
            return Combinations(np.ascontiguousarray(coef))
        by_term, slopes = np.zeros((2, 1 + n))
        by_term[1:] = shift[:n]
        slopes[1:] = coef[0, 1 : 1 + n]
        of_sum = coef.copy()
        of_sum[0, 1] = 1.0
        return Combinations(of_sum, by_term, slopes)

    @property
    def is_collapsed(self) -> bool:
        """Whether the loads sum the features."""
        return len(self.slopes) > 0

    def features(self, chunk: Chunk, form: Form = Form.COLLAPSE) -> Collapse:
        """Return what such loads need to know of a chunk."""
        if not self.is_collapsed:
            return NOT_COLLAPSED
        return Collapse(located_features(chunk, self.shift, form), self.shift, self.slopes)
