"""Prints all that a user can see in a folder, as tests/format/listing.c does for an open volume."""

import os
import stat
import sys
from urllib.parse import quote

from xxhash import xxh3_64_hexdigest as digest

HASHED_LENGTH = 4 << 20
UNESCAPED = bytes(range(0x21, 0x7F)).replace(b"%", b"")
NUMBERS = ("ino", "mode", "nlink", "uid", "gid", "rdev", "size")
TIMES = ("atime", "mtime", "ctime")


def line(path, inode, body, xattrs):
    """`inode` has the store's columns, and `body` is a symlink's target or the end of a file."""
    words = [
        quote(path, UNESCAPED),
        "ino={ino} mode={mode:o} nlink={nlink} owner={uid}:{gid} rdev={rdev}".format_map(inode),
    ]
    words += [f"{name}={inode[name]}+{inode[name + '_ns']}" for name in TIMES]
    if stat.S_ISREG(inode["mode"]):
        words.append(f"size={inode['size']} contents={digest(body)}")
    if stat.S_ISLNK(inode["mode"]):
        words.append(f"target={digest(body)}")
    words += [f"xattr:{quote(name, UNESCAPED)}={digest(xattrs[name])}" for name in sorted(xattrs)]
    return " ".join(words)


def of_volume(volume):
    for path, inode in sorted(volume.walk(), key=lambda pair: pair[0].split(b"/")):
        body = volume.target(inode) if stat.S_ISLNK(inode["mode"]) else None
        if stat.S_ISREG(inode["mode"]):
            start = max(0, inode["size"] - HASHED_LENGTH)
            body = bytearray(inode["size"] - start)
            for offset, data in volume.chunks(inode):
                kept, at = data[max(0, start - offset) :], max(0, offset - start)
                body[at : at + len(kept)] = kept
        yield line(path, inode, body, volume.xattrs(inode))


def walk(top, path=b"."):
    status = os.lstat(os.path.join(top, path))
    yield path, status
    if stat.S_ISDIR(status.st_mode):
        for name in sorted(os.listdir(os.path.join(top, path))):
            yield from walk(top, path + b"/" + name)


def of_folder(folder):
    top = os.fsencode(folder)
    # Reading through one hard link would change the access time of the next, so all are looked at first.
    for path, status in list(walk(top)):
        real = os.path.join(top, path)
        inode = {name: getattr(status, f"st_{name}") for name in NUMBERS}
        for name in TIMES:
            inode[name], inode[name + "_ns"] = divmod(getattr(status, f"st_{name}_ns"), 10**9)
        body = os.readlink(real) if stat.S_ISLNK(status.st_mode) else None
        if stat.S_ISREG(status.st_mode):
            with open(real, "rb") as file:
                file.seek(max(0, status.st_size - HASHED_LENGTH))
                body = file.read()
        names = map(os.fsencode, os.listxattr(real, follow_symlinks=False))
        yield line(
            path, inode, body, {name: os.getxattr(real, name, follow_symlinks=False) for name in names}
        )


if __name__ == "__main__":
    print(*of_folder(sys.argv[1]), sep="\n")
