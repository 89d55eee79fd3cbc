#!/usr/bin/env python3
"""Draws the ratios in the JSON of peers.py as a bar chart."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    rows = json.loads(arguments.results.read_text())
    rows.sort(key=lambda row: row["results"]["meaa"]["ratio"])

    figure, axes = plt.subplots(figsize=(7, 4.2), layout="constrained")
    ratios = [row["results"]["meaa"]["ratio"] for row in rows]
    # The ratios span two powers of ten. A logarithmic axis has no zero, so the bars start from gocryptfs.
    lengths = [ratio - 1 for ratio in ratios]
    bars = axes.barh([row["title"] for row in rows], lengths, left=1, color="#3572a5", label="dynafs")
    axes.bar_label(bars, [f"{ratio:.1f}x" for ratio in ratios], padding=3)
    axes.axvline(1, color="#444444", linewidth=1, linestyle="--", label="gocryptfs")
    fscrypt = [row["results"]["fscrypt"]["ratio"] for row in rows if "fscrypt" in row["results"]]
    if fscrypt:
        lower_edges = [position - 0.35 for position in range(len(rows))]  # Clear of the bars' labels.
        axes.plot(fscrypt, lower_edges, "^", color="#d9822b", markersize=5, label="fscrypt")
    axes.set_xscale("log")
    axes.set_xlim(min(1, *ratios, *fscrypt) / 2, max(1, *ratios, *fscrypt) * 1.6)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.set_xlabel("speed as a multiple of gocryptfs (default cipher, CPU only)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
    figure.savefig(arguments.picture, dpi=100)


if __name__ == "__main__":
    main()
