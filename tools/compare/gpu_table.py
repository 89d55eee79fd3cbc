#!/usr/bin/env python3
"""Prints a GPU's figures beside their targets. A report that is absent or empty shows as not measured."""

import argparse
import json
from pathlib import Path
from statistics import median
from typing import Any

Record = dict[str, Any]

LEAST_RATIO = 0.95  # Of `auto` to `--engine cpu`, on every workload.


def load(path: Path) -> Any:  # noqa: ANN401
    text = path.read_text() if path.exists() else ""
    return json.loads(text) if text else None


def verdict(met: bool | None) -> str:
    return "" if met is None else "met" if met else "missed"


def cell(value: float | None) -> str:
    return f"{'-':>9}" if value is None else f"{value:9.2f}"


def print_speed(report: Record) -> None:
    """dynafs-bench holds these targets, and has judged them."""
    gpu = report["gpu"] or f"none: {report['why_no_gpu']}"
    print(f"GPU: {gpu}. CPU: {report['cpu']}. Chunks of {report['chunk_bytes']} bytes.\n")
    print(f"{'In memory':48}{'seal':>9}{'open':>9}{'at least':>9}")
    for row in report["results"]:
        if row["kind"] == "ceiling":
            print(f"{row['name'] + ', GB/s':48}{cell(row['seal']['gb_per_s'])}")
    for row in report["targets"]:
        if row["target"].startswith(("resident", "host to host")):
            cells = "".join(cell(row[key]) for key in ("seal", "open", "at_least"))
            print(f"{row['target']:48}{cells}  {verdict(row['met'])}".rstrip())


def middle(samples: list[Record], key: str) -> float:
    return float(median(sample[key] for sample in samples))


def gpu_share(samples: list[Record]) -> float:
    gpu, cpu = (sum(sample[key] for sample in samples) for key in ("gpu_bytes", "cpu_bytes"))
    return float(gpu / (gpu + cpu)) if gpu else 0


def print_mounts(rows: list[Record]) -> None:
    print(f"Through a mount, medians of {len(rows[0]['auto'])}. The ratio's target is {LEAST_RATIO}.")
    print(f"{'':34}{'auto':>9}{'cpu':>9}{'ratio':>9}{'on GPU':>8}")
    for row in rows:
        auto, cpu = middle(row["auto"], "rate"), middle(row["cpu"], "rate")
        print(
            f"{row['title']:24}{row['unit']:10}{auto:9,.0f}{cpu:9,.0f}{cell(auto / cpu)}"
            f"{gpu_share(row['auto']):8.0%}  {verdict(auto / cpu >= LEAST_RATIO)}"
        )
    print("\nThe daemon's CPU time in seconds. The target is less with auto, and because of the GPU.")
    print(f"{'':34}{'auto':>9}{'cpu':>9}")
    for row in filter(lambda row: row["bulk"], rows):
        auto, cpu = middle(row["auto"], "cpu_seconds"), middle(row["cpu"], "cpu_seconds")
        print(
            f"{row['title']:34}{cell(auto)}{cell(cpu)}  {verdict(auto < cpu and gpu_share(row['auto']) > 0)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speed", type=Path, help="the JSON of dynafs-bench speed")
    parser.add_argument("mounts", type=Path, help="the JSON of gpu_mounts.py")
    arguments = parser.parse_args()
    speed, mounts = load(arguments.speed), load(arguments.mounts)
    if speed:
        print_speed(speed)
    else:
        print("In memory: not measured")
    print()
    if mounts:
        print_mounts(mounts)
    else:
        print("Through a mount: not measured")


if __name__ == "__main__":
    main()
