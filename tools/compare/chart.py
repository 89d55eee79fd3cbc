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

    figure, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
    ratios = [row["results"]["meaa"]["ratio"] for row in rows]
    bars = axes.barh([row["title"] for row in rows], ratios, color="#3572a5")
    axes.bar_label(bars, fmt="%.1fx", padding=3, bbox={"facecolor": "white", "linewidth": 0, "pad": 1})
    axes.axvline(1, color="#444444", linewidth=1, linestyle="--", label="gocryptfs")
    axes.set_xlim(0, max(ratios) * 1.1)
    axes.set_xlabel("speed as a multiple of gocryptfs (default cipher, CPU only)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(arguments.picture, dpi=100)


if __name__ == "__main__":
    main()
