"""Copies a volume's tree into a new folder."""

import os
import stat
from contextlib import contextmanager


@contextmanager
def noting_refusal(refused, what, path):
    """Owners, devices and some attributes need privileges, or support from the destination."""
    try:
        yield
    except OSError as error:
        refused.append(f"{what} of {os.fsdecode(path)!r}: {error.strerror}")


def create(volume, inode, path, refused):
    mode = inode["mode"]
    if stat.S_ISDIR(mode):
        os.mkdir(path, 0o700)
    elif stat.S_ISLNK(mode):
        os.symlink(volume.target(inode), path)
    elif stat.S_ISREG(mode):
        with open(path, "xb") as file:
            for offset, data in volume.chunks(inode):
                file.seek(offset)
                file.write(data)
            file.truncate(inode["size"])
    else:
        with noting_refusal(refused, "node", path):
            os.mknod(path, stat.S_IFMT(mode) | 0o600, inode["rdev"])


def restore_attributes(volume, inode, path, refused):
    with noting_refusal(refused, "owner", path):
        os.chown(path, inode["uid"], inode["gid"], follow_symlinks=False)
    # An ACL may take away the write permission that the other attributes need, so it comes last.
    for name, value in sorted(volume.xattrs(inode).items(), key=lambda pair: pair[0].startswith(b"system.")):
        with noting_refusal(refused, f"attribute {os.fsdecode(name)!r}", path):
            os.setxattr(path, name, value, follow_symlinks=False)
    if not stat.S_ISLNK(inode["mode"]):
        os.chmod(path, stat.S_IMODE(inode["mode"]))
    times = tuple(inode[name] * 10**9 + inode[f"{name}_ns"] for name in ("atime", "mtime"))
    os.utime(path, ns=times, follow_symlinks=False)


def extract(volume, destination):
    """Returns a line for each thing that the destination refused."""
    made, refused = {}, []
    for name, inode in volume.walk():
        path = os.path.normpath(os.path.join(os.fsencode(destination), name))
        if inode["ino"] in made:
            os.link(made[inode["ino"]][1], path, follow_symlinks=False)
            continue
        create(volume, inode, path, refused)
        if os.path.lexists(path):
            made[inode["ino"]] = inode, path
    for inode, path in reversed(made.values()):
        restore_attributes(volume, inode, path, refused)
    return refused
