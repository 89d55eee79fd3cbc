"""A MinIO on loopback, its own counts of requests, and a proxy that makes it seem far away."""

import contextlib
import fcntl
import http.client
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from filesystems import run

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "s3-server"
PIPE_LEN = 2**20
# The requests that S3 bills as a PUT, by MinIO's names.
PUTS = {"PutObject", "CopyObject", "NewMultipartUpload", "PutObjectPart", "CompleteMultipartUpload"}


class Link:
    """One connection through the proxy. The two ends of HTTP take turns, so holding back the first bytes of
    each of the client's turns adds exactly one delay to each round trip."""

    def __init__(self, client: socket.socket, port: int, delay: float) -> None:
        self.client, self.port, self.delay = client, port, delay
        self.server_spoke = True

    def serve(self) -> None:
        time.sleep(self.delay)  # For TCP's handshake.
        with self.client, socket.create_connection(("127.0.0.1", self.port)) as server:
            replies = threading.Thread(target=self.forward, args=(server, self.client), daemon=True)
            replies.start()
            self.forward(self.client, server)
            replies.join()

    def forward(self, source: socket.socket, sink: socket.socket) -> None:
        """The bytes pass through a pipe in the kernel, so the proxy takes little of the CPU."""
        outlet, inlet = os.pipe()
        fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, PIPE_LEN)
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):  # Either end may reset the connection.
            while held := os.splice(source.fileno(), inlet, PIPE_LEN):
                if source is not self.client:
                    self.server_spoke = True
                elif self.server_spoke:
                    self.server_spoke = False
                    time.sleep(self.delay)
                while held:
                    held -= os.splice(outlet, sink.fileno(), held)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        os.close(outlet)
        os.close(inlet)


def start_proxy(port: int, delay: float) -> int:
    """Returns the port of a proxy that adds `delay` seconds to each round trip, and lasts as long as this
    process. Unlike a real network, it limits neither the bandwidth nor the bytes in flight."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=256)

    def accept() -> None:
        while True:
            threading.Thread(target=Link(listener.accept()[0], port, delay).serve, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return int(listener.getsockname()[1])


def variables(*arguments: str | Path) -> dict[str, str]:
    return dict(line.split("=", 1) for line in run(SCRIPT, *arguments).splitlines())


class Store:
    """While it is entered, this process's environment names only this server, and a scratch home folder."""

    def __init__(self, folder: Path, delay_ms: float) -> None:
        folder.mkdir()
        self.folder = folder
        self.variables = variables("prepare", folder, "minio")
        self.port = int(self.variables["AWS_ENDPOINT_URL"].rpartition(":")[2])
        self.routes = {"direct": self.port, f"{delay_ms:g} ms": start_proxy(self.port, delay_ms / 1000)}
        self.places = 0

    def __enter__(self) -> "Store":
        for name in list(os.environ):
            if name.startswith(("AWS_", "RCLONE_")) or name.lower().endswith("_proxy"):
                del os.environ[name]
        os.environ.update(self.variables)
        self.server = subprocess.Popen([SCRIPT, "serve", self.folder])
        run(SCRIPT, "await", self.folder, str(self.server.pid))
        return self

    def __exit__(self, *_: object) -> None:
        self.server.kill()
        self.server.wait()

    def each_route(self) -> Iterator[str]:
        """Gives each route's name, while the programs that are started take that route."""
        for name, port in self.routes.items():
            os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
            yield name
        os.environ.update(self.variables)

    def read_only_environment(self) -> dict[str, str]:
        return {**os.environ, **variables("read-only", self.folder)}

    def new_place(self) -> str:
        self.places += 1
        return f"bucket/{self.places}"

    def erase(self, place: str) -> None:
        """Deletes MinIO's files, which is much quicker than a request for each object."""
        shutil.rmtree(self.folder / "data" / place, ignore_errors=True)

    def puts(self) -> int:
        """How many it has answered so far."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", "/minio/metrics/v3/api/requests")
            text = connection.getresponse().read().decode()
        counts = re.findall(r'^minio_api_requests_total\{.*\bname="(\w+)".*\} (\S+)$', text, re.MULTILINE)
        if not any(name == "PutObject" for name, _ in counts):
            raise RuntimeError("MinIO's metrics do not count the PUT that showed it ready")
        return sum(int(float(count)) for name, count in counts if name in PUTS)
