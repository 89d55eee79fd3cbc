"""Usage: novelty.py PASSWORD-FILE VOLUME NOVELTY...

Changes a scratch volume as a later dynafs might. The result is authentic, so only the novelty can be the
reason for a refusal. Each is a name from HEADER_FIELDS or ROOT_FIELDS, or "root-record".
"""

import hashlib
import hmac
import os
import struct
import sys
from pathlib import Path

import commits
import header
import xxhash
from basics import derive, open_box
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from meta import BLOCK, MetaLog

FEATURE = 0x20
HEADER_FIELDS = {
    "header-format": (8, 2),
    "header-compatible": (12, FEATURE),
    "header-read-only": (16, FEATURE),
    "header-incompatible": (20, FEATURE),
}
ROOT_FIELDS = {"root-compatible": 40, "root-read-only": 44, "root-incompatible": 48}
TRAILER_MAGIC = b"dynafs\r\n"


def checksum(data, seed=0):
    return struct.pack("<Q", xxhash.xxh3_64_intdigest(data, seed))


def seal_box(key, plain, associated=b""):
    nonce = os.urandom(12)
    return nonce + AESGCM(key).encrypt(nonce, bytes(plain), associated)


def change_header(folder, keys, offset, value):
    raw = bytearray((folder / "header").read_bytes()[: header.MAC_AT])
    struct.pack_into("<I", raw, offset, value)
    raw += hmac.digest(derive(keys.master, "dynafs header", keys.volume_id), raw, "sha256")
    for name in ("header", "header.bak"):
        (folder / name).write_bytes(raw + checksum(raw))


def replace_block(log, address, old, new):
    for twin in log.twins(address.sequence, address.mount):
        raw = twin.read_bytes().replace(old, new)
        if raw[-16:-8] == TRAILER_MAGIC:
            raw = raw[:-8] + checksum(raw[:-16], address.sequence ^ address.mount)
        twin.write_bytes(raw)


def change_newest_root(folder, keys, novelty):
    log = MetaLog(folder, keys)
    root = commits.newest_chain(log)[-1]
    key, address = log.key("dynafs root", root.address.mount), root.address
    blocks = (
        twin.read_bytes()[address.block * BLOCK :][:BLOCK]
        for twin in log.twins(address.sequence, address.mount)
    )
    old = next(block for block in blocks if hashlib.sha256(block).digest() == root.hash)
    plain = bytearray(open_box(key, old, address.pack()))
    if novelty == "root-record":
        plain[64:] = struct.pack("<II4s", 1000, 4, b"news") + plain[64:-12]
    else:
        plain[ROOT_FIELDS[novelty]] |= FEATURE
    new = seal_box(key, plain, address.pack())
    replace_block(log, address, old, new)
    if max(log.heads()).root_hash == root.hash:
        head = struct.pack("<Q", root.generation) + address.pack() + hashlib.sha256(new).digest()
        box = seal_box(derive(keys.master, "dynafs head", keys.volume_id), head)
        trailer = b"dynafs\r\n" + struct.pack("<Q", xxhash.xxh3_64_intdigest(box))
        for name in ("head", "head.bak"):
            (folder / name).write_bytes(box + trailer)


def main(password_file, volume, *novelties):
    folder = Path(volume)
    keys = header.unlock(folder, header.password_secrets(Path(password_file).read_bytes()))
    for novelty in novelties:
        if novelty in HEADER_FIELDS:
            change_header(folder, keys, *HEADER_FIELDS[novelty])
        else:
            change_newest_root(folder, keys, novelty)


if __name__ == "__main__":
    main(*sys.argv[1:])
