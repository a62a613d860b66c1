"""The tiles alone, at every lane width, and the loads that feed them."""

import os
import re
from fractions import Fraction

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest

import fastlin
from fastlin.kernels import simd, tiles
from fastlin.kernels.jit import inline
from fastlin.kernels.linalg import solve_tile
from fastlin.kernels.linalg.double_double import add_row
from fastlin.kernels.many import solve as many_solve
from fastlin.kernels.many import sums as many_sums
from fastlin.kernels.packing import loads
from fastlin.kernels.tiles import Precision
from fastlin.linalg.cholesky import Cholesky
from fastlin.linalg.double_double import DD

TARGETS = pytest.mark.parametrize("target", [simd.AVX512, simd.AVX2, simd.NEON, simd.SSE2], ids=str)


def gram_tile(target, precision):
    tile = tiles.make_gram_tile(target, precision)
    return numba.njit(
        lambda p, norms, sums, i, j, h, rows: tile(p, norms, sums, i, j, h, rows, 0, 0)
    )


@TARGETS
def test_fast_tile_at_every_height(target, rng):
    tile, panel = gram_tile(target, Precision.FAST), rng.normal(size=(16, 48))
    gram = panel[:, :40] @ panel[:, :40].T
    for height in range(tiles.tile_height(target, Precision.FAST) + 1):
        sums, expected = np.zeros((2, 4, 16, 8))
        tile(panel, np.zeros(16), sums, 9 if height else 4, 4, height, 40)
        if height:
            expected[1, 9 : 9 + height, :4] = gram[9 : 9 + height, 4:8]
        else:
            expected[1, 4:8, :4] = np.tril(gram[4:8, 4:8])
        np.testing.assert_allclose(sums, expected, rtol=0, atol=1e-13)


@TARGETS
def test_precise_tile_keeps_95_bits(target, rng):
    tile, height = (
        gram_tile(target, Precision.PRECISE),
        tiles.tile_height(target, Precision.PRECISE),
    )
    panel = rng.normal(size=(8, 384)) * 10.0 ** rng.integers(-30, 30, (8, 1))
    norms, sums = np.linalg.norm(panel, axis=1), np.zeros((2, 8, 8))
    for _ in range(3):
        tile(panel, norms, sums, 4, 0, height, 384)
    for i in range(4, 4 + height):
        for j in range(4):
            exact = 3 * sum(
                Fraction(a) * Fraction(b) for a, b in zip(panel[i], panel[j], strict=True)
            )
            found = Fraction(sums[0, i, j]) + Fraction(sums[0, i, j + 4])
            assert abs(found - exact) < 2.0**-95 * 3 * norms[i] * norms[j]


@TARGETS
def test_rough_tile_keeps_four_digits_and_cannot_overflow(target, rng):
    tile, round_term = gram_tile(target, Precision.ROUGH), tiles.make_rounding(target)
    rounded = numba.njit(lambda panel, rough, j, factor: round_term(panel, rough, j, factor, 1024))
    panel = rng.normal(size=(12, 1024)) * 10.0 ** rng.integers(-30, 30, (12, 1))
    panel[[0, 5], 7] *= -1e9  # outliers, which take the whole of a norm
    norms, rough = np.linalg.norm(panel, axis=1), np.zeros(panel.shape, tiles.rough_dtype(target))
    for j, norm in enumerate(norms):
        rounded(panel, rough, j, tiles.ROUGH_NORM / norm)
    for height in range(tiles.tile_height(target, Precision.ROUGH) + 1):
        sums, terms = np.zeros((3, 12, 8)), slice(4, 4 + height) if height else slice(4)
        tile(rough, norms, sums, terms.start or 0, 0, height, 1024)
        cosines = (panel / norms[:, None])[terms] @ (panel / norms[:, None])[:4].T
        found = sums[0, terms, :4] / np.outer(norms[terms], norms[:4])
        np.testing.assert_allclose(found, cosines if height else np.tril(cosines), 0, 1e-4)


@TARGETS
def test_dot_and_combine_tiles(target, rng):
    dot, combine = tiles.make_dot_tile(target), tiles.make_combine_tile(target)

    @numba.njit
    def both(left, panel, dots, values, height, count):
        dot(left, panel, dots, 1, 4, height, 3, 24)
        combine(left, panel, values, 1, count, 0, 3, 5, 64)
        combine(left, panel, values, 1, count, 3, 7, 5, 64)

    left, panel = rng.normal(size=(7, 24)), rng.normal(size=(8, 69))
    for height, count in [(1, 1), (2, 2), (3, 4), (3, 6)]:
        dots, values = np.zeros((7, 8)), np.zeros((7, 64))
        both(left, panel, dots, values, height, count)
        np.testing.assert_allclose(
            dots[1 : 1 + height, 4:], left[1 : 1 + height] @ panel[4:8, 3:27].T
        )
        np.testing.assert_allclose(values[1 : 1 + count], left[1 : 1 + count, :7] @ panel[:7, 5:])
        assert np.count_nonzero(dots) == 4 * height
        assert np.count_nonzero(values) == 64 * count


ARM, X86 = "aarch64-unknown-linux-gnu", "x86_64-unknown-linux-gnu"


@pytest.mark.parametrize(
    ("target", "triple", "cpu", "precision", "instruction"),
    [
        (simd.NEON, ARM, "neoverse-n1", Precision.FAST, r"fmla\tv\d+\.2d"),
        (simd.AVX512, X86, "skylake-avx512", Precision.FAST, r"fmadd\d+pd\t%zmm"),
        (simd.AVX2, X86, "haswell", Precision.FAST, r"fmadd\d+pd\t%ymm"),
        (simd.NEON, ARM, "neoverse-n1", Precision.ROUGH, r"fmla\tv\d+\.4s"),
        (simd.AVX512, X86, "znver4", Precision.ROUGH, r"vpdpwssd\t%zmm"),
        (simd.AVX512, X86, "skylake-avx512", Precision.ROUGH, r"vpmaddwd\t%zmm"),
        (simd.AVX2, X86, "haswell", Precision.ROUGH, r"vpmaddwd\t.*%ymm"),
    ],
)
def test_tile_compiles_to_each_targets_own_instruction(target, triple, cpu, precision, instruction):
    tile = tiles.make_gram_tile(target, precision)
    dtype = tiles.rough_dtype(target) if precision is Precision.ROUGH else "float64"
    compiled = inline(lambda p, norms, sums, i, j, h, n: tile(p, norms, sums, i, j, h, n, 0, 0))
    lines = assembly(
        compiled, f"{dtype}[:, ::1], f8[::1], f8[:, :, ::1], i8, i8, i8, i8", triple, cpu
    )
    products = [line for line in lines if re.search(instruction, line)]
    assert len(products) >= tiles.tile_height(target, precision) * tiles.STRIP
    assert not [
        line for line in products if re.search(r"\br?sp\b", line)
    ]  # no operand is spilt to the stack


@pytest.mark.parametrize(
    ("function", "signature"),
    [
        (lambda a, b, c: many_solve._factorise(a, 9, b, c), "f8[:, ::1], f8[:, ::1], f8[:, ::1]"),
        (
            lambda a, b, c: many_solve._invert(a, b, 9, c, c, c),
            "f8[:, ::1], f8[:, ::1], f8[:, ::1]",
        ),
        (
            lambda a, b, c: many_sums._advance(a, 0.5, b, b, c, c),
            "f8[:, ::1], f8[:, ::1], f8[:, ::1]",
        ),
        (lambda a, b, c: many_sums._shear(a, b, c, 9), "f8[:, ::1], i8[:, ::1], f8[:, ::1]"),
        (lambda a, n, x: add_row((x, x), a, 0, a, 1, n, 2 * n), "f8[:, :, ::1], i8, f8"),
    ],
    ids=["factor", "inverse", "window", "shear", "active set"],
)
def test_lanes_compile_to_neon(function, signature):
    lines = assembly(inline(function), signature, ARM, "neoverse-n1")
    assert any(re.search(r"fml[as]\tv\d+\.2d", line) for line in lines)


@pytest.mark.parametrize("form", loads.Form)
def test_loads_compile_to_neon(form, monkeypatch):
    monkeypatch.setattr(loads, "routine", lambda body, _: body)
    load = loads.loader.__wrapped__(np.dtype("f4"), form, False)
    lines = assembly(inline(lambda job: load(job)), "i8,", ARM, "neoverse-n1")
    assert any(re.search(r"fsub\tv\d+\.2d", line) for line in lines)


def assembly(compiled, signature, triple, cpu):
    compiled.compile(signature)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    if llvmlite_lacks(triple):
        pytest.skip(f"this build of llvmlite has no back end for {triple}")
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu)
    module = llvm.parse_assembly(compiled.inspect_llvm(compiled.signatures[0]))
    module.triple, module.data_layout = triple, str(machine.target_data)
    return machine.emit_assembly(module).splitlines()


def llvmlite_lacks(triple):
    try:
        return not llvm.Target.from_triple(triple)
    except RuntimeError:
        return True


@pytest.mark.parametrize("n", [1, 3, 4, 7, 25, 64, 257, 530])
def test_cholesky_matches_lapack(n, rng):
    Z = rng.normal(size=(2 * n + 5, n))
    Z /= np.linalg.norm(Z, axis=0)
    factor = Cholesky(DD.of(Z.T @ Z), np.arange(n))
    np.testing.assert_allclose(
        np.tril(factor.factor[:n, :n]), np.linalg.cholesky(Z.T @ Z), rtol=0, atol=1e-13
    )
    assert 0.999 <= factor.least / np.linalg.eigvalsh(Z.T @ Z)[0] < 4


def test_double_double_arithmetic(rng):
    a, b = (DD.of(rng.normal(size=(3, 3))) / 3.0 for _ in range(2))

    def fractions(matrix):
        return np.vectorize(Fraction)(matrix.parts).sum(axis=0)

    x, y = fractions(a), fractions(b)
    for found, exact in [(a + b, x + y), (a * b, x * y), (a / b, x / y), (a @ b, x @ y)]:
        assert np.abs(fractions(found) - exact).max() < 1e-30 * max(1, np.abs(exact).max())


@pytest.mark.skipif(
    "FASTLIN_EXPECT_LANES" not in os.environ, reason="only when compiled for a set target"
)
def test_the_target_is_the_one_asked_for():
    assert simd.TARGET.lanes == int(os.environ["FASTLIN_EXPECT_LANES"])


@pytest.mark.parametrize("k", [1, 7])
@pytest.mark.parametrize("p", [1, 3, 8, 23, 300, 600])
def test_a_rows_prediction_has_the_same_bits_wherever_it_lies(p, k, rng):
    X = rng.normal(size=(700, p)) + 3
    model = fastlin.Ridge().fit(X, rng.normal(size=(700, k)))
    alone = model.predict(X[:7])
    np.testing.assert_allclose(alone, X[:7] @ model.coef_.T + model.intercept_, rtol=0, atol=1e-12)
    for order in "CF":
        assert (
            model.predict(np.tile(X[:7], (859, 1)).copy(order)).reshape(-1, 7, k) == alone
        ).all()


@TARGETS
def test_solve_tile(target, rng):
    _, width = solve_tile.solve_shape(target)
    solve = solve_tile.make_solve_tile(target)

    @numba.njit
    def substitute(factor, x):
        for i in (0, 4):
            solve(factor, x, i, 0, i, solve_tile.FORWARD)
        for i in (4, 0):
            solve(factor, x, i, i + 4, 8, solve_tile.BACKWARD)

    panel = rng.normal(size=(8, 24))
    matrix, x = panel @ panel.T, rng.normal(size=(8, width))
    lower, expected = np.linalg.cholesky(matrix), np.linalg.solve(matrix, x)
    substitute(lower + np.tril(lower, -1).T, x)
    np.testing.assert_allclose(x, expected, rtol=0, atol=1e-14)


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
@pytest.mark.parametrize(("n", "p", "k"), [(900, 251, 1), (4100, 217, 3), (1300, 31, 203)])
def test_wide_moments_are_exact_on_integers(n, p, k, n_jobs, rng):
    X, y = rng.integers(-99, 99, (n, p)), rng.integers(-99, 99, (n, k))
    moments = fastlin.Moments(n_jobs=n_jobs).update(X[:-50], y[:-50]).update(X[-50:], y[-50:])
    np.testing.assert_array_equal(moments.xtx, X.T @ X)
    np.testing.assert_array_equal(moments.xty, X.T @ y)
