"""An index's folder. Files never change: a writer adds new ones, then swaps the manifest that names them."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from filelock import SoftFileLease, Timeout

from scblock.errors import ScblockError
from scblock.files import replacing
from scblock.runtime import say
from scblock.storage import check_format

FORMAT = 3
MANIFEST, LEASE = "scblock-index.json", "scblock-index.lease"
LEGACY_LOCK = "scblock-index.lock"
"""An empty file that indexes of earlier releases hold."""
LEASE_SECONDS = 30.0
"""After so long without a heartbeat, a waiting writer takes over. A killed writer on its own host needs no wait."""
PART = re.compile(r"(model|segment|removed)-[0-9a-f]{32}(\.npy)?")
LEFT_OVER = re.compile(rf"\.({PART.pattern}|{MANIFEST})\.[\w-]+")
Manifest = dict[str, Any]
_lease: ContextVar[SoftFileLease | None] = ContextVar("lease", default=None)


def is_index(folder: Path) -> bool:
    return all(
        name in (MANIFEST, LEGACY_LOCK, ".DS_Store")
        or name.startswith(LEASE)
        or PART.fullmatch(name)
        or LEFT_OVER.fullmatch(name)
        for name in os.listdir(folder)
    )


def new_name(kind: str) -> str:
    return f"{kind}-{uuid.uuid4().hex}"


def version_of(folder: Path) -> tuple[int, int]:
    try:
        status = os.stat(folder / MANIFEST)
    except OSError as error:
        raise ScblockError(
            f"{folder} is not an index: it has no {MANIFEST}. `scblock index build` makes one."
        ) from error
    return status.st_ino, status.st_mtime_ns


def read_manifest(folder: Path) -> Manifest:
    manifest = json.loads((folder / MANIFEST).read_bytes())
    check_format(manifest["format"], FORMAT, folder)
    return manifest


def _names(manifest: Manifest) -> set[str]:
    return {manifest["model"], *(name for segment in manifest["segments"] for name in segment.values() if name)}


def _flush(path: Path) -> None:
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with file.open("r+b") as opened:
                os.fsync(opened.fileno())


def _is_held(lease: SoftFileLease) -> bool:
    """False if another writer took over while this process was suspended."""
    return (owner := lease.owner) is not None and owner.token == lease.token


def publish(folder: Path, manifest: Manifest) -> None:
    for name in _names(manifest):
        _flush(folder / name)
    with replacing(folder / MANIFEST) as fresh:
        fresh.write_text(json.dumps(manifest | {"format": FORMAT}, indent=1))
        _flush(fresh)
        if (lease := _lease.get()) is not None and not _is_held(lease):
            raise ScblockError(
                f"Another process took over writing to {folder} after this one stalled for {LEASE_SECONDS:.0f} s. "
                "This change was not applied. Repeat it."
            )


def _sweep(folder: Path) -> None:
    """Delete what the manifest no longer names, and what a killed writer left."""
    try:
        named = _names(read_manifest(folder)) if (folder / MANIFEST).exists() else set()
    except OSError, ValueError, KeyError:
        return
    for path in folder.iterdir():
        if path.name not in named and (PART.fullmatch(path.name) or LEFT_OVER.fullmatch(path.name)):
            with suppress(OSError):  # on Windows a reader's files stay, until a later sweep
                shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Hold the write lease: a marker file with a heartbeat, which needs no `flock` support."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lease = SoftFileLease(folder / LEASE, lease_duration=LEASE_SECONDS)
        try:
            lease.acquire(timeout=0)
        except Timeout:
            say(f"Waiting for another process that is writing to {folder}.")
            lease.acquire()
        try:
            with _lease.set(lease):
                yield
        finally:
            if _is_held(lease):
                _sweep(folder)
            lease.release()
    except OSError as error:
        raise ScblockError(f"{folder} cannot be written: {error.strerror or error}. The index is as it was.") from error
