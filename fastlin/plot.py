"""Pictures of a fit, on Matplotlib. Each function takes `ax=None` and returns the axes.

Data is binned as it streams, so a picture of 100 million rows is as readable as one of a hundred.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlin import parameters
from fastlin.errors import listing
from fastlin.estimators.cross_validated import CrossValidated
from fastlin.estimators.exact import ExactRegressor
from fastlin.estimators.gd import GDRegressor
from fastlin.estimators.regressor import Regressor
from fastlin.inference.classical import critical_value
from fastlin.kernels.jit import Floats
from fastlin.kernels.many.rolling import effective_rows
from fastlin.many.rolling import RollingFits
from fastlin.runtime.settings import Settings
from fastlin.solvers.lasso import fit as lasso
from fastlin.solvers.lasso.data import OfMoments
from fastlin.solvers.paths import raw_path
from fastlin.solvers.ridge_path import default_alphas
from fastlin.sources.chunk import Chunk
from fastlin.stats.density import Density, density
from fastlin.typing import Data, Values

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.colors import ListedColormap, LogNorm
except ImportError as error:
    raise ImportError("fastlin.plot needs Matplotlib: pip install matplotlib") from error

LINE = "C3"
LEGEND_ENTRIES = 10
MOST_POINTS = 5000  # of a line, which is more than its pixels
MOST_PATHS = 1000  # the smaller ones would only blacken the axis


def fit(
    model: Regressor, X: Data, y: Values | None = None, *, target: int = 0, ax: Axes | None = None
) -> Axes:
    """Draw the fitted curve over the data or, with several features, observed against predicted.

    Examples
    --------
    >>> X, y = [[0], [1], [2]], [1, 2, 5]
    >>> fastlin.plot.fit(fastlin.LinearRegression(degree=2).fit(X, y), X, y).get_xlabel()
    'x0'
    """
    predictor = model._predictor()
    schema = predictor.terms.schema
    curve = len(schema.numeric) == len(schema.columns) == 1
    name = schema.targets[target]

    def coordinates(chunk: Chunk) -> tuple[Floats, Floats]:
        observed = chunk.targets()[:, target]
        residual = predictor.residuals(chunk)[:, target]
        return chunk.in_use(
            chunk.column(schema.numeric[0])
        ) if curve else observed - residual, observed

    with model._settings():
        points = density(model._open(X, y, target=True), coordinates)
    ax = _axes(ax, schema.features[0] if curve else f"predicted {name}", name)
    _draw(ax, points)
    x = np.linspace(points.points[0].min(), points.points[0].max() + points.cell[0], 400)
    line = model.predict(x[:, None]).reshape(len(x), -1)[:, target] if curve else x
    ax.plot(x, line, color=LINE, label="fit" if curve else "perfect prediction")
    ax.legend(loc="upper left")
    return ax


def residuals(
    model: Regressor, X: Data, y: Values | None = None, *, target: int = 0, ax: Axes | None = None
) -> Axes:
    """Draw the residuals against the predictions.

    Examples
    --------
    >>> X, y = [[0], [1], [2]], [1, 2, 5]
    >>> fastlin.plot.residuals(fastlin.Ridge().fit(X, y), X, y).get_ylabel()
    'residual'
    """
    predictor = model._predictor()

    def coordinates(chunk: Chunk) -> tuple[Floats, Floats]:
        residual = predictor.residuals(chunk)[:, target]
        return chunk.targets()[:, target] - residual, residual

    with model._settings():
        points = density(model._open(X, y, target=True), coordinates)
    ax = _axes(ax, f"predicted {predictor.terms.schema.targets[target]}", "residual")
    _draw(ax, points)
    ax.axhline(0, color=LINE)
    return ax


def loss_curve(model: GDRegressor, *, ax: Axes | None = None) -> Axes:
    """Draw the objective after each epoch.

    Examples
    --------
    >>> fastlin.plot.loss_curve(fastlin.GDRegressor().fit([[0], [1], [2]], [1, 2, 5])).get_xlabel()
    'epoch'
    """
    _require(model, GDRegressor, "loss_curve")
    losses = model.loss_curve_
    ax = _axes(ax, "epoch", "objective")
    ax.plot(
        np.arange(1, len(losses) + 1),
        losses,
        marker="o" if len(losses) <= 50 else None,
        markersize=4,
    )
    ax.set_yscale("log" if 0 < 10 * losses.min() < losses.max() else "linear")
    ax.locator_params(axis="x", integer=True)
    return ax


def ridge_path(model: ExactRegressor, *, target: int = 0, ax: Axes | None = None) -> Axes:
    """Draw the coefficients against the model's own kind of alpha: ridge's, or the lasso's.

    Each is multiplied by its term's standard deviation.

    Examples
    --------
    >>> fastlin.plot.ridge_path(fastlin.Ridge().fit([[0], [1], [2]], [1, 2, 5])).get_xscale()
    'log'
    """
    _require(model, ExactRegressor, "ridge_path")
    gram = model.moments_._gram
    objective = model._model.objective
    penalised = objective.at(1.0)
    if isinstance(model, CrossValidated):
        alphas = np.sort(model._search.alphas[_best_row(model)])
    elif objective.penalty.l1_ratio:
        alphas = lasso.default_alphas(OfMoments(gram, penalised), 100, 1e-3)[::-1]
    else:
        alphas = default_alphas(gram, penalised)
        alphas /= 1.0 if objective.penalty.l1_ratio is None else gram.weight
    with Settings(model.n_jobs):
        coefs = raw_path(gram, penalised, alphas)[:, target, gram.terms.reported()]
    # On one scale, a column in metres does not flatten one in kilometres.
    unshifted = gram if gram.terms.is_linear else gram.rebased(np.zeros_like(gram.shift))
    deviation = np.sqrt(unshifted.centred_squares()[gram.terms.reported()] / gram.weight)
    effects = coefs * deviation
    ax = _axes(ax, "alpha", "coefficient × SD of its term")
    order = np.argsort(-np.abs(effects).max(axis=0))
    ax.plot(alphas, effects[:, order[LEGEND_ENTRIES:MOST_PATHS]], color="0.8", linewidth=0.8)
    lines = ax.plot(alphas, effects[:, order[:LEGEND_ENTRIES]])
    names = gram.terms.names(gram.terms.reported()[order[:LEGEND_ENTRIES]])
    legend = ax.legend(lines, names, fontsize="small")
    plt.setp(legend.get_texts(), parse_math=False)
    ax.set_xscale("log")
    if alpha := objective.penalty.alpha_of(target):
        ax.axvline(alpha, color="k", linestyle=":")
    return ax


def cv(model: CrossValidated, *, ax: Axes | None = None) -> Axes:
    """Draw the cross-validated error against alpha, with a line for each degree and `l1_ratio`.

    Examples
    --------
    >>> x = np.linspace(0, 1, 50)
    >>> fastlin.plot.cv(fastlin.RidgeCV(degree=[1, 2]).fit(x[:, None], np.exp(x))).get_xlabel()
    'alpha'
    """
    _require(model, CrossValidated, "cv")
    search = model._search
    mse = search.mse
    ax = _axes(ax, "alpha", "cross-validated mean squared error")
    labels = [f"degree {degree}" for degree in search.degrees]
    if search.l1_ratios is not None and len(set(search.l1_ratios)) > 1:
        labels = [f"{a}, l1_ratio {b:g}" for a, b in zip(labels, search.l1_ratios, strict=True)]
    for label, alphas, errors in zip(labels, search.alphas, mse, strict=True):
        order = np.argsort(alphas)
        ax.plot(alphas[order], errors[order], marker="." if len(alphas) < 20 else None, label=label)
    row = _best_row(model)
    chosen = np.flatnonzero(np.isin(search.alphas[row], model.alpha_))
    of_alpha = (
        f"alpha {model.alpha_:.3g}" if isinstance(model.alpha_, float) else "each target's alpha"
    )
    best = search.alphas[row, chosen], mse[row, chosen]
    ax.plot(*best, "k*", markersize=10, label=f"best: {labels[row]}, {of_alpha}")
    ax.set(xscale="log", yscale="log" if 0 < 10 * np.nanmin(mse) < np.nanmax(mse) else "linear")
    ax.legend(fontsize="small")
    return ax


def rolling(
    fits: RollingFits,
    *,
    key: Any = None,
    terms: Sequence[str] | None = None,
    x: Values | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw rolling coefficients with their confidence intervals.

    Parameters
    ----------
    fits : RollingFits
    key : optional
        The group to draw, if there are several.
    terms : list of str, optional
        By default the first ten, without the "intercept".
    x : array-like, optional
        Each input row's place on the axis, such as its date.
    level : float
    ax : Axes, optional

    Examples
    --------
    >>> fits = fastlin.fit_rolling([[0], [1], [2], [3]], [0, 1, 4, 9], window=3)
    >>> fastlin.plot.rolling(fits).get_ylabel()
    'coefficient'
    """
    _require(fits, RollingFits, "rolling")
    names = ["intercept", *fits.term_names]
    terms = [terms] if isinstance(terms, str) else terms or fits.term_names[:LEGEND_ENTRIES]
    if unknown := [name for name in terms if name not in names]:
        raise ValueError(f"there is no term {listing(unknown)}. The terms are {listing(names)}")
    places = np.arange(len(fits)) if x is None else np.asarray(x)
    if len(places) != len(fits):
        raise ValueError(f"x has {len(places):,} values, but there are {len(fits):,} rows")
    rows = fits._rows_of(key)
    rows = rows[fits.n_samples[rows] > 0]
    rows = rows[:: 1 + len(rows) // MOST_POINTS]
    n = fits.n_samples[rows]
    n = effective_rows(fits._decay, fits._decay**n) if fits._decay < 1 else n
    n_unknowns = np.count_nonzero(~np.isnan(fits.stderr[rows]), axis=1)
    widths = critical_value(parameters.level(level), n - n_unknowns)[:, None] * fits.stderr[rows]
    coefs = np.column_stack([fits.intercept[rows], fits.coef[rows]])
    places = places[rows]
    ax = _axes(ax, "row" if x is None else "", "coefficient")
    lines = []
    for j in map(names.index, terms):
        lines += ax.plot(places, coefs[:, j])
        bounds = coefs[:, j] - widths[:, j], coefs[:, j] + widths[:, j]
        ax.fill_between(places, *bounds, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    plt.setp(ax.legend(lines, terms, fontsize="small").get_texts(), parse_math=False)
    return ax


def _best_row(model: CrossValidated) -> int:
    search = model._search
    is_best = search.degrees == model.degree_
    if search.l1_ratios is not None:
        is_best &= search.l1_ratios == model._model.objective.penalty.l1_ratio
    return int(is_best.argmax())


def _require(model: Any, kind: type, plot: str) -> None:
    if not isinstance(model, kind):
        kinds: dict[type, str] = {
            ExactRegressor: "an exact fit",
            CrossValidated: "a RidgeCV, LassoCV or ElasticNetCV",
        }
        needed = kinds.get(kind, f"a {kind.__name__}")
        raise TypeError(f"plot.{plot} needs {needed}, not a {type(model).__name__}")


def _axes(ax: Axes | None, x: str, y: str) -> Axes:
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.set_xlabel(x, parse_math=False)  # a column's name may hold dollar signs
    ax.set_ylabel(y, parse_math=False)
    return ax


def _draw(ax: Axes, points: Density) -> None:
    if points.counts is None:
        ax.scatter(points.points[0], points.points[1], s=12, alpha=0.6, linewidths=0)
        return
    low = points.points.min(axis=1)
    cell = np.array(points.cell)
    index = np.rint((points.points - low[:, None]) / cell[:, None]).astype(np.intp)
    grid = np.full(index.max(axis=1) + 1, np.nan)
    grid[tuple(index)] = points.counts
    edges = [low[k] + cell[k] * np.arange(grid.shape[k] + 1) for k in (0, 1)]
    # A lone row stays visible.
    colours = ListedColormap(plt.colormaps["Blues"](np.linspace(0.3, 1, 256)))
    mesh = ax.pcolormesh(
        *edges, grid.T, norm=LogNorm(1, max(10, points.counts.max())), cmap=colours, rasterized=True
    )
    ax.figure.colorbar(mesh, ax=ax, label="rows")
