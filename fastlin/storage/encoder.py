"""Writing format 1: states and models as JSON and named arrays. See `docs/saving.md`.

Every key is written out here, so that no renaming elsewhere can change the format.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastlin.design.terms import Terms
from fastlin.kernels.jit import Floats
from fastlin.model.fitted import FittedModel
from fastlin.model.objective import Objective
from fastlin.selection.folds import Folds
from fastlin.selection.grid import Grid
from fastlin.solvers.descent.state import Descent
from fastlin.sources.columns.labels import sort_labels
from fastlin.sources.schema import Label
from fastlin.stats.gram import Gram
from fastlin.stats.sums import Sums
from fastlin.storage.archive import Arrays, Header

SavedState = Gram | Folds | Descent  # what `partial_fit` continues from


class Encoder:
    """Turns states into records, and gathers their arrays."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self._grams: dict[int, Header] = {}

    def state(self, state: SavedState) -> Header:
        """Encode what a fit continues from."""
        if isinstance(state, Gram):
            return self._gram(state, "moments")
        return self._folds(state) if isinstance(state, Folds) else self._descent(state)

    def model(self, model: FittedModel) -> Header:
        """Encode a fitted model, so that loading never has to solve."""
        sums = model.sums_of_squares
        search = model.search
        self.arrays["model.shift"] = model.shift
        self.arrays["model.coef"] = model.coef.hi
        self.arrays["model.raw"] = model.raw
        if sums:
            self.arrays["model.training"] = np.array([sums.rss, sums.tss, sums.explained])
        if search:
            self.arrays["search.alphas"] = search.alphas
            self.arrays["search.mse"] = search.mse
            self.arrays["search.mse_std"] = search.mse_std
        return {
            "terms": _terms(model.terms),
            **self.problem(model.objective),
            "references": model.references,
            "has_training": sums is not None,
            "rank": model.rank,
            "moments": model.gram and self._gram(model.gram, "model_moments"),
            "search": search
            and {"degrees": search.degrees.tolist(), "n_alphas": len(search.alphas)},
        }

    def problem(self, problem: Objective | Grid) -> Header:
        """Encode what a state is solved for."""
        if isinstance(problem, Grid):
            return {
                "degrees": problem.degrees,
                "alphas": problem.alphas,
                "fit_intercept": problem.fit_intercept,
                "standardize": problem.standardize,
            }
        return {
            "alpha": problem.penalty.alpha,
            "fit_intercept": problem.fit_intercept,
            "standardize": problem.penalty.standardize,
        }

    def _gram(self, gram: Gram, name: str) -> Header:
        """Encode moments. Those that appear twice are stored once."""
        if id(gram) not in self._grams:
            self.arrays[f"{name}.shift"] = gram.shift
            self.arrays[f"{name}.sums"] = _square(gram.sums)
            self.arrays[f"{name}.epsilon"] = gram.epsilon
            self._grams[id(gram)] = {
                "kind": "moments",
                "name": name,
                "terms": _terms(gram.terms),
                "n_rows": gram.n_rows,
                "n_dropped": gram.n_dropped,
                "headroom": gram.margin,
            }
        return self._grams[id(gram)]

    def _folds(self, folds: Folds) -> Header:
        return {
            "kind": "folds",
            "terms": _terms(folds.terms),
            "folds": [
                [label, self._gram(gram, f"fold{k}")]
                for k, (label, gram) in enumerate(folds.grams.items())
            ],
            "seed": folds.seed,
            "n_random": folds.n_random,
            "n_read": folds.n_read,
            "n_dropped": folds.n_dropped,
        }

    def _descent(self, descent: Descent) -> Header:
        inputs = descent.summary.inputs
        self.arrays["descent.mean"] = inputs.mean
        self.arrays["descent.scatter"] = inputs.m2
        self.arrays["descent.losses"] = np.array(descent.losses)
        self.arrays["descent.shift"] = descent.shift
        self.arrays["descent.coef"] = descent.coef
        self.arrays["descent.iterate"] = descent.iterate
        self.arrays["descent.probe"] = descent.probe
        return {
            "kind": "descent",
            "terms": _terms(descent.terms),
            "weight": inputs.weight,
            "n_losses": len(descent.losses),
            "n_rows": descent.n_rows,
            "n_dropped": descent.n_dropped,
            "seed": descent.seed,
            "steps": descent.steps,
            "curvature": descent.curvature,
            "converged": descent.converged,
        }


def _square(sums: Sums) -> Floats:
    """Return the sums as one symmetric matrix, over the terms and then the targets."""
    n_targets, n_coef = sums.xty.hi.shape
    targets = np.arange(n_coef, n_coef + n_targets)
    square = np.zeros((2, n_coef + n_targets, n_coef + n_targets))
    square[:, :n_coef, :n_coef] = sums.xtx.parts
    square[:, n_coef:, :n_coef] = sums.xty.parts
    square[:, :n_coef, n_coef:] = sums.xty.T.parts
    square[:, targets, targets] = sums.yty.parts[:, :, 0]
    return square


def _terms(terms: Terms) -> Header:
    levels = terms.levels.items()
    return {
        "features": terms.schema.features,
        "targets": terms.schema.targets,
        "named": terms.schema.named,
        "flat": terms.schema.flat,
        "degree": terms.spec.degree,
        "interaction_only": terms.spec.interaction_only,
        "levels": {name: _labels(each) for name, each in levels},
        "fixed": [name for name, each in levels if each.is_declared],
        "orders": {
            name: _labels(each.order)
            for name, each in levels
            if each.order != sort_labels(each.order)
        },
        "unseen": {name: _labels(sort_labels(each.unseen)) for name, each in levels if each.unseen},
    }


def _labels(labels: Iterable[Label]) -> list[Any]:
    """Return labels as JSON holds them, which is not as infinite numbers."""
    return [
        {"float": repr(label)} if isinstance(label, float) and math.isinf(label) else label
        for label in labels
    ]
