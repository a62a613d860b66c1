"""The `race` fixture, and the table that a run ends with."""

import compileall
import time
from pathlib import Path

import numpy as np
import pytest

import fastlin
from bench import machine

ROWS = []
QUIET = 0.25  # seconds for a BLAS library's threads to stop spinning


def rounds_for(seconds):
    return int(np.clip(0.4 / seconds, 1 if seconds > 0.5 else 3, 1000))


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def best_time(function):
    time.sleep(QUIET)
    first, result = timed(function)
    more = (timed(function)[0] for _ in range(rounds_for(first) if first < 3 else 0))
    return min([first, *more]), result


@pytest.fixture
def race(benchmark, request):
    """Time fastlin and its peers, each by its best run, and check fastlin's result.

    `target` is the least ratio to the fastest peer. `expected` defaults to the first peer's result.
    With `judge_peers`, each peer's error stands beside its ratio.
    """

    def race(
        ours, peers, *, target=1.0, limit=None, expected=None, tolerance=1e-8, judge_peers=False
    ):
        rivals = {name: best_time(function) for name, function in peers.items()}
        time.sleep(QUIET)
        first = timed(ours)[0]  # which may load kernels
        first = timed(ours)[0] if first < 1 else first
        result = benchmark.pedantic(ours, rounds=max(2, rounds_for(first)))
        seconds = benchmark.stats.stats.min
        expected = np.ravel(next(iter(rivals.values()))[1] if expected is None else expected)

        def error_of(found):
            return float(np.abs(np.ravel(found) - expected).max() / np.abs(expected).max())

        error = error_of(result)
        row = {
            "case": request.node.name.removeprefix("test_"),
            "seconds": seconds,
            "ratios": {name: rival[0] / seconds for name, rival in rivals.items()},
            "target": target,
            "share": limit and limit / seconds,
            "error": error,
            "peer_errors": {name: error_of(rivals[name][1]) for name in peers if judge_peers},
            "machine": machine.description(),
        }
        benchmark.extra_info.update(row)
        ROWS.append(row)
        assert error <= tolerance

    return race


def pytest_configure():
    compileall.compile_dir(Path(fastlin.__file__).parent, quiet=1)  # as installing does for peers


def pytest_addoption(parser):
    parser.addoption("--draw", type=int, default=0, help="the seed of the random shapes")


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    write(machine.description() + "\n")
    write("| Case | ms | Times as fast as | Target | Share of limit | Error |")
    write("|---|--:|---|---|--:|--:|")
    drawn = [row for row in ROWS if row["case"].startswith("random")]
    for row in [row for row in ROWS if row not in drawn] + sorted(drawn, key=_worst):
        errors = {name: f" ({error:.0e})" for name, error in row["peer_errors"].items()}
        ratios = ", ".join(
            f"{name} {ratio:.3g}{errors.get(name, '')}" for name, ratio in row["ratios"].items()
        )
        verdict = f"{row['target']:.3g}" + " missed" * (_worst(row) < row["target"])
        share = f"{row['share']:.0%}" if row["share"] else ""
        write(
            f"| {row['case']} | {row['seconds'] * 1e3:.{2 if row['seconds'] < 0.01 else 0}f} | "
            f"{ratios} | {verdict} "
            f"| {share} | {row['error']:.0e} |"
        )
    if narrow := [
        _worst(row) for row in ROWS if row["case"].startswith("fit[f8") and row["target"] == 3
    ]:
        write(
            "\nGeometric mean, float64 to 100 columns: "
            f"{np.exp(np.log(narrow).mean()):.2f} (target 4)"
        )


def _worst(row):
    return min(row["ratios"].values())
