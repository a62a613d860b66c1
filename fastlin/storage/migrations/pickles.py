"""Pickles of earlier releases. The private objects in those of 0.1.0 become a format 1 record."""

import collections
import functools
import inspect
import math
import sys
from types import ModuleType
from typing import Any

import numpy as np

from fastlin.storage.archive import Arrays, Header


def upgrade_pickle(attributes: dict[str, Any], kind: type) -> dict[str, Any]:
    """Return a pickled object's attributes, with a record in place of the objects of 0.1.0."""
    attributes = dict(attributes)
    fit = attributes.pop("_fit", None)
    gram = attributes.pop("_gram", None)
    parameters = inspect.signature(kind).parameters
    for name, declared in parameters.items():  # some of which may have come later
        attributes.setdefault(name, declared.default)
    if fit or gram:
        encoder = _PickleEncoder()
        header = encoder.fit(fit) if fit else {"state": encoder.gram(gram)}
        attributes["record"] = {"header": {"version": 1, **header}, "arrays": encoder.arrays}
    return attributes


class _PickleEncoder:
    """Writes what a pickle of 0.1.0 holds as a record of format 1."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}

    def fit(self, fit: Any) -> Header:
        is_pending = isinstance(fit.result, functools.partial)
        return {
            "n_rows": fit.n_rows,
            "n_dropped": fit.n_dropped,
            "state": fit.state and getattr(self, type(fit.state).__name__.lower())(fit.state),
            "model": None if is_pending else self.model(fit.result),
            "pending": fit.result.args[1]._asdict() if is_pending else None,
        }

    def gram(self, gram: Any) -> Header:
        name = f"moments{id(gram)}"
        self._keep(name, shift=gram.shift, sums=gram.sums.parts, epsilon=gram.epsilon)
        return {
            "kind": "moments",
            "name": name,
            "terms": gram.terms,
            "n_rows": gram.n_rows,
            "n_dropped": gram.n_dropped,
            "headroom": gram.headroom,
        }

    def folds(self, folds: Any) -> Header:
        return {
            "kind": "folds",
            "terms": folds.terms,
            "folds": [[label, self.gram(gram)] for label, gram in folds.grams.items()],
            "seed": folds.seed,
            "n_random": folds.n_random,
            "n_read": folds.n_read,
            "n_dropped": folds.n_dropped,
        }

    def descent(self, descent: Any) -> Header:
        survey = descent.survey
        self._keep("descent", mean=survey.spread.mean, scatter=survey.spread.scatter)
        self._keep("descent", shift=descent.shift, coef=descent.coef, iterate=descent.iterate)
        self._keep("descent", probe=descent.probe, losses=descent.losses)
        return {
            "kind": "descent",
            "terms": survey.terms,
            "weight": survey.spread.weight,
            "n_losses": len(descent.losses),
            "n_rows": survey.n_rows,
            "n_dropped": survey.n_dropped,
            "seed": descent.seed,
            "steps": descent.steps,
            "curvature": descent.curvature,
            "converged": descent.converged,
        }

    def model(self, solution: Any) -> Header:
        linear = solution.linear
        search = solution.search
        self._keep("model", shift=linear.shift, coef=linear.coef, raw=solution.raw)
        has_training = isinstance(solution.measured, tuple)
        if has_training:
            self._keep("model", training=solution.measured)
        if search:
            self._keep("search", alphas=search.alphas, mse=search.mse, mse_std=search.mse_std)
        return {
            "terms": linear.terms,
            **solution.objective._asdict(),
            "has_training": has_training,
            "rank": solution.rank,
            "moments": solution.gram and self.gram(solution.gram),
            "search": search and {"degrees": search.degrees, "n_alphas": len(search.alphas)},
        }

    def _keep(self, prefix: str, **arrays: Any) -> None:
        for name, array in arrays.items():
            self.arrays[f"{prefix}.{name}"] = np.asarray(array, np.float64)


def _pickled_terms(schema: Any, degree: int, interaction_only: bool, levels: Any) -> Header:
    def encoded(label: Any) -> Any:
        is_infinite = isinstance(label, float) and math.isinf(label)
        return {"float": repr(label)} if is_infinite else label

    return {
        "features": schema.features,
        "targets": schema.targets,
        "named": schema.named,
        "flat": schema.flat,
        "degree": degree,
        "interaction_only": interaction_only,
        "levels": {name: list(map(encoded, labels)) for name, labels in levels.items()},
        "fixed": [name for name, declared in schema.categorical.items() if declared],
    }


def _stand_in(name: str, fields: str = "") -> type:
    """Return a class that only holds what a pickle puts in it."""
    return collections.namedtuple(name, fields) if fields else type(name, (), {})


# The private names in pickles of 0.1.0, whose modules are gone.
_STAND_INS: dict[str, dict[str, Any]] = {
    "estimators.base": {"Fit": _stand_in("Fit")},
    "linalg.dd": {"DD": _stand_in("DD")},
    "passes.epoch": {"Survey": _stand_in("Survey")},
    "passes.folds": {"Folds": _stand_in("Folds")},
    "passes.gram": {"Gram": _stand_in("Gram")},
    "passes.linear": {
        "Linear": _stand_in("Linear"),
        "_Recipe": _stand_in("Recipe", "coef shift slopes"),
    },
    "passes.spread": {"Spread": _stand_in("Spread", "weight mean scatter")},
    "passes.terms": {"Terms": _pickled_terms},
    "solve.descent": {"solution_of": _stand_in("solution_of")},
    "solve.descent_state": {"Descent": _stand_in("Descent")},
    "solve.normal": {"solve": _stand_in("solve"), "training": _stand_in("training")},
    "solve.objective": {
        "Objective": _stand_in("Objective", "alpha fit_intercept standardize"),
        "Search": _stand_in("Search", "degrees alphas mse mse_std"),
        "Solution": _stand_in("Solution"),
        "Training": _stand_in("Training", "rss tss explained"),
    },
    "solve.validation": {
        "Grid": _stand_in("Grid", "degrees alphas fit_intercept standardize"),
        "k_fold": _stand_in("k_fold"),
    },
}

for _path, _names in _STAND_INS.items():
    _module = sys.modules[f"fastlin.{_path}"] = ModuleType(f"fastlin.{_path}")
    vars(_module).update(_names)
