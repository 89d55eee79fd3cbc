"""What every layer of the reader shares: its errors, key derivation and AES-256-GCM."""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand


class VolumeError(Exception):
    """The volume cannot be read: it is damaged, or the key is wrong."""


class UnsupportedError(VolumeError):
    """The volume needs something that format 1 does not define."""


def name_feature(bits):
    return f"unknown incompatible feature {(bits & -bits).bit_length() - 1}"


def derive(key, label, context, length=32):
    return HKDFExpand(SHA256(), length, label.encode() + b"\0" + context).derive(key)


def gcm_open(key, nonce, sealed, associated=b""):
    """Returns the plaintext of a ciphertext and its tag, or None if they are not authentic."""
    try:
        return AESGCM(key).decrypt(nonce, sealed, associated)
    except InvalidTag:
        return None


def open_box(key, box, associated=b""):
    return gcm_open(key, box[:12], box[12:], associated) if len(box) >= 28 else None


def read_file(path, offset=0, length=-1):
    """Returns as much of a range as can be read. The caller's tag or checksum judges it."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
    except OSError:
        return b""


def xor(left, right):
    """XORs `left` with as many bytes of `right`."""
    number = int.from_bytes(left, "little") ^ int.from_bytes(right[: len(left)], "little")
    return number.to_bytes(len(left), "little")


def pieces(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]
