"""The README's chart, from saved results: `python -m bench.chart results.json docs/speed.svg`."""

import json
import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

if __name__ == "__main__":
    ratios = {}
    for result in json.loads(Path(sys.argv[1]).read_text())["benchmarks"]:
        if shape := re.fullmatch(r"test_fit\[(\w+)-(\d+)-[CF]\]", result["name"]):
            worst = min(result["extra_info"]["ratios"].values())
            ratios.setdefault(shape[1], {}).setdefault(int(shape[2]), []).append(worst)

    plt.rcParams["svg.fonttype"] = "none"
    figure, ax = plt.subplots(figsize=(7, 2.8), layout="constrained")
    widths = list(ratios["f8"])
    for dtype, label, offset in [("f8", "float64", -0.2), ("f4", "float32", 0.2)]:
        places = np.array([widths.index(p) for p in ratios[dtype]]) + offset
        bars = ax.bar(places, [min(pair) for pair in ratios[dtype].values()], 0.4, label=label)
        ax.bar_label(bars, fmt="%.1f", fontsize=9)
    ax.axhline(1, color="k", linewidth=0.8, zorder=0, label="fastest peer")
    ax.set_xticks(range(len(widths)), map(str, widths))
    ax.set(xlabel="columns (400 MB, the worse of row and column order)", ylabel="times as fast")
    ax.margins(y=0.12)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig(sys.argv[2], metadata={"Date": None, "Creator": None})
