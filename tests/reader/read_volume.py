"""Extracts a dynafs volume of format 1, with no code from dynafs. It never changes the volume."""

import argparse
import sys
from pathlib import Path

import header
from basics import VolumeError
from bucket import Bucket, is_bucket
from extract import extract
from volume import Volume


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    key = parser.add_mutually_exclusive_group(required=True)
    key.add_argument("--password-file", type=Path, help="its first line is a password or a recovery key")
    key.add_argument("--key-file", type=Path, help="all its bytes are the key")
    parser.add_argument("--snapshot", help="extract the snapshot of this name")
    parser.add_argument("volume", type=Path, help="its folder, or a folder with the objects of its bucket")
    parser.add_argument("destination", type=Path, help="a folder that does not exist yet")
    arguments = parser.parse_args()
    try:
        if arguments.key_file:
            secrets = {header.KEY_FILE: arguments.key_file.read_bytes()}
        else:
            secrets = header.password_secrets(arguments.password_file.read_bytes())
        folder = Bucket(arguments.volume).root if is_bucket(arguments.volume) else arguments.volume
        volume = Volume(folder, header.unlock(folder, secrets), arguments.snapshot)
        for line in extract(volume, arguments.destination):
            print(f"{parser.prog}: left out the {line}", file=sys.stderr)
    except (VolumeError, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
