"""Opens one sealed chunk under any of the nine suites of docs/ciphers.md."""

import hmac
import struct
from collections.abc import Callable
from typing import NamedTuple

import oneround
from basics import UnsupportedError, derive, gcm_open
from siv import siv_open

GCM, SIV, SIV_FK = "AES-256-GCM", "AES-256-GCM-SIV", "AES-GCM-SIV-FK"


class Suite(NamedTuple):
    stream: Callable | None
    mac: Callable | None
    second_layer: str | None

    @property
    def tags_length(self):
        return (16 if self.second_layer else 0) + (32 if self.mac else 0)


SUITES = {
    1: Suite(None, None, GCM),
    2: Suite(oneround.meaa_stream, oneround.meaa_mac, GCM),
    3: Suite(oneround.maa_stream, oneround.maa_mac, GCM),
    4: Suite(oneround.meaa_stream, oneround.meaa_mac, None),
    5: Suite(oneround.maa_stream, oneround.maa_mac, None),
    6: Suite(oneround.orsca_stream, None, GCM),
    7: Suite(oneround.plbc_stream, None, GCM),
    8: Suite(None, None, SIV),
    9: Suite(None, None, SIV_FK),
}


class Chunk(NamedTuple):
    suite: int
    number: int
    nonce: bytes
    ciphertext: bytes
    tags: bytes


def suite_of(number):
    if number not in SUITES:
        raise UnsupportedError(f"an extent has unknown suite {number}")
    return SUITES[number]


class FileCipher:
    """The keys of one file."""

    def __init__(self, master, file_nonce, chunk_size):
        self.file_nonce = file_nonce
        self.chunk_size = chunk_size
        self.envelope_key = derive(master, "dynafs file envelope", file_nonce)
        self.secret = derive(master, "dynafs file secret", file_nonce)

    def open(self, chunk):
        """Returns the plaintext, or None if the chunk is not authentic."""
        suite = suite_of(chunk.suite)
        message = self.open_second_layer(suite, chunk) if suite.second_layer else chunk.ciphertext
        return self.open_first_layer(suite, chunk, message) if suite.stream and message else message

    def open_second_layer(self, suite, chunk):
        sealed, associated = chunk.ciphertext + chunk.tags[:16], struct.pack("<QB", chunk.number, chunk.suite)
        if suite.second_layer == GCM:
            return gcm_open(self.envelope_key, chunk.nonce, sealed, associated)
        key = derive(self.secret, "dynafs siv key", bytes([chunk.suite]))
        return siv_open(key, chunk.nonce, sealed, associated, overlapping=suite.second_layer == SIV_FK)

    def open_first_layer(self, suite, chunk, message):
        if suite.second_layer:
            nonce, first = self.file_nonce, chunk.number * self.chunk_size // 8
        else:
            nonce, first = (
                self.file_nonce + chunk.nonce + struct.pack("<QIB", chunk.number, len(message), chunk.suite),
                0,
            )
        tables = oneround.tables_for(derive(self.secret, "dynafs paper key", b"", 64), nonce)
        if suite.mac and not hmac.compare_digest(suite.mac(tables, first, message), chunk.tags[-32:]):
            return None
        return oneround.decrypt(suite.stream, tables, first, message)
