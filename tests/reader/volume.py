"""A volume at its newest commit, or at a snapshot: the tree in its store, and the contents of its files."""

import sqlite3
import stat

import catalog
import commits
from basics import VolumeError, pieces, read_file
from meta import MetaLog, segment_name
from suites import Chunk, FileCipher, suite_of

ROOT_INODE = 1


def unsigned(value):
    return value % 2**64


class Volume:
    def __init__(self, folder, keys, snapshot=None):
        self.folder = folder
        self.keys = keys
        log = self.log = MetaLog(folder, keys)
        self.chain = commits.newest_chain(log)
        if snapshot is None:
            self.notes = commits.notes_in_force(log, self.chain)
            image = commits.store_image(log, self.chain)
        elif entry := self.snapshots().get(snapshot):
            self.notes = []
            image = commits.snapshot_image(log, entry)
        else:
            raise VolumeError(f"no snapshot is named {snapshot!r}")
        self.store = sqlite3.connect(":memory:")
        self.store.deserialize(image)
        self.store.row_factory = sqlite3.Row

    def snapshots(self):
        """Maps names to entries of the catalog."""
        return {entry.name: entry for entry in catalog.entries(self.log, commits.last_checkpoint(self.chain))}

    def query(self, sql, *values):
        return self.store.execute(sql, values).fetchall()

    def walk(self, path=b".", number=ROOT_INODE):
        """Yields (path, inode) for every name, a directory before its entries."""
        (inode,) = self.query("SELECT * FROM inode WHERE ino = ?", number)
        yield path, inode
        if stat.S_ISDIR(inode["mode"]):
            for name, child in self.query(
                "SELECT name, ino FROM entry WHERE parent = ? ORDER BY cookie", number
            ):
                if name in (b"", b".", b"..") or b"/" in name or b"\0" in name:
                    raise VolumeError(f"inode {number} has an entry named {name!r}")
                yield from self.walk(path + b"/" + name, child)

    def target(self, inode):
        return self.query("SELECT target FROM symlink WHERE ino = ?", inode["ino"])[0]["target"]

    def xattrs(self, inode):
        rows = self.query("SELECT name, value FROM xattr WHERE ino = ?", inode["ino"])
        if self.query("SELECT 1 FROM sqlite_master WHERE name = 'large_xattr'"):
            rows += self.query("SELECT name, value FROM large_xattr WHERE ino = ?", inode["ino"])
        return dict(rows)

    def segment_path(self, extent):
        sequence, mount = unsigned(extent["segment"]), unsigned(extent["mount"])
        return self.folder / "data" / f"{sequence // 256 % 256:02x}" / segment_name(sequence, mount)

    def sealed_bytes(self, extent):
        """An extent's bytes from its data segment, with the notes laid over them."""
        sequence, mount = unsigned(extent["segment"]), unsigned(extent["mount"])
        start, length = extent["off"], extent["len"]
        data = bytearray(read_file(self.segment_path(extent), start, length).ljust(length, b"\0"))
        for note in self.notes:
            low, high = max(start, note.offset), min(start + length, note.offset + len(note.data))
            if (note.sequence, note.mount) == (sequence, mount) and low < high:
                data[low - start : high - start] = note.data[low - note.offset : high - note.offset]
        return bytes(data)

    def chunks(self, inode):
        """Yields (offset, verified plaintext) in order. Every other byte of the file is zero."""
        size = inode["chunk_size"]
        cipher = FileCipher(self.keys.master, inode["nonce"], size)
        for extent in self.query("SELECT * FROM extent WHERE ino = ? ORDER BY first", inode["ino"]):
            ciphertexts = pieces(self.sealed_bytes(extent), size)
            tags = pieces(extent["tags"], suite_of(extent["suite"]).tags_length)
            if not len(ciphertexts) == len(tags) == extent["last"] - extent["first"] + 1:
                raise VolumeError(f"extent {extent['id']} disagrees with itself about its length")
            for k, ciphertext in enumerate(ciphertexts):
                number = extent["first"] + k
                nonce = ((int.from_bytes(extent["nonce"], "little") + k) % 2**96).to_bytes(12, "little")
                plain = cipher.open(Chunk(extent["suite"], number, nonce, ciphertext, tags[k]))
                if plain is None:
                    raise VolumeError(f"chunk {number} of inode {inode['ino']} is not authentic")
                yield number * size, plain
