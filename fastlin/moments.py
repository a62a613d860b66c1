"""`Moments`: everything that an exact fit needs of the data."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastlin import parameters, requests
from fastlin.design.polynomial import TermSpec
from fastlin.design.terms import Terms
from fastlin.errors import DataError, listing
from fastlin.kernels.jit import Floats
from fastlin.model.objective import Objective
from fastlin.model.penalty import Penalty
from fastlin.runtime.settings import Settings
from fastlin.solvers.paths import raw_path
from fastlin.sources.inputs import open_source
from fastlin.sources.schema import default_names
from fastlin.sources.source import merged, require_rows
from fastlin.stats.gram import Gram, accumulate_gram
from fastlin.storage.archive import Header
from fastlin.storage.decoder import Decoder
from fastlin.storage.encoder import Encoder
from fastlin.storage.saveable import Saveable
from fastlin.typing import Absorb, Categorical, Data, Interactions, Progress, Values


class Moments(Saveable):
    """Weighted sums of products of the terms and targets, which merge across machines.

    Parameters
    ----------
    degree : int
        The highest degree of the polynomial terms.
    interaction_only : bool
        Whether to leave out powers of a single feature.
    categorical, interactions, absorb : optional
        As for `LinearRegression`.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.
    progress : "auto" or bool
        Whether to show a progress bar. "auto" does on long work, in a terminal or notebook.

    Examples
    --------
    >>> january = fastlin.Moments().update([[1], [2]], [3, 5])
    >>> february = fastlin.Moments().update([[3]], [7])
    >>> (january + february).xtx
    array([[14.]])
    >>> fastlin.LinearRegression().fit(january + february).coef_
    array([2.])
    """

    _learnt: Gram | None = None

    def __init__(
        self,
        degree: int = 1,
        interaction_only: bool = False,
        *,
        categorical: Categorical = None,
        interactions: Interactions = (),
        absorb: Absorb = (),
        n_jobs: int | None = None,
        progress: Progress = "auto",
    ) -> None:
        spec = parameters.term_spec(degree, interaction_only, interactions, absorb)
        self.degree, self.interaction_only, self.interactions, self.absorb = spec
        self.categorical = categorical
        self.n_jobs = n_jobs
        self.progress = progress

    def update(self, X: Data, y: Values | None = None, sample_weight: Values | None = None) -> Self:
        """Add rows from arrays, a table or a scan. A failure or interrupt changes nothing."""
        gram = self._learnt
        request = requests.to_learn(
            "Moments", self._spec, self.categorical, gram.terms if gram else None
        )
        with Settings(self.n_jobs, self.progress):
            source = open_source(X, y, sample_weight, request)
            self._learnt = accumulate_gram(source, self._spec, gram)
        return self

    def __add__(self, other: Moments) -> Moments:
        if not isinstance(other, Moments):
            return NotImplemented
        if self._spec != other._spec:
            raise DataError(
                f"moments merge only if they have the same terms. One side has {self._spec}, "
                f"and the other {other._spec}"
            )
        return self._with(merged(self._learnt, other._learnt))

    def __radd__(self, other: int) -> Moments:
        return self._with(self._learnt) if other == 0 else NotImplemented  # so that `sum` works

    def select(
        self, features: Sequence[str | int] | None = None, *, degree: int | None = None
    ) -> Moments:
        """Return the moments of some features, by name or position, or of a lower degree.

        An interaction goes with any of its features.
        """
        gram = self._gram
        schema = gram.terms.schema
        spec = self._spec
        chosen = schema.features if features is None else _feature_names(features, schema.features)
        left = {*chosen, *schema.auxiliary}
        spec = spec._replace(interactions=tuple(filter(left.issuperset, spec.interactions)))
        if degree is not None:
            spec = spec.at_degree(parameters.count(degree, "degree", most=self.degree))
        gram = gram.arranged(gram.terms.selecting(chosen, spec))
        if not schema.named and not gram.terms.factors:  # such columns are known by position alone
            names = default_names("x", len(chosen))
            schema = dataclasses.replace(gram.terms.schema, features=names)
            gram = dataclasses.replace(gram, terms=Terms(schema, spec))
        return self._with(gram)

    @property
    def xtx(self) -> Floats:
        """The weighted, uncentred sums of products of the terms, with no column of ones."""
        terms = self._gram.terms.reported()
        shown = range(len(self._gram.terms.factors) - len(self.absorb))
        return self._unshifted().expanded(shown).xtx.hi[np.ix_(terms, terms)]

    @property
    def xty(self) -> Floats:
        """The weighted, uncentred sums of each term times each target."""
        terms = self._gram.terms
        sums = self._unshifted().xty().hi.T[terms.reported()]
        return sums[:, 0] if terms.schema.flat else sums

    @property
    def term_names(self) -> list[str]:
        """The terms, in the order of `xtx`."""
        terms = self._gram.terms
        return terms.names(terms.reported())

    @property
    def n_samples(self) -> int:
        """The number of rows of positive weight."""
        return self._learnt.n_rows if self._learnt else 0

    @property
    def weight(self) -> float:
        """The total weight."""
        return self._learnt.weight if self._learnt else 0.0

    def __repr__(self) -> str:
        return f"<Moments of {self.n_samples:,} rows, degree {self.degree}>"

    def _finish(self) -> None:
        """Moments put nothing off."""

    def _saved_parameters(self) -> dict[str, Any]:
        columns = requests.saved_columns(self._spec, self.categorical)
        return {"degree": self.degree, "interaction_only": self.interaction_only, **columns}

    def _encode(self, encoder: Encoder) -> Header:
        return {"state": self._learnt and encoder.state(self._learnt)}

    def _decode(self, header: Header, decoder: Decoder) -> Gram | None:
        return decoder.gram(header["state"]) if header["state"] else None

    @property
    def _spec(self) -> TermSpec:
        return TermSpec(self.degree, self.interaction_only, self.interactions, self.absorb)

    @property
    def _gram(self) -> Gram:
        return self._learnt or require_rows(self._learnt)

    def _unshifted(self) -> Gram:
        return self._gram.rebased(np.zeros_like(self._gram.shift))

    def _with(self, gram: Gram | None) -> Moments:
        spec = gram.terms.spec if gram else self._spec
        moments = Moments(**spec._asdict(), n_jobs=self.n_jobs, progress=self.progress)
        moments.categorical = self.categorical
        moments._learnt = gram
        return moments


def _feature_names(chosen: Sequence[str | int], features: tuple[str, ...]) -> tuple[str, ...]:
    keys = [chosen] if isinstance(chosen, str) else list(chosen)
    known = {*features, *range(-len(features), len(features))}
    if unknown := [
        str(key) for key in keys if isinstance(key, bool | np.bool_) or key not in known
    ]:
        raise DataError(
            f"there is no feature {listing(unknown)}. The features are {listing(features)}"
        )
    names = tuple(key if isinstance(key, str) else features[key] for key in keys)
    if not names or len(set(names)) < len(names):
        raise DataError("select needs at least one feature, and each only once")
    return names


def ridge_path(
    moments: Moments, alphas: ArrayLike, *, fit_intercept: bool = True, standardize: bool = False
) -> tuple[Floats, Floats]:
    """Return the ridge solution for each alpha, with no pass over the data.

    Parameters
    ----------
    moments : Moments
    alphas : array-like
    fit_intercept, standardize : bool
        As for `Ridge`.

    Returns
    -------
    coefs, intercepts : ndarray
        One row for each alpha, shaped like `coef_` and `intercept_`. Every level has a coefficient.

    Examples
    --------
    >>> moments = fastlin.Moments().update([[-1], [0], [1]], [-2, 0, 2])
    >>> coefs, intercepts = fastlin.ridge_path(moments, [0, 2, 6])
    >>> coefs.ravel()
    array([2. , 1. , 0.5])
    """
    if not isinstance(moments, Moments):
        raise TypeError(
            "ridge_path takes Moments: pass model.moments_, or fastlin.Moments().update(X, y)"
        )
    gram = moments._gram
    grid = np.array(parameters.sizes(alphas, "alphas"))
    terms = gram.terms
    penalty = Penalty((1.0,), parameters.flag(standardize, "standardize"))
    objective = Objective(penalty, parameters.flag(fit_intercept, "fit_intercept"))
    with Settings(moments.n_jobs):
        raw = raw_path(gram, objective, grid)
    raw = raw[:, 0] if terms.schema.flat else raw
    return raw[..., terms.reported()], raw[..., 0]
