"""Numba's cache on disk, which by itself passes over a folder that it cannot write to."""

import contextlib
from typing import Any

from numba.core import caching


def _read_only(locator: Any) -> Any:
    return type(locator.__name__, (locator,), {"ensure_cache_path": lambda _: None})


class _ReadOnlyImpl(caching.CompileResultCacheImpl):
    # The first two are for `NUMBA_CACHE_DIR` and for the package's own folder.
    _locator_classes = list(map(_read_only, caching.CacheImpl._locator_classes[:2]))  # noqa: RUF012


class _QuickCache(caching.FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import all that compiling needs, which takes a third of a second.
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


class _ReadOnlyCache(_QuickCache):
    _impl_class: Any = _ReadOnlyImpl


class Cache(caching.NullCache):
    """Saves where Numba would. Loads from there, or from where an image was built."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.writable: Any = caching.NullCache()
        with contextlib.suppress(RuntimeError):  # raised where no folder is writable
            self.writable = _QuickCache(function)

    @property
    def is_writable(self) -> bool:
        """Whether a compiled function will be kept."""
        return isinstance(self.writable, caching.FunctionCache)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the compiled function for this CPU, or None."""
        if found := self.writable.load_overload(sig, target_context):
            return found
        with contextlib.suppress(RuntimeError, OSError):
            return _ReadOnlyCache(self.function).load_overload(sig, target_context)

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Store a compiled function, if there is anywhere to."""
        self.writable.save_overload(sig, cres)
