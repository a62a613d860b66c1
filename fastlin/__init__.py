"""Fast, accurate linear, ridge, lasso and polynomial regression on data of any size."""

import importlib
from types import ModuleType

from fastlin.compiling import precompile
from fastlin.errors import ConvergenceWarning, DataError, NotFittedError, RankWarning
from fastlin.estimators.exact import LinearRegression, Ridge
from fastlin.estimators.gd import GDRegressor
from fastlin.estimators.lasso import ElasticNet, Lasso
from fastlin.estimators.lasso_cv import ElasticNetCV, LassoCV
from fastlin.estimators.ridge_cv import RidgeCV
from fastlin.loading import CLASSES, load
from fastlin.many.groups import GroupFits, fit_groups
from fastlin.many.rolling import RollingFits, fit_rolling
from fastlin.metrics import r2_score
from fastlin.moments import Moments, ridge_path
from fastlin.sources.scan import scan

__version__ = "0.2.0"
__all__ = [
    "ConvergenceWarning",
    "DataError",
    "ElasticNet",
    "ElasticNetCV",
    "GDRegressor",
    "GroupFits",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "Moments",
    "NotFittedError",
    "RankWarning",
    "Ridge",
    "RidgeCV",
    "RollingFits",
    "fit_groups",
    "fit_rolling",
    "load",
    "precompile",
    "r2_score",
    "ridge_path",
    "scan",
]

# A pickle then names the public path, so the code is free to move.
for _public in (*CLASSES.values(), GroupFits, RollingFits):
    _public.__module__ = __name__


def __getattr__(name: str) -> ModuleType:
    if name == "plot":  # it needs Matplotlib, which is optional and slow to import
        return importlib.import_module("fastlin.plot")
    raise AttributeError(f"module 'fastlin' has no attribute {name!r}")
