"""The options that groups and windows share."""

from typing import Any, NamedTuple

import numpy as np

from fastlin import parameters
from fastlin.design.polynomial import TermSpec
from fastlin.design.terms import Terms
from fastlin.kernels.jit import Floats
from fastlin.kernels.many.solve import Model
from fastlin.linalg.cholesky import EPSILON
from fastlin.many.lanes import Lanes
from fastlin.sources.schema import Schema


class Options(NamedTuple):
    """What to fit."""

    alpha: float
    fit_intercept: bool
    spec: TermSpec

    @staticmethod
    def checked(alpha: Any, fit_intercept: Any, degree: Any, interaction_only: Any) -> Options:
        """Return what the user asked for."""
        return Options(
            alpha=parameters.size(alpha, "alpha"),
            fit_intercept=parameters.flag(fit_intercept, "fit_intercept"),
            spec=parameters.term_spec(degree, interaction_only),
        )

    def lanes(self, schema: Schema) -> Lanes:
        """Return the lanes for some columns."""
        return Lanes(Terms(schema, self.spec))

    def model(self, epsilon: Floats, n_summed: int) -> Model:
        """Return them for sums of so many rows in float64, whose errors may all go one way."""
        noise = np.zeros(len(epsilon)) if self.alpha else epsilon
        return Model(self.alpha, self.fit_intercept, noise, EPSILON * (4 + n_summed / 16))
