"""Deciding, in the cheapest sure way, whether a descent that has settled is at its optimum.

The objective can fall by at most `g'Pg / c`, where `c` is the least curvature. Between nearly equal
columns `c` is tiny, and the objective falls far although no epoch seems to move it. A penalty or a
sample of rows may bound `c`. If not, either the gradient has to vanish, or exact moments decide.
"""

from fastlin.kernels import tuning
from fastlin.solvers.descent.optimum import ROWS_PER_TERM, sampled_curvature
from fastlin.solvers.descent.plan import Plan
from fastlin.solvers.descent.subspace import SubspaceDescent

LEAST_CURVATURE = 1e-16  # relative to a term's own. Float64 can follow no flatter valley
SLOW_EPOCHS = 100  # by which a descent that has not settled is only creeping


class Judge:
    """Watches one descent."""

    def __init__(self, descent: SubspaceDescent, plan: Plan) -> None:
        self.descent = descent
        self.plan = plan
        self.curvature = max(descent.preconditioner.least_curvature, LEAST_CURVATURE)
        self.can_hold_moments = descent.summary.terms.n_coef <= tuning.MOST_MOMENTS_TERMS
        self.has_settled = False
        self.last_epoch = SLOW_EPOCHS  # before exact moments are taken

    def gradient_proves_optimum(self, number: int) -> bool:
        """Judge an epoch at which the objective has settled."""
        descent = self.descent
        summary = self.descent.summary
        if descent.is_within(self.plan.tol, self.curvature):
            return True
        if self.has_settled:
            return False
        self.has_settled = True
        is_cheap = self._beats_waiting(summary.n_rows, number)
        self.last_epoch = min(number if is_cheap else 3 * number, self.plan.max_epochs)
        # Only plain numeric terms are centred by their shift, as the bound assumes.
        is_centred = summary.terms.is_linear and not summary.terms.factors
        if is_centred and self._beats_waiting(ROWS_PER_TERM * summary.terms.n_coef, number):
            bound = sampled_curvature(
                descent.source, summary, descent.preconditioner.inverse_variance
            )
            self.curvature = max(self.curvature, bound)
        return descent.is_within(self.plan.tol, self.curvature)

    def wants_exact_moments(self, number: int) -> bool:
        """Tell whether the gradient has had its time."""
        return self.can_hold_moments and self.plan.tol > 0 and number == self.last_epoch

    def _beats_waiting(self, n_rows: int, n_epochs: int) -> bool:
        """Compare the moments of some rows with a wait, which lasts half as long as the descent."""
        summary = self.descent.summary
        terms = self.descent.summary.terms
        of_moments = n_rows * tuning.gram_row_cost(terms.n_dense, terms.n_targets)
        of_moments += 2 * tuning.check_cost(terms.n_coef)
        of_row = tuning.gradient_row_cost(terms.n_dense, terms.n_coef, 4 * terms.n_targets)
        return self.can_hold_moments and of_moments < n_epochs / 2 * summary.n_rows * of_row
