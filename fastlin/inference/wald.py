"""Wald tests of linear restrictions on the coefficients."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.special import fdtrc

from fastlin.errors import DataError
from fastlin.inference.covariance import Covariance
from fastlin.kernels.jit import Floats, Ints

LEAST_PIVOT = 1e-12  # of a restriction's variance, that the others must leave unexplained


class WaldTest(NamedTuple):
    """The F statistic, its p-value, and its numerator and denominator degrees of freedom."""

    f: float
    p: float
    df: tuple[int, int]


def wald_test(
    covariance: Covariance, terms: Ints, restrictions: Floats | None, distances: Floats, df: int
) -> WaldTest:
    """Test restrictions on some terms, or each term by itself, given by how much they fail."""
    if covariance.cross is None and covariance.own is None:
        root = covariance.root[:, terms]
        root = root if restrictions is None else root @ restrictions.T
        if len(root) < len(distances):
            raise _singular(len(distances))
        # In an orthonormal basis, so that the test does not square the terms' condition number.
        basis, triangle = np.linalg.qr(root)
        distances = scipy.linalg.solve_triangular(triangle, distances, trans="T")
        matrix = basis.T @ covariance.middle @ basis
    else:
        matrix = covariance.block(terms)
        matrix = matrix if restrictions is None else restrictions @ matrix @ restrictions.T
    try:
        lower = scipy.linalg.cholesky(matrix, lower=True)
    except np.linalg.LinAlgError:
        raise _singular(len(distances)) from None
    if not (lower.diagonal() ** 2 > LEAST_PIVOT * matrix.diagonal()).all():
        raise _singular(len(distances))
    f = float((scipy.linalg.solve_triangular(lower, distances, lower=True) ** 2).mean())
    return WaldTest(f, float(fdtrc(len(distances), df, f)), (len(distances), df))


def _singular(n_restrictions: int) -> DataError:
    return DataError(
        f"the covariance of these {n_restrictions:,} restrictions is singular, as when there are "
        "no more clusters than restrictions. Test fewer of them"
    )
