"""Bad input names its cause, and loses nothing."""

import numpy as np
import pytest
from sklearn.base import clone

import fastlin

MODELS = [
    fastlin.Ridge(),
    fastlin.RidgeCV(),
    fastlin.GDRegressor(),
    fastlin.GDRegressor(learning_rate=1e-6, tol=0, max_epochs=2),
]


def spoilt(array, index, value):
    array = array.astype(np.result_type(array, value) if not isinstance(value, str) else object)
    array[index] = value
    return array


CASES = {
    "row 7, column 'x2'.*NaN": lambda X, y: (spoilt(X, (7, 2), np.nan), y),
    "row 499, column 'x0'.*infinite": lambda X, y: (spoilt(X, (499, 0), -np.inf), y),
    "row 3, column 'y'.*NaN": lambda X, y: (X, spoilt(y, 3, np.nan)),
    "row 9, column 'x1'.*masked": lambda X, y: (np.ma.masked_equal(X, X[9, 1]), y),
    "Complex.*row 4, column 'x3'": lambda X, y: (spoilt(X, (4, 3), 1j), y),
    "row 5, column 'x1'.*'abc' is not a number": lambda X, y: (spoilt(X, (5, 1), "abc"), y),
    "row 8, column 'sample_weight'.*negative": lambda X, y: (X, y, spoilt(np.ones(500), 8, -1.0)),
    "row 8, column 'sample_weight'.*infinite": lambda X, y: (X, y, spoilt(np.ones(500), 8, np.inf)),
    "500 rows but y has 499": lambda X, y: (X, y[1:]),
    r"sample_weight must have shape \(500,\)": lambda X, y: (X, y, np.ones(3)),
    "two dimensions": lambda X, y: (y, y),
    "y is None": lambda X, y: (X, None),
    "not rectangular": lambda X, y: ([[1, 2, 3, 4], [1]], [1, 2]),
    "not numeric": lambda X, y: (X.astype("M8[s]"), y),
}


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("message", CASES)
def test_refusal_names_the_cause_and_keeps_the_state(model, message, data):
    model, untouched = clone(model).partial_fit(*data), clone(model).partial_fit(*data)
    for call in (model.fit, model.partial_fit, model.score):
        with pytest.raises(fastlin.DataError, match=message):
            call(*CASES[message](*data))
    np.testing.assert_array_equal(
        model.partial_fit(*data).coef_, untouched.partial_fit(*data).coef_
    )


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_no_rows_or_no_weight(model, data):
    X, y = data
    for arguments in [(X[:0], y[:0]), (X, y, np.zeros(500))]:
        with pytest.raises(fastlin.DataError, match="no rows.*weight is zero"):
            clone(model).fit(*arguments)


def test_a_late_bad_value_in_large_data(rng):
    X = rng.normal(size=(400_000, 3))
    moments = fastlin.Moments().update(X, X[:, 0])
    model, before = fastlin.Ridge().fit(moments), moments.xtx
    X[399_998, 1] = np.nan
    for call in (lambda: moments.update(X, X[:, 0]), lambda: model.predict(X)):
        with pytest.raises(fastlin.DataError, match="row 399998, column 'x1'"):
            call()
    np.testing.assert_array_equal(moments.xtx, before)


@pytest.mark.parametrize(
    "model",
    [
        fastlin.Ridge(alpha=-1),
        fastlin.Ridge(alpha=np.nan),
        fastlin.Ridge(alpha="big"),
        fastlin.Ridge(degree=0),
        fastlin.Ridge(degree=2.5),
        fastlin.Ridge(n_jobs=0),
        fastlin.Ridge(progress="loud"),
        fastlin.Ridge(fit_intercept="no"),
        fastlin.RidgeCV(alphas=[1, -1]),
        fastlin.RidgeCV(cv=1),
        fastlin.GDRegressor(learning_rate=0),
        fastlin.GDRegressor(batch_size=0),
        fastlin.GDRegressor(max_epochs=0),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_named(model, data):
    with pytest.raises(ValueError, match=repr(model).split("(")[1].split("=")[0]):
        model.fit(*data)
