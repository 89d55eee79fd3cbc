"""The filesystems under measurement, each made and mounted by its own commands."""

import errno
import json
import os
import shutil
import subprocess
import time
from abc import ABC, abstractmethod
from pathlib import Path


def run(*command: str | Path) -> str:
    """Runs a command to its end and returns its output."""
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def read_into_cache(descriptor: int) -> None:
    """Skips holes, of which a disk image is mostly made."""
    offset = 0
    try:
        while True:
            offset = os.lseek(descriptor, offset, os.SEEK_DATA)
            offset += len(os.read(descriptor, 2**20))
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise


class Filesystem(ABC):
    """A volume and its mount point, in a scratch folder that it owns."""

    def __init__(self, label: str, folder: Path) -> None:
        self.label = label
        self.volume = folder / "volume"
        self.root = folder / "mount"
        self.root.mkdir(parents=True)

    @abstractmethod
    def make(self) -> None: ...

    @abstractmethod
    def mount(self) -> None: ...

    @abstractmethod
    def unmount(self) -> None: ...

    def remount(self, warm: bool = True) -> None:
        """Empties the mount's own caches, and leaves the backing store's clean, and warm or else empty."""
        if self.root.is_mount():
            self.unmount()
        os.sync()
        for path in filter(Path.is_file, self.volume.rglob("*")):
            with open(path, "rb", buffering=0) as file:
                if warm:
                    read_into_cache(file.fileno())
                else:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self.mount()

    def start_afresh(self) -> None:
        self.destroy()
        self.volume.mkdir()
        self.make()
        self.mount()
        os.sync()

    def destroy(self) -> None:
        if self.root.is_mount():
            self.unmount()
        shutil.rmtree(self.volume, ignore_errors=True)


class Fuse(Filesystem):
    """A filesystem that a daemon serves, and a password unlocks."""

    def __init__(self, label: str, folder: Path) -> None:
        super().__init__(label, folder)
        self.passfile = folder / "password"
        self.passfile.write_text("only a benchmark\n")

    @abstractmethod
    def pid(self) -> int: ...

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid()}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_mib(self) -> float:
        """The daemon's largest resident size so far."""
        status = Path(f"/proc/{self.pid()}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024


class Dynafs(Fuse):
    """Its password hash is made trivial, so that times and sizes are the filesystem's own."""

    def __init__(self, label: str, folder: Path, programs: Path, mkfs: list[str], engine: str) -> None:
        super().__init__(label, folder)
        self.programs = programs
        self.mkfs = [*mkfs, "--kdf-memory", "1", "--kdf-time", "1"]
        self.engine = engine

    def make(self) -> None:
        run(self.programs / "dynafs-mkfs", "--passfile", self.passfile, *self.mkfs, self.volume)

    def mount(self) -> None:
        run(
            self.programs / "dynafs",
            "--passfile",
            self.passfile,
            "--engine",
            self.engine,
            self.volume,
            self.root,
        )

    def unmount(self) -> None:
        run(self.programs / "dynafs", "--unmount", self.root)

    def pid(self) -> int:
        return int(json.loads(run(self.programs / "dynafs", "--status", "--json", self.root))["pid"])


class Foreground(Fuse):
    """One whose daemon stays a child of this process."""

    daemon: subprocess.Popen[bytes] | None = None

    def serve(self, command: list[str | Path]) -> None:
        """Starts the daemon, and waits until it has mounted."""
        self.daemon = subprocess.Popen(command)
        while not self.root.is_mount():
            if self.daemon.poll() is not None:
                raise subprocess.CalledProcessError(self.daemon.returncode, command)
            time.sleep(0.01)

    def unmount(self) -> None:
        run("fusermount3", "-u", self.root)
        if self.daemon:
            self.daemon.wait()

    def pid(self) -> int:
        assert self.daemon
        return self.daemon.pid


class Gocryptfs(Foreground):
    def __init__(self, folder: Path, program: str) -> None:
        super().__init__("gocryptfs", folder)
        self.command: list[str | Path] = [program, "-q", "-passfile", self.passfile]

    def make(self) -> None:
        run(*self.command, "-init", "-scryptn", "10", self.volume)

    def mount(self) -> None:
        self.serve([*self.command, "-fg", self.volume, self.root])


class Fscrypt(Filesystem):
    """The kernel's own AES-256-XTS, which authenticates nothing, on ext4 in a sparse image. The mount option
    has the kernel encrypt every new file under a key that it makes up."""

    IMAGE_LEN = 16 * 2**30

    def __init__(self, folder: Path) -> None:
        super().__init__("fscrypt", folder)
        self.image = self.volume / "image"

    def make(self) -> None:
        self.image.touch()
        os.truncate(self.image, self.IMAGE_LEN)
        # Left lazy, the kernel would zero the inode tables during the measurement.
        eager = "lazy_itable_init=0,lazy_journal_init=0"
        run("mkfs.ext4", "-q", "-b", "4096", "-O", "encrypt", "-E", eager, self.image)

    def mount(self) -> None:
        run("mount", "-o", "loop,test_dummy_encryption", self.image, self.root)

    def unmount(self) -> None:
        run("umount", self.root)

    def why_unavailable(self) -> str | None:
        """Tries it, since it takes root, a loop device and a kernel that was built with fscrypt."""
        if os.geteuid() != 0:
            return "it needs root"
        try:
            self.start_afresh()
            (self.root / "trial").touch()
            attributes = run("lsattr", self.root / "trial").split()[0]
            return None if "E" in attributes else "this kernel did not encrypt a new file"
        except subprocess.CalledProcessError as error:
            return f"{error.cmd[0]} failed"
        except FileNotFoundError as error:
            return f"{error.filename} is missing"
        finally:
            self.destroy()
