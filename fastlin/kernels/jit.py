"""The one compilation policy, and the array types that kernels are annotated with."""

import functools
import hashlib
import typing
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Annotated, Any

import numba
import numpy as np
from numba import types
from numba.core.ccallback import CFunc
from numpy.typing import NDArray

from fastlin.kernels.cache import Cache

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Index = int | np.int64 | np.uint64  # an unsigned one saves Numba's check for a negative index

# Inputs are typed read-only, so that writable and read-only arrays share one compilation.
Vector = Annotated[Floats, types.Array(types.float64, 1, "C", readonly=True)]
Matrix = Annotated[Floats, types.Array(types.float64, 2, "C", readonly=True)]
Stack = Annotated[Floats, types.Array(types.float64, 3, "C", readonly=True)]
Stacks = Annotated[Floats, types.Array(types.float64, 4, "C", readonly=True)]
Indices = Annotated[Ints, types.Array(types.int64, 1, "C", readonly=True)]
IndexTable = Annotated[Ints, types.Array(types.int64, 2, "C", readonly=True)]
Codes = Annotated[NDArray[np.int32], types.Array(types.int32, 1, "C", readonly=True)]
Bytes = Annotated[NDArray[np.uint8], types.Array(types.uint8, 1, "C", readonly=True)]
OutVector = Annotated[Floats, types.float64[::1]]
OutMatrix = Annotated[Floats, types.float64[:, ::1]]
OutStack = Annotated[Floats, types.float64[:, :, ::1]]
OutIndices = Annotated[Ints, types.int64[::1]]
OutIndexTable = Annotated[Ints, types.int64[:, ::1]]
OutCodes = Annotated[NDArray[np.int32], types.int32[::1]]
OutCodeTable = Annotated[NDArray[np.int32], types.int32[:, ::1]]
OutBytes = Annotated[NDArray[np.uint8], types.uint8[::1]]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

# Callers own all memory, so reference counting is off. Threads are Python's own, because
# Numba's threading layers are not all safe under fork or concurrent callers.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_compilers: dict[Callable[..., Any], Callable[[], Any]] = {}  # of each kernel
_routines: list[CFunc] = []  # their code lives only as long as they do
_body: Any = None  # each routine has its own


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile an entry point on first use, for its annotated types alone, and cache it on disk."""
    compiled = functools.cache(functools.partial(_compile, function))

    @functools.wraps(function)
    def call(*args: Any) -> R:
        return compiled()(*args)

    _compilers[call] = compiled
    return typing.cast(Callable[P, R], call)


def unchecked[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Return a kernel without the check of its arguments' types, which is slow for records."""
    (overload,) = _compilers[function]().overloads.values()
    return overload.entry_point


def compile_all() -> None:
    """Compile or load every kernel whose module has been imported."""
    for compiled in _compilers.values():
        compiled()


def inline[**P, R](function: Callable[P, R], **options: Any) -> Callable[P, R]:
    """Compile a function that only kernels call. It is inlined, as records are dear to pass."""
    settings: dict[str, Any] = {**_OPTIONS, "forceinline": True, **options}
    return numba.njit(**settings, no_cpython_wrapper=True)(function)  # type: ignore[call-overload]


def noinline[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a helper that is not inlined, which spares its registers and compile time."""
    return inline(function, forceinline=False)


def reduction[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a helper whose sums may be reordered, so that they vectorise."""
    return inline(function, fastmath={"reassoc", "contract"})


def routine(body: Any, name: str) -> int:
    """Compile and cache a function of one address, for `simd.invoke`. Return where it lies."""
    # A closure over the body would never be found in the cache, so it is made a global.
    _require_jit()
    function = FunctionType(_call_body.__code__, {"_body": body, "__name__": __name__})
    function.__qualname__ = f"{name}_{_source_digest()}"
    compiled: Any = CFunc(function, ((types.int64,), types.void), {}, {"_nrt": False})
    compiled._cache = Cache(function)
    compiled.compile()
    _routines.append(compiled)
    return compiled.address


def _call_body(address: int) -> None:
    _body(address)


def _require_jit() -> None:
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise RuntimeError("fastlin's kernels have to be compiled. Unset NUMBA_DISABLE_JIT")


def _compile(function: Callable[..., Any]) -> Any:
    _require_jit()
    # Numba watches only the function's own file. The digest covers what it calls, too.
    function.__qualname__ = f"{function.__name__}_{_source_digest()}"
    dispatcher = numba.njit(**_OPTIONS)(function)  # type: ignore[call-overload]
    dispatcher._cache = Cache(function)
    dispatcher.compile(_argument_types(function))
    dispatcher.disable_compile()
    return dispatcher


def _argument_types(annotated: Any) -> tuple[types.Type, ...]:
    hints = typing.get_type_hints(annotated, include_extras=True)
    return tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")


def _numba_type(hint: Any) -> types.Type:
    if typing.get_origin(hint) is Annotated:
        return hint.__metadata__[0]
    return _SCALARS.get(hint) or types.BaseTuple.from_types(_argument_types(hint), hint)


@functools.cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
