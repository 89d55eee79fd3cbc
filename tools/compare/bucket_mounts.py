"""The filesystems that keep their files in a bucket. For both, `volume` is the local cache."""

import json
import os
import shutil
import socket
import subprocess
import time
from abc import abstractmethod
from pathlib import Path

from bucket_store import SCRIPT, Store
from filesystems import Dynafs, Foreground, Fuse, run

RCLONE = Path(os.environ.get("DYNAFS_SERVERS") or SCRIPT.parents[1] / "build" / "servers", "bin", "rclone")


class InBucket(Fuse):
    store: Store
    place = ""  # BUCKET/PATH, once it has been made.

    @abstractmethod
    def await_upload(self) -> None:
        """Returns once all that was written is in the bucket. It may unmount."""

    def drop_cache(self) -> None:
        """Unmounts, so that the next mount is like the first on another machine."""
        if self.root.is_mount():
            self.unmount()
        shutil.rmtree(self.volume, ignore_errors=True)
        self.volume.mkdir()
        os.sync()

    def destroy(self) -> None:
        super().destroy()
        if self.place:
            self.store.erase(self.place)
        self.place = ""


class BucketDynafs(InBucket, Dynafs):
    def __init__(self, folder: Path, programs: Path, store: Store, *options: str) -> None:
        super().__init__("dynafs", folder, programs, [], "auto")
        self.store = store
        self.options = options
        self.environment: dict[str, str] | None = None

    def make(self) -> None:
        self.place = self.store.new_place()
        run(self.programs / "dynafs-mkfs", "--passfile", self.passfile, *self.mkfs, f"s3://{self.place}")

    def mount(self) -> None:
        cache = str(self.volume).replace("\\", "\\\\").replace(",", "\\,")
        command: list[str | Path] = [self.programs / "dynafs", "--passfile", self.passfile]
        command += [f"s3://{self.place}", self.root, "-o", ",".join([f"cache={cache}", *self.options])]
        subprocess.run(command, check=True, env=self.environment)

    def await_upload(self) -> None:
        self.unmount()


class Rclone(InBucket, Foreground):
    """A crypt remote with its defaults, except that an upload starts at once instead of 5 s after a close."""

    def __init__(self, folder: Path, store: Store, options: list[str]) -> None:
        super().__init__("rclone", folder)
        self.store = store
        self.folder = folder
        self.options = ["--vfs-cache-mode", "full", "--vfs-write-back", "1ms", *options]

    def make(self) -> None:
        self.place = self.store.new_place()
        with open(self.passfile) as password:
            self.password = subprocess.check_output([RCLONE, "obscure", "-"], stdin=password, text=True)

    def mount(self) -> None:
        config, control = self.folder / "rclone.conf", self.folder / "control"
        config.write_text(
            "[store]\ntype = s3\nprovider = Minio\nno_check_bucket = true\n"
            f"endpoint = {os.environ['AWS_ENDPOINT_URL']}\n"
            f"region = {os.environ['AWS_REGION']}\n"
            f"access_key_id = {os.environ['AWS_ACCESS_KEY_ID']}\n"
            f"secret_access_key = {os.environ['AWS_SECRET_ACCESS_KEY']}\n"
            f"[vault]\ntype = crypt\nremote = store:{self.place}\npassword = {self.password}"
        )
        control.unlink(missing_ok=True)
        command: list[str | Path] = [RCLONE, "mount", "-q", "--config", config, "--cache-dir", self.volume]
        command += ["--rc", "--rc-no-auth", "--rc-addr", f"unix://{control}", *self.options]
        self.serve([*command, "vault:", self.root])

    def unfinished(self) -> int:
        """Counts the files that are not uploaded. One is queued only once the kernel has released it, which
        is a moment after its close, so those that rclone still has open count too."""
        with socket.socket(socket.AF_UNIX) as control:
            control.connect(str(self.folder / "control"))
            control.sendall(b"POST /vfs/stats HTTP/1.0\r\nContent-Length: 0\r\n\r\n")
            reply = control.makefile("rb").read()
        cache = json.loads(reply.partition(b"\r\n\r\n")[2])["diskCache"]
        descriptors = Path(f"/proc/{self.pid()}/fd").iterdir()
        held = sum(Path(os.path.realpath(link)).is_relative_to(self.volume) for link in descriptors)
        return int(cache["uploadsQueued"] + cache["uploadsInProgress"]) + held

    def await_upload(self) -> None:
        # Twice, since a file may move from open to queued between the two halves of one count.
        while self.unfinished() or self.unfinished():
            time.sleep(0.05)
