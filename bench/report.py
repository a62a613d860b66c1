"""Run the benchmarks, and rewrite the docs' tables and charts: `python -m bench.report`.

Given the JSON files of runs, it uses those instead. A later one replaces cases of an earlier.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np

from bench.cases import DTYPES, PEERS, TABLES, WORDS

ROOT = Path(__file__).parents[1]
N_WORST = 10


class Row(NamedTuple):
    label: str
    seconds: float
    peer: str
    ratio: float


def run():
    forced = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"
    environment = {name: value for name, value in os.environ.items() if name not in forced}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results.json")
        command = [sys.executable, "-m", "pytest", "bench", "--draw=23", f"--benchmark-json={path}"]
        subprocess.run(command, cwd=ROOT, env=environment, check=True)
        return read([path])


def read(paths):
    runs = (json.loads(Path(path).read_text())["benchmarks"] for path in paths)
    return {each["extra_info"]["case"]: each["extra_info"] for found in runs for each in found}


def spelt(word):
    if word.isdecimal():
        return f"{int(word):,}"
    if " " in word and any(character.isdigit() for character in word):
        return " ".join(map(spelt, re.sub(r"(\d)x(\d)", r"\1 x \2", word).split()))
    return WORDS.get(word, word.replace("_", " "))


def rows_of(results, table):
    """Yield a row for each case, against the peer that is named, or else the fastest."""
    for pattern, label, *named in TABLES[table]:
        for case, result in results.items():
            if match := re.fullmatch(pattern, case):
                ratios = result["ratios"]
                peer = named[0] if named else min(ratios, key=ratios.get)
                name = label.format(*map(spelt, match.groups()))
                yield Row(name, result["seconds"], PEERS.get(peer, peer), ratios[peer])


def rounded(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}" if value < 1 else f"{value:.1f}"


def as_table(rows):
    lines = ["| Case | Peer | fastlin, ms | Times as fast |", "|---|---|--:|--:|"]
    lines += [
        f"| {r.label} | {r.peer} | {rounded(r.seconds * 1e3)} | {rounded(r.ratio)} |" for r in rows
    ]
    return "\n".join(lines)


def loads(results):
    kinds = "numbers", "categories", "ids"
    lines = ["| Table | Numbers with gaps | And three categories | And ids |", "|---|--:|--:|--:|"]
    for case in results:
        if match := re.fullmatch(r"table\[(\w+)-(.*)-numbers\]", case):
            ratios = (results[case.replace("numbers", kind)]["ratios"] for kind in kinds)
            cells = " | ".join(rounded(1 / min(each.values())) for each in ratios)
            lines.append(f"| {match[1].capitalize()}, {spelt(match[2])} | {cells} |")
    return "\n".join(lines)


def part(results, name):
    """Return the text that goes between a pair of markers."""
    if name == "machine":
        return next(iter(results.values()))["machine"]
    if name == "first fit":
        return f"The first fit ever takes {results['first_fit_ever']['seconds']:.1f} seconds."
    if name == "loads":
        return loads(results)
    rows = list(rows_of(results, name))
    if name != "random":
        return as_table(rows)
    ratios = np.array([row.ratio for row in rows])
    summary = (
        f"Of {len(rows)} cases, the median is {np.median(ratios):.1f} times as fast as its fastest "
        f"peer, and {np.count_nonzero(ratios < 1)} are slower. These are the {N_WORST} worst:"
    )
    return f"{summary}\n\n{as_table(sorted(rows, key=lambda row: row.ratio)[:N_WORST])}"


def save(figure, name):
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs" / name, metadata={"Date": None, "Creator": None})


def chart_widths(results):
    figure, axes = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")
    for ax, dtype in zip(axes, ["f8", "f4"], strict=True):
        found = (re.fullmatch(rf"fit\[{dtype}-(\d+)-C\]", case) for case in results)
        ratios = {int(match[1]): results[match[0]]["ratios"] for match in found if match}
        for peer in next(iter(ratios.values())):
            ax.loglog(
                ratios.keys(),
                [each[peer] for each in ratios.values()],
                "o-",
                label=PEERS.get(peer, peer),
            )
        ax.axhline(1, color="k", linewidth=0.8)
        ax.set(title=DTYPES[dtype], xlabel="columns")
        ax.set_yticks(ticks := [0.5, 1, 2, 5, 10, 20], map(str, ticks))
    axes[0].set_ylabel("times as fast as")
    axes[1].legend(frameon=False)
    save(figure, "ridge.svg")


def chart_headline(results):
    rows = list(rows_of(results, "headline"))[::-1]
    figure, ax = plt.subplots(figsize=(8, 4.2), layout="constrained")
    ratios = np.array([row.ratio for row in rows])
    ax.barh(range(len(rows)), ratios - 1, left=1, color=np.where(ratios < 1, "C3", "C0"))
    for k, row in enumerate(rows):
        text = f" {rounded(row.ratio)}, {row.peer.replace('`', '')}"
        ax.text(max(row.ratio, 1), k, text, fontsize=8, va="center")
    ax.set_yticks(range(len(rows)), [row.label.replace("`", "") for row in rows], fontsize=8)
    ax.set(xscale="log", xlim=(0.3, 3000), xlabel="times as fast as the peer")
    ax.set_xticks(ticks := [1, 10, 100], map(str, ticks))
    save(figure, "overview.svg")


def chart_random(results):
    figure, ax = plt.subplots(figsize=(8, 3), layout="constrained")
    rows = list(rows_of(results, "random"))
    ax.loglog([row.seconds * 1e3 for row in rows], [row.ratio for row in rows], "o", markersize=4)
    ax.axhline(1, color="k", linewidth=0.8)
    ax.set(xlabel="fastlin's time, ms", ylabel="times as fast as the fastest peer")
    save(figure, "random.svg")


if __name__ == "__main__":
    results = read(sys.argv[1:]) if sys.argv[1:] else run()
    for page in ROOT / "README.md", ROOT / "docs" / "benchmarks.md":
        text = re.sub(
            r"(?s)(<!-- bench: ([\w ]+) -->\n).*?(<!-- end -->)",
            lambda match: f"{match[1]}\n{part(results, match[2])}\n\n{match[3]}",
            page.read_text("utf-8"),
        )
        page.write_text(text, "utf-8")
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "fastlin"}
    for chart in chart_widths, chart_headline, chart_random:
        chart(results)
