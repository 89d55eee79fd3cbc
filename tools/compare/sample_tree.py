#!/usr/bin/env python3
"""Writes the archive of a made-up source tree, for machines that have no real one at hand."""

import argparse
import io
import random
import tarfile
from pathlib import Path

FILES_PER_FOLDER = 16
FOLDERS_PER_FOLDER = 8

# The first files have these sizes, which lie on both sides of a chunk and of a write request.
EDGES = [0, 1, 4095, 4096, 4097, 2**20 - 1, 2**20 + 1]


def entry(name: str, kind: bytes, mode: int, target: str = "") -> tarfile.TarInfo:
    info = tarfile.TarInfo(name)
    info.type, info.mode, info.linkname, info.mtime = kind, mode, target, 1_700_000_000
    return info


def write_tree(archive: Path, files: int) -> int:
    """The same count always gives the same tree. Returns the number of entries, with folders and links."""
    draw = random.Random(files)
    folders: list[str] = []
    with tarfile.open(archive, "w", format=tarfile.GNU_FORMAT) as tar:
        for number in range(files):
            if number % FILES_PER_FOLDER == 0:
                parent = folders[(len(folders) - 1) // FOLDERS_PER_FOLDER] if folders else "."
                folders.append(f"{parent}/folder{len(folders)}")
                tar.addfile(entry(folders[-1], tarfile.DIRTYPE, 0o755))
            info = entry(f"{folders[-1]}/file{number}.c", tarfile.REGTYPE, 0o644 if number % 10 else 0o755)
            # Half of the files are under 4 KiB, and a few have hundreds of KiB.
            info.size = EDGES[number] if number < len(EDGES) else int(draw.lognormvariate(8.3, 1.5))
            tar.addfile(info, io.BytesIO(draw.randbytes(info.size)))
            if number % 100 == 2:
                tar.addfile(entry(f"{info.name}.soft", tarfile.SYMTYPE, 0o777, Path(info.name).name))
                tar.addfile(entry(f"{info.name}.hard", tarfile.LNKTYPE, info.mode, info.name))
        return len(tar.getmembers())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="the tar file to write")
    parser.add_argument("files", type=int, help="how many files it holds")
    arguments = parser.parse_args()
    write_tree(arguments.archive, arguments.files)


if __name__ == "__main__":
    main()
