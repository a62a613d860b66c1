import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import fastlin


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_few_rows_are_drawn_under_the_curve(rng):
    x = pd.DataFrame({"cost in $ or \\$_": rng.normal(size=50)})
    y = x.iloc[:, 0] ** 2
    ax = plt.subplots()[1]
    assert fastlin.plot.fit(fastlin.LinearRegression(degree=2).fit(x, y), x, y, ax=ax) is ax
    ax.figure.canvas.draw()
    assert len(ax.collections[0].get_offsets()) == 50
    np.testing.assert_allclose(
        ax.lines[0].get_ydata(), ax.lines[0].get_xdata() ** 2, rtol=0, atol=1e-12
    )


@pytest.mark.parametrize("draw", ["fit", "residuals"])
def test_many_rows_are_binned_and_none_is_lost(draw, rng):
    X = np.sort(rng.normal(size=(100_000, 2)), axis=0)
    y = X.sum(axis=1) + rng.normal(size=len(X))
    scan = fastlin.scan(
        [(X[rows], y[rows]) for rows in np.split(np.arange(len(X)), [5, 900, 60_000])]
    )
    counts = getattr(fastlin.plot, draw)(fastlin.Ridge().fit(scan), scan).collections[0].get_array()
    assert counts.sum() == len(X)
    assert 90 < min(counts.shape) <= max(counts.shape) <= 201


def test_model_plots_show_the_models_figures(data):
    descent, search = fastlin.GDRegressor().fit(*data), fastlin.RidgeCV(degree=[1, 2]).fit(*data)
    np.testing.assert_array_equal(
        fastlin.plot.loss_curve(descent).lines[0].get_ydata(), descent.loss_curve_
    )
    np.testing.assert_array_equal(
        fastlin.plot.cv(search).lines[1].get_ydata(), search.cv_results_["mse"][100:]
    )
    model = fastlin.LinearRegression().fit(*data)
    assert fastlin.plot.ridge_path(model).lines[0].get_ydata()[0] == pytest.approx(
        model.coef_[2] * data[0][:, 2].std(), rel=1e-4
    )
    with pytest.raises(TypeError, match="needs a RidgeCV"):
        fastlin.plot.cv(model)
