"""The coefficient of determination."""

import itertools
from typing import Any

import numpy as np

from fastlin.design.polynomial import TermSpec
from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.kernels.jit import Floats
from fastlin.model import scoring
from fastlin.model.predictor import LinearPredictor
from fastlin.sources.arrays import as_target_array, require_same_order
from fastlin.sources.chunk import Array
from fastlin.sources.inputs import open_source
from fastlin.sources.libraries import library
from fastlin.sources.roles import Request
from fastlin.sources.schema import Schema, default_names
from fastlin.stats.mean_variance import choose_shift, of_sampled_inputs
from fastlin.typing import Values

GROUP = 16  # targets scored together: the kernel's work grows with the square


def r2_score(y: Values, predicted: Values, sample_weight: Values | None = None) -> float:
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
    if any(library(values)[0] == "dask" for values in (y, predicted, sample_weight)):
        from fastlin.sources.dask.partitions import Inputs, computed

        predicted, y, sample_weight, _ = computed(Inputs(predicted, y, sample_weight))
    require_same_order(y=y, predicted=predicted, sample_weight=sample_weight)
    y = _columns(y, "y")
    predicted = _columns(predicted, "predicted")
    if y.shape != predicted.shape:
        raise DataError(f"y has shape {y.shape}, but predicted has shape {predicted.shape}")
    names = default_names("y", y.shape[1])
    groups = [slice(start, start + GROUP) for start in range(0, len(names), GROUP)]
    scores = [_scores(y[:, k], predicted[:, k], sample_weight, names[k]) for k in groups]
    return float(np.concatenate(scores).mean())


def _scores(y: Array, predicted: Array, weight: Any, names: tuple[str, ...]) -> Floats:
    """Score the model that takes the predictions as its features, and returns them."""
    schema = Schema(features=tuple(f"predicted {name}" for name in names), targets=names)
    source = open_source(predicted, y, weight, Request(schema, fitting=False))
    terms = Terms(schema, TermSpec())
    shift = np.zeros(terms.n_inputs)
    for chunk in itertools.islice(source, 1):
        chosen = choose_shift(terms, shift, of_sampled_inputs(chunk, terms, shift))
        shift = np.tile(chosen[len(names) :], 2)  # with one shift for both, an offset costs nothing
    identity = LinearPredictor(terms, shift, np.eye(len(names), terms.n_coef, 1))
    return scoring.measure(identity, source).r2


def _columns(values: Any, name: str) -> Array:
    array = np.asanyarray(as_target_array(values, name))
    return array[:, None] if array.ndim == 1 else array
