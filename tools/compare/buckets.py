#!/usr/bin/env python3
"""Measures dynafs in a bucket of MinIO, beside rclone's mount of a crypt remote, both directly and through a
proxy that adds a delay. A write is timed until all is uploaded, and a cold read has an empty cache.

It needs 'scripts/s3-server install' and Debian's linux-source-6.1. rclone makes a request or two for each
file, so it gets only a sample of the tree, and the two are compared by files a second.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import bucket_parts
from bucket_parts import Bench, Figures
from bucket_store import Store
from peers import make_archive

CONTENDERS = ["rclone", "dynafs"]

# For each part, figure's title and route: each contender's values, run by run.
Samples = dict[tuple[str, str, str], dict[str, list[float]]]


@dataclass(frozen=True)
class Part:
    measure: Callable[[Bench, str], Figures]
    compared: bool = False  # rclone runs it too, and it is repeated.
    delayed: bool = True  # It runs through the proxy too.


PARTS = {
    "large": Part(bucket_parts.large, compared=True),
    "tree": Part(bucket_parts.tree, compared=True),
    "fsync": Part(bucket_parts.fsync),
    "idle": Part(bucket_parts.idle, delayed=False),
    "overflow": Part(bucket_parts.overflow),
    "crowd": Part(bucket_parts.crowd),
    "followers": Part(bucket_parts.followers),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with 10 GiB free; a scratch folder is made in it")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--programs", type=Path, default=Path("build/bin"), help="default: %(default)s")
    parser.add_argument("--source", type=Path, default=Path("/usr/src/linux-source-6.1.tar.xz"))
    parser.add_argument("--cache", type=Path, help="keep the archive of the tree in this file")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the volume of 'crowd' in this folder")
    parser.add_argument("--rclone-options", default="", help="such as --rclone-options='--transfers 32'")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    for option, default, meaning in (
        ("--runs", 3, "runs of 'large' and 'tree'"),
        ("--delay-ms", 20, "what the proxy adds to a round trip"),
        ("--large-mib", 512, "the size of the large file"),
        ("--tree-share", 1, "dynafs gets one in N of the tree's folders"),
        ("--rclone-share", 60, "rclone gets one in N of them"),
        ("--fsyncs", 100, "appends, each with an fsync"),
        ("--idle-seconds", 20, "how long the idle mount is watched"),
        ("--cache-mib", 128, "the cache that 'overflow' writes ten times"),
        ("--files", 1_000_000, "files in the volume of 'crowd'"),
        ("--followers", 8, "mounts that follow the writer"),
        ("--changes", 4, "changes that they must see"),
    ):
        parser.add_argument(option, type=int, default=default, metavar="N", help=f"{meaning} ({default})")
    parser.epilog = f"Parts: {' '.join(PARTS)}."
    return parser.parse_args()


def sample(samples: Samples, bench: Bench, name: str) -> None:
    """Another contender goes first in each run."""
    part = PARTS[name]
    labels = [label for label in bench.arguments.contenders if part.compared or label == "dynafs"]
    for index in range(bench.arguments.runs if part.compared else 1):
        for route in bench.store.each_route():
            for label in labels[:: -1 if index % 2 else 1] if part.delayed or route == "direct" else ():
                print(f"{name}, run {index + 1}, {route}: {label}", file=sys.stderr)
                for title, value in part.measure(bench, label).items():
                    samples[name, title, route].setdefault(label, []).append(value)


def summarise(title: str, runs: dict[str, list[float]]) -> dict[str, dict[str, float]]:
    results = {
        label: {"median": statistics.median(values), "lowest": min(values), "highest": max(values)}
        for label, values in runs.items()
    }
    if title.endswith("/s") and len(results) == len(CONTENDERS):
        results["dynafs"]["ratio"] = results["dynafs"]["median"] / results["rclone"]["median"]
    return results


def print_table(samples: Samples) -> None:
    print(f"Medians on {os.cpu_count()} cores, which MinIO and the proxy share.")
    print(f"{'':62}{''.join(f'{label:>10}' for label in CONTENDERS)}{'ratio':>9}")
    for (_, title, route), runs in samples.items():
        results = summarise(title, runs)
        line = f"{title:54}{route:8}"
        for label in CONTENDERS:
            value = results.get(label, {}).get("median")
            line += (
                f"{'-':>10}"
                if value is None
                else f"{value:10,.{0 if value >= 100 or value % 1 == 0 else 2}f}"
            )
        ratio = results.get("dynafs", {}).get("ratio")
        print(line + (f"{ratio:8.2f}x" if ratio else ""))


def main() -> None:
    arguments = parse_arguments()
    samples: Samples = defaultdict(dict)
    try:
        with (
            tempfile.TemporaryDirectory(dir=arguments.folder.resolve()) as scratch,
            Store(Path(scratch, "store"), arguments.delay_ms) as store,
        ):
            if "tree" in arguments.only:
                arguments.cache = arguments.cache or Path(scratch, "tree.tar")
                make_archive(arguments.source, arguments.cache)
            for name in dict.fromkeys(arguments.only):
                sample(samples, Bench(arguments, Path(scratch), store), name)
    finally:  # A part that fails does not lose the figures of those before it.
        print_table(samples)
        if arguments.json:
            report = [
                {"part": name, "title": title, "route": route, "results": summarise(title, runs)}
                for (name, title, route), runs in samples.items()
            ]
            arguments.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
