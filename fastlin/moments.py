"""`Moments`: everything that an exact fit needs of the data."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastlin import parameters
from fastlin.design.terms import Terms
from fastlin.errors import DataError, listing
from fastlin.kernels.jit import Floats
from fastlin.model.objective import Objective, raw_coefficients
from fastlin.runtime import blas
from fastlin.runtime.settings import Settings
from fastlin.solvers.normal import NormalEquations
from fastlin.solvers.ridge_path import bands
from fastlin.sources.inputs import open_source
from fastlin.sources.roles import Request
from fastlin.sources.schema import default_names
from fastlin.sources.source import require_rows
from fastlin.stats.conditioning import gather
from fastlin.stats.gram import Gram
from fastlin.storage.archive import Header
from fastlin.storage.decoder import Decoder
from fastlin.storage.encoder import Encoder
from fastlin.storage.saveable import Saveable


class Moments(Saveable):
    """Weighted sums of products of the terms and targets, which merge across machines.

    Parameters
    ----------
    degree : int
        The highest degree of the polynomial terms.
    interaction_only : bool
        Whether to leave out powers of a single feature.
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

    def __init__(
        self,
        degree: int = 1,
        interaction_only: bool = False,
        *,
        n_jobs: int | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.degree = parameters.degree(degree)
        self.interaction_only = parameters.flag(interaction_only, "interaction_only")
        self.n_jobs, self.progress = n_jobs, progress
        self._learnt: Gram | None = None

    def update(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows from arrays, a table or a scan. A failure or interrupt changes nothing."""
        request = Request(self._learnt.terms.schema if self._learnt else None, owner="Moments")
        with Settings(self.n_jobs, self.progress):
            source = open_source(X, y, sample_weight, request)
            self._learnt = gather(source, self.degree, self.interaction_only, self._learnt)
        return self

    def __add__(self, other: Moments) -> Moments:
        if not isinstance(other, Moments):
            return NotImplemented
        if (self.degree, self.interaction_only) != (other.degree, other.interaction_only):
            raise DataError("moments merge only if they have the same degree and interaction_only")
        mine, theirs = self._learnt, other._learnt
        return self._with(mine + theirs if mine and theirs else mine or theirs)

    def __radd__(self, other: int) -> Moments:
        return self._with(self._learnt) if other == 0 else NotImplemented  # so that `sum` works

    def select(
        self, features: Sequence[str | int] | None = None, *, degree: int | None = None
    ) -> Moments:
        """Return the moments of some features, by name or position, or of a lower degree."""
        old = self._filled.terms
        names = old.schema.features
        if features is not None:
            wanted = [features] if isinstance(features, str) else list(features)
            known = {*names, *range(-len(names), len(names))}
            unknown = [str(k) for k in wanted if isinstance(k, bool | np.bool_) or k not in known]
            if unknown:
                raise DataError(
                    f"there is no feature {listing(unknown)}. The features are {listing(names)}"
                )
            names = tuple(key if isinstance(key, str) else names[key] for key in wanted)
            if not names or len(set(names)) < len(names):
                raise DataError("select needs at least one feature, and each only once")
        categorical = {name: old.schema.categorical[name] for name in names if name in old.levels}
        schema = dataclasses.replace(old.schema, features=names, categorical=categorical)
        degree = (
            self.degree if degree is None else parameters.count(degree, "degree", most=self.degree)
        )
        gram = self._filled.arranged(Terms(schema, degree, self.interaction_only, old.levels))
        if not schema.named and not categorical:  # such columns are known by position alone
            schema = dataclasses.replace(schema, features=default_names("x", len(names)))
            gram = dataclasses.replace(gram, terms=Terms(schema, degree, self.interaction_only))
        return self._with(gram)

    @property
    def xtx(self) -> Floats:
        """The weighted, uncentred sums of products of the terms, with no column of ones."""
        n = self._filled.terms.n_coef
        return self._raw()[1:n, 1:n]

    @property
    def xty(self) -> Floats:
        """The weighted, uncentred sums of each term times each target."""
        terms = self._filled.terms
        sums = self._raw()[1 : terms.n_coef, terms.n_coef :]
        return sums[:, 0] if terms.schema.flat else sums

    @property
    def term_names(self) -> list[str]:
        """The terms, in the order of `xtx`."""
        terms = self._filled.terms
        return terms.names[1 : terms.n_coef]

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
        return {"degree": self.degree, "interaction_only": self.interaction_only}

    def _encode(self, encoder: Encoder) -> Header:
        return {"state": self._learnt and encoder.state(self._learnt)}

    def _decode(self, header: Header, decoder: Decoder) -> Gram | None:
        return decoder.gram(header["state"]) if header["state"] else None

    @property
    def _filled(self) -> Gram:
        return self._learnt or require_rows(self._learnt)

    def _raw(self) -> Floats:
        return self._filled.rebased(np.zeros_like(self._filled.shift)).sums.hi.copy()

    def _with(self, gram: Gram | None) -> Moments:
        like = gram.terms if gram else self
        moments = Moments(
            like.degree, like.interaction_only, n_jobs=self.n_jobs, progress=self.progress
        )
        moments._learnt = gram
        return moments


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
    gram, grid = moments._filled, np.array(parameters.sizes(alphas, "alphas"))
    objective = Objective(
        (1.0,),
        parameters.flag(fit_intercept, "fit_intercept"),
        parameters.flag(standardize, "standardize"),
    )
    raw = np.empty((len(grid), gram.terms.n_targets, gram.terms.n_coef))
    with Settings(moments.n_jobs), blas.limited(gram.terms.size):
        for spectrum, chosen in bands(NormalEquations(gram, objective), grid):
            residual = spectrum.solve(grid[chosen], refine=gram.terms.degree > 1)
            rows = raw_coefficients(objective, gram.terms, gram.shift, residual)
            raw[chosen] = rows.reshape(len(chosen), *raw.shape[1:])
    raw = raw[:, 0] if gram.terms.schema.flat else raw
    return raw[..., 1:], raw[..., 0]
