"""What several of the scripts share: timing a piece of work, and filling a volume with numbered files."""

import os
import time
from collections.abc import Callable, Iterable

from filesystems import Dynafs

FILES_PER_FOLDER = 100


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def rate(work: Callable[[], float]) -> float:
    start = time.perf_counter()
    return work() / (time.perf_counter() - start)


def numbered_path(number: int) -> str:
    """The place of a file in a tree with two levels of folders."""
    folder, file = divmod(number, FILES_PER_FOLDER)
    return "{}/{}/file-{}".format(*divmod(folder, FILES_PER_FOLDER), file)


def create(paths: Iterable[str]) -> None:
    for path in paths:
        try:
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY))
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path))
            create([path])


def await_quiet(volume: Dynafs) -> None:
    cpu = -1.0
    while volume.cpu_seconds() > cpu + 0.02:
        cpu = volume.cpu_seconds()
        time.sleep(5)
