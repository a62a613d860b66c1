"""After `precompile`, a process compiles nothing, even if it cannot write to the cache."""

import subprocess
import sys

from fastlin.cli import main

FIRST_REQUESTS = """
import errno, tempfile
import numpy as np
from numba.core import event

def read_only(*_, **__):
    raise OSError(errno.EROFS, "Read-only file system")

tempfile.TemporaryFile = read_only  # with which Numba tries each folder
import fastlin

X = np.random.default_rng(0).integers(99, size=(500, 3), dtype="u2")
with event.install_recorder("numba:run_pass") as passes:
    fastlin.LassoCV().fit(X, X[:, 0] % 7).predict(X)
    fastlin.fit_rolling(X, X[:, 0] % 7, 20, by=X[:, 1] % 2)
    fastlin.Ridge(categorical="c").fit({"c": ["a", "b"]}, [1, 2]).predict({"c": ["a"]})
print(len(passes.buffer))
try:
    fastlin.precompile()
except OSError as error:
    print(error)
"""


def test_a_read_only_image_compiles_nothing():
    assert main(["precompile"]) == 0
    printed = subprocess.check_output([sys.executable, "-c", FIRST_REQUESTS], text=True)
    assert printed.startswith("0\nno cache folder is writable")


def test_every_cached_kernel_loads_without_the_compiler():
    assert main(["precompile"]) == 0
    script = "import sys, fastlin; fastlin.precompile(); print('numba.np.arraymath' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
