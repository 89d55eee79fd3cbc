#!/usr/bin/env python3
"""Runs ten workloads on gocryptfs and on dynafs in turn, and prints medians and ratios.

It needs fio, gocryptfs and Debian's linux-source-6.1.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from filesystems import Dynafs, Filesystem, Gocryptfs, run
from workloads import PARALLEL, TEN, Tree, Workload

SUBTREES = ["arch", "include", "fs", "Documentation"]

# For each workload and filesystem: the rate and the daemon's CPU seconds, run by run.
Samples = dict[tuple[str, str], list[tuple[float, float]]]


def parse_arguments() -> argparse.Namespace:
    names = [workload.name for workload in TEN + PARALLEL]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="on the disk to measure; a scratch folder is made in it")
    parser.add_argument("--programs", type=Path, default=Path("build/bin"), help="default: %(default)s")
    parser.add_argument("--gocryptfs", default="gocryptfs", help="default: the one on PATH")
    parser.add_argument("--source", type=Path, default=Path("/usr/src/linux-source-6.1.tar.xz"))
    parser.add_argument("--cache", type=Path, help="keep the archive of the tree in this file")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=names, default=names[: len(TEN)], metavar="WORKLOAD")
    parser.add_argument("--ciphers", nargs="+", default=["meaa"])
    parser.add_argument("--chunk-sizes", nargs="+", default=[""])
    parser.add_argument("--engines", nargs="+", default=["auto"])
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    parser.epilog = f"Workloads: {' '.join(names)}."
    return parser.parse_args()


def make_tree(source: Path, archive: Path) -> Tree:
    """Four folders of the Linux source, less their symlinks."""
    if not archive.exists():
        with tempfile.TemporaryDirectory() as scratch:
            patterns = [f"*/{name}" for name in SUBTREES]
            wildcards = ["--wildcards", "--no-wildcards-match-slash"]
            run("tar", "-C", scratch, "-xf", source, "--strip-components=1", *wildcards, *patterns)
            run("find", scratch, "-type", "l", "-delete")
            run("tar", "-C", scratch, "-cf", archive, *SUBTREES)
    return Tree(archive, len(run("tar", "-tf", archive).splitlines()))


def contenders(arguments: argparse.Namespace, scratch: Path) -> list[Filesystem]:
    found: list[Filesystem] = [Gocryptfs(scratch / "0", arguments.gocryptfs)]
    for cipher in arguments.ciphers:
        for size in arguments.chunk_sizes:
            for engine in arguments.engines:
                label = " ".join(word for word in (cipher, size, engine) if word not in ("", "auto"))
                mkfs = ["--cipher", cipher, *(["--chunk-size", size] if size else [])]
                found.append(
                    Dynafs(label, scratch / str(len(found)), arguments.programs.resolve(), mkfs, engine)
                )
    return found


def measure(filesystem: Filesystem, workload: Workload, tree: Tree) -> tuple[float, float]:
    if workload.needs:
        filesystem.remount()
    else:
        filesystem.start_afresh()
    cpu, start = filesystem.cpu_seconds(), time.perf_counter()
    units = workload.work(filesystem.root, tree)
    result = units / (time.perf_counter() - start), filesystem.cpu_seconds() - cpu
    filesystem.unmount()  # Or an idle dynafs would clean while the next contender is timed.
    return result


def sample(filesystems: list[Filesystem], workloads: list[Workload], tree: Tree, runs: int) -> Samples:
    """Each workload runs on all of them before the next, and another goes first each time."""
    samples: Samples = defaultdict(list)
    for index in range(runs):
        first = index % len(filesystems)
        for workload in workloads:
            print(f"run {index + 1} of {runs}: {workload.title}", file=sys.stderr)
            for filesystem in filesystems[first:] + filesystems[:first]:
                samples[workload.name, filesystem.label].append(measure(filesystem, workload, tree))
    return samples


def summarise(samples: Samples, workload: Workload, labels: list[str]) -> dict[str, dict[str, float]]:
    rates = {label: [rate for rate, _ in samples[workload.name, label]] for label in labels}
    return {
        label: {
            "median": statistics.median(rates[label]),
            "lowest": min(rates[label]),
            "highest": max(rates[label]),
            "ratio": statistics.median(rates[label]) / statistics.median(rates[labels[0]]),
            "cpu_seconds": statistics.median(cpu for _, cpu in samples[workload.name, label]),
        }
        for label in labels
    }


def main() -> None:
    arguments = parse_arguments()
    needed = {workload.needs for workload in TEN + PARALLEL if workload.name in arguments.only}
    workloads = [workload for workload in TEN + PARALLEL if workload.name in {*arguments.only, *needed}]
    with tempfile.TemporaryDirectory(dir=arguments.folder.resolve()) as name:
        tree = make_tree(arguments.source, arguments.cache or Path(name, "tree.tar"))
        filesystems = contenders(arguments, Path(name))
        try:
            samples = sample(filesystems, workloads, tree, arguments.runs)
        finally:
            for filesystem in filesystems:
                filesystem.destroy()

    labels = [filesystem.label for filesystem in filesystems]
    print(f"Medians of {arguments.runs} on {os.cpu_count()} cores: rate, ratio, and the daemon's CPU time.")
    print(" " * 36 + "".join(f"{label:>26}" for label in labels))
    report = []
    for workload in workloads:
        results = summarise(samples, workload, labels)
        cells = [
            f"{r['median']:12,.0f} {r['ratio']:5.2f}x {r['cpu_seconds']:5.1f}s" for r in results.values()
        ]
        print(f"{workload.title:26}{workload.unit:10}{''.join(cells)}")
        report.append({"title": workload.title, "unit": workload.unit, "results": results})
    if arguments.json:
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
