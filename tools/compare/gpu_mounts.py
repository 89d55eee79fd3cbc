#!/usr/bin/env python3
"""Runs workloads through a mount with `--engine auto` and with `--engine cpu`, for gpu_table.py to compare.

Unlike peers.py it needs nothing but dynafs, and it fits its runs into the time that it is given.
"""

import argparse
import json
import os
import random
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filesystems import Dynafs, run
from sample_tree import write_tree
from workloads import Inputs, list_tree, read_streams, read_tree, remove_tree, unpack, write_streams

ENGINES = ["auto", "cpu"]
PAGE = 4096


@dataclass(frozen=True)
class Step:
    title: str
    unit: str
    folder: str
    work: Callable[[Path], float]
    bulk: bool = False  # A large transfer, which a GPU should make cheaper for the CPU.


def write_pages(folder: Path, count: int, sync_each: bool) -> float:
    with open(folder / "pages", "wb", buffering=0) as file:
        for _ in range(count):
            file.write(bytes(PAGE))
            if sync_each:
                os.fsync(file)
        os.fsync(file)
    return count


def touch_at_random(folder: Path, count: int, write: bool) -> float:
    """Reads or writes pages of the large file, none of them twice, and none from the kernel's cache."""
    with open(folder / "large0", "r+b", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        for page in random.Random(count).sample(range(os.fstat(file.fileno()).st_size // PAGE), count):
            if write:
                os.pwrite(file.fileno(), bytes(PAGE), page * PAGE)
            else:
                os.pread(file.fileno(), PAGE, page * PAGE)
        os.fsync(file)
    return count


def plan(mib: int, tree: Inputs) -> list[list[Step]]:
    """The steps of two mounts in a row. The first step of each pays for starting the GPU and trying it."""
    first = [
        Step("write, just mounted", "MiB/s", "first", lambda at: write_streams(at, 1, mib)),
        Step("write", "MiB/s", "one", lambda at: write_streams(at, 1, mib), bulk=True),
        Step("eight writers", "MiB/s", "eight", lambda at: write_streams(at, 8, mib // 4), bulk=True),
        Step("4 KiB writes in order", "/s", "small", lambda at: write_pages(at, 64 * mib, False)),
        Step("4 KiB append and fsync", "/s", "synced", lambda at: write_pages(at, 2 * mib, True)),
        Step("unpack a tree", "entries/s", "source", lambda at: unpack(at, tree)),
    ]
    second = [
        Step("read, just mounted", "MiB/s", "first", lambda at: read_streams(at, 1)),
        Step("read", "MiB/s", "one", lambda at: read_streams(at, 1), bulk=True),
        Step("eight readers", "MiB/s", "eight", lambda at: read_streams(at, 8), bulk=True),
        Step("random 4 KiB reads", "/s", "one", lambda at: touch_at_random(at, 8 * mib, False)),
        Step("random 4 KiB writes", "/s", "one", lambda at: touch_at_random(at, 8 * mib, True)),
        Step("ls -lR", "entries/s", "source", lambda at: list_tree(at, tree)),
        Step("read the tree", "entries/s", "source", lambda at: read_tree(at, tree)),
        Step("rm -r", "entries/s", "source", lambda at: remove_tree(at, tree)),
    ]
    return [first, second]


def status(filesystem: Dynafs) -> Any:  # noqa: ANN401
    return json.loads(run(filesystem.programs / "dynafs", "--status", "--json", filesystem.root))


def measure(filesystem: Dynafs, step: Step) -> dict[str, float]:
    folder = filesystem.root / step.folder
    folder.mkdir(exist_ok=True)
    before = status(filesystem)
    cpu, start = filesystem.cpu_seconds(), time.perf_counter()
    rate = step.work(folder) / (time.perf_counter() - start)
    cpu = filesystem.cpu_seconds() - cpu
    after = status(filesystem)
    # `auto` may find that the CPU is faster, which the table then shows. A broken GPU must get no figures.
    if str(after["no_gpu_reason"]).startswith(("the GPU failed", "the GPU cannot be used")):
        sys.exit(f"gpu_mounts.py: after '{step.title}', {after['no_gpu_reason']}")
    if filesystem.engine == "auto":
        print(f"after '{step.title}', the GPU: {after['gpu'] or after['no_gpu_reason']}", flush=True)
    sample = {"rate": rate, "cpu_seconds": cpu}
    for side in ("gpu", "cpu"):
        keys = (f"{side}_sealed_bytes", f"{side}_opened_bytes")
        sample[f"{side}_bytes"] = sum(after[key] - before[key] for key in keys)
    return sample


def run_once(filesystem: Dynafs, mounts: list[list[Step]]) -> dict[str, dict[str, float]]:
    samples: dict[str, dict[str, float]] = {}
    try:
        filesystem.start_afresh()
        for steps in mounts:
            if steps is not mounts[0]:
                filesystem.unmount()
                filesystem.mount()
            samples |= {step.title: measure(filesystem, step) for step in steps}
    finally:
        filesystem.destroy()
    return samples


def compare(arguments: argparse.Namespace, scratch: Path) -> None:
    """The report is written after each run, so that a run that is cut short loses only its own figures."""
    deadline = time.monotonic() + arguments.seconds
    archive = scratch / "tree.tar"
    mounts = plan(arguments.mib, Inputs(1, archive, write_tree(archive, 4 * arguments.mib)))
    filesystems = [Dynafs(each, scratch / each, arguments.programs.resolve(), [], each) for each in ENGINES]
    report: list[dict[str, Any]] = [
        {"title": step.title, "unit": step.unit, "bulk": step.bulk} | {engine: [] for engine in ENGINES}
        for steps in mounts
        for step in steps
    ]
    for number in range(arguments.runs):
        start = time.monotonic()
        for filesystem in filesystems[::-1] if number % 2 else filesystems:
            samples = run_once(filesystem, mounts)
            for row in report:
                row[filesystem.engine].append(samples[row["title"]])
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")
        took = time.monotonic() - start
        print(f"run {number + 1} took {took:.0f} s", flush=True)
        if time.monotonic() + 1.2 * took > deadline:
            break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="on tmpfs, with room for five of the large files")
    parser.add_argument("json", type=Path, help="the file to write the samples to")
    parser.add_argument("--programs", type=Path, default=Path("build/bin"), help="default: %(default)s")
    parser.add_argument("--mib", type=int, default=2048, help="a large file's size; all work scales with it")
    parser.add_argument("--runs", type=int, default=7, help="at most (default: %(default)s)")
    parser.add_argument("--seconds", type=int, default=600, help="begin no further run that would end later")
    arguments = parser.parse_args()
    if arguments.mib < 4:
        parser.error("--mib takes 4 or more")
    # A time limit arrives as SIGTERM, and the volume must still be unmounted.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("gpu_mounts.py: stopped"))
    with tempfile.TemporaryDirectory(dir=arguments.folder.resolve()) as scratch:
        compare(arguments, Path(scratch))


if __name__ == "__main__":
    main()
