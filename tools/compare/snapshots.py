#!/usr/bin/env python3
"""Measures snapshots: making one among many files, the room of thirty, and the cost of a thousand."""

import argparse
import os
import random
import statistics
import tempfile
from functools import partial
from pathlib import Path

from filesystems import Dynafs, run
from measuring import await_quiet, create, numbered_path, rate, timed
from workloads import dd, sync, write_streams

RUNS = 5
ROUNDS = 30


def snapshot(volume: Dynafs, name: str) -> None:
    run(volume.programs / "dynafs-snapshot", "create", volume.root, name)


def put(volume: Dynafs, number: int, length: int) -> int:
    path = volume.root / numbered_path(number)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.write_bytes(os.urandom(length))


def stored(volume: Dynafs, folder: str) -> int:
    return sum(path.stat().st_size for path in (volume.volume / folder).rglob("*") if path.is_file())


def making(volume: Dynafs, files: int) -> None:
    """Each follows one small change. The time includes starting the command."""
    volume.start_afresh()
    create(str(volume.root / numbered_path(number)) for number in range(files))
    sync(volume.root)
    await_quiet(volume)
    commits, snapshots = [], []
    for number in range(2 * RUNS):
        put(volume, number, 100)
        commits.append(timed(lambda: sync(volume.root)) * 1000)
        put(volume, number, 100)
        snapshots.append(timed(partial(snapshot, volume, str(number))) * 1000)
    print(
        f"{files:,} files: a snapshot takes {statistics.median(snapshots):.0f} ms, "
        f"at worst {max(snapshots):.0f}; a sync takes {statistics.median(commits):.0f} ms",
        flush=True,
    )


def room(volume: Dynafs, files: int, length: int) -> None:
    volume.start_afresh()
    dice = random.Random(files)
    written = sum(put(volume, number, length) for number in range(files))
    for number in range(ROUNDS):
        snapshot(volume, str(number))
        written += sum(put(volume, chosen, length) for chosen in dice.sample(range(files), files // 100))
    sync(volume.root)
    await_quiet(volume)
    data, meta = stored(volume, "data"), stored(volume, "meta")
    print(
        f"{ROUNDS} snapshots of {files:,} files of {length // 1024} KiB: "
        f"{(data + meta) / written:.3f} times the {written / 2**20:.0f} MiB written, "
        f"of which metadata is {meta / written:.3f}",
        flush=True,
    )


def speeds(volume: Dynafs, mib: int, files: int) -> dict[str, float]:
    scratch = volume.root / "scratch"

    def create_files() -> float:
        create(f"{scratch}/file-{number}" for number in range(files))
        sync(volume.root)
        return files

    def append_and_sync() -> float:
        run(*dd("if=/dev/zero", f"of={scratch}/journal", "bs=4k", f"count={files // 10}", "oflag=sync"))
        return files // 10

    steps = {
        "MiB/s written": lambda: write_streams(scratch, 1, mib),
        "files made/s": create_files,
        "syncs/s": append_and_sync,
    }
    samples: dict[str, list[float]] = {name: [] for name in [*steps, "ms to mount", "MiB in the daemon"]}
    for _ in range(RUNS):
        volume.unmount()
        samples["ms to mount"].append(timed(volume.mount) * 1000)
        scratch.mkdir()
        for name, step in steps.items():
            samples[name].append(rate(step))
        samples["MiB in the daemon"].append(volume.peak_mib())
        run("rm", "-r", scratch)
    return {name: statistics.median(values) for name, values in samples.items()}


def many(volume: Dynafs, count: int, mib: int, files: int) -> None:
    """The same changes are made twice: without a snapshot after each, and with one."""
    for pinning in (False, True):
        volume.start_afresh()
        for number in range(files):
            put(volume, number, 4096)
        dice = random.Random(count)
        for number in range(count):
            put(volume, dice.randrange(files), 4096)
            if pinning:
                snapshot(volume, str(number))
            else:
                sync(volume.root)
        figures = ", ".join(f"{value:,.0f} {name}" for name, value in speeds(volume, mib, files).items())
        print(
            f"{count * pinning:,} snapshots: {figures}, {stored(volume, 'meta') / 2**20:.0f} MiB in meta/",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with 5 GiB free; a scratch folder is made in it")
    parser.add_argument("--programs", type=Path, default=Path("build/bin"), help="default: %(default)s")
    parts = ["making", "room", "many"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--divide", type=int, default=1, help="make every count and size so much smaller, for a trial"
    )
    arguments = parser.parse_args()
    part = arguments.divide
    with tempfile.TemporaryDirectory(dir=arguments.folder.resolve()) as name:
        volume = Dynafs("dynafs", Path(name), arguments.programs.resolve(), [], "auto")
        try:
            if "making" in arguments.only:
                making(volume, 1_000_000 // part)
            for files, length in ((2000, 2**19), (16_000, 2**16)) if "room" in arguments.only else ():
                room(volume, max(100, files // part), length)
            if "many" in arguments.only:
                many(volume, 1000 // part, max(1, 512 // part), 20_000 // part)
        finally:
            volume.destroy()


if __name__ == "__main__":
    main()
