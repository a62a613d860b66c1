"""Format version 1: each kind of state as JSON and named arrays. `docs/saving.md` describes it.

Kernels trust shapes, so every array is read in the shape that its terms imply.
"""

import math
from typing import Any

import numpy as np

from fastlin.kernels.jit import Floats
from fastlin.linalg.dd import DD
from fastlin.passes.epoch import Survey
from fastlin.passes.folds import Folds
from fastlin.passes.gram import Gram
from fastlin.passes.linear import Linear
from fastlin.passes.spread import Spread
from fastlin.passes.terms import MAX_DEGREE, Terms
from fastlin.solve.descent_state import Descent
from fastlin.solve.objective import Objective, Search, Solution, Training
from fastlin.sources.chunk import Schema
from fastlin.storage.archive import Archive

Record = dict[str, Any]
State = Gram | Folds | Descent


class Encoder:
    """Turns states into records, and gathers their arrays under the name of the record."""

    def __init__(self) -> None:
        self.arrays: dict[str, Floats] = {}
        self._grams: dict[int, Record] = {}

    def state(self, state: State) -> Record:
        """Encode what a fit continues from."""
        if isinstance(state, Gram):
            return self.gram(state, "moments")
        if isinstance(state, Folds):
            folds = [
                [label, self.gram(gram, f"fold{k}")]
                for k, (label, gram) in enumerate(state.grams.items())
            ]
            return {
                "kind": "folds",
                "terms": _terms(state.terms),
                "folds": folds,
                **_pick(state, "seed n_random n_read n_dropped"),
            }
        spread = state.survey.spread
        self._keep(
            "descent",
            mean=spread.mean,
            scatter=spread.scatter,
            losses=np.array(state.losses),
            **_pick(state, "shift coef iterate probe"),
        )
        counts = _pick(state, "n_rows n_dropped seed steps curvature converged")
        return {
            "kind": "descent",
            "terms": _terms(state.terms),
            "weight": spread.weight,
            "n_losses": len(state.losses),
            **counts,
        }

    def gram(self, gram: Gram, name: str) -> Record:
        """Encode moments. Those that appear twice are stored once."""
        if id(gram) not in self._grams:
            self._keep(name, shift=gram.shift, sums=gram.sums.parts, epsilon=gram.epsilon)
            self._grams[id(gram)] = {
                "kind": "moments",
                "name": name,
                "terms": _terms(gram.terms),
                **_pick(gram, "n_rows n_dropped headroom"),
            }
        return self._grams[id(gram)]

    def solution(self, solution: Solution) -> Record:
        """Encode a fitted model, so that loading never has to solve."""
        linear, search = solution.linear, solution.search
        self._keep("model", shift=linear.shift, coef=linear.coef, raw=solution.raw)
        if solution.training:
            self._keep("model", training=np.array(solution.training))
        if search:
            self._keep("search", alphas=search.alphas, mse=search.mse, mse_std=search.mse_std)
        return {
            "terms": _terms(linear.terms),
            **solution.objective._asdict(),
            "has_training": bool(solution.training),
            "rank": solution.rank,
            "moments": solution.gram and self.gram(solution.gram, "model_moments"),
            "search": search
            and {"degrees": search.degrees.tolist(), "n_alphas": len(search.alphas)},
        }

    def _keep(self, prefix: str, **arrays: Floats) -> None:
        self.arrays.update({f"{prefix}.{name}": array for name, array in arrays.items()})


class Decoder:
    """The inverse of `Encoder`."""

    def __init__(self, archive: Archive) -> None:
        self.array = archive.array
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
        spread = Spread(float(record["weight"]), mean, scatter)
        return Descent(
            Survey(terms, spread, **_integers(record, "n_rows n_dropped")),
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

    def solution(self, record: Record) -> Solution:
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
        return Solution(
            Objective(
                tuple(map(float, record["alpha"])),
                bool(record["fit_intercept"]),
                bool(record["standardize"]),
            ),
            Linear(terms, self.array("model.shift", terms.n_inputs), coef),
            raw,
            Training(*self.array("model.training", 3, terms.n_targets))
            if record["has_training"]
            else None,
            self.gram(record["moments"]) if record["moments"] else None,
            None if record["rank"] is None else int(record["rank"]),
            search or None,
        )

    def _terms(self, record: Record) -> Terms:
        terms = _read_terms(record)
        self._schema = self._schema or terms.schema
        if terms.schema != self._schema:
            raise ValueError("its parts do not have the same columns")
        return terms


def _pick(state: object, names: str) -> Record:
    return {name: getattr(state, name) for name in names.split()}


def _integers(record: Record, names: str) -> dict[str, Any]:
    return {name: int(record[name]) for name in names.split()}


def _terms(terms: Terms) -> Record:
    schema = terms.schema
    levels = {name: [_label(label) for label in labels] for name, labels in terms.levels.items()}
    fixed = [name for name, labels in schema.categorical.items() if labels]
    return {
        **_pick(schema, "features targets named flat"),
        **_pick(terms, "degree interaction_only"),
        "levels": levels,
        "fixed": fixed,
    }


def _label(label: Any) -> Any:
    infinite = isinstance(label, float) and not math.isfinite(label)  # which JSON cannot hold
    return {"float": repr(label)} if infinite else label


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
