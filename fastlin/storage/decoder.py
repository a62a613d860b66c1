"""Format version 1: each kind of state as JSON and named arrays. `docs/saving.md` describes it.

Kernels trust shapes, so every array is read in the shape that its terms imply.
"""

from typing import Any

import numpy as np

from fastlin.design.terms import MAX_DEGREE, Terms
from fastlin.linalg.double_double import DD
from fastlin.model.objective import FittedModel, Objective, Search, SumsOfSquares, as_residuals
from fastlin.model.predictor import LinearPredictor
from fastlin.selection.folds import Folds
from fastlin.selection.k_fold import Grid
from fastlin.solvers.descent.batches import DataSummary
from fastlin.solvers.descent.state import Descent
from fastlin.solvers.normal import training
from fastlin.sources.schema import Schema
from fastlin.stats.gram import Gram
from fastlin.stats.mean_variance import MeanVariance
from fastlin.storage.archive import ArrayReader

Record = dict[str, Any]
State = Gram | Folds | Descent


class Decoder:
    """The inverse of `Encoder`."""

    def __init__(self, read_array: ArrayReader) -> None:
        self.array = read_array
        self._grams: dict[str, Gram] = {}
        self._schema: Schema | None = None

    def state(self, record: Record) -> State:
        """Decode what a fit continues from."""
        if record["kind"] == "moments":
            return self.gram(record)
        terms = self._terms(record["terms"])
        if record["kind"] == "folds":
            grams = {label: self.gram(gram) for label, gram in record["folds"]}
            return Folds(terms, grams=grams, **_integers(record, "seed n_random n_read n_dropped"))
        shift, mean, scatter = (
            self.array(f"descent.{name}", terms.n_inputs) for name in ("shift", "mean", "scatter")
        )
        coef, iterate = (
            self.array(f"descent.{name}", terms.n_targets, terms.n_coef)
            for name in ("coef", "iterate")
        )
        spread = MeanVariance(float(record["weight"]), mean, scatter)
        return Descent(
            DataSummary(terms, spread, **_integers(record, "n_rows n_dropped")),
            shift,
            coef,
            iterate,
            self.array("descent.probe", 1, terms.n_coef),
            int(record["seed"]),
            float(record["steps"]),
            float(record["curvature"]),
            tuple(self.array("descent.losses", record["n_losses"]).tolist()),
            bool(record["converged"]),
        )

    def gram(self, record: Record) -> Gram:
        """Decode moments."""
        name, terms, headroom = record["name"], self._terms(record["terms"]), record["headroom"]
        if name not in self._grams:
            self._grams[name] = Gram(
                terms,
                self.array(f"{name}.shift", terms.n_inputs),
                DD(self.array(f"{name}.sums", 2, terms.size, terms.size)),
                self.array(f"{name}.epsilon", terms.n_numeric),
                int(record["n_rows"]),
                int(record["n_dropped"]),
                None if headroom is None else float(headroom),
            )
        return self._grams[name]

    def solution(self, record: Record) -> FittedModel:
        """Decode a fitted model."""
        terms, search = self._terms(record["terms"]), record["search"]
        coef, raw = (
            self.array(f"model.{name}", terms.n_targets, terms.n_coef) for name in ("coef", "raw")
        )
        if search:
            degrees, n_alphas = np.array(search["degrees"], np.int64), search["n_alphas"]
            mse, mse_std = (
                self.array(f"search.{name}", len(degrees), n_alphas) for name in ("mse", "mse_std")
            )
            search = Search(degrees, self.array("search.alphas", n_alphas), mse, mse_std)
        return FittedModel(
            Objective(
                tuple(map(float, record["alpha"])),
                bool(record["fit_intercept"]),
                bool(record["standardize"]),
            ),
            LinearPredictor(terms, self.array("model.shift", terms.n_inputs), coef),
            raw,
            SumsOfSquares(*self.array("model.training", 3, terms.n_targets))
            if record["has_training"]
            else record["moments"]
            and training(self.gram(record["moments"]), as_residuals(terms, coef)),
            self.gram(record["moments"]) if record["moments"] else None,
            None if record["rank"] is None else int(record["rank"]),
            search or None,
        )

    def pending(self, record: Record) -> Objective | Grid:
        """Decode what a state is still to be solved for."""
        return Grid(**record) if "degrees" in record else Objective(**record)

    def _terms(self, record: Record) -> Terms:
        terms = _read_terms(record)
        self._schema = self._schema or terms.schema
        if terms.schema != self._schema:
            raise ValueError("its parts do not have the same columns")
        return terms


def _integers(record: Record, names: str) -> dict[str, Any]:
    return {name: int(record[name]) for name in names.split()}


def _read_terms(record: Record) -> Terms:
    features = tuple(record["features"])
    targets = tuple(record["targets"])
    degree = record["degree"]
    stored = record["levels"]
    levels = {
        name: tuple(float(v["float"]) if isinstance(v, dict) else v for v in stored[name])
        for name in features
        if name in stored
    }
    named = features and targets and all(isinstance(name, str) for name in features + targets)
    distinct = all(len(set(v)) == len(v) for v in (features, targets, *levels.values()))
    sound_degree = type(degree) is int and 1 <= degree <= MAX_DEGREE
    if not (named and distinct and sound_degree and len(levels) == len(stored)):
        raise ValueError("its columns or degree are not valid")
    categorical = {
        name: labels if name in record["fixed"] else None for name, labels in levels.items()
    }
    schema = Schema(features, targets, bool(record["named"]), bool(record["flat"]), categorical)
    return Terms(schema, degree, bool(record["interaction_only"]), levels)
