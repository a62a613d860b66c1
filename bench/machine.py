"""The machine's limits, measured on the cores that a fit would use."""

import functools
import os
import platform
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import threadpoolctl

from fastlin.kernels.gram.accumulate import RoughPanel
from fastlin.kernels.jit import OutStack, OutVector, Vector, kernel, reduction
from fastlin.kernels.simd import TARGET, Variable, intrinsic
from fastlin.kernels.tiles import STRIP, Precision, make_gram_tile, rough_dtype, tile_height
from fastlin.runtime.memory import private_zeros
from fastlin.runtime.threads import available

CHAINS = 3 * TARGET.registers // 4  # independent sums: enough to hide the FMA's latency


@intrinsic
def _fma_loop(code, registers, steps) -> None:
    x, *starts = (registers.load(k, lanes=TARGET.lanes) for k in range(CHAINS + 1))
    sums = [Variable(start) for start in starts]
    with code.loop(steps):
        for total in sums:
            total.value = code.call("fmuladd", x, x, total.value)
    for k, total in enumerate(sums):
        registers.store(k * TARGET.lanes, value=total.value)


@kernel
def _burn(registers: OutVector, steps: int) -> None:
    _fma_loop(registers, steps)


_rough_tile = make_gram_tile(TARGET, Precision.ROUGH)
ROUGH_HEIGHT = tile_height(TARGET, Precision.ROUGH)
ROUGH_ROWS = 2048 * 2 // rough_dtype(TARGET).itemsize  # in L1, and long enough to hide the flush


@kernel
def _burn_roughly(panel: RoughPanel, norms: OutVector, sums: OutStack, steps: int) -> None:
    for _ in range(steps):
        _rough_tile(panel, norms, sums, 0, 2, ROUGH_HEIGHT, ROUGH_ROWS, 0, 0)


@reduction
def _sum(values):
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@kernel
def _read(values: Vector) -> float:
    return _sum(values)


def _best_on_every_core(work, parts):
    times = []
    with ThreadPoolExecutor(len(parts)) as pool:
        for _ in range(6):
            start = time.perf_counter()
            list(pool.map(work, parts))
            times.append(time.perf_counter() - start)
    return min(times)


@functools.cache
def flops():
    """Return the float64 operations a second at the FMA peak."""
    steps, cores = 20_000_000, available()
    seconds = _best_on_every_core(lambda _: _burn(np.zeros(512), steps), range(cores))
    return cores * steps * CHAINS * TARGET.lanes * 2 / seconds


@functools.cache
def rough_flops():
    """Return the operations a second of the rough tile alone, on terms that stay in L1."""
    steps, cores, dtype = 300_000, available(), rough_dtype(TARGET)

    def burn(_):
        panel = private_zeros(8, (ROUGH_ROWS + 32) * dtype.itemsize // 8).view(dtype)
        _burn_roughly(panel, np.ones(8), private_zeros(1, 8, 8), steps)

    seconds = _best_on_every_core(burn, range(cores))
    return cores * steps * ROUGH_HEIGHT * STRIP * ROUGH_ROWS * 2 / seconds


@functools.cache
def bandwidth():
    """Return the bytes a second that all cores read from memory."""
    values = np.ones(1 << 26)
    return values.nbytes / _best_on_every_core(_read, np.array_split(values, available()))


def limit(X, y):
    """Return the longer of one read of the data and `n(p+1)(p+2)` operations at the peak."""
    n, p = X.shape
    return max((X.nbytes + y.nbytes) / bandwidth(), n * (p + 1) * (p + 2) / flops())


def cg_limit(X, n_reads):
    """Return the time of those operations in the rough tile, and of the reads that follow it."""
    n, p = X.shape
    return n * (p + 1) * (p + 2) / rough_flops() + n_reads * X.nbytes / bandwidth()


@functools.cache
def description():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    cpu = next((line.split(": ")[1] for line in lines if "model name" in line), platform.machine())
    pools = threadpoolctl.threadpool_info()
    blas = {
        f"{p['internal_api']} {p['version']} ({p.get('architecture')})"
        for p in pools
        if p["user_api"] == "blas"
    }
    forced = " OPENBLAS_CORETYPE is set, which may slow the peers." * (
        "OPENBLAS_CORETYPE" in os.environ
    )
    return (
        f"{cpu}, {available()} cores, {TARGET.lanes} lanes, {flops() / 1e9:.0f} GFLOP/s, "
        f"{rough_flops() / 1e9:.0f} in the rough tile, "
        f"{bandwidth() / 1e9:.0f} GB/s. BLAS: {', '.join(sorted(blas))}.{forced}"
    )
