"""Conjugate gradients on embeddings, and sparse input, with each side's error."""

import numpy as np
import pytest
import sklearn.linear_model
from sklearn.feature_extraction.text import TfidfTransformer

import fastlin
from bench import machine, peers, wide

DENSE = [
    (130_000, 750, "f8", "C"),
    (100_000, 1000, "f8", "F"),
    (60_000, 2000, "f8", "C"),
    (40_000, 4000, "f8", "C"),
    (400_000, 384, "f4", "C"),
    (200_000, 768, "f4", "C"),
    (100_000, 1536, "f4", "C"),
]
# Rows, columns, words in a row, and whether they are weighted by TF-IDF.
SPARSE = [
    (2_000_000, 2000, 10, "counts"),
    (400_000, 200_000, 50, "counts"),
    (400_000, 200_000, 50, "tf-idf"),
    (20_000, 200_000, 100, "tf-idf"),
]


@pytest.mark.parametrize(("n", "p", "dtype", "order"), DENSE)
def test_cg(race, n, p, dtype, order, request):
    X, y = wide.embeddings(n, p, dtype, order, request.config.getoption("--draw"))
    model = fastlin.Ridge(solver="cg")
    race(
        lambda: model.fit(X, y).coef_,
        peers.ridges(X, y),
        target=3 if dtype == "f8" else 2,
        limit=machine.cg_limit(X, model.fit(X, y).n_iter_),
        expected=peers.refined(X, y),
        tolerance=1e-9,
        judge_peers=True,
    )


@pytest.mark.parametrize(("n", "p", "n_words", "values"), SPARSE)
def test_sparse(race, n, p, n_words, values, request):
    X, y = wide.documents(n, p, n_words, request.config.getoption("--draw"))
    X = TfidfTransformer().fit_transform(X) if values == "tf-idf" else X

    def theirs(solver):
        return lambda: sklearn.linear_model.Ridge(solver=solver).fit(X, y).coef_

    race(
        lambda: fastlin.Ridge().fit(X, y).coef_,
        {solver: theirs(solver) for solver in ("sparse_cg", "lsqr")},
        target=10,
        expected=peers.refined_sparse(X, y),
        tolerance=1e-9,
        judge_peers=True,
    )


@pytest.mark.parametrize("p", [2000, 200_000])
def test_sparse_predict(race, p):
    X, y = wide.documents(400_000, p, 50)
    model = fastlin.Ridge(1e3).fit(X[:20_000], y[:20_000])
    theirs = sklearn.linear_model.Ridge()
    theirs.coef_, theirs.intercept_ = np.array(model.coef_), model.intercept_
    race(lambda: model.predict(X), {"scikit-learn": lambda: theirs.predict(X)})
