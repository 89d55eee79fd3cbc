"""The one-round ciphers of docs/ciphers.md. Names follow that page."""

import functools
import hashlib
import struct

from basics import pieces, xor

WORD = (1 << 64) - 1
HALF = (1 << 32) - 1
SEEDS = 1024


def rc4_schedule(key):
    box, j = list(range(256)), 0
    for i in range(256):
        j = (j + box[i] + key[i % len(key)]) % 256
        box[i], box[j] = box[j], box[i]
    return box


def rc4_words(key):
    box, i, j = rc4_schedule(key), 0, 0
    while True:
        word = 0
        for shift in range(0, 64, 8):
            i = (i + 1) % 256
            j = (j + box[i]) % 256
            box[i], box[j] = box[j], box[i]
            word |= box[(box[i] + box[j]) % 256] << shift
        yield word


def mix(x):
    x = (x + 0x9E3779B97F4A7C15) & WORD
    x = ((x ^ x >> 30) * 0xBF58476D1CE4E5B9) & WORD
    x = ((x ^ x >> 27) * 0x94D049BB133111EB) & WORD
    return x ^ x >> 31


def xorshift(x):
    x ^= (x << 13) & WORD
    x ^= x >> 7
    return x ^ (x << 17) & WORD


def rotate_right(x, count, bits):
    count %= bits
    return (x >> count | x << (bits - count)) & ((1 << bits) - 1)


def pack(words):
    return struct.pack(f"<{len(words)}Q", *words)


def groups(message):
    return [struct.unpack("<4Q", group.ljust(32, b"\0")) for group in pieces(message, 32)]


def xor_words(left, right):
    return [a ^ b for a, b in zip(left, right, strict=True)]


class Tables:
    """All that the papers derive from K and N."""

    def __init__(self, key, nonce):
        dynamic_key = hashlib.sha512(xor(key, nonce.ljust(64, b"\0"))).digest()
        self.s1 = bytes(rc4_schedule(dynamic_key[:16]))
        self.s2 = bytes(rc4_schedule(dynamic_key[16:32]))
        self.t = self.s1 + self.s2
        self.w = struct.unpack("<64Q", self.t)
        self.v = []
        self.rc4 = rc4_words(dynamic_key[32:])
        self.draw_seeds(SEEDS)

    def draw_seeds(self, count):
        seen = dict.fromkeys(self.v)
        while len(seen) < count:
            seen[next(self.rc4)] = None
        self.v = list(seen)

    def sub(self, x):
        return int.from_bytes(x.to_bytes(8, "little").translate(self.s1), "little")


@functools.lru_cache(maxsize=4)
def tables_for(key, nonce):
    return Tables(key, nonce)


def meaa_stream(tables, first, count):
    def word(i):
        r, seed = i ^ tables.w[i % 64], tables.v[i % SEEDS]
        low, high = r & HALF, r >> 32
        low ^= rotate_right(seed & HALF, -tables.t[low % 512], 32)
        high ^= rotate_right(seed >> 32, tables.t[high % 512], 32)
        return mix(high << 32 | low)

    return [word(i) for i in range(first, first + count)]


def meaa_mac(tables, first, message):
    def auth(j, a, b, c, d):
        a = (a + b + tables.t[j % 64]) & WORD
        d = rotate_right(d ^ a, 32, 64)
        c = (c + d + tables.t[(j + 10) % 64]) & WORD
        return a, rotate_right(b ^ c, 24, 64), c, d

    sums = [0] * 4
    for index, group in enumerate(groups(message)):
        sums = xor_words(sums, map(mix, auth(first + 4 * index, *group)))
    a, b, c, d = auth(1, *sums)
    return pack(xor_words((a, b, c, d), [a ^ b ^ c ^ d] * 4))


def maa_stream(tables, first, count):
    def word(i):
        r = bytearray(pack([i ^ tables.w[i % 64] ^ xorshift(tables.v[tables.t[i % 512]])]))
        for k in range(8):
            r[k] = (tables.s1[r[k]] + tables.s2[r[7 - k]]) % 256
        return mix(int.from_bytes(r, "little"))

    return [word(i) for i in range(first, first + count)]


def maa_mac(tables, _first, message):
    def fold(a, b, c, d):
        return xor_words((a, b, c, d), [mix(tables.sub(a ^ b ^ c ^ d))] * 4)

    sums = [0] * 4
    for group in groups(message):
        sums = xor_words(sums, fold(*group))
    return pack(fold(*sums))


def orsca_stream(tables, _first, count):
    lanes = -(-count // 32)
    tables.draw_seeds(lanes)
    boxes = (tables.s1, tables.s2)
    states, words = tables.v[:lanes], []
    while len(words) < count:
        mixed = [pack([mix(x)]) for x in states]
        states = [int.from_bytes(bytes(boxes[k % 2][x[k]] for k in range(8)), "little") for x in mixed]
        words += states
    return words


def plbc_stream(tables, first, count):
    words = []
    for i in range(first, first + count, 2):
        even = tables.sub((i + 1) ^ tables.w[i % 64] ^ tables.v[(i + 1) % SEEDS])
        words += [even, mix(i ^ tables.w[i % 64] ^ tables.v[i % SEEDS]) ^ even]
    return words


def decrypt(stream, tables, first, message):
    return xor(message, pack(stream(tables, first, -(-len(message) // 8))))
