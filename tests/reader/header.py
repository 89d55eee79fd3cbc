"""Unlocks a volume, as docs/format-header.md describes."""

import hmac
import struct
import unicodedata
from dataclasses import dataclass

import xxhash
from argon2.low_level import Type, hash_secret_raw
from basics import UnsupportedError, VolumeError, derive, gcm_open, name_feature, pieces, read_file

PASSWORD, KEY_FILE, RECOVERY_KEY = 1, 2, 3
MAGIC = b"dynafs\0H"
LENGTH = 2152
MAC_AT = 2112
CIPHERS = range(1, 8)


@dataclass(frozen=True)
class Keys:
    master: bytes
    volume_id: bytes


@dataclass(frozen=True)
class Copy:
    """One of the two header files, with a good checksum."""

    raw: bytes
    volume_id: bytes
    serial: int
    slots: list
    unsupported: str | None

    def authentic(self, master):
        mac = hmac.digest(derive(master, "dynafs header", self.volume_id), self.raw[:MAC_AT], "sha256")
        return hmac.compare_digest(mac, self.raw[MAC_AT : MAC_AT + 32])


def password_secrets(source):
    """Maps kinds of slot to secrets, for a source that holds a password or a recovery key."""
    line = source.split(b"\n")[0].removeprefix(b"\xef\xbb\xbf").rstrip(b"\r")
    try:
        text = unicodedata.normalize("NFC", line.decode())
    except UnicodeDecodeError as error:
        raise VolumeError("the password is not UTF-8") from error
    kept = "".join(c for c in text if c != "\t" and unicodedata.category(c) not in ("Zs", "Pd"))
    recovery = kept.upper().translate(str.maketrans("OIL", "011"))
    return {PASSWORD: text.encode(), RECOVERY_KEY: recovery.encode()}


def slot_fields(slot):
    """Returns the kind, MiB, passes and lanes."""
    return struct.unpack_from("<4I", slot)


def within_bounds(slots):
    costs = [slot_fields(slot)[1:] for slot in slots]
    each = all(
        1 <= mib <= 4096 and 1 <= passes <= 2048 and 1 <= lanes <= 16 and mib * passes <= 32768
        for mib, passes, lanes in costs
    )
    return each and 0 < sum(mib * passes for mib, passes, _ in costs) <= 131072


def parse(raw):
    """Returns a copy, or None if it is damaged. Raises for a newer format."""
    if (
        len(raw) < 20
        or raw[:8] != MAGIC
        or xxhash.xxh3_64_intdigest(raw[:-8]).to_bytes(8, "little") != raw[-8:]
    ):
        return None
    (version,) = struct.unpack_from("<I", raw, 8)
    if version > 1:
        raise UnsupportedError(f"the volume has format {version}, and this reader knows only format 1")
    if version != 1 or len(raw) != LENGTH:
        return None
    incompatible, cipher, chunk_size, volume_id, serial = struct.unpack_from("<3I16sQ", raw, 20)
    slots = [slot for slot in pieces(raw[64:MAC_AT], 128) if any(slot)]
    kinds = {slot_fields(slot)[0] for slot in slots} - {PASSWORD, KEY_FILE, RECOVERY_KEY}
    unsupported = None
    if incompatible:
        unsupported = f"the header has {name_feature(incompatible)}"
    elif cipher not in CIPHERS:
        unsupported = f"the header has unknown cipher {cipher}"
    elif kinds:
        unsupported = f"the header has a key slot of unknown kind {min(kinds)}"
    elif chunk_size not in [1 << bits for bits in range(12, 21)] or not within_bounds(slots):
        return None
    return Copy(raw, volume_id, serial, slots, unsupported)


def read_copies(folder):
    """Returns the usable copies, `header` first, and those that are unsupported."""
    copies, reasons = [], []
    for name in ("header", "header.bak"):
        try:
            copies.append(parse(read_file(folder / name, 0, 65537)))
        except UnsupportedError as error:
            reasons.append(str(error))
    usable = [copy for copy in copies if copy and not copy.unsupported]
    unsupported = [copy for copy in copies if copy and copy.unsupported]
    reasons += [copy.unsupported for copy in unsupported]
    if not usable:
        raise UnsupportedError(reasons[0]) if reasons else VolumeError("no copy of the header is intact")
    if len({copy.volume_id for copy in usable}) > 1:
        usable = [copy for copy in usable if (folder / f"volume-{copy.volume_id.hex()}").exists()]
        if len(usable) != 1:
            raise VolumeError("the copies of the header belong to different volumes")
    return usable, unsupported


def open_slot(slot, secret, volume_id):
    _, mib, passes, lanes = slot_fields(slot)
    key = hash_secret_raw(secret, slot[24:56], passes, mib * 1024, lanes, 32, Type.ID, 0x13)
    return gcm_open(key, slot[56:68], slot[68:116], volume_id + slot[:56])


def unlock(folder, secrets):
    """Returns the volume's keys. `secrets` maps kinds of slot to the secret to try on them."""
    usable, unsupported = read_copies(folder)
    volume_id = usable[0].volume_id
    for slot in dict.fromkeys(slot for copy in usable for slot in copy.slots):
        secret = secrets.get(slot_fields(slot)[0])
        master = secret and open_slot(slot, secret, volume_id)
        if not master:
            continue
        authentic = [copy for copy in usable if copy.authentic(master)]
        if not authentic:
            raise VolumeError("no copy of the header is authentic")
        winner = max(authentic, key=lambda copy: copy.serial)
        if slot not in winner.slots:
            continue
        for copy in unsupported:
            if copy.serial > winner.serial and copy.authentic(master):
                raise UnsupportedError(copy.unsupported)
        return Keys(master, volume_id)
    raise VolumeError("the key opens no slot")
