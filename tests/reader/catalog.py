"""The catalog of snapshots, as docs/format.md describes it."""

import struct
from typing import NamedTuple

from basics import VolumeError, pieces
from meta import BLOCK, CATALOG, REFERENCE, Address

PAIR = 2 * REFERENCE
PAIRS_PER_PAGE = BLOCK // PAIR
ENTRY = struct.Struct("<QQqIIQQ12s48s256s")
RUN = struct.Struct("<QQIQQQQ")


class Entry(NamedTuple):
    id: int
    generation: int
    seconds: int
    nanoseconds: int
    pages: int
    writer: int
    file_bytes: int
    features: bytes
    top: bytes
    name: str


class Run(NamedTuple):
    sequence: int
    writer: int
    data: int
    first: int
    last: int
    size: int
    live: int


def parts(root):
    """Returns (number of rows, pair) for the entries and for the runs."""
    body = root.records.get(CATALOG, bytes(2 * (4 + PAIR)))
    return [(int.from_bytes(part[:4], "little"), part[4:]) for part in pieces(body, 4 + PAIR)]


def read_pair(log, pair):
    for reference in pieces(pair, REFERENCE):
        try:
            return log.page(reference)
        except VolumeError:
            continue
    return None


def sheaf(log, top, count):
    """Returns (pair, page) for each of so many pages. What is lost gives one item, whose page is None."""
    if count <= 1:
        return [(top, read_pair(log, top))][:count]
    found = []
    for number, (pair, index) in enumerate(sheaf(log, top, -(-count // PAIRS_PER_PAGE))):
        if index is None:
            return [(pair, None)]
        wanted = min(PAIRS_PER_PAGE, count - number * PAIRS_PER_PAGE)
        found += [(child, read_pair(log, child)) for child in pieces(index, PAIR)[:wanted]]
    return found


def pages_of(log, part, layout):
    count, top = part
    return sheaf(log, top, -(-count // (BLOCK // layout.size)))


def rows(log, part, layout):
    pages = [page for _, page in pages_of(log, part, layout)]
    if None in pages:
        raise VolumeError("a page of the catalog of snapshots is lost")
    used = BLOCK - BLOCK % layout.size
    return [row for page in pages for row in layout.iter_unpack(page[:used])][: part[0]]


def lost_blocks(log, root):
    """Yields the addresses of pages that are in neither of their blocks."""
    for part, layout in zip(parts(root), (ENTRY, RUN), strict=True):
        yield from (Address.parse(pair) for pair, page in pages_of(log, part, layout) if page is None)


def entries(log, root):
    for *fields, name in rows(log, parts(root)[0], ENTRY):
        yield Entry(*fields, name.rstrip(b"\0").decode())


def runs(log, root):
    return map(Run._make, rows(log, parts(root)[1], RUN))
