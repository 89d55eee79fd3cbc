#!/usr/bin/env python3
"""Measures how dynafs scales: with many files, with one large file, and after random overwrites."""

import argparse
import os
import random
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from filesystems import Dynafs
from measuring import await_quiet, create, numbered_path, rate, timed
from workloads import dd, fio, read_streams, sync, write_streams

PROBES = 20_000
RUNS = 3


def check(volume: Dynafs) -> str:
    start = time.perf_counter()
    command: list[str | Path] = [
        volume.programs / "dynafs-fsck",
        "--passfile",
        volume.passfile,
        volume.volume,
    ]
    # time(1) starts it afresh: a child forked from this script would report the script's size as its own.
    peak = subprocess.run(["time", "-f", "%M", *command], check=True, capture_output=True, text=True).stderr
    return f"fsck {time.perf_counter() - start:.1f} s in {int(peak) // 1024} MiB"


def restart(volume: Dynafs) -> str:
    """Times a mount after a kill in the middle of changes, and a clean one."""
    daemon = volume.pid()
    writer = dd("if=/dev/zero", f"of={volume.root}/journal", "bs=4k", "oflag=sync")
    with subprocess.Popen(writer, stderr=subprocess.DEVNULL):
        time.sleep(1)
        os.kill(daemon, signal.SIGKILL)
    subprocess.run(["fusermount3", "-uz", volume.root], check=True)
    crashed = timed(volume.mount)
    volume.unmount()
    checked = check(volume)
    return f"mount {timed(volume.mount):.2f} s, after a kill {crashed:.2f} s; {checked}"


def probe(volume: Dynafs, path_of: Callable[[int], str], count: int) -> str:
    """Median costs in microseconds, for names spread over all the files. The kernel has cached only the
    folders, so that each stat is one lookup."""
    chosen = [path_of(number) for number in random.Random(count).sample(range(count), PROBES)]
    fresh = [f"{path}-new" for path in chosen]
    folders = {os.path.dirname(path) for path in chosen}
    steps: dict[str, tuple[Callable[[], object], int]] = {
        "stat": (lambda: [os.stat(path) for path in chosen], PROBES),
        "create": (lambda: create(fresh), PROBES),
        "unlink": (lambda: list(map(os.unlink, fresh)), PROBES),
        "list": (lambda: sum(len(names) for _, _, names in os.walk(volume.root)), count),
    }
    costs: dict[str, list[float]] = {name: [] for name in steps}
    peak = volume.peak_mib()
    for _ in range(RUNS):
        for name, (step, operations) in steps.items():
            volume.remount()
            for folder in folders if name != "list" else ():
                os.stat(folder)
            costs[name].append((timed(step) + timed(lambda: sync(volume.root))) / operations * 1e6)
            peak = max(peak, volume.peak_mib())
    medians = [f"{name} {statistics.median(samples):.1f} us" for name, samples in costs.items()]
    return f"{', '.join(medians)}; daemon {peak:.0f} MiB"


def many_files(volume: Dynafs, title: str, path_of: Callable[[int], str]) -> None:
    volume.start_afresh()
    made = 0
    for count in (100_000, 1_000_000):
        create(map(path_of, range(made, count)))
        made = count
        print(f"{count:,} files {title}: {probe(volume, path_of, count)}\n    {restart(volume)}", flush=True)


def read_rate(volume: Dynafs, warm: bool) -> float:
    volume.remount(warm)
    return rate(lambda: read_streams(volume.root, 1))


def large_file(volume: Dynafs, gib: int) -> None:
    """Reads are from the disk, since the larger file does not fit the backing store's cache."""
    volume.start_afresh()
    written = rate(lambda: write_streams(volume.root, 1, gib * 1024))
    peak = volume.peak_mib()
    read = read_rate(volume, warm=False)
    figures = (
        f"write {written:.0f} MiB/s, read {read:.0f} MiB/s; daemon {max(peak, volume.peak_mib()):.0f} MiB"
    )
    print(f"{gib} GiB: {figures}\n    {restart(volume)}", flush=True)


def overwrites(volume: Dynafs) -> None:
    def report(when: str) -> None:
        stored = sum(path.stat().st_size for path in volume.volume.rglob("*") if path.is_file()) / 2**20
        cached, cold = (
            statistics.median(read_rate(volume, warm) for _ in range(RUNS)) for warm in (True, False)
        )
        rates = f"{cached:.0f} MiB/s cached, {cold:.0f} from the disk"
        print(f"1 GiB {when}: {stored:.0f} MiB stored, read {rates}", flush=True)

    volume.start_afresh()
    write_streams(volume.root, 1)
    report("as written")
    writes = fio(volume.root, "write", "--io_size=512M", "--norandommap", "--end_fsync=1")
    await_quiet(volume)
    report(f"after {writes:,.0f} random writes and the cleaner")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with 25 GiB free; a scratch folder is made in it")
    parser.add_argument("--programs", type=Path, default=Path("build/bin"), help="default: %(default)s")
    parts = ["tree", "folder", "large", "overwrites"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder.resolve()) as name:
        volume = Dynafs("dynafs", Path(name), arguments.programs.resolve(), [], "auto")
        try:
            if "tree" in arguments.only:
                many_files(volume, "in a tree", lambda number: f"{volume.root}/{numbered_path(number)}")
            if "folder" in arguments.only:
                many_files(volume, "in one folder", lambda number: f"{volume.root}/file-{number}")
            for gib in (2, 20) if "large" in arguments.only else ():
                large_file(volume, gib)
            if "overwrites" in arguments.only:
                overwrites(volume)
        finally:
            volume.destroy()


if __name__ == "__main__":
    main()
