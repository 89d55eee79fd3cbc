"""The meta log's sealed structures, as docs/format.md describes them: heads, roots and pages."""

import hashlib
import re
import struct
from dataclasses import dataclass
from typing import NamedTuple

from basics import UnsupportedError, VolumeError, derive, gcm_open, name_feature, open_box, pieces, read_file

BLOCK = 4096
REFERENCE = 48
MAP, SEGMENTS, CHANGES, NOTE, PACKED, STAMP, DISCOUNT, CATALOG = range(1, 9)
PATCHES_FEATURE = 1
LARGE_XATTRS_FEATURE = 2
SNAPSHOTS_FEATURE = 1
KNOWN_FLAGS = 3
LAST_OF_SEGMENT = 2


def segment_name(sequence, mount):
    return f"{sequence:016x}-{mount:016x}"


class Address(NamedTuple):
    sequence: int
    mount: int
    block: int

    @classmethod
    def parse(cls, raw):
        return cls(*struct.unpack_from("<QQI", raw))

    def pack(self):
        return struct.pack("<QQI", *self)


class Head(NamedTuple):
    generation: int
    address: Address
    root_hash: bytes


@dataclass(frozen=True)
class Root:
    address: Address
    hash: bytes
    generation: int
    parent: bytes
    pages: int
    own_blocks: int
    records: dict
    flags: int

    def owns(self, address):
        return address[:2] == self.address[:2] and 0 < self.address.block - address.block <= self.own_blocks

    def changes(self):
        """Maps page numbers to references."""
        entries = pieces(self.records.get(CHANGES, b""), 4 + REFERENCE)
        return {int.from_bytes(entry[:4], "little"): entry[4:] for entry in entries}

    def packed(self):
        """Returns the bytes of the patches, and the end of the note."""
        body = self.records.get(PACKED, b"")
        end = 4 + int.from_bytes(body[:4], "little")
        return body[4:end], body[end:]

    def patches(self):
        """Yields (page number, offset, bytes) in order."""
        raw, _ = self.packed()
        while raw:
            number, offset, length = struct.unpack_from("<IHH", raw)
            if number >= self.pages or offset + length > BLOCK or 8 + length > len(raw):
                raise VolumeError(f"a patch of commit {self.generation} is out of bounds")
            yield number, offset, raw[8 : 8 + length]
            raw = raw[8 + length :]


def parse_root(address, block, plain):
    generation, parent, _, read_only, incompatible, flags, pages, own_blocks = struct.unpack_from(
        "<Q32s6I", plain
    )
    if unknown := incompatible & ~(PATCHES_FEATURE | LARGE_XATTRS_FEATURE):
        raise UnsupportedError(f"commit {generation} has {name_feature(unknown)}")
    if flags & ~KNOWN_FLAGS:
        raise VolumeError(f"commit {generation} has unknown flags {flags:#x}")
    records, at = {}, 64
    while at + 8 <= len(plain):
        kind, length = struct.unpack_from("<II", plain, at)
        if kind == 0:
            break
        at += 8 + length
        if at > len(plain):
            raise VolumeError(f"a record of commit {generation} overruns its root")
        records[kind] = plain[at - length : at]
    if (PACKED in records) != bool(incompatible & PATCHES_FEATURE) or (
        MAP in records and (CATALOG in records) != bool(read_only & SNAPSHOTS_FEATURE)
    ):
        raise VolumeError(f"the records of commit {generation} disagree with its features")
    digest = hashlib.sha256(block).digest()
    return Root(address, digest, generation, parent, pages, own_blocks, records, flags)


def blob_references(body):
    return pieces(body[4:], REFERENCE)


class MetaLog:
    def __init__(self, folder, keys):
        self.folder = folder
        self.keys = keys

    def key(self, label, mount):
        return derive(self.keys.master, label, self.keys.volume_id + struct.pack("<Q", mount))

    def twins(self, sequence, mount):
        return [self.folder / "meta" / f"{segment_name(sequence, mount)}.{twin}" for twin in "ab"]

    def sequences(self, mount):
        """The sequence numbers of one mount's segments, in order."""
        pattern = re.compile(rf"([0-9a-f]{{16}})-{mount:016x}\.[ab]")
        matches = [pattern.fullmatch(path.name) for path in (self.folder / "meta").iterdir()]
        return sorted({int(match[1], 16) for match in matches if match})

    def heads(self):
        key = derive(self.keys.master, "dynafs head", self.keys.volume_id)
        for name in ("head", "head.bak"):
            plain = open_box(key, read_file(self.folder / name, 0, 88))
            if plain and len(plain) == 60:
                yield Head(int.from_bytes(plain[:8], "little"), Address.parse(plain[8:]), plain[28:])

    def roots_from(self, start):
        """Every root of an address's writer from that address on, in the order of the log."""
        key = self.key("dynafs root", start.mount)
        found = {}
        for sequence in self.sequences(start.mount):
            for twin in self.twins(sequence, start.mount):
                for number, block in enumerate(pieces(read_file(twin), BLOCK)):
                    address = Address(sequence, start.mount, number)
                    if (
                        address >= start
                        and len(block) == BLOCK
                        and (plain := open_box(key, block, address.pack()))
                    ):
                        root = parse_root(address, block, plain)
                        found[root.hash] = root
        return sorted(found.values(), key=lambda root: root.address)

    def page(self, reference):
        address = Address.parse(reference)
        if address.sequence == 0:
            return bytes(BLOCK)
        key = self.key("dynafs page", address.mount)
        for twin in self.twins(address.sequence, address.mount):
            block = read_file(twin, address.block * BLOCK, BLOCK)
            if plain := gcm_open(key, reference[20:32], block + reference[32:]):
                return plain
        raise VolumeError(
            f"block {address.block} of meta segment {address.sequence} verifies in neither twin"
        )

    def blob(self, body):
        length = int.from_bytes(body[:4], "little")
        return b"".join(self.page(reference) for reference in blob_references(body))[:length]
