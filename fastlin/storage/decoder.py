"""Reading format 1. Kernels trust shapes, so each array is read in the one its terms imply."""

from typing import Any

import numpy as np

from fastlin.design.levels import Levels
from fastlin.design.polynomial import MAX_DEGREE, TermSpec
from fastlin.design.terms import Terms
from fastlin.linalg.double_double import DD
from fastlin.model.fitted import FittedModel, Search, SumsOfSquares
from fastlin.model.objective import Objective
from fastlin.model.penalty import L2Penalty
from fastlin.selection.folds import Folds
from fastlin.selection.grid import Grid
from fastlin.solvers.descent.state import Descent
from fastlin.sources.schema import Label, Schema
from fastlin.stats.gram import Gram
from fastlin.stats.mean_variance import MeanVariance
from fastlin.stats.summary import DataSummary
from fastlin.stats.sums import Sums
from fastlin.storage.archive import ArrayReader, Header
from fastlin.storage.encoder import SavedState


class Decoder:
    """The inverse of `Encoder`."""

    def __init__(self, read_array: ArrayReader) -> None:
        self.array = read_array
        self._grams: dict[str, Gram] = {}
        self._schema: Schema | None = None

    def state(self, record: Header) -> SavedState:
        """Decode what a fit continues from."""
        decoders = {"moments": self.gram, "folds": self._folds, "descent": self._descent}
        state: Any = decoders[record["kind"]](record)
        return state

    def model(self, record: Header, n_rows: int, n_dropped: int) -> FittedModel:
        """Decode a fitted model."""
        terms = self._terms(record["terms"])
        measured = None
        if record["has_training"]:
            measured = SumsOfSquares(*self.array("model.training", 3, terms.n_targets))
        if not set(record["references"]) <= set(terms.levels):
            raise ValueError("a column with a reference level is not categorical")
        return FittedModel(
            objective=_objective(record),
            terms=terms,
            shift=self.array("model.shift", terms.n_inputs),
            coef=DD.of(self.array("model.coef", terms.n_targets, terms.n_coef)),
            raw=self.array("model.raw", terms.n_targets, terms.n_coef),
            references=tuple(record["references"]),
            n_rows=int(n_rows),
            n_dropped=int(n_dropped),
            gram=self.gram(record["moments"]) if record["moments"] else None,
            measured=measured,
            rank=None if record["rank"] is None else int(record["rank"]),
            search=self._search(record["search"]) if record["search"] else None,
        )

    def problem(self, record: Header) -> Objective | Grid:
        """Decode what a state is to be solved for."""
        if "degrees" not in record:
            return _objective(record)
        return Grid(
            degrees=tuple(record["degrees"]),
            alphas=record["alphas"] and tuple(record["alphas"]),
            fit_intercept=bool(record["fit_intercept"]),
            standardize=bool(record["standardize"]),
        )

    def gram(self, record: Header) -> Gram:
        """Decode moments."""
        name = record["name"]
        terms = self._terms(record["terms"])
        if name not in self._grams:
            self._grams[name] = Gram(
                terms=terms,
                shift=self.array(f"{name}.shift", terms.n_inputs),
                sums=self._sums(f"{name}.sums", terms),
                epsilon=self.array(f"{name}.epsilon", terms.n_numeric),
                n_rows=int(record["n_rows"]),
                n_dropped=int(record["n_dropped"]),
                margin=None if record["headroom"] is None else float(record["headroom"]),
            )
        return self._grams[name]

    def _sums(self, name: str, terms: Terms) -> Sums:
        n_coef = terms.n_coef
        size = terms.n_coef + terms.n_targets
        square = DD(self.array(name, 2, size, size))
        targets = np.arange(n_coef, size)[:, None]
        return Sums(
            xtx=square[:n_coef, :n_coef], xty=square[n_coef:, :n_coef], yty=square[targets, targets]
        )

    def _folds(self, record: Header) -> Folds:
        return Folds(
            terms=self._terms(record["terms"]),
            seed=int(record["seed"]),
            n_random=int(record["n_random"]),
            grams={label: self.gram(gram) for label, gram in record["folds"]},
            n_read=int(record["n_read"]),
            n_dropped=int(record["n_dropped"]),
        )

    def _descent(self, record: Header) -> Descent:
        terms = self._terms(record["terms"])
        inputs = MeanVariance(
            weight=float(record["weight"]),
            mean=self.array("descent.mean", terms.n_inputs),
            m2=self.array("descent.scatter", terms.n_inputs),
        )
        return Descent(
            summary=DataSummary(terms, inputs, int(record["n_rows"]), int(record["n_dropped"])),
            shift=self.array("descent.shift", terms.n_inputs),
            coef=self.array("descent.coef", terms.n_targets, terms.n_coef),
            iterate=self.array("descent.iterate", terms.n_targets, terms.n_coef),
            probe=self.array("descent.probe", 1, terms.n_coef),
            curvature=float(record["curvature"]),
            seed=int(record["seed"]),
            steps=float(record["steps"]),
            losses=tuple(self.array("descent.losses", record["n_losses"]).tolist()),
            converged=bool(record["converged"]),
        )

    def _search(self, record: Header) -> Search:
        degrees = np.array(record["degrees"], np.int64)
        n_alphas = record["n_alphas"]
        return Search(
            degrees=degrees,
            alphas=self.array("search.alphas", n_alphas),
            mse=self.array("search.mse", len(degrees), n_alphas),
            mse_std=self.array("search.mse_std", len(degrees), n_alphas),
        )

    def _terms(self, record: Header) -> Terms:
        terms = _terms(record)
        self._schema = self._schema or terms.schema
        if terms.schema != self._schema:
            raise ValueError("its parts do not have the same columns")
        return terms


def _objective(record: Header) -> Objective:
    penalty = L2Penalty(tuple(map(float, record["alpha"])), bool(record["standardize"]))
    return Objective(penalty, bool(record["fit_intercept"]))


def _terms(record: Header) -> Terms:
    features = tuple(record["features"])
    targets = tuple(record["targets"])
    levels = {name: _levels(record, name) for name in features if name in record["levels"]}
    degree = record["degree"]
    listed = [features, targets, *(each.labels for each in levels.values())]
    are_names = features and targets and all(isinstance(name, str) for name in features + targets)
    are_distinct = all(len(set(each)) == len(each) for each in listed)
    is_degree = type(degree) is int and 1 <= degree <= MAX_DEGREE
    if not (are_names and are_distinct and is_degree and len(levels) == len(record["levels"])):
        raise ValueError("its columns or degree are not valid")
    schema = Schema(
        features=features,
        targets=targets,
        named=bool(record["named"]),
        flat=bool(record["flat"]),
        categorical={
            name: each.labels if each.is_declared else None for name, each in levels.items()
        },
    )
    return Terms(schema, TermSpec(degree, bool(record["interaction_only"])), levels)


def _levels(record: Header, name: str) -> Levels:
    return Levels(
        labels=_labels(record["levels"][name]),
        order=_labels(record["orders"].get(name, ())),
        is_declared=name in record["fixed"],
        unseen=frozenset(_labels(record["unseen"].get(name, ()))),
    )


def _labels(stored: list[Any]) -> tuple[Label, ...]:
    return tuple(float(label["float"]) if isinstance(label, dict) else label for label in stored)
