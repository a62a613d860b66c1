"""The check that a second pass reads the rows that were fitted.

It is Freivalds' check: the moments times a random vector must equal that product on the new rows.
"""

import numpy as np

from fastlin.design.operator import NormalProduct
from fastlin.errors import DataError
from fastlin.inference.classical import Inference
from fastlin.linalg.double_double import DD

TOLERANCE = 1e-10  # of the norms of the two columns in a product


def empty_check(inference: Inference) -> NormalProduct:
    """Return the products that the pass is to measure."""
    gram = inference.gram
    norms = np.sqrt(gram.squares()[: gram.terms.n_coef])
    probe = np.random.default_rng(0).uniform(1, 2, len(norms)) / np.where(norms > 0, norms, 1.0)
    return NormalProduct.empty(gram.terms, gram.shift, inference.model.coef.hi, probe[None])


def require_same_data(inference: Inference, check: NormalProduct, n_rows: int) -> None:
    """Refuse rows whose number, products or residuals differ from those of the fit."""
    gram = inference.gram
    if n_rows != gram.n_rows:
        raise DataError(
            f"this is not the data that was fitted: it has {n_rows:,} rows, "
            f"and the fit had {gram.n_rows:,}"
        )
    xty = gram.xty().hi
    term_norms, target_norms = np.split(np.sqrt(gram.squares()), [gram.terms.n_coef])
    if gram.levels:
        expected = gram.times(DD.of(check.vectors)).hi
    else:
        expected = check.vectors @ gram.sums.xtx.hi
    expected[: len(xty)] -= xty
    vector_norms = np.abs(check.vectors) @ term_norms + np.append(target_norms, 0.0)
    products_agree = abs(check.sums - expected) <= TOLERANCE * np.outer(vector_norms, term_norms)
    # Residuals carry the rounding of the largest terms that went into them.
    slack = 1e-7 * np.sqrt(check.rss) + 1e-14 * vector_norms[:-1]
    residuals_agree = abs(np.sqrt(check.rss) - np.sqrt(inference.rss)) <= slack
    if not (products_agree.all() and residuals_agree.all()):
        raise DataError("this is not the data that was fitted: its values or weights differ")
