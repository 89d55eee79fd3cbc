"""The parts of the benchmark of buckets. Each returns the figures of one run, on the current route."""

import argparse
import contextlib
import os
import random
import statistics
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from bucket_mounts import BucketDynafs, InBucket, Rclone
from bucket_store import Store
from filesystems import Dynafs, run
from measuring import create, numbered_path, timed
from workloads import Inputs, read_streams, read_tree, sync, unpack, write_streams

MIB = 2**20
FOLLOWER_LIMIT_S = 120

Figures = dict[str, float]  # By their titles, each of which ends with the unit.
Mount = TypeVar("Mount", bound=InBucket)


@dataclass(frozen=True)
class Bench:
    arguments: argparse.Namespace
    scratch: Path
    store: Store

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def dynafs(self, *options: str) -> BucketDynafs:
        return BucketDynafs(self.folder(), self.arguments.programs.resolve(), self.store, *options)

    def contender(self, label: str) -> InBucket:
        if label == "rclone":
            return Rclone(self.folder(), self.store, self.arguments.rclone_options.split())
        return self.dynafs()


@contextlib.contextmanager
def fresh(mount: Mount) -> Iterator[Mount]:
    try:
        mount.start_afresh()
        yield mount
    finally:
        mount.destroy()


def timed_cold(mount: InBucket, work: Callable[[], object]) -> float:
    mount.drop_cache()
    mount.mount()
    return timed(work)


def large(bench: Bench, label: str) -> Figures:
    mib = bench.arguments.large_mib
    with fresh(bench.contender(label)) as mount:
        write = timed(lambda: write_streams(mount.root, 1, mib)) + timed(mount.await_upload)
        read = timed_cold(mount, lambda: read_streams(mount.root, 1))
        if (mount.root / "large0").stat().st_size != mib * MIB:
            raise RuntimeError(f"{label} did not store the whole file")
    return {"large write, MiB/s": mib / write, "cold read, MiB/s": mib / read}


def sample_of(bench: Bench, share: int) -> tuple[Path, int]:
    """An archive with the files of one folder in every `share`, and their number."""
    path = bench.scratch / f"sample-{share}.tar" if share > 1 else bench.arguments.cache
    if not path.exists():
        with (
            tarfile.open(bench.arguments.cache) as whole,
            tarfile.open(path, "w", format=tarfile.GNU_FORMAT) as part,
        ):
            files = [member for member in whole if member.isfile()]
            folders = set(sorted({os.path.dirname(member.name) for member in files})[share // 2 :: share])
            for member in files:
                if os.path.dirname(member.name) in folders:
                    part.addfile(member, whole.extractfile(member))
    return path, sum(not name.endswith("/") for name in run("tar", "-tf", path).splitlines())


def tree(bench: Bench, label: str) -> Figures:
    share = bench.arguments.rclone_share if label == "rclone" else bench.arguments.tree_share
    archive, files = sample_of(bench, share)
    inputs = Inputs(1, archive, files)
    with fresh(bench.contender(label)) as mount:
        before = bench.store.puts()
        write = timed(lambda: unpack(mount.root, inputs)) + timed(mount.await_upload)
        puts = bench.store.puts() - before
        read = timed_cold(mount, lambda: read_tree(mount.root, inputs))
        if sum(len(names) for _, _, names in os.walk(mount.root / "tree")) != files:
            raise RuntimeError(f"{label} did not store the whole tree")
    return {
        "unpack the tree, files/s": files / write,
        "cold read of the tree, files/s": files / read,
        "unpacked, files": files,
        "for those files, PUTs": puts,
    }


def fsync(bench: Bench, _: str) -> Figures:
    """The count runs to the end of the unmount, so that it has whatever an fsync leaves for later."""
    count = bench.arguments.fsyncs
    with fresh(bench.dynafs()) as mount:
        before = bench.store.puts()
        with open(mount.root / "journal", "ab", buffering=0) as journal:
            waits = []
            for _number in range(count):
                journal.write(bytes(4096))
                waits.append(timed(lambda: os.fsync(journal)))
        mount.await_upload()
        puts = bench.store.puts() - before
    return {"4 KiB append and fsync, ms": statistics.median(waits) * 1000, "for each, PUTs": puts / count}


def idle(bench: Bench, _: str) -> Figures:
    seconds = bench.arguments.idle_seconds
    with fresh(bench.dynafs()) as mount:
        write_streams(mount.root, 1, 1)
        mount.unmount()
        before = bench.store.puts()
        mount.mount()
        mounted = bench.store.puts()
        time.sleep(seconds)
        return {
            "to mount, PUTs": mounted - before,
            f"then idle for {seconds} s, PUTs": bench.store.puts() - mounted,
        }


def disk_mib(folder: Path) -> float:
    blocks = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                blocks += os.stat(Path(parent, name)).st_blocks
    return blocks * 512 / MIB


def overflow(bench: Bench, _: str) -> Figures:
    """Writes ten times the cache, and reads it back through an empty cache, comparing every byte."""
    cache_mib = bench.arguments.cache_mib
    noise = random.Random(1).randbytes(MIB - 8)
    sizes, peaks = [], []

    def write(path: Path) -> None:
        with open(path, "wb") as file:
            for block in blocks():
                file.write(block)
        sync(path)

    def read(path: Path) -> None:
        with open(path, "rb") as file:
            if any(file.read(MIB) != block for block in blocks()):
                raise RuntimeError("dynafs returned other bytes than were written")

    def blocks() -> Iterator[bytes]:
        for number in range(10 * cache_mib):
            if number % 32 == 31:
                sizes.append(disk_mib(mount.volume))
            yield number.to_bytes(8, "little") + noise

    with fresh(bench.dynafs(f"cache_size={cache_mib}M")) as mount:
        written = timed(lambda: write(mount.root / "large"))
        peaks.append(mount.peak_mib())
        written += timed(mount.await_upload)
        read_back = timed_cold(mount, lambda: read(mount.root / "large"))
        peaks.append(mount.peak_mib())
    return {
        f"write ten times a cache of {cache_mib} MiB, MiB/s": 10 * cache_mib / written,
        "read and compare it, MiB/s": 10 * cache_mib / read_back,
        "the most seen in the cache, MiB": max(sizes),
        "the daemon's peak, MiB": max(peaks),
    }


def crowded_volume(bench: Bench) -> Path:
    """A local volume of empty files, but for the one in the middle, which holds its own path."""
    count = bench.arguments.files
    kept = Path(bench.arguments.keep or bench.scratch, f"{count}-files")
    if not kept.exists():
        local = Dynafs("local", bench.folder(), bench.arguments.programs.resolve(), [], "auto")
        local.volume = kept.with_suffix(".unfinished")
        kept.parent.mkdir(parents=True, exist_ok=True)
        try:
            local.start_afresh()
            create(f"{local.root}/{numbered_path(number)}" for number in range(count))
            (local.root / numbered_path(count // 2)).write_text(numbered_path(count // 2))
            local.unmount()
            local.volume.rename(kept)
        finally:
            local.destroy()
    return kept


def crowd(bench: Bench, _: str) -> Figures:
    count = bench.arguments.files
    mount = bench.dynafs()
    mount.place = bench.store.new_place()

    def mount_and_read() -> None:
        mount.mount()
        if (mount.root / numbered_path(count // 2)).read_text() != numbered_path(count // 2):
            raise RuntimeError("dynafs returned other bytes than were written")

    figures = {}
    try:
        run(mount.programs / "dynafs-copy", crowded_volume(bench), f"s3://{mount.place}")
        for title, mount.options in ("read-only", ("ro",)), ("writable", ()):
            mount.drop_cache()
            figures[f"cold {title} mount and a read, {count:,} files, s"] = timed(mount_and_read)
    finally:
        mount.destroy()
    return figures


def lags_of_one_change(writer: InBucket, readers: list[BucketDynafs], name: str) -> list[float]:
    """The seconds from the return of the writer's fsync until each reader has read the new file."""
    contents = os.urandom(MIB)
    (writer.root / "draft").write_bytes(contents)
    (writer.root / "draft").rename(writer.root / name)
    run("sync", writer.root)
    start = time.perf_counter()
    lags: dict[Path, float] = {}
    while waiting := [reader.root for reader in readers if reader.root not in lags]:
        if time.perf_counter() - start > FOLLOWER_LIMIT_S:
            raise RuntimeError(f"{len(waiting)} followers did not see a change in {FOLLOWER_LIMIT_S} s")
        time.sleep(0.02)
        for root in waiting:
            if (root / name).exists():
                if (root / name).read_bytes() != contents:
                    raise RuntimeError("a follower returned other bytes than were written")
                lags[root] = time.perf_counter() - start
    return list(lags.values())


def followers(bench: Bench, _: str) -> Figures:
    """Each has its own cache, and credentials that can only read."""
    readers = [bench.dynafs("ro", "follow") for _number in range(bench.arguments.followers)]
    environment = bench.store.read_only_environment()
    lags = []
    with fresh(bench.dynafs()) as writer, contextlib.ExitStack() as mounted:
        for reader in readers:
            reader.place = writer.place
            reader.environment = {**environment, "XDG_STATE_HOME": str(bench.folder())}
            reader.mount()
            mounted.callback(reader.drop_cache)
        pauses = random.Random(1)
        for number in range(bench.arguments.changes):
            time.sleep(pauses.uniform(0, 2))  # Or each change would come just after the followers' last look.
            lags += lags_of_one_change(writer, readers, f"change-{number}")
    return {
        f"median lag of {len(readers)} followers, s": statistics.median(lags),
        "longest lag, s": max(lags),
    }
