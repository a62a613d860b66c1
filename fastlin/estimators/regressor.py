"""What every fitted estimator can do: predict, score, summarise and save."""

from __future__ import annotations

import abc
import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Self

import numpy as np
from numpy.typing import NDArray

from fastlin import parameters, requests
from fastlin.design import unseen
from fastlin.design.polynomial import TermSpec
from fastlin.errors import not_fitted
from fastlin.estimators.fit_state import FitState
from fastlin.estimators.protocol import Parameterised
from fastlin.kernels.jit import Floats
from fastlin.model import scoring
from fastlin.model.fitted import FittedModel
from fastlin.model.objective import Objective
from fastlin.model.penalty import Penalty
from fastlin.model.predictor import LinearPredictor
from fastlin.runtime import blas
from fastlin.runtime.settings import Settings
from fastlin.runtime.urls import StorageOptions
from fastlin.solvers.levels import plan
from fastlin.sources.chunk import Chunk
from fastlin.sources.inputs import open_source
from fastlin.sources.roles import Request, Survey
from fastlin.sources.schema import Label, Schema
from fastlin.sources.source import Source
from fastlin.storage.archive import Header
from fastlin.storage.atomic import PathLike
from fastlin.storage.decoder import Decoder
from fastlin.storage.encoder import Encoder
from fastlin.storage.saveable import Saveable
from fastlin.typing import Categorical, Data, HandleUnknown, Interactions, Progress, Values

if TYPE_CHECKING:
    from fastlin.inference.summary import Summaries, Summary


class Regressor(Parameterised, Saveable):
    """The base of the estimators."""

    fit_intercept: bool
    degree: Any
    interaction_only: bool
    categorical: Categorical
    interactions: Interactions
    handle_unknown: HandleUnknown
    n_jobs: int | None
    progress: Progress
    _learnt: FitState | None = None

    def predict(self, X: Data) -> Floats:
        """Return one prediction for each row of an array, table or scan.

        A row that `missing="drop"` leaves out gets NaN. Dask input gives a lazy Dask collection.
        """
        predictor = self._predictor()
        source = self._open(X, survey=predictor.survey)
        with self._settings():
            return source.map_rows(predictor.predict_all, self._row_schema)

    def predict_chunks(self, X: Data) -> Iterator[Floats]:
        """Yield the predictions chunk by chunk, in bounded memory."""
        return (self._per_row(predicted) for _, predicted in self._predictions(X))

    def predict_frames(self, X: Data, keep: str | Sequence[str] = ()) -> Iterator[Any]:
        """Yield Arrow record batches of the `keep` columns and the predictions, in bounded memory.

        The predictions are the column `prediction`, or `predicted_<target>` for each of several.

        Examples
        --------
        >>> model = fastlin.LinearRegression().fit({"x": [0, 1]}, [1, 3])
        >>> next(model.predict_frames([{"id": "a", "x": 2}], keep="id")).to_pylist()
        [{'id': 'a', 'prediction': 5.0}]
        """
        from fastlin.model.frames import Frames

        frames = Frames(self._fitted.seen.terms.schema.targets, keep)
        return itertools.starmap(frames.of, self._predictions(X, frames.keep))

    def score(self, X: Data, y: Values | None = None, sample_weight: Values | None = None) -> float:
        """Return R² on this data, averaged over the targets."""
        predictor = self._predictor()
        source = self._open(X, y, sample_weight, target=True, survey=predictor.survey)
        with self._settings():
            r2 = scoring.measure(predictor, source).r2
        return float(r2.sum()) / len(r2)

    def summary(
        self,
        X: Data | None = None,
        y: Values | None = None,
        sample_weight: Values | None = None,
        *,
        cov_type: Literal["classical", "HC0", "HC1", "HC2", "HC3", "HAC"] | None = None,
        cluster: Values | str | Sequence[str] | None = None,
        lags: int | None = None,
        level: float = 0.95,
    ) -> Summary | Summaries:
        """Return the coefficients with their standard errors, or one such summary for each target.

        Parameters
        ----------
        X, y, sample_weight : optional
            The data that was fitted. Robust and clustered errors need it for a second pass.
        cov_type : {"HC0", "HC1", "HC2", "HC3", "HAC"}, optional
            "HC1" by default if the data is given. If not, the errors are classical.
            "HAC" is Newey-West, over the rows in their order.
        cluster : array-like, str or a list of two, optional
            Each row's cluster, or the name of its column. Two give two-way clustering.
        lags : int, optional
            For "HAC". By default, `4 * (n_samples / 100) ** (2 / 9)`, rounded down.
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

        model = self._model
        with self._settings(), blas.limited(plan.kept_size(model.terms)):
            return summarise(
                model,
                method=self._method(),
                level=parameters.level(level),
                data=None if X is None else source,
                cov_type=cov_type,
                clustered=cluster is not None,
                lags=lags if lags is None else parameters.count(lags, "lags", least=0),
            )

    def predict_interval(
        self, X: Data, level: float = 0.95, kind: Literal["prediction", "mean"] = "prediction"
    ) -> Floats:
        """Return intervals for new observations of weight 1, or with `kind="mean"` for their means.

        The last axis holds the lower and upper bounds.
        So the shape is `(n_samples, 2)`, or `(n_samples, n_targets, 2)`.
        """
        from fastlin.inference.classical import Inference

        new_row = parameters.choice(kind, "kind", ("prediction", "mean")) == "prediction"
        level = parameters.level(level)
        predictor = self._predictor()
        with self._settings(), blas.limited(plan.kept_size(predictor.terms)):
            inference = Inference(self._model, "predict_interval")
            inference.require_leverage("predict_interval", "Use predict")
            parts = [
                inference.intervals(predictor, chunk, level, new_row) for chunk in self._open(X)
            ]
        return self._per_row(np.concatenate([np.empty((0, predictor.terms.n_targets, 2)), *parts]))

    def save(
        self,
        path: PathLike | BinaryIO,
        *,
        moments: bool = True,
        storage_options: StorageOptions = None,
    ) -> None:
        """Write a file that `fastlin.load` opens. An old file is replaced whole, or not at all.

        Parameters
        ----------
        path : path, URL or open binary file
        moments : bool
            If False, the file is far smaller. It predicts and scores the same, but has no standard
            errors, and cannot go on with `partial_fit`.
        storage_options : dict, optional
            Passed to fsspec, for a URL.
        """
        saved = self
        if not parameters.flag(moments, "moments"):
            saved = type(self).__new__(type(self))
            model = self._model.without_moments()
            vars(saved).update(vars(self), _learnt=FitState(state=None, model=model))
        Saveable.save(saved, path, storage_options=storage_options)

    @property
    def coef_(self) -> Floats:
        """The coefficients in the user's units. For 2-D `y`, a row for each target."""
        model = self._model
        if not model.terms.factors:
            return self._per_target(model.raw[:, 1:])
        return self._per_target(model.raw.take(model.reported, axis=1))

    @property
    def intercept_(self) -> float | Floats:
        """The intercept, or one for each target."""
        return self._per_target(self._model.raw[:, 0])

    @property
    def term_names_(self) -> NDArray[np.object_]:
        """The name of each coefficient."""
        return np.array(self._model.terms.names(self._model.reported), object)

    @property
    def n_features_in_(self) -> int:
        """The number of input columns."""
        return len(self._fitted.seen.terms.schema.features)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the input columns, if they had any."""
        schema = self._fitted.seen.terms.schema
        if not schema.named:
            raise AttributeError("feature_names_in_ is set only if the features have names")
        return np.array(schema.features, object)

    @property
    def categories_(self) -> dict[str, list[Label]]:
        """The levels of each categorical feature, and of each categorical column that interacts."""
        terms = self._fitted.seen.terms
        names = [
            name for each in terms.factors if not each.is_absorbed for name in each.categorical
        ]
        return {name: terms.levels[name].in_order() for name in dict.fromkeys(names)}

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows of positive weight."""
        return self._fitted.seen.n_rows

    @property
    def n_samples_dropped_(self) -> int:
        """The number of rows that `missing="drop"` left out."""
        return self._fitted.seen.n_dropped

    def __sklearn_is_fitted__(self) -> bool:
        return self._learnt is not None and self._learnt.seen.n_rows > 0

    @abc.abstractmethod
    def _solve(self, state: Any, problem: Any) -> FittedModel:
        """Return the model for a state that `partial_fit` left unsolved."""

    @property
    def _fitted(self) -> FitState:
        if self._learnt is None:
            raise not_fitted(
                f"this {type(self).__name__} is not fitted yet. Call fit or partial_fit first"
            )
        return self._learnt

    @property
    def _model(self) -> FittedModel:
        fitted = self._fitted
        if fitted.model:
            return fitted.model
        if not fitted.seen.n_rows:
            raise not_fitted(f"this {type(self).__name__} has seen no rows of positive weight yet")
        with Settings(self.n_jobs):
            model = self._solve(fitted.state, fitted.pending)
        self._learnt = FitState(state=fitted.state, model=model)
        return model

    def _keep(self, learnt: FitState) -> Self:
        """End a successful call of `fit` or `partial_fit`."""
        terms = learnt.seen.terms
        before = self._learnt.seen.terms.levels if self._learnt and terms.factors else {}
        for name, levels in terms.levels.items() if terms.factors else ():
            if levels is not before.get(name):
                levels.warn_of_lookalikes(name)
        self._learnt = learnt
        return self

    def _predictor(self) -> LinearPredictor:
        """Return the model as a function of new rows, for one call."""
        model = self._model
        if not model.terms.factors:
            return model.predictor
        policy = self._handle_unknown()
        on_unseen = unseen.ignore if policy == "ignore" else unseen.refuse_with_remedy
        if policy == "auto" and model.objective.penalty.is_positive:  # zero is then its coefficient
            on_unseen = unseen.WarnOnce()
        return model.predictor.handling(on_unseen)

    def _predictions(self, X: Data, keep: tuple[str, ...] = ()) -> Iterator[tuple[Chunk, Floats]]:
        predictor = self._predictor()
        chunks = iter(self._open(X, keep=keep, survey=predictor.survey))
        settings = Settings(self.n_jobs, self.progress, closes_bar=False)
        with contextlib.closing(settings.bar):
            while True:
                with settings:  # not across the yield, where the caller's code runs
                    if (chunk := next(chunks, None)) is None:
                        return
                    predicted = predictor.predict(chunk)
                yield chunk, predicted

    def _settings(self) -> Settings:
        return Settings(self.n_jobs, self.progress)

    def _open(
        self,
        X: Any,
        y: Any = None,
        weight: Any = None,
        groups: Any = None,
        *,
        target: bool = False,
        keep: tuple[str, ...] = (),
        survey: Survey = Survey.ALL,
    ) -> Source:
        """Open data to apply the fitted model to."""
        terms = self._fitted.seen.terms
        request = Request(
            schema=terms.schema,
            levels=terms.levels,
            fitting=False,
            target=target,
            keep=keep,
            survey=survey,
            owner=type(self).__name__,
        )
        return open_source(X, y, weight, request, groups)

    def _open_to_fit(
        self,
        spec: TermSpec,
        X: Any,
        y: Any,
        weight: Any,
        groups: Any = None,
        *,
        resume: bool = False,
    ) -> Source:
        """Open data to learn from. If resuming, it must match the columns seen so far."""
        earlier = self._learnt.seen.terms if resume and self._learnt else None
        request = requests.to_learn(type(self).__name__, spec, self.categorical, earlier)
        return open_source(X, y, weight, request, groups)

    def _objective(
        self, alpha: Any, standardize: Any, positive: Any = False, l1_ratio: float | None = None
    ) -> Objective:
        self._handle_unknown()  # a bad value should fail the fit, not some later prediction
        penalty = Penalty(
            parameters.sizes(alpha, "alpha"), parameters.flag(standardize, "standardize"), l1_ratio
        )
        fit_intercept = parameters.flag(self.fit_intercept, "fit_intercept")
        return Objective(penalty, fit_intercept, parameters.flag(positive, "positive"))

    def _spec(self) -> TermSpec:
        return parameters.term_spec(self.degree, self.interaction_only, self.interactions)

    def _handle_unknown(self) -> str:
        return parameters.choice(self.handle_unknown, "handle_unknown", ("auto", "ignore", "error"))

    def _method(self) -> str:
        return str(self._model.objective)

    @property
    def _row_schema(self) -> Schema:
        """The columns, with the shape of each row's predictions."""
        return self._fitted.seen.terms.schema

    def _per_row(self, values: Floats) -> Floats:
        return values[:, 0] if self._row_schema.flat else values

    def _per_target(self, values: Floats) -> Any:
        result = values[0] if self._fitted.seen.terms.schema.flat else values
        if result.ndim:
            result = result.copy()
            result.setflags(write=False)  # writing to it could not change the model
        return result

    def _finish(self) -> None:
        _ = self._model

    def _saved_parameters(self) -> dict[str, Any]:
        values = self.get_params()
        if not isinstance(values.get("random_state"), int | np.integer | None):
            values["random_state"] = None  # the seed that a generator gave is saved with the state
        if callable(values.get("scoring")):
            values["scoring"] = None  # a file holds no code
        others = values.keys() - {"categorical", "interactions", "absorb"}
        plain = {name: np.asarray(values[name]).tolist() for name in values if name in others}
        return plain | requests.saved_columns(self._spec(), self.categorical)

    def _encode(self, encoder: Encoder) -> Header:
        return self._fitted.encode(encoder)

    def _decode(self, header: Header, decoder: Decoder) -> FitState:
        return FitState.decode(header, decoder)
