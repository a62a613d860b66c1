"""Recognising other libraries' objects without importing them, and requiring the libraries."""

import functools
import importlib
import re
from types import ModuleType
from typing import Any

from fastlin.errors import DataError

TABLE_LIBRARIES = "pandas", "polars", "pyarrow"


def library(value: Any) -> tuple[str, str]:
    """Return the package and name of a value's class, or of the data frame class it extends."""
    return _origin(type(value))  # type: ignore[arg-type]


def is_table(value: Any) -> bool:
    """Tell whether this is a table in memory."""
    package, name = library(value)
    return package in TABLE_LIBRARIES and name in ("DataFrame", "Table", "RecordBatch")


def is_query(value: Any) -> bool:
    """Tell whether this is a table that yields its rows in batches."""
    is_lazy = library(value) == ("polars", "LazyFrame")
    return hasattr(value, "__arrow_c_stream__") or is_lazy or is_dataset(value)


def is_dataset(value: Any) -> bool:
    """Tell whether this is a `pyarrow.dataset.Dataset`."""
    return library(value)[0] == "pyarrow" and hasattr(value, "get_fragments")


def optional(package: str, purpose: str) -> ModuleType:
    """Import a package that fastlin does not install by default."""
    try:
        return importlib.import_module(package.replace("-", "_"))
    except ImportError:
        raise DataError(f"{purpose} needs the package {package}: pip install {package}") from None


def require_version(module: ModuleType, least: str, reason: str) -> None:
    """Refuse a release of a library that is older than `least`."""

    def numbers(version: str) -> list[int]:
        return [int(part) for part in re.findall(r"\d+", version)[:3]]

    if numbers(module.__version__) < numbers(least):
        raise DataError(
            f"{module.__name__} {module.__version__} {reason}. "
            f"Upgrade it: pip install '{module.__name__}>={least}'"
        )


@functools.cache
def _origin(kind: type) -> tuple[str, str]:
    bases = [
        (base.__module__.partition(".")[0].lstrip("_"), base.__name__) for base in kind.__mro__
    ]
    return next((base for base in bases if base[0] in (*TABLE_LIBRARIES, "dask")), bases[0])
