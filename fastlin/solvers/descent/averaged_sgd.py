"""Averaged SGD, for streams: `v -= rate * P g_B`, and the model is a running average of `v`.

`P` scales each term by what has been seen of it so far, and the rate comes from the curvature.
"""

import dataclasses

import numpy as np

from fastlin.design.operator import new_product
from fastlin.kernels.descent.averaged_sgd import averaged_sgd
from fastlin.kernels.descent.workspace import Workspace
from fastlin.kernels.jit import Floats
from fastlin.kernels.packing.pack import PackArgs
from fastlin.solvers.descent.batches import new_workspace
from fastlin.solvers.descent.stepper import Stepper


class AveragedSGD(Stepper):
    """Steps that size themselves."""

    average: Floats
    curvature: Floats  # of one entry, for the kernel to update

    def _centres(self) -> tuple[bool, bool]:
        penalty, fit_intercept, _ = self.objective
        # Steps need a diagonal penalty, which shifted powers do not have.
        is_diagonal = self.state.terms.is_linear or penalty.is_zero
        return penalty.standardize or (fit_intercept and is_diagonal), fit_intercept

    def _new_workspace(self, scale: Floats, n_rows: int) -> Workspace:
        state = self.state
        terms = self.state.terms
        inputs = self.state.summary.inputs
        squares = inputs.moved(-state.shift).mean_square
        squares[squares <= 1e-30 * inputs.mean**2] = np.inf  # a column that is constant holds still
        variance = terms.powers(squares[: terms.n_numeric])
        variance[terms.n_dense :] = state.summary.even_level_squares()
        penalty = self.objective.penalty.alpha_of(0) / inputs.weight * scale**2
        inverse_variance = 1 / (variance + penalty)
        probe = np.where(state.probe != 0, state.probe, np.sqrt(inverse_variance / terms.n_coef))
        vectors = np.vstack([state.iterate, probe])
        product = new_product(vectors, n_sums=len(vectors), n_models=terms.n_targets)
        self.curvature = np.array([state.curvature])
        self.average = np.zeros_like(product.vectors[: terms.n_targets])
        self.average[:, : terms.n_coef] = state.coef
        if not self.objective.fit_intercept:
            self.average[:, 0] = 0.0
        return new_workspace(
            product,
            batch_size=self.batching.size,
            inverse_variance=inverse_variance,
            penalty=penalty,
            mean_weight=inputs.weight / n_rows,
        )

    def _steps(self, args: PackArgs, first: int, last: int) -> None:
        averaged_sgd(args, first, last, self.work, self.average, self.curvature)

    def _record(self) -> None:
        super()._record()
        n_coef = self.state.terms.n_coef
        self.state = dataclasses.replace(
            self.state,
            coef=self.average[:, :n_coef].copy(),
            probe=self.work.product.vectors[-1:, :n_coef].copy(),
            curvature=float(self.curvature[0]),
        )
