#!/usr/bin/env python3
"""Times dynafs-copy beside cp -r and a sync, and with nothing to send."""

import argparse
import os
import shutil
import statistics
import tempfile
from pathlib import Path

from filesystems import Dynafs, run
from measuring import timed
from workloads import write_streams


def compare(volume: Dynafs, dest: Path, runs: int, warm: bool) -> None:
    """The two take turns, so that a disk whose speed drifts favours neither. The ballast, which only cp
    would copy, is left out."""
    copy: list[str | Path] = [volume.programs / "dynafs-copy", volume.root, dest]
    needed = [path for path in volume.volume.iterdir() if path.name != "ballast"]

    def plain() -> None:
        run("cp", "-r", "--reflink=never", *needed, dest)
        run("sync", "--file-system", dest)

    ratios, rates, idle = [], [], []
    for _ in range(runs):
        seconds = []
        for work in (plain, lambda: run(*copy)):
            shutil.rmtree(dest, ignore_errors=True)
            dest.mkdir()
            volume.remount(warm)
            os.sync()
            seconds.append(timed(work))
        stored = sum(path.stat().st_size for path in dest.rglob("*") if path.is_file())
        ratios.append(seconds[0] / seconds[1])
        rates.append(stored / 2**20 / seconds[1])
        idle.append(timed(lambda: run(*copy)))
    print(
        f"{'cached' if warm else 'from the disk'}: {statistics.median(rates):.0f} MiB/s, "
        f"{statistics.median(ratios):.2f}x cp -r and a sync ({min(ratios):.2f} to {max(ratios):.2f}); "
        f"with nothing changed {statistics.median(idle):.3f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with room for the file twice; gets a scratch folder")
    parser.add_argument("--programs", type=Path, default=Path("build/bin"), help="default: %(default)s")
    parser.add_argument("--mib", type=int, default=4096, help="the file's size; default: %(default)s")
    parser.add_argument("--runs", type=int, default=5, help="default: %(default)s")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder.resolve()) as name:
        volume = Dynafs("dynafs", Path(name), arguments.programs.resolve(), [], "auto")
        try:
            volume.start_afresh()
            write_streams(volume.root, 1, arguments.mib)
            volume.remount()
            for warm in (True, False):
                compare(volume, Path(name) / "copy", arguments.runs, warm)
        finally:
            volume.destroy()


if __name__ == "__main__":
    main()
