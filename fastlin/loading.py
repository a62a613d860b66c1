"""`fastlin.load`."""

from typing import Any, BinaryIO

from fastlin.estimators.exact import LinearRegression, Ridge
from fastlin.estimators.gd import GDRegressor
from fastlin.estimators.lasso import ElasticNet, Lasso
from fastlin.estimators.lasso_cv import ElasticNetCV, LassoCV
from fastlin.estimators.ridge_cv import RidgeCV
from fastlin.moments import Moments
from fastlin.runtime.urls import StorageOptions
from fastlin.storage import archive, migrations
from fastlin.storage.atomic import PathLike

CLASSES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        LinearRegression,
        Ridge,
        RidgeCV,
        Lasso,
        LassoCV,
        ElasticNet,
        ElasticNetCV,
        GDRegressor,
        Moments,
    )
}


def load(path: PathLike | BinaryIO, *, storage_options: StorageOptions = None) -> Any:
    """Open a saved estimator or `Moments`. No code in the file is ever run.

    Parameters
    ----------
    path : path, URL or open binary file
    storage_options : dict, optional
        Passed to fsspec, for a URL.

    Returns
    -------
    The object that was saved. It predicts the same bits, and can go on with `partial_fit`.

    Examples
    --------
    >>> fastlin.LinearRegression().fit([[0], [1]], [1, 3]).save("line.npz")
    >>> fastlin.load("line.npz").predict([[2]])
    array([5.])
    """
    return archive.read(path, storage_options, _restore)


def _restore(file: archive.Archive) -> Any:
    # This comes first, as a newer file may name a newer class.
    header, read_array = migrations.upgrade(file.header, file.array)
    return CLASSES[header["class"]](**header["parameters"])._restore(header, read_array)
