"""What every fitted estimator can do: predict, score, summarise and save."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastlin import parameters
from fastlin.design.terms import Terms
from fastlin.errors import not_fitted
from fastlin.estimators.protocol import Parameterised
from fastlin.kernels.jit import Floats
from fastlin.metrics import scores_of
from fastlin.model.objective import FittedModel, Objective
from fastlin.runtime import blas
from fastlin.runtime.settings import Settings
from fastlin.sources.inputs import open_source
from fastlin.sources.roles import Request
from fastlin.sources.schema import Label, Schema
from fastlin.sources.source import Source
from fastlin.storage.archive import Header
from fastlin.storage.decoder import Decoder
from fastlin.storage.encoder import Encoder, State
from fastlin.storage.saveable import Saveable

if TYPE_CHECKING:
    from fastlin.inference.summary import Summaries, Summary


@dataclass(eq=False)
class FitState:
    """All that an estimator has learnt. A call replaces it whole, or fails and leaves it."""

    terms: Terms
    n_rows: int
    n_dropped: int
    state: State | None  # what `partial_fit` continues from
    result: FittedModel | Callable[[], FittedModel]  # or how to solve, once a result is asked for

    @staticmethod
    def of(state: State, result: FittedModel | Callable[[], FittedModel]) -> FitState:
        """Return the fit that a state stands for."""
        return FitState(state.terms, state.n_rows, state.n_dropped, state, result)


class Regressor(Parameterised, Saveable):
    """The base of the estimators."""

    fit_intercept: bool
    degree: Any
    interaction_only: bool
    n_jobs: int | None
    progress: bool | str
    _learnt: FitState | None = None

    def predict(self, X: Any) -> Any:
        """Return one prediction for each row of an array, table or scan.

        A row that `missing="drop"` leaves out gets NaN. Dask input gives a lazy Dask collection.
        """
        linear, source = self._solution.linear, self._open(X)
        schema = linear.terms.schema
        if hasattr(source, "predict"):
            return source.predict(linear.predict_all, schema.targets, schema.flat)
        with self._settings():
            return self._per_row(linear.predict_all(source))

    def predict_chunks(self, X: Any) -> Iterator[Floats]:
        """Yield the predictions chunk by chunk, in bounded memory."""
        linear, chunks, settings = self._solution.linear, iter(self._open(X)), self._settings()
        settings.closing = False
        with contextlib.closing(settings.bar):
            while True:
                with settings:  # not across the yield, where the caller's code runs
                    if (chunk := next(chunks, None)) is None:
                        return
                    predicted = linear.predict(chunk)
                yield self._per_row(predicted)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return R² on this data, averaged over the targets."""
        with self._settings():
            linear, source = self._solution.linear, self._open(X, y, sample_weight, target=True)
            return float(scores_of(linear.total_errors(source)).mean())

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        cov_type: str | None = None,
        cluster: Any = None,
        level: float = 0.95,
    ) -> Summary | Summaries:
        """Return the coefficients with their standard errors, or one such summary for each target.

        Parameters
        ----------
        X, y, sample_weight : optional
            The data that was fitted. Robust and clustered errors need it for a second pass.
        cov_type : {"HC0", "HC1", "HC2", "HC3"}, optional
            "HC1" by default if the data is given. If not, the errors are classical.
        cluster : array-like or str, optional
            Each row's cluster, or the name of its column in a scan.
        level : float
            The confidence level of the intervals.

        Examples
        --------
        >>> X, y = [[0], [1], [2], [3]], [0, 2, 1, 3]
        >>> fastlin.LinearRegression().fit(X, y).summary(X, y, cov_type="HC0").stderr.round(3)
        array([0.431, 0.18 ])
        """
        from fastlin.inference.report import summarise

        def source() -> Source:
            return self._open(X, y, sample_weight, cluster, target=True)

        fit, level, data = self._fitted, parameters.level(level), None if X is None else source
        with self._settings(), blas.limited(fit.terms.size):
            about = self._solution, self._method(), (fit.n_rows, fit.n_dropped)
            return summarise(*about, level, data, cov_type, cluster is not None)

    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "prediction") -> Floats:
        """Return intervals for new observations of weight 1, or with `kind="mean"` for their means.

        The last axis holds the lower and upper bounds.
        So the shape is `(n_samples, 2)`, or `(n_samples, n_targets, 2)`.
        """
        from fastlin.inference.classical import Inference

        if kind not in ("prediction", "mean"):
            raise ValueError(f"kind must be 'prediction' or 'mean', not {kind!r}")
        with self._settings(), blas.limited(self._fitted.terms.size):
            inference = Inference(self._solution, "predict_interval")
            level = parameters.level(level)
            parts = [inference.intervals(chunk, level, kind != "mean") for chunk in self._open(X)]
        nothing = np.empty((0, self._fitted.terms.n_targets, 2))
        return self._per_row(np.concatenate([nothing, *parts]))

    @property
    def coef_(self) -> Floats:
        """The coefficients in the user's units. For 2-D `y`, a row for each target."""
        solution = self._solution
        return self._per_target(solution.raw.take(solution.shown, 1))

    @property
    def intercept_(self) -> Any:
        """The intercept, or one for each target."""
        return self._per_target(self._solution.raw[:, 0])

    @property
    def term_names_(self) -> NDArray[np.object_]:
        """The name of each coefficient."""
        return np.array(self._solution.linear.terms.names, object)[self._solution.shown]

    @property
    def n_features_in_(self) -> int:
        """The number of input columns."""
        return len(self._fitted.terms.schema.features)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the input columns, if they had any."""
        schema = self._fitted.terms.schema
        if not schema.named:
            raise AttributeError("feature_names_in_ is set only if the features have names")
        return np.array(schema.features, object)

    @property
    def categories_(self) -> dict[str, list[Label]]:
        """The levels of each categorical column."""
        return {name: list(labels) for name, labels in self._fitted.terms.levels.items()}

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows of positive weight."""
        return self._fitted.n_rows

    @property
    def n_samples_dropped_(self) -> int:
        """The number of rows that `missing="drop"` left out."""
        return self._fitted.n_dropped

    def __sklearn_is_fitted__(self) -> bool:
        return self._learnt is not None and self._learnt.n_rows > 0

    def _finish(self) -> None:
        _ = self._solution

    def _encode(self, encoder: Encoder) -> Header:
        fit = self._fitted
        solved = isinstance(fit.result, FittedModel)
        header = {
            "n_rows": fit.n_rows,
            "n_dropped": fit.n_dropped,
            "state": fit.state and encoder.state(fit.state),
            "model": encoder.solution(self._solution) if solved else None,
        }
        return header if solved else {**header, "pending": fit.result._asdict()}

    def _decode(self, header: Header, decoder: Decoder) -> FitState:
        state = decoder.state(header["state"]) if header["state"] else None
        if not header["model"]:
            return FitState.of(state, decoder.pending(header["pending"]))
        solution = decoder.solution(header["model"])
        counts = int(header["n_rows"]), int(header["n_dropped"])
        return FitState(solution.linear.terms, *counts, state, solution)

    @property
    def _fitted(self) -> FitState:
        if self._learnt is None:
            raise not_fitted(
                f"this {type(self).__name__} is not fitted yet. Call fit or partial_fit first"
            )
        return self._learnt

    @property
    def _solution(self) -> FittedModel:
        fit = self._fitted
        if not isinstance(result := fit.result, FittedModel):
            if not fit.n_rows:
                raise not_fitted(
                    f"this {type(self).__name__} has seen no rows of positive weight yet"
                )
            with Settings(self.n_jobs):
                result = fit.result = self._solve(fit.state, result)
        return result

    def _settings(self) -> Settings:
        return Settings(self.n_jobs, self.progress)

    def _open(
        self, X: Any, y: Any = None, weight: Any = None, groups: Any = None, *, target: bool = False
    ) -> Source:
        """Open data to apply the fitted model to."""
        return self._source(X, y, weight, groups, self._fitted.terms.schema, False, target)

    def _open_to_fit(
        self, X: Any, y: Any, weight: Any, groups: Any = None, *, resume: bool = False
    ) -> Source:
        """Open data to learn from. If resuming, it must match the columns seen so far."""
        schema = self._learnt.terms.schema if resume and self._learnt else None
        return self._source(X, y, weight, groups, schema, True, True)

    def _source(
        self,
        X: Any,
        y: Any,
        weight: Any,
        groups: Any,
        schema: Schema | None,
        fitting: bool,
        target: bool,
    ) -> Source:
        name, labels = (groups, None) if isinstance(groups, str) else (None, groups)
        request = Request(
            schema,
            self._learnt.terms.levels if schema else None,
            fitting,
            target,
            name,
            type(self).__name__,
        )
        return open_source(X, y, weight, request, labels)

    def _objective(self, alpha: Any, standardize: Any) -> Objective:
        flags = (
            parameters.flag(self.fit_intercept, "fit_intercept"),
            parameters.flag(standardize, "standardize"),
        )
        return Objective(parameters.sizes(alpha, "alpha"), *flags)

    def _expansion(self) -> tuple[int, bool]:
        return parameters.degree(self.degree), self._interaction_only()

    def _interaction_only(self) -> bool:
        return parameters.flag(self.interaction_only, "interaction_only")

    def _method(self) -> str:
        alphas = self._solution.objective.alpha
        listed = ", ".join(f"{alpha:.6g}" for alpha in alphas)
        return f"Ridge, alpha {listed}" if any(alphas) else "Least squares"

    def _saved_parameters(self) -> dict[str, Any]:
        values = self.get_params()
        if not isinstance(values.get("random_state"), int | np.integer | None):
            values["random_state"] = None  # the seed that a generator gave is saved with the state
        return {name: np.asarray(value).tolist() for name, value in values.items()}

    def _per_row(self, values: Floats) -> Floats:
        return values[:, 0] if self._fitted.terms.schema.flat else values

    def _per_target(self, values: Floats) -> Any:
        result = values[0] if self._fitted.terms.schema.flat else values
        if result.ndim:
            result = result.copy()
            result.setflags(write=False)  # writing to it could not change the model
        return result
