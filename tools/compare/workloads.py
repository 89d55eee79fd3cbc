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


@dataclass(frozen=True)
class Tree:
    """An uncompressed archive of a source tree."""

    archive: Path
    entries: int


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    unit: str
    work: Callable[[Path, Tree], float]
    needs: str | None = None  # The workload whose files it uses, after a remount.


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


def write_small(root: Path, _: Tree) -> float:
    run(*dd("if=/dev/zero", f"of={root}/small", "bs=4k", f"count={SMALL_MIB * 256}", "conv=fsync"))
    return SMALL_MIB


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


def append_and_sync(root: Path, _tree: Tree) -> float:
    with open(root / "journal", "ab", buffering=0) as journal:
        for _ in range(APPENDS):
            journal.write(bytes(4096))
            os.fsync(journal)
    return APPENDS


def unpack(root: Path, tree: Tree) -> float:
    (root / "tree").mkdir()
    run("tar", "-C", root / "tree", "-xf", tree.archive)
    sync(root)
    return tree.entries


def list_tree(root: Path, tree: Tree) -> float:
    subprocess.run(["ls", "-lR", root / "tree"], check=True, stdout=subprocess.DEVNULL)
    return tree.entries


def read_tree(root: Path, tree: Tree) -> float:
    # Into a pipe: given /dev/null, tar would not read the files.
    run("bash", "-o", "pipefail", "-c", 'tar -C "$0" -c tree | wc -c', root)
    return tree.entries


def remove_tree(root: Path, tree: Tree) -> float:
    run("rm", "-r", root / "tree")
    sync(root)
    return tree.entries


TEN = [
    Workload("write", "sequential write", "MiB/s", lambda root, _: write_streams(root, 1)),
    Workload("read", "sequential read", "MiB/s", lambda root, _: read_streams(root, 1), "write"),
    Workload(
        "randread", "random 4 KiB reads", "/s", lambda root, _: fio(root, "read", "--runtime=3"), "write"
    ),
    Workload(
        "randwrite",
        "random 4 KiB writes",
        "/s",
        lambda root, _: fio(root, "write", "--runtime=3", "--end_fsync=1"),
        "write",
    ),
    Workload("write4k", "sequential 4 KiB writes", "MiB/s", write_small),
    Workload("fsync", "4 KiB append and fsync", "/s", append_and_sync),
    Workload("unpack", "unpack a source tree", "entries/s", unpack),
    Workload("list", "ls -lR", "entries/s", list_tree, "unpack"),
    Workload("readtree", "read the whole tree", "entries/s", read_tree, "unpack"),
    Workload("remove", "rm -r", "entries/s", remove_tree, "unpack"),
]

PARALLEL = [
    Workload("write8", "eight writers", "MiB/s", lambda root, _: write_streams(root, STREAMS)),
    Workload("read8", "eight readers", "MiB/s", lambda root, _: read_streams(root, STREAMS), "write8"),
]
