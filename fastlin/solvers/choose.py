"""The choice of an exact solver."""

from fastlin.design.polynomial import TermSpec
from fastlin.kernels import tuning
from fastlin.model.fitted import FittedModel
from fastlin.model.objective import Objective
from fastlin.solvers import dual, normal
from fastlin.sources.source import Source, require_rows
from fastlin.stats.gram import accumulate_gram


def fit_exactly(source: Source, spec: TermSpec, objective: Objective) -> FittedModel:
    """Solve the dual if there are more columns than rows, and else the normal equations."""
    if spec.degree == 1 and not spec.interactions and _is_wide(source):
        chunks = list(source)
        if not chunks[0].categories and (model := dual.solve(chunks, objective)):
            return model
    return normal.solve(require_rows(accumulate_gram(source, spec)), objective)


def _is_wide(source: Source) -> bool:
    if len(source.shape) != 2:  # the rows are not all at hand
        return False
    n_rows, n_columns = source.shape
    return n_rows > 0 and n_columns > max(n_rows, tuning.LEAST_DUAL_COLUMNS)
