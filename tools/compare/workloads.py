"""The workloads. Each does its work in a mounted folder and returns how many units that was."""

import json
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filesystems import run

LARGE_MIB = 1024
SMALL_MIB = 256
APPENDS = 3000
STREAMS = 8
FIO_MS = 3000


@dataclass(frozen=True)
class Inputs:
    """What the workloads are given."""

    shrink: int  # Divides every size, count and duration but the tree's.
    archive: Path  # Of a source tree, uncompressed.
    entries: int  # In the archive.

    def part(self, whole: int) -> int:
        return max(1, whole // self.shrink)


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    unit: str
    work: Callable[[Path, Inputs], float]
    needs: str | None = None  # The workload whose files it uses, after a remount.
    on_tmpfs: bool = False  # Its volume is in memory, so that no disk sets the pace.
    again: bool = False  # It runs twice, and the second run is timed.


def sync(path: Path) -> None:
    """sync(2) never reaches a FUSE daemon, so the folder is fsynced too: dynafs commits on that."""
    run("sync", "--file-system", path)
    run("sync", path)
    os.sync()


def dd(*operands: str) -> list[str]:
    return ["dd", "status=none", *operands]


def in_parallel(commands: list[list[str]]) -> None:
    for process in [subprocess.Popen(command) for command in commands]:
        if process.wait():
            raise subprocess.CalledProcessError(process.returncode, process.args)


def write_streams(root: Path, count: int, mib: int = LARGE_MIB) -> float:
    operands = ["if=/dev/zero", "bs=1M", f"count={mib}", "conv=fsync"]
    in_parallel([dd(f"of={root}/large{i}", *operands) for i in range(count)])
    return count * mib


def read_streams(root: Path, count: int) -> float:
    in_parallel([dd(f"if={root}/large{i}", "of=/dev/null", "bs=1M") for i in range(count)])
    return count * (root / "large0").stat().st_size / 2**20


def write_large(root: Path, inputs: Inputs) -> float:
    return write_streams(root, 1, inputs.part(LARGE_MIB))


def read_large(root: Path, _: Inputs) -> float:
    return read_streams(root, 1)


def write_many(root: Path, inputs: Inputs) -> float:
    return write_streams(root, STREAMS, inputs.part(LARGE_MIB))


def read_many(root: Path, _: Inputs) -> float:
    return read_streams(root, STREAMS)


def write_small(root: Path, inputs: Inputs) -> float:
    mib = inputs.part(SMALL_MIB)
    run(*dd("if=/dev/zero", f"of={root}/small", "bs=4k", f"count={mib * 256}", "conv=fsync"))
    return mib


def fio(root: Path, direction: str, *options: str) -> float:
    report = run(
        "fio",
        "--name=job",
        f"--directory={root}",
        "--filename=large0",
        f"--rw=rand{direction}",
        "--bs=4k",
        "--ioengine=psync",
        "--output-format=json",
        *options,
    )
    return float(json.loads(report)["jobs"][0][direction]["total_ios"])


def read_at_random(root: Path, inputs: Inputs) -> float:
    return fio(root, "read", f"--runtime={inputs.part(FIO_MS)}ms")


def write_at_random(root: Path, inputs: Inputs) -> float:
    return fio(root, "write", f"--runtime={inputs.part(FIO_MS)}ms", "--end_fsync=1")


def append_and_sync(root: Path, inputs: Inputs) -> float:
    count = inputs.part(APPENDS)
    with open(root / "journal", "ab", buffering=0) as journal:
        for _ in range(count):
            journal.write(bytes(4096))
            os.fsync(journal)
    return count


def unpack(root: Path, inputs: Inputs) -> float:
    (root / "tree").mkdir()
    run("tar", "-C", root / "tree", "-xf", inputs.archive)
    sync(root)
    return inputs.entries


def list_tree(root: Path, inputs: Inputs) -> float:
    subprocess.run(["ls", "-lR", root / "tree"], check=True, stdout=subprocess.DEVNULL)
    return inputs.entries


def read_tree(root: Path, inputs: Inputs) -> float:
    # Into a pipe: given /dev/null, tar would not read the files.
    run("bash", "-o", "pipefail", "-c", 'tar -C "$0" -c tree | wc -c', root)
    return inputs.entries


def remove_tree(root: Path, inputs: Inputs) -> float:
    run("rm", "-r", root / "tree")
    sync(root)
    return inputs.entries


USUAL = [
    Workload("write-tmpfs", "sequential write, on tmpfs", "MiB/s", write_large, on_tmpfs=True),
    Workload("reread", "read again, on tmpfs", "MiB/s", read_large, "write-tmpfs", on_tmpfs=True, again=True),
    Workload("write", "sequential write", "MiB/s", write_large),
    Workload("read", "sequential read", "MiB/s", read_large, "write"),
    Workload("randread", "random 4 KiB reads", "/s", read_at_random, "write"),
    Workload("randwrite", "random 4 KiB writes", "/s", write_at_random, "write"),
    Workload("write4k", "sequential 4 KiB writes", "MiB/s", write_small),
    Workload("fsync", "4 KiB append and fsync", "/s", append_and_sync),
    Workload("unpack", "unpack a source tree", "entries/s", unpack),
    Workload("list", "ls -lR", "entries/s", list_tree, "unpack"),
    Workload("readtree", "read the whole tree", "entries/s", read_tree, "unpack"),
    Workload("remove", "rm -r", "entries/s", remove_tree, "unpack"),
]

PARALLEL = [
    Workload("write8", "eight writers", "MiB/s", write_many),
    Workload("read8", "eight readers", "MiB/s", read_many, "write8"),
]
