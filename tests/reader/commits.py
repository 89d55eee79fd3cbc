"""Finds the newest commit, and assembles its store and its notes."""

import struct
from typing import NamedTuple

import catalog
from basics import VolumeError, pieces
from meta import LAST_OF_SEGMENT, MAP, NOTE, REFERENCE, SEGMENTS, Address, blob_references

FAN_OUT = 85
LEVELS = 4


class Note(NamedTuple):
    sequence: int
    mount: int
    offset: int
    data: bytes


def map_leaves(log, reference, wanted, level=LEVELS, number=0):
    """Yields (page number, reference) for the pages below a node, following only `wanted` addresses."""
    address = Address.parse(reference)
    if address.sequence == 0 or not wanted(address):
        return
    if level == 0:
        yield number, reference
        return
    for index, child in enumerate(pieces(log.page(reference), REFERENCE)[:FAN_OUT]):
        yield from map_leaves(log, child, wanted, level - 1, number * FAN_OUT + index)


def own_pages_verify(log, root):
    references = list(root.changes().values())
    for kind in (SEGMENTS, NOTE):
        references += blob_references(root.records.get(kind, b""))
    try:
        if MAP in root.records:
            references += [leaf for _, leaf in map_leaves(log, root.records[MAP], root.owns)]
        for reference in references:
            if root.owns(Address.parse(reference)):
                log.page(reference)
        if any(root.owns(address) for address in catalog.lost_blocks(log, root)):
            return False
    except VolumeError:
        return False
    return True


def newest_chain(log):
    """Returns the roots from the head's checkpoint to the newest whole commit."""
    head = max(log.heads(), default=None)
    if head is None:
        raise VolumeError("neither head is authentic")
    roots = log.roots_from(head.address)
    chain = [root for root in roots if root.hash == head.root_hash]
    if not chain or MAP not in chain[0].records:
        raise VolumeError(f"the checkpoint of generation {head.generation}, which the head names, is lost")
    if chain[0].flags & LAST_OF_SEGMENT and (log.folder / "incoming").exists():
        return chain
    children = {}
    for root in roots:
        children.setdefault(root.parent, []).append(root)
    while whole := [
        child
        for child in children.get(chain[-1].hash, [])
        if child.hash in children or own_pages_verify(log, child)
    ]:
        chain.append(whole[-1])
    if any(root.generation > chain[-1].generation + 1 for root in roots):
        raise VolumeError(f"the commit after generation {chain[-1].generation} is lost from both twins")
    return chain


def last_checkpoint(chain):
    return next(root for root in reversed(chain) if MAP in root.records)


def snapshot_image(log, snapshot):
    """Returns the bytes of a snapshot's SQLite database."""
    references = dict(map_leaves(log, snapshot.top, lambda _: True))
    return b"".join(log.page(references.get(number, bytes(REFERENCE))) for number in range(snapshot.pages))


def store_image(log, chain):
    """Returns the bytes of the SQLite database."""
    start = max(index for index, root in enumerate(chain) if MAP in root.records)
    references = dict(map_leaves(log, chain[start].records[MAP], lambda _: True))
    for root in chain[start + 1 :]:
        references.update(root.changes())
    pages = [
        bytearray(log.page(references.get(number, bytes(REFERENCE)))) for number in range(chain[-1].pages)
    ]
    patches = {}
    for root in roots_in_force(chain):
        for number in root.changes():
            patches.pop(number, None)
        for number, offset, data in root.patches():
            patches.setdefault(number, []).append((offset, data))
    for number, ranges in patches.items():
        for offset, data in ranges:
            pages[number][offset : offset + len(data)] = data
    return b"".join(pages)


def roots_in_force(chain):
    """Returns the roots whose notes and patches have not lapsed."""
    return chain[1 + max(index for index, root in enumerate(chain) if NOTE not in root.records) :]


def notes_in_force(log, chain):
    """Returns the notes that are not empty, oldest first."""
    notes = []
    for root in roots_in_force(chain):
        if raw := log.blob(root.records[NOTE]) + root.packed()[1]:
            sequence, mount, offset, length = struct.unpack_from("<QQQI", raw)
            notes.append(Note(sequence, mount, offset, raw[28 : 28 + length]))
    return notes
