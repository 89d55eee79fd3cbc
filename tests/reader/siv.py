"""AES-256-GCM-SIV (RFC 8452), and the variant with overlapping subkeys of docs/ciphers.md."""

import hmac
import struct

from basics import pieces, xor
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

POLYNOMIAL = 1 << 128 | 1 << 127 | 1 << 126 | 1 << 121 | 1


def aes(key, blocks):
    return Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(blocks)


def polyval(key, blocks):
    h, total = int.from_bytes(key, "little"), 0
    for block in blocks:
        factor, total = total ^ int.from_bytes(block, "little"), 0
        # Dividing by x after each bit leaves factor * h / x^128.
        for bit in range(128):
            if factor >> bit & 1:
                total ^= h
            total = (total ^ POLYNOMIAL if total & 1 else total) >> 1
    return total.to_bytes(16, "little")


def counter_mode(key, start, message):
    counter, rest = int.from_bytes(start[:4], "little"), start[4:15] + bytes([start[15] | 0x80])
    blocks = (struct.pack("<I", (counter + k) % 2**32) + rest for k in range(-(-len(message) // 16)))
    return xor(message, aes(key, b"".join(blocks)))


def siv_open(key, nonce, sealed, associated, *, overlapping):
    """Returns the plaintext of a ciphertext and its tag, or None if they are not authentic."""
    ciphertext, tag = sealed[:-16], sealed[-16:]
    halves = [aes(key, struct.pack("<I", counter) + nonce)[:8] for counter in range(12)]

    def subkey(first):
        return b"".join(halves[first : first + 4])

    if overlapping:
        tag_key, plain = subkey(1), counter_mode(subkey(8), aes(subkey(5), tag), ciphertext)
    else:
        tag_key, plain = subkey(2), counter_mode(subkey(2), tag, ciphertext)
    blocks = [block.ljust(16, b"\0") for block in pieces(associated, 16) + pieces(plain, 16)]
    blocks.append(struct.pack("<QQ", 8 * len(associated), 8 * len(plain)))
    digest = xor(polyval(halves[0] + halves[1], blocks), nonce + bytes(4))
    expected = aes(tag_key, digest[:15] + bytes([digest[15] & 0x7F]))
    return plain if hmac.compare_digest(expected, tag) else None
