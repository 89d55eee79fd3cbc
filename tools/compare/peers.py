#!/usr/bin/env python3
"""Runs workloads on gocryptfs, fscrypt and dynafs in turn, and prints medians and ratios to the first.

It needs fio, gocryptfs and Debian's linux-source-6.1. fscrypt needs root, and is skipped where it cannot run.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

from filesystems import Dynafs, Filesystem, Fscrypt, Fuse, Gocryptfs, run
from workloads import PARALLEL, USUAL, Inputs, Workload

SUBTREES = ["arch", "include", "fs", "Documentation"]
PEERS = ["gocryptfs", "fscrypt"]

# For each workload and filesystem: the rate and the daemon's CPU seconds, if it has a daemon, run by run.
Samples = dict[tuple[str, str], list[tuple[float, float | None]]]


def parse_arguments() -> argparse.Namespace:
    names = [workload.name for workload in USUAL + PARALLEL]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="on the disk to measure; a scratch folder is made in it")
    parser.add_argument("--tmpfs", type=Path, default=Path("/dev/shm"), help="default: %(default)s")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: both")
    parser.add_argument("--programs", type=Path, default=Path("build/bin"), help="default: %(default)s")
    parser.add_argument("--other-programs", type=Path, help="another build of dynafs, to run as 'other'")
    parser.add_argument("--gocryptfs", default="gocryptfs", help="default: the one on PATH")
    parser.add_argument("--source", type=Path, default=Path("/usr/src/linux-source-6.1.tar.xz"))
    parser.add_argument("--cache", type=Path, help="keep the archive of the tree in this file")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="do an Nth of all but the tree")
    parser.add_argument("--only", nargs="+", choices=names, default=names[: len(USUAL)], metavar="WORKLOAD")
    parser.add_argument("--ciphers", nargs="+", default=["meaa"])
    parser.add_argument("--chunk-sizes", nargs="+", default=[""])
    parser.add_argument("--engines", nargs="+", default=["auto"])
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    parser.epilog = f"Workloads: {' '.join(names)}."
    return parser.parse_args()


def make_archive(source: Path, archive: Path) -> int:
    """Packs four folders of the Linux source, less their symlinks, and returns the number of entries."""
    if not archive.exists():
        with tempfile.TemporaryDirectory() as scratch:
            patterns = [f"*/{name}" for name in SUBTREES]
            wildcards = ["--wildcards", "--no-wildcards-match-slash"]
            run("tar", "-C", scratch, "-xf", source, "--strip-components=1", *wildcards, *patterns)
            run("find", scratch, "-type", "l", "-delete")
            run("tar", "-C", scratch, "-cf", archive, *SUBTREES)
    return len(run("tar", "-tf", archive).splitlines())


def contenders(arguments: argparse.Namespace, peers: list[str], scratch: Path) -> list[Filesystem]:
    found: list[Filesystem] = [
        Gocryptfs(scratch / peer, arguments.gocryptfs) if peer == "gocryptfs" else Fscrypt(scratch / peer)
        for peer in peers
    ]
    builds = [("other", arguments.other_programs)] if arguments.other_programs else []
    builds.append(("", arguments.programs))
    for (build, programs), cipher, size, engine in product(
        builds, arguments.ciphers, arguments.chunk_sizes, arguments.engines
    ):
        label = " ".join(word for word in (build, cipher, size, engine) if word not in ("", "auto"))
        mkfs = ["--cipher", cipher, *(["--chunk-size", size] if size else [])]
        found.append(Dynafs(label, scratch / str(len(found)), programs.resolve(), mkfs, engine))
    return found


def measure(filesystem: Filesystem, workload: Workload, inputs: Inputs) -> tuple[float, float | None]:
    if workload.needs:
        filesystem.remount()
    else:
        filesystem.start_afresh()
    if workload.again:
        workload.work(filesystem.root, inputs)
    cpu_before = filesystem.cpu_seconds() if isinstance(filesystem, Fuse) else 0
    start = time.perf_counter()
    rate = workload.work(filesystem.root, inputs) / (time.perf_counter() - start)
    cpu = filesystem.cpu_seconds() - cpu_before if isinstance(filesystem, Fuse) else None
    filesystem.unmount()  # Or an idle dynafs would clean while the next contender is timed.
    return rate, cpu


def sample(filesystems: list[Filesystem], workloads: list[Workload], inputs: Inputs, runs: int) -> Samples:
    """Each workload runs on all of them before the next, and another goes first each time."""
    samples: Samples = defaultdict(list)
    try:
        for index in range(runs):
            first = index % len(filesystems)
            for workload in workloads:
                print(f"run {index + 1} of {runs}: {workload.title}", file=sys.stderr)
                for filesystem in filesystems[first:] + filesystems[:first]:
                    samples[workload.name, filesystem.label].append(measure(filesystem, workload, inputs))
    finally:
        for filesystem in filesystems:
            filesystem.destroy()
    return samples


def summarise(samples: Samples, workload: Workload) -> dict[str, dict[str, float]]:
    """The figures of each filesystem, in the order of the first run."""
    taken = {label: runs for (name, label), runs in samples.items() if name == workload.name}
    baseline = statistics.median(rate for rate, _ in next(iter(taken.values())))
    results = {}
    for label, runs in taken.items():
        rates = [rate for rate, _ in runs]
        median = statistics.median(rates)
        results[label] = {
            "median": median,
            "lowest": min(rates),
            "highest": max(rates),
            "ratio": median / baseline,
        }
        if seconds := [cpu for _, cpu in runs if cpu is not None]:
            results[label]["cpu_seconds"] = statistics.median(seconds)
    return results


def print_table(samples: Samples, workloads: list[Workload], runs: int) -> None:
    print(f"Medians of {runs} on {os.cpu_count()} cores: rate, ratio, and the daemon's CPU time.")
    print(" " * 38 + "".join(f"{label:>27}" for label in summarise(samples, workloads[0])))
    for workload in workloads:
        line = f"{workload.title:28}{workload.unit:10}"
        for figures in summarise(samples, workload).values():
            cpu = f"{figures['cpu_seconds']:.1f}s" if "cpu_seconds" in figures else "-"
            line += f"{figures['median']:12,.0f} {figures['ratio']:6.2f}x {cpu:>6}"
        print(line)


def main() -> None:
    arguments = parse_arguments()
    needed = {workload.needs for workload in USUAL + PARALLEL if workload.name in arguments.only}
    workloads = [workload for workload in USUAL + PARALLEL if workload.name in {*arguments.only, *needed}]
    peers = list(dict.fromkeys(arguments.peers))
    samples: Samples = {}
    with tempfile.TemporaryDirectory(dir=arguments.folder.resolve()) as name:
        archive = arguments.cache or Path(name, "tree.tar")
        unpacks = any(workload.name == "unpack" for workload in workloads)
        inputs = Inputs(arguments.shrink, archive, make_archive(arguments.source, archive) if unpacks else 0)
        if "fscrypt" in peers and (why := Fscrypt(Path(name, "trial")).why_unavailable()):
            print(f"SKIPPED fscrypt: {why}.", flush=True)
            peers.remove("fscrypt")
        for folder, on_tmpfs in (arguments.tmpfs, True), (arguments.folder, False):
            if there := [workload for workload in workloads if workload.on_tmpfs == on_tmpfs]:
                with tempfile.TemporaryDirectory(dir=folder.resolve()) as scratch:
                    samples |= sample(
                        contenders(arguments, peers, Path(scratch)), there, inputs, arguments.runs
                    )

    print_table(samples, workloads, arguments.runs)
    if arguments.json:
        report = [
            {"title": workload.title, "unit": workload.unit, "results": summarise(samples, workload)}
            for workload in workloads
        ]
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
