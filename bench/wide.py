"""Wide data: dense with an embedding's spectrum, and sparse with the frequencies of words."""

import numpy as np
import scipy.sparse as sp


def embeddings(n, p, dtype="f8", order="C", seed=0):
    """Return correlated columns with small offsets, whose singular values fall as a power."""
    rng = np.random.default_rng(seed)
    mixing = np.linalg.qr(rng.standard_normal((p, p)))[0] * np.arange(1, p + 1)[:, None] ** -0.6
    X = rng.standard_normal((n, p), dtype) @ mixing.astype(dtype)
    X += rng.normal(0, p**-0.5, p).astype(dtype)
    y = X @ rng.standard_normal(p).astype(dtype) + rng.standard_normal(n, dtype)
    return np.asarray(X, order=order), y


def documents(n, p, n_words, seed=0):
    """Return counts of words with Zipf frequencies, in no order. Twenty topics correlate them."""
    rng = np.random.default_rng(seed)
    rows = np.arange(n).repeat(rng.poisson(n_words, n))
    shares = np.cumsum(1 / np.arange(1, p + 1))
    ranks = np.searchsorted(shares, rng.random(len(rows)) * shares[-1])
    is_topical = rng.random(len(rows)) < 0.3
    columns = rng.permutation(p)[(ranks + is_topical * (rows % 20 * (p // 50))) % p]
    X = sp.csr_matrix((np.ones(len(rows)), (rows, columns)), (n, p))
    return X, X @ rng.standard_normal(p) + rng.standard_normal(n)
