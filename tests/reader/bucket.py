"""The files of a volume in a bucket whose objects lie in a folder, as docs/format-bucket.md gives them."""

import io
import re
import struct
from typing import NamedTuple

import xxhash
from basics import UnsupportedError, VolumeError, derive, open_box, read_file

HEAD = "<8sII8Q2Q2Q92sQ"
WRITING, REPEAT = 1, 2


class Piece(NamedTuple):
    key: str
    offset: int
    length: int


class Row(NamedTuple):
    file_id: int
    end: bytes
    pieces: list


class Record(NamedTuple):
    flags: int
    number: int
    floor: tuple
    index: tuple
    index_length: int
    host: bytes
    fences: list
    rows: dict


def key_of(claim, count):
    return f"objects/{claim:016x}-{count:016x}" if count else f"records/{claim ^ (2**64 - 1):016x}"


def take(stream, layout):
    size = struct.calcsize(layout)
    data = stream.read(size)
    if len(data) < size:
        raise VolumeError("a record ends too soon")
    return struct.unpack(layout, data)


def parse_row(stream):
    (length,) = take(stream, "B")
    path, file_id, end, count = take(stream, f"<{length}sQ16sI")
    pieces = [take(stream, "<QQII") for _ in range(count)]
    return path.decode(), Row(file_id, end, [Piece(key_of(*piece[:2]), *piece[2:]) for piece in pieces])


def parse(data):
    body, trailer = data[:-16], data[-16:]
    if trailer != b"dynafs\r\n" + struct.pack("<Q", xxhash.xxh3_64_intdigest(body)):
        raise VolumeError("a record fails its checksum")
    stream = io.BytesIO(body)
    fields = take(stream, HEAD)
    magic, version, flags, number, *_, index_length = fields[:11]
    if magic != b"dynafsb\n":
        raise VolumeError("that is no record")
    if version != 1 or flags & ~(WRITING | REPEAT):
        raise UnsupportedError(f"unknown format {version} or flags {flags} of a record")
    floor, index, (host, carried) = fields[11:13], fields[13:15], fields[15:]
    stream.seek(carried, io.SEEK_CUR)
    fences = [take(stream, "<Q")[0] for _ in range(take(stream, "<I")[0])]
    rows = dict(parse_row(stream) for _ in range(take(stream, "<I")[0]))
    return Record(flags, number, floor, index, index_length, host, fences, rows)


def is_bucket(folder):
    return (folder / "records").is_dir()


class Bucket:
    """The newest record, with its index. `root` stands for the volume's folder."""

    def __init__(self, folder):
        self.folder = folder
        names = [path.name for path in (folder / "records").iterdir()]
        newest = min((name for name in names if re.fullmatch("[0-9a-f]{16}", name)), default=None)
        if not newest:
            raise VolumeError("the bucket has no record")
        self.record = parse(read_file(folder / "records" / newest))
        if key_of(self.record.number, 0) != f"records/{newest}":
            raise VolumeError(f"records/{newest} has another record's number")
        self.indexed = self.read_index() if self.record.index_length else {}
        self.files = {path: row for path, row in (self.indexed | self.record.rows).items() if row.file_id}
        self.root = BucketPath(self, "")

    def read_index(self):
        claim, count = self.record.index
        for copy in (count, count + 1):
            try:
                index = parse(read_file(self.folder / key_of(claim, copy), 0, self.record.index_length))
            except VolumeError:
                continue
            if index.floor == self.record.index:
                return index.rows
        raise VolumeError("both copies of the index are damaged")

    def host(self, keys):
        """The name of the last writer's host, or None if that writer had no key."""
        plain = open_box(derive(keys.master, "dynafs host", keys.volume_id), self.record.host)
        return plain and plain.rstrip(b"\0").decode(errors="replace")


class BucketFile(io.RawIOBase):
    """What a lost object held reads as zeros. The caller's tag or checksum judges that."""

    def __init__(self, folder, pieces):
        self.folder, self.pieces, self.position = folder, pieces, 0

    def seek(self, position):
        self.position = position

    def read(self, length=-1):
        end = sum(piece.length for piece in self.pieces) if length < 0 else self.position + length
        parts, start = [], 0
        for piece in self.pieces:
            low, high = max(start, self.position), min(start + piece.length, end)
            if low < high:
                part = read_file(self.folder / piece.key, piece.offset + low - start, high - low)
                parts.append(part.ljust(high - low, b"\0"))
            start += piece.length
        self.position += sum(map(len, parts))
        return b"".join(parts)


class BucketPath:
    """As much of pathlib.Path as the rest of the reader uses."""

    def __init__(self, bucket, path):
        self.bucket, self.path = bucket, path
        self.name = path.rpartition("/")[2]

    def __truediv__(self, name):
        return BucketPath(self.bucket, f"{self.path}/{name}".lstrip("/"))

    def exists(self):
        return self.path in self.bucket.files

    def iterdir(self):
        prefix = f"{self.path}/".lstrip("/")
        within = [path.removeprefix(prefix) for path in self.bucket.files if path.startswith(prefix)]
        return [self / name for name in {path.partition("/")[0] for path in within}]

    def open(self, _mode):
        if not self.exists():
            raise FileNotFoundError(self.path)
        return BucketFile(self.bucket.folder, self.bucket.files[self.path].pieces)
