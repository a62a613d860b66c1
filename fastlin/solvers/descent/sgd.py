"""Mini-batch SGD at the user's rate: `w -= rate * (X_B'(X_B w - y_B) / len(B) + alpha * w / n)`."""

import numpy as np

from fastlin.design.operator import new_product
from fastlin.design.packer import located_features
from fastlin.errors import DataError, option
from fastlin.kernels import tuning
from fastlin.kernels.descent.sgd import Loads, collapsed_sgd, sgd
from fastlin.kernels.descent.workspace import Workspace
from fastlin.kernels.jit import Floats
from fastlin.kernels.packing.loads import Form
from fastlin.kernels.packing.pack import PackArgs
from fastlin.solvers.descent import batches
from fastlin.solvers.descent.plan import Plan
from fastlin.solvers.descent.state import Descent
from fastlin.solvers.descent.stepper import Stepper
from fastlin.sources.chunk import Chunk
from fastlin.stats import mean_variance
from fastlin.stats.summary import factor_squares

TRACE_ROWS = 256  # sampled from each chunk, in case a rate has to be suggested


class SGD(Stepper):
    """Steps on the user's own columns, or on standardised ones."""

    def __init__(self, state: Descent, plan: Plan) -> None:
        super().__init__(state, plan)
        assert plan.rate
        self.rate = plan.rate
        self.trace = 0.0  # of one row's Hessian, which bounds the curvature

    @property
    def first_rss(self) -> Floats:
        """The squared errors so far of the model as the pass began."""
        return self.work.product.squares[self.state.terms.n_targets :]

    @property
    def divergence(self) -> str:
        """The message for a rate that is too large, with one that the data bears."""
        safe = float(f"{0.5 / max(self.trace, 1 / self.rate):.2g}")
        return (
            f"gradient descent diverged with {option('learning_rate', self.rate)}. "
            f"Try {option('learning_rate', safe)}, or leave it automatic"
        )

    def step(self, chunk: Chunk, *key: int) -> None:
        """Step through a chunk, after sampling its curvature."""
        if n_rows := len(chunk.rows):
            self.trace = self._trace(chunk.take(np.arange(0, n_rows, 1 + n_rows // TRACE_ROWS)))
        super().step(chunk, *key)

    def errors(self, chunk: Chunk) -> Floats:
        """Return the squared errors on a chunk, unless they show that the rate is too large."""
        rss, targets = self.state.predictor.squared_errors(chunk, self.divergence)
        so_far = self.state.summary.inputs.mean_square[self.state.terms.n_numeric :]
        of_zero_model = np.maximum(so_far, targets.mean_square) * targets.weight
        if (rss > 10 * of_zero_model).any():
            raise DataError(self.divergence)
        return rss

    def _trace(self, sample: Chunk) -> float:
        terms = self.state.terms
        scales = self.work.inverse_variance
        stats = mean_variance.of_terms(sample, terms, self.state.shift)
        of_monomials = (stats.mean_square[: terms.n_dense - 1] * scales[1 : terms.n_dense]).sum()
        of_factors = factor_squares(sample, terms).sum() / (stats.weight or 1.0)
        of_row = (1 + of_monomials + of_factors) * stats.weight / len(sample.rows)
        return of_row + (self.work.penalty * scales).max()

    def _centres(self) -> tuple[bool, bool]:
        return self.objective.penalty.standardize, False

    def _new_workspace(self, scale: Floats, n_rows: int) -> Workspace:
        models = np.vstack([self.state.coef, self.first_coef])
        return batches.new_workspace(
            new_product(models, n_sums=self.state.terms.n_targets, n_models=len(models)),
            batch_size=self.batching.size,
            inverse_variance=np.where(scale > 0, scale, 1.0) ** -2.0,
            penalty=self.objective.penalty.alpha_of(0) / max(1, n_rows) * scale**2,
        )

    def _run(self, rows: Chunk) -> None:
        terms = self.state.terms
        shift = self.state.shift
        is_plain = terms.is_linear and terms.n_targets == 1 and not (terms.factors or rows.sparse)
        if not is_plain or not rows.X or rows.by_column or terms.n_dense < tuning.COLLAPSED_TERMS:
            return super()._run(rows)
        features = located_features(rows, shift, Form.DOT)
        loads = Loads(
            of_model=features,
            of_first_model=features if self.first_coef[0, 1:].any() else features[:0],
            transposed=located_features(rows, shift, Form.TRANSPOSED),
            shift=np.append(0.0, shift),
        )

        def steps(args: PackArgs, first: int, last: int) -> None:
            collapsed_sgd(args, first, last, self.work, self.rate, loads)

        batches.run([steps], rows, terms, shift, self.work, collapsed=True)

    def _steps(self, args: PackArgs, first: int, last: int) -> None:
        sgd(args, first, last, self.work, self.rate)
