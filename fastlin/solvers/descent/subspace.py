"""Sequential subspace optimisation (SESOP): `w += S t`, for the `t` that minimises the objective.

`S` holds the preconditioned gradient, a direction that the mini-batches propose, and the last few
steps. One read measures the objective, its gradient, and the Hessian times the new directions. So
the minimum over `S` is exact, and no step size has to be right.
"""

from typing import NamedTuple

import numpy as np

from fastlin.design.operator import NormalProduct
from fastlin.kernels.jit import Floats
from fastlin.model.objective import Objective
from fastlin.solvers.constraint import Constraint, zero_model
from fastlin.solvers.descent.batches import Batching
from fastlin.solvers.descent.proposals import propose
from fastlin.solvers.jacobi import Jacobi
from fastlin.sources.source import Source
from fastlin.stats.summary import DataSummary

MEMORY = 10  # past steps to minimise over
NOISE = 1e-15  # in a residual, as a share of the target


class _Point(NamedTuple):
    """Coefficients, with the objective there and half its gradient."""

    coef: Floats
    gradient: Floats
    loss: Floats


class SubspaceDescent:
    """The state between epochs. Arrays have a row for each target, over the shifted terms."""

    def __init__(
        self, source: Source, summary: DataSummary, objective: Objective, batching: Batching
    ) -> None:
        terms = summary.terms
        inputs = summary.inputs
        inputs.require_range(terms.input_names)
        self.source = source
        self.summary = summary
        self.batching = batching
        self.alpha = objective.penalty.alpha_of(0)
        self.shift = inputs.mean
        self.norm = objective.penalty.norm(terms, self.shift, lambda: inputs.moved(-inputs.mean))

        coef = zero_model(objective, self.norm)
        empty = NormalProduct.empty(terms, self.shift, coef, others=np.eye(1, terms.n_coef))
        first = source.accumulate(lambda _: empty) or empty
        means = first.sums[-1] / inputs.weight
        self.preconditioner = Jacobi(source, summary, self.alpha, self.norm, means)
        self.constraint = Constraint(objective, self.norm, self.preconditioner.apply)
        self.point = _Point(coef, first.sums[:-1], first.rss)
        self.first_loss = first.rss
        self.last_measured = self.point
        self.proposal = np.zeros_like(coef)
        # The two new directions and then the past steps, and the Hessian times each.
        self.directions, self.hessian_products = np.zeros((2, len(coef), 2 + MEMORY, terms.n_coef))

    def epoch(self, number: int) -> Floats:
        """Take a step. Return each target's objective before it, as this read measured that."""
        downhill = self._downhill()
        vectors = np.concatenate([self.point.coef, downhill, self.proposal])
        read = propose(
            self.source, self.summary, self.preconditioner, self.batching, vectors, number
        )
        products = read.products + self._penalty_gradient(vectors)
        gradient, of_downhill, of_proposal = np.split(products, 3)
        start = self._unless_worse(_Point(self.point.coef, gradient, read.rss + self.penalties()))

        directions = self.directions
        hessian_products = self.hessian_products
        directions[:, 0] = downhill
        hessian_products[:, 0] = of_downhill
        directions[:, 1] = self.proposal
        hessian_products[:, 1] = of_proposal
        distances = _minimise(directions, hessian_products, start.gradient)
        step = (distances @ directions)[:, 0]
        of_step = (distances @ hessian_products)[:, 0]
        for past, latest in ((directions, step), (hessian_products, of_step)):
            past[:, 3:] = past[:, 2:-1]
            past[:, 2] = latest
        change = ((2 * start.gradient + of_step) * step).sum(axis=1)
        loss = np.maximum(start.loss + change, 0.0)
        self.point = _Point(start.coef + step, start.gradient + of_step, loss)
        proposal = np.where(np.isfinite(read.proposals), read.proposals, 0.0)
        self.proposal = self.constraint.feasible(proposal)
        return start.loss

    def is_within(self, tol: float, least_curvature: float) -> bool:
        """Tell whether the gradient puts the objective within this share of its minimum."""
        slope = (self._downhill() * self.point.gradient).sum(axis=1)
        allowed = tol * least_curvature * self.point.loss + NOISE**2 * self.first_loss
        return bool((slope <= allowed).all())

    def penalties(self) -> Floats:
        """Return the penalty's part of each target's objective."""
        return (self._penalty_gradient(self.point.coef) * self.point.coef).sum(axis=1)

    def _downhill(self) -> Floats:
        gradient = self.point.gradient / self.summary.inputs.weight
        return self.constraint.feasible(self.preconditioner.apply(gradient))

    def _unless_worse(self, point: _Point) -> _Point:
        """Go back if the objective rose: rounding has spoilt the past steps' curvature."""
        last = self.last_measured
        rounding = 1e-13 * last.loss + NOISE * np.sqrt(last.loss) * np.sqrt(self.first_loss)
        has_risen = ~(point.loss <= last.loss + rounding)
        if has_risen.any():
            point = _Point(
                coef=np.where(has_risen[:, None], last.coef, point.coef),
                gradient=np.where(has_risen[:, None], last.gradient, point.gradient),
                loss=np.where(has_risen, last.loss, point.loss),
            )
            self.directions[has_risen] = self.hessian_products[has_risen] = 0.0
        self.last_measured = point
        return point

    def _penalty_gradient(self, vectors: Floats) -> Floats:
        return self.alpha * self.norm.gradient(vectors) if self.alpha else np.zeros_like(vectors)


def _minimise(directions: Floats, hessian_products: Floats, gradient: Floats) -> Floats:
    """Return how far to go along each direction, for the minimum of a quadratic over their span."""
    curvature = directions @ hessian_products.mT
    diagonal = curvature.diagonal(axis1=1, axis2=2)[:, None]
    scale = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
    values, vectors = np.linalg.eigh(curvature * scale * scale.mT)
    slopes = (gradient[:, None] @ directions.mT * scale) @ vectors
    return -slopes / np.where(values > 1e-11, values, np.inf)[:, None] @ vectors.mT * scale
