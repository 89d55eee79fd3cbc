"""The reader agrees with dynafs on the committed samples, and on volumes that $GENERATOR writes now."""

import os
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import catalog
import commits
import header
import listing
from basics import VolumeError, read_file
from bucket import WRITING, Bucket, is_bucket, key_of
from meta import CHANGES, NOTE, PACKED, STAMP, Address
from suites import SUITES
from volume import Volume

HERE = Path(__file__).parent
SNAPSHOTS = ["first", "second", "undone"]


class Checks:
    """Run on each folder of samples."""

    names = ("bucket", "closed", "crashed", "incoming", "large-xattrs", "patched", "snapshots")

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name)

    def open(self, folder, snapshot=None):
        secrets = header.password_secrets((self.samples / "password").read_bytes())
        folder = Bucket(folder).root if is_bucket(folder) else folder
        volume = Volume(folder, header.unlock(folder, secrets), snapshot)
        self.addCleanup(volume.store.close)
        return volume

    def copy(self, name):
        return shutil.copytree(self.samples / name, self.scratch / name, copy_function=shutil.copyfile)

    def expected(self, name):
        return (self.samples / f"{name}.txt").read_text().splitlines()

    def test_everything_reads_as_dynafs_listed_it(self):
        for name in self.names:
            with self.subTest(name):
                volume = self.open(self.samples / name)
                self.assertEqual(list(listing.of_volume(volume)), self.expected(name))

    def test_the_command_extracts_it(self):
        for name in self.names:
            with self.subTest(name):
                out = self.scratch / name
                command = [sys.executable, "-B", HERE / "read_volume.py", self.samples / name, out]
                command += ["--key-file", self.samples / "keyfile"]
                refused = subprocess.run(command, check=True, stderr=subprocess.PIPE, text=True).stderr
                self.assertEqual(
                    lasting(listing.of_folder(out), refused), lasting(self.expected(name), refused)
                )

    def test_each_kind_of_key_opens_it_and_no_other_key(self):
        folder = self.samples / "closed"
        recovery_key = (self.samples / "recovery-key").read_bytes()
        for secrets in (
            header.password_secrets("\ufeffcrème brûlée \r\n".encode()),
            header.password_secrets(recovery_key.lower().replace(b"-", b" ")),
            {header.KEY_FILE: (self.samples / "keyfile").read_bytes()},
        ):
            self.assertEqual(header.unlock(folder, secrets), self.open(folder).keys)
        with self.assertRaisesRegex(VolumeError, "opens no slot"):
            header.unlock(folder, header.password_secrets("crème brûlée".encode()))

    def test_the_closed_sample_has_every_suite_and_kind_of_inode(self):
        volume = self.open(self.samples / "closed")
        self.assertEqual({row[0] for row in volume.query("SELECT suite FROM extent")}, set(SUITES))
        self.assertEqual(len({stat.S_IFMT(inode["mode"]) for _, inode in volume.walk()}), 7)
        self.assertEqual({row[0] for row in volume.query("SELECT state FROM mount")}, {1})

    def test_the_crashed_sample_needs_its_later_roots_and_notes(self):
        volume = self.open(self.samples / "crashed")
        self.assertGreater(sum(CHANGES in root.records for root in volume.chain), 1)
        self.assertGreater(len(volume.notes), 1)
        self.assertTrue(volume.query("SELECT ino FROM inode WHERE nlink = 0"))
        volume.notes = []
        with self.assertRaisesRegex(VolumeError, "not authentic"):
            list(listing.of_volume(volume))

    def test_the_patched_sample_has_patches_and_both_parts_of_a_note(self):
        chain = self.open(self.samples / "patched").chain
        self.assertGreater(sum(bool(list(root.patches())) for root in chain), 4)
        self.assertTrue(any(root.packed()[1] and len(root.records[NOTE]) > 4 for root in chain))
        self.assertTrue(all(STAMP in root.records for root in chain))

    def test_each_snapshot_reads_as_dynafs_listed_it(self):
        folder = self.samples / "snapshots"
        snapshots = self.open(folder).snapshots()
        self.assertEqual(sorted(snapshots), sorted(SNAPSHOTS + [f"same-{number}" for number in range(10)]))
        for name in SNAPSHOTS:
            with self.subTest(name):
                volume = self.open(folder, name)
                self.assertEqual(list(listing.of_volume(volume)), self.expected(f"snapshots@{name}"))
                self.assertEqual(
                    snapshots[name].file_bytes, volume.query("SELECT sum(len) FROM extent")[0][0]
                )

    def test_the_runs_name_just_the_segments_that_each_snapshot_needs(self):
        folder = self.samples / "snapshots"
        volume = self.open(folder)
        runs = list(catalog.runs(volume.log, commits.last_checkpoint(volume.chain)))
        for name, entry in volume.snapshots().items():
            needed = {(row[0], 1) for row in self.open(folder, name).query("SELECT segment FROM extent")}

            def note(address, needed=needed):
                needed.add((address.sequence, 0))
                return True

            list(commits.map_leaves(volume.log, entry.top, note))
            self.assertEqual(
                {(run.sequence, run.data) for run in runs if run.first <= entry.id <= run.last}, needed
            )

    def test_one_block_of_each_page_of_the_catalog_is_enough(self):
        folder = self.copy("snapshots")
        volume = self.open(folder)
        snapshots = volume.snapshots()
        for _, pair in catalog.parts(commits.last_checkpoint(volume.chain)):
            address = Address.parse(pair)
            for twin in volume.log.twins(address.sequence, address.mount):
                with twin.open("r+b") as file:
                    file.seek(address.block * 4096)
                    file.write(bytes(4096))
        self.assertEqual(self.open(folder).snapshots(), snapshots)

    def test_only_roots_with_a_note_need_a_feature(self):
        for name in self.names:
            for root in self.open(self.samples / name).chain:
                self.assertTrue(NOTE in root.records or PACKED not in root.records)

    def test_one_of_each_pair_is_enough(self):
        folder = self.copy("closed")
        for path in [folder / "header", folder / "head", *folder.glob("meta/*.a")]:
            path.write_bytes(bytes(path.stat().st_size))
        self.assertEqual(list(listing.of_volume(self.open(folder))), self.expected("closed"))

    def test_every_suite_refuses_a_changed_byte(self):
        volume = self.open(self.copy("closed"))
        for extent in volume.query("SELECT * FROM extent GROUP BY suite"):
            with self.subTest(extent["suite"]):
                path = volume.segment_path(extent)
                raw = bytearray(path.read_bytes())
                raw[extent["off"]] ^= 1
                path.write_bytes(raw)
                (inode,) = volume.query("SELECT * FROM inode WHERE ino = ?", extent["ino"])
                with self.assertRaisesRegex(VolumeError, "not authentic"):
                    list(volume.chunks(inode))

    def test_the_bucket_has_an_index_a_fence_and_a_crashed_writers_bytes_in_records(self):
        bucket = Bucket(self.samples / "bucket")
        record = bucket.record
        self.assertTrue(record.flags & WRITING)
        self.assertGreater(len(bucket.indexed.keys() - record.rows.keys()), 64)
        self.assertTrue(any(path in bucket.indexed and not row.file_id for path, row in record.rows.items()))
        self.assertTrue((bucket.folder / key_of(record.fences[0], 0)).exists())
        carried = {
            path.partition("/")[0]
            for path, row in bucket.files.items()
            if any(piece.key.startswith("records/") for piece in row.pieces)
        }
        self.assertEqual(carried, {"data", "meta", "head"})
        self.assertTrue(any(len(row.pieces) > 1 for row in bucket.files.values()))
        for path, row in bucket.files.items():
            self.assertEqual(read_file(bucket.root / path).rjust(16, b"\0")[-16:], row.end)

    def test_one_copy_of_a_buckets_index_is_enough_and_its_record_must_be_sound(self):
        folder = self.copy("bucket")
        record = Bucket(folder).record
        (folder / key_of(*record.index)).write_bytes(bytes(record.index_length))
        self.assertEqual(list(listing.of_volume(self.open(folder))), self.expected("bucket"))
        newest = folder / key_of(record.number, 0)
        newest.write_bytes(b"x" + newest.read_bytes()[1:])
        with self.assertRaisesRegex(VolumeError, "checksum"):
            Bucket(folder)

    def test_the_store_has_the_tables_of_the_format_page(self):
        page = (HERE.parents[1] / "docs" / "format.md").read_text()
        volume = self.open(self.samples / "large-xattrs")
        for kind, name in volume.query("SELECT type, name FROM sqlite_master WHERE sql IS NOT NULL"):
            columns = ", ".join(f"`{row['name']}`" for row in volume.query(f"PRAGMA table_info({name})"))
            self.assertIn(f"| `{name}` | {columns} |" if kind == "table" else f"`{name}`", page)


def lasting(lines, refused):
    """Leaves out what no copy keeps, and what the destination refused or added."""
    fields = ["ino=", "ctime=", "xattr:security.selinux="]
    fields += ["owner="] * ("the owner of" in refused) + ["xattr:"] * ("the attribute " in refused)
    devices = (" mode=20000 ", " mode=60000 ") * ("the node of" in refused)
    return [
        [word for word in line.split() if not word.startswith(tuple(fields))]
        for line in lines
        if not any(mode in line for mode in devices)
    ]


class Committed(Checks, unittest.TestCase):
    samples = HERE.parent / "format" / "samples"


class JustWritten(Checks, unittest.TestCase):
    names = (*Checks.names, "busy")

    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.samples = Path(scratch.name) / "samples"
        subprocess.run([os.environ["GENERATOR"], cls.samples, *cls.names], check=True)

    def test_a_bucket_names_its_writers_host(self):
        folder = self.samples / "bucket"
        self.assertEqual(Bucket(folder).host(self.open(folder).keys), socket.gethostname())

    def test_the_busy_volume_spans_segments_and_map_pages(self):
        volume = self.open(self.samples / "busy")
        self.assertGreater(volume.chain[-1].pages, 2 * 85)
        self.assertGreater(len(list(volume.folder.glob("meta/*.a"))), 2)
        self.assertGreater(len(volume.query("SELECT seq FROM segment")), 2)


if __name__ == "__main__":
    unittest.main()
