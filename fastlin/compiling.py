"""`fastlin.precompile`."""

import importlib
import itertools
import pkgutil

from fastlin import kernels
from fastlin.kernels import jit
from fastlin.kernels.cache import Cache
from fastlin.kernels.packing.loads import DTYPES, Form, loader


def precompile() -> None:
    """Compile every kernel into the cache, so that no later process has to. It takes a minute.

    Call it while an image is built. The cache may then be read-only. It serves only the same kind
    of CPU: on another, each kernel compiles again at its first use.

    Examples
    --------
    >>> fastlin.precompile()
    """
    if not Cache(precompile).is_writable:
        raise OSError("no cache folder is writable. Set NUMBA_CACHE_DIR to one that is")
    for module in pkgutil.walk_packages(kernels.__path__, f"{kernels.__name__}."):
        importlib.import_module(module.name)
    jit.compile_all()
    for dtype, form in itertools.product(DTYPES, Form):
        loader(dtype, form, False)
        if dtype.itemsize == 8 and dtype.kind != "f":
            loader(dtype, form, True)
