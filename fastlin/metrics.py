"""The coefficient of determination."""

import itertools
from typing import Any

import numpy as np

from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.kernels.jit import Floats
from fastlin.model.predictor import Errors, LinearPredictor, r_squared
from fastlin.sources.arrays import as_array
from fastlin.sources.inputs import open_source
from fastlin.sources.roles import Request
from fastlin.sources.schema import Schema, default_names
from fastlin.stats.mean_variance import choose_shift, sample_inputs

GROUP = 16  # targets scored together: the kernel's work grows with the square


def r2_score(y: Any, predicted: Any, sample_weight: Any = None) -> float:
    """Return R², averaged over the targets.

    A constant target scores 1 if it is predicted exactly, and 0 if not.

    Parameters
    ----------
    y, predicted : array-like of shape (n_samples,) or (n_samples, n_targets)
    sample_weight : array-like of shape (n_samples,), optional

    Examples
    --------
    >>> fastlin.r2_score([1, 2, 3], [1, 2, 4])
    0.5
    """
    y, predicted = (_columns(values, name) for values, name in ((y, "y"), (predicted, "predicted")))
    if y.shape != predicted.shape:
        raise DataError(f"y has shape {y.shape}, but predicted has shape {predicted.shape}")
    scores, names = [], default_names("y", y.shape[1])
    for start in range(0, len(names), GROUP):
        targets, columns = names[start : start + GROUP], slice(start, start + GROUP)
        schema = Schema(tuple(f"predicted {name}" for name in targets), targets, False, False)
        source = open_source(
            predicted[:, columns], y[:, columns], sample_weight, Request(schema, fitting=False)
        )
        terms, shift = Terms(schema, 1, False), np.zeros(2 * len(targets))
        # Both sides share a shift, so an offset costs no digits.
        for chunk in itertools.islice(source, 1):
            settled = choose_shift(terms, shift, sample_inputs(chunk, terms, shift))
            shift = np.tile(settled[len(targets) :], 2)
        identity = LinearPredictor(terms, shift, np.eye(len(targets), len(targets) + 1, 1))
        scores.append(scores_of(identity.total_errors(source)))
    return float(np.concatenate(scores).mean())


def scores_of(errors: Errors) -> Floats:
    """Return each target's R²."""
    tss = errors.targets.scatter
    return r_squared(tss - errors.rss, errors.rss, tss)


def _columns(values: Any, name: str) -> Any:
    array = as_array(values, name)
    array = array if isinstance(array, np.ndarray) else np.asarray(array)
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise DataError(
            f"{name} must be a vector, or have a column for each target, "
            f"but its shape is {array.shape}"
        )
    return array[:, None] if array.ndim == 1 else array
