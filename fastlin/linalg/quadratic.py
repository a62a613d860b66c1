"""Quadratic forms, in double-double only where float64 would cancel or cost no less."""

from fastlin.linalg.cholesky import is_dear
from fastlin.linalg.double_double import DD
from fastlin.runtime import blas

LEAST_SHARE = 1e-4  # of a form in the terms that make it, for float64 to keep 12 digits


def half_form(rows: DD, matrix: DD) -> DD:
    """Return `rows @ matrix`, well enough for the dot product of each row with its own result."""
    if is_dear(rows):
        with blas.limited(0):
            rough = rows.hi @ matrix.hi
        sizes = (rows.hi**2 * matrix.hi.diagonal()).sum(axis=1)
        if ((rough * rows.hi).sum(axis=1) > LEAST_SHARE * sizes).all():
            return DD.of(rough)
    return rows @ matrix
