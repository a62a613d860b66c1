"""Writing format 2: states and models as JSON and named arrays. See `docs/saving.md`.

Every key is written out here, so that no renaming elsewhere can change the format.
"""

import numpy as np

from fastlin.design.terms import Terms
from fastlin.model.fitted import FittedModel, Search
from fastlin.model.objective import Objective
from fastlin.selection.folds import Folds
from fastlin.selection.grid import Grid
from fastlin.solvers.descent.state import Descent
from fastlin.stats.gram import Gram
from fastlin.stats.level_sums import LevelSums
from fastlin.storage.archive import Arrays, Header
from fastlin.storage.terms import encode_terms

SavedState = Gram | Folds | Descent  # what `partial_fit` continues from


class Encoder:
    """Turns states into records, and gathers their arrays."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self.terms: list[Header] = []  # which records refer to by position
        self._grams: dict[int, Header] = {}
        self._positions: dict[Terms, int] = {}

    def state(self, state: SavedState) -> Header:
        """Encode what a fit continues from."""
        if isinstance(state, Gram):
            return self._gram(state, "moments")
        return self._folds(state) if isinstance(state, Folds) else self._descent(state)

    def model(self, model: FittedModel) -> Header:
        """Encode a fitted model, so that loading never has to solve."""
        sums = model.sums_of_squares
        self.arrays["model.shift"] = model.shift
        self.arrays["model.coef"] = model.coef.hi
        self.arrays["model.raw"] = model.raw
        if sums:
            self.arrays["model.training"] = np.array([sums.rss, sums.tss, sums.explained])
        if model.within_tss is not None:
            self.arrays["model.within"] = model.within_tss
        if model.dual_gap is not None:
            self.arrays["model.dual_gap"] = model.dual_gap
        return {
            "terms": self._terms(model.terms),
            **self.problem(model.objective),
            "references": model.references.tolist(),
            "has_training": sums is not None,
            "rank": model.rank,
            "n_iter": model.n_iter,
            "moments": model.gram and self._gram(model.gram, "model_moments"),
            "search": model.search and self._search(model.search),
        }

    def problem(self, problem: Objective | Grid) -> Header:
        """Encode what a state is solved for."""
        if isinstance(problem, Grid):
            return {
                "degrees": problem.degrees,
                "alphas": problem.alphas,
                "fit_intercept": problem.fit_intercept,
                "standardize": problem.standardize,
                "scoring": problem.scoring.scorer,
                "alpha_per_target": problem.scoring.per_target,
                "l1_ratios": problem.l1_ratios,
                "positive": problem.positive,
                "n_alphas": problem.n_alphas,
                "eps": problem.eps,
            }
        return {
            "alpha": problem.penalty.alpha,
            "fit_intercept": problem.fit_intercept,
            "standardize": problem.penalty.standardize,
            "l1_ratio": problem.penalty.l1_ratio,
            "positive": problem.positive,
        }

    def _search(self, search: Search) -> Header:
        arrays = {
            "alphas": search.alphas[0] if search.l1_ratios is None else search.alphas,
            "mse": search.mse,
            "mse_std": search.mse_std,
            "best_score": search.best_score,
            "l1_ratios": search.l1_ratios,
            "scores": search.scores,
            "fold_mse": search.fold_mse,
            "row_errors": search.row_errors,
        }
        present = {name: array for name, array in arrays.items() if array is not None}
        self.arrays |= {f"search.{name}": array for name, array in present.items()}
        return {
            "degrees": search.degrees.tolist(),
            "n_alphas": search.alphas.shape[1],
            "shapes": {name: array.shape for name, array in present.items()},
        }

    def _gram(self, gram: Gram, name: str) -> Header:
        """Encode moments. Those that appear twice are stored once."""
        if id(gram) not in self._grams:
            self.arrays[f"{name}.shift"] = gram.shift
            self.arrays[f"{name}.xtx"] = gram.sums.xtx.parts
            self.arrays[f"{name}.xty"] = gram.sums.xty.parts
            self.arrays[f"{name}.yty"] = gram.sums.yty.parts
            self.arrays[f"{name}.epsilon"] = gram.epsilon
            self._grams[id(gram)] = {
                "kind": "moments",
                "name": name,
                "terms": self._terms(gram.terms),
                "n_rows": gram.n_rows,
                "n_dropped": gram.n_dropped,
                "margin": gram.margin,
                "pairs": self._levels(gram.levels, name) if gram.levels else [],
            }
        return self._grams[id(gram)]

    def _levels(self, levels: LevelSums, name: str) -> list[Header]:
        """Store the factors' tables and their pairs of levels, and describe the pairs."""
        for f in range(len(levels.terms.factors)):
            self.arrays[f"{name}.levels{f}"] = levels.table(f)[:, :, : levels.terms.n_packed + 1]
        records = []
        for k, pair in enumerate(levels.pairs):
            matrix = levels.between(*pair)
            starts, columns, high, low = matrix.stored
            self.arrays[f"{name}.pairs{k}.counts"] = np.diff(starts)
            self.arrays[f"{name}.pairs{k}.columns"] = columns
            self.arrays[f"{name}.pairs{k}.sums"] = np.array([high, low]) if len(low) else high[None]
            records.append({"transposed": matrix.is_transposed, "n_parts": 2 if len(low) else 1})
        return records

    def _terms(self, terms: Terms) -> int:
        if terms not in self._positions:
            self._positions[terms] = len(self.terms)
            self.terms.append(encode_terms(terms))
        return self._positions[terms]

    def _folds(self, folds: Folds) -> Header:
        return {
            "kind": "folds",
            "terms": self._terms(folds.terms),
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
        self.arrays["descent.factors"] = descent.summary.factor_squares
        self.arrays["descent.losses"] = np.array(descent.losses)
        self.arrays["descent.shift"] = descent.shift
        self.arrays["descent.coef"] = descent.coef
        self.arrays["descent.iterate"] = descent.iterate
        self.arrays["descent.probe"] = descent.probe
        return {
            "kind": "descent",
            "terms": self._terms(descent.terms),
            "weight": inputs.weight,
            "n_losses": len(descent.losses),
            "n_rows": descent.n_rows,
            "n_dropped": descent.n_dropped,
            "seed": descent.seed,
            "steps": descent.steps,
            "curvature": descent.curvature,
            "converged": descent.converged,
        }
