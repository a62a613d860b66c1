"""Format version 1: each kind of state as JSON and named arrays. `docs/saving.md` describes it.

Kernels trust shapes, so every array is read in the shape that its terms imply.
"""

import math
from typing import Any

import numpy as np

from fastlin.design.terms import Terms
from fastlin.kernels.jit import Floats
from fastlin.model.objective import FittedModel
from fastlin.selection.folds import Folds
from fastlin.solvers.descent.state import Descent
from fastlin.stats.gram import Gram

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

    def solution(self, solution: FittedModel) -> Record:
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


def _pick(state: object, names: str) -> Record:
    return {name: getattr(state, name) for name in names.split()}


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
