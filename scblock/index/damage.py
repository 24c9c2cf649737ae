"""Checksums for a folder of large files, which are read again only after the file system has touched them."""

import json
from contextlib import suppress
from pathlib import Path

from scblock.storage import checksum

CHECKSUMS, STAMPS = "checksums.json", "verified.json"


def _stamp(file: Path) -> list[int]:
    """Any write or copy changes it. The change time cannot be set back."""
    status = file.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def seal(folder: Path) -> None:
    files = sorted(folder.iterdir())
    (folder / CHECKSUMS).write_text(json.dumps({file.name: checksum(file) for file in files}))
    (folder / STAMPS).write_text(json.dumps({file.name: _stamp(file) for file in files}))


def verify(folder: Path) -> None:
    checksums, verified = json.loads((folder / CHECKSUMS).read_bytes()), {}
    with suppress(OSError, ValueError):  # without stamps, every file is read
        verified = json.loads((folder / STAMPS).read_bytes())
    stamps = {name: _stamp(folder / name) for name in checksums}
    for name, stamp in stamps.items():
        if stamp != verified.get(name) and checksum(folder / name) != checksums[name]:
            raise ValueError(f"{folder.name}/{name} has changed since it was saved")
    if stamps != verified:
        with suppress(OSError):  # a read-only copy is checked on every open
            (folder / STAMPS).write_text(json.dumps(stamps))
