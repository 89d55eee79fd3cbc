#!/usr/bin/env python3
"""Draws the ratios in the JSON of peers.py as a bar chart."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt

# The key in the results, the label, the colour, and how far the bar lies from the middle of its row.
SERIES = [("meaa", "dynafs", "#3572a5", 0.19), ("fscrypt", "fscrypt", "#c9c9c9", -0.19)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    rows = json.loads(arguments.results.read_text())
    rows.sort(key=lambda row: row["results"]["meaa"]["ratio"])

    figure, axes = plt.subplots(figsize=(7, 5.2), layout="constrained")
    for key, label, colour, shift in SERIES:
        if key not in rows[0]["results"]:
            continue
        ratios = [row["results"][key]["ratio"] for row in rows]
        positions = [position + shift for position in range(len(rows))]
        # A logarithmic axis has no zero, so the bars start from gocryptfs.
        lengths = [ratio - 1 for ratio in ratios]
        bars = axes.barh(positions, lengths, height=0.38, left=1, color=colour, label=label)
        axes.bar_label(bars, [f"{ratio:.1f}x" for ratio in ratios], padding=3, fontsize=8)
    axes.set_yticks(range(len(rows)), [row["title"] for row in rows])
    axes.axvline(1, color="#444444", linewidth=1, linestyle="--", label="gocryptfs")
    axes.set_xscale("log")
    axes.margins(x=0.12, y=0.02)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.set_xlabel("speed as a multiple of gocryptfs (default cipher, CPU only)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
    figure.savefig(arguments.picture, dpi=100)


if __name__ == "__main__":
    main()
