"""Writing files and directories so that they appear whole or not at all."""

import glob
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from scblock.errors import ScblockError
from scblock.options import PathLike

LOCK, OLD = ".scblock-lock", ".scblock-old"
TRIES, FIRST_WAIT = 9, 0.01


def _same_or_inside(inner: Path, outer: Path) -> bool:
    return outer.exists() and any(path.exists() and path.samefile(outer) for path in (inner, *inner.parents))


def input_paths(sources: Iterable[object]) -> list[Path]:
    """Those that are paths, as they stand now: the working folder may change."""
    return [Path(source).resolve() for source in sources if isinstance(source, str | os.PathLike)]


def check_output(path: PathLike, inputs: Iterable[object] = (), is_ours: Callable[[Path], bool] | None = None) -> Path:
    """Refuse an output that would destroy something or cannot be made. With `is_ours`, it is a folder."""
    target = Path(path).resolve()
    for source in input_paths(inputs):
        if _same_or_inside(source, target) or _same_or_inside(target, source):
            raise ScblockError(f"The output {path} would replace or change the input {source}. Choose another path.")
    if is_ours is None and target.is_dir():
        raise ScblockError(f"The output {path} is a folder. Give a file name.")
    if is_ours and target.exists() and not (target.is_dir() and (not any(target.iterdir()) or is_ours(target))):
        raise ScblockError(
            f"{path} holds files that scblock did not write, so it is not replaced. Choose another folder."
        )
    parent = next(folder for folder in target.parents if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)) and not _is_stream(target):
        raise ScblockError(f"The output {path} cannot be made: {parent} is not a folder that you can write to.")
    return target


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


def _move(source: Path, target: Path) -> None:
    """Windows refuses while a reader has the file open, which a reader of an index does for an instant."""
    for attempt in range(TRIES - 1):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(FIRST_WAIT * 2**attempt)
    try:
        source.replace(target)
    except PermissionError as error:
        raise PermissionError(error.errno, "it is protected, or another program has it open") from error


def _remove_workspace(workspace: Path, target: Path) -> None:
    """Restore the earlier output first, if it was moved aside and nothing replaced it."""
    if (workspace / OLD).exists() and not target.exists():
        (workspace / OLD).rename(target)
    shutil.rmtree(workspace, ignore_errors=True)


@contextmanager
def _create_workspace(target: Path) -> Iterator[Path]:
    """Yield a locked directory beside `target`, after removing those of killed runs.

    The lock is a marker file with the host and process id, so it needs no `flock` support.
    """
    from filelock import SoftFileLock

    target.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{target.name[:100]}.partial-"
    for stale in target.parent.glob(f"{glob.escape(prefix)}*"):
        with suppress(OSError):
            if (stale / LOCK).exists():
                with SoftFileLock(stale / LOCK, timeout=0):
                    _remove_workspace(stale, target)
    workspace = target.parent / f"{prefix}{secrets.token_hex(8)}"
    workspace.mkdir()  # Follows the umask and the parent's group: cluster workers may run as another user.
    try:
        with SoftFileLock(workspace / LOCK):
            yield workspace
    finally:
        try:
            _remove_workspace(workspace, target)
        except OSError as error:
            raise ScblockError(
                f"{target} cannot be written: {error.strerror or error}. The earlier output is in {workspace / OLD}."
            ) from error


@contextmanager
def _convert_os_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ScblockError(
            f"{path} cannot be written: {error.strerror or error}. Any earlier output is unchanged."
        ) from error


class _StagedOutput(NamedTuple):
    path: PathLike
    """As the user gave it, for messages."""
    target: Path
    staged_path: Path
    """In its workspace."""

    def publish(self, keep_backup: bool) -> None:
        if self.target.is_dir() and not self.staged_path.is_dir():
            raise IsADirectoryError("it is a directory")
        if self.target.exists():
            shutil.copymode(self.target, self.staged_path)
            if keep_backup or self.target.is_dir():
                _move(self.target, self.staged_path.with_name(OLD))
        _move(self.staged_path, self.target)

    def is_published(self) -> bool:
        """Read from the file system, since an interrupt can arrive right after the rename."""
        return self.staged_path.parent.exists() and not self.staged_path.exists()

    def retract(self) -> None:
        """Undo `publish`. Removing the workspace then restores the backup."""
        if self.is_published():
            _move(self.target, self.staged_path)


class _Transaction(ExitStack):
    """Staged outputs. The stack holds their workspaces, and discards whatever was not committed."""

    def __init__(self) -> None:
        super().__init__()
        self.outputs: list[_StagedOutput] = []

    @contextmanager
    def stage_output(self, path: PathLike) -> Iterator[Path]:
        target = Path(path).resolve()
        with _convert_os_errors(path):
            if _is_stream(Path(path)):
                yield Path(path)
                return
            staged_path = self.enter_context(_create_workspace(target)) / target.name
            if target.is_file():  # The content of a private file stays private while it is written.
                staged_path.touch(target.stat().st_mode & 0o666 | 0o600)
            yield staged_path
        self.outputs.append(_StagedOutput(path, target, staged_path))

    def commit(self) -> None:
        """The last rename is the commit point, so that output needs no backup and is replaced atomically."""
        try:
            for output in self.outputs:
                with _convert_os_errors(output.path):
                    output.publish(keep_backup=output is not self.outputs[-1])
        except BaseException:
            if not self.outputs[-1].is_published():
                for output in self.outputs:
                    output.retract()
            raise


_transaction: ContextVar[_Transaction | None] = ContextVar("transaction", default=None)


@contextmanager
def publishing_together() -> Iterator[None]:
    """Defer every `replacing` in this block: all outputs appear at its end, or none does. Nested blocks join it."""
    if _transaction.get() is not None:
        yield
        return
    with _Transaction() as transaction:
        with _transaction.set(transaction):
            yield
        transaction.commit()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a path to write a file or a directory to. It replaces `path` once it is complete."""
    with _Transaction() as transaction:
        with (_transaction.get() or transaction).stage_output(path) as staged_path:
            yield staged_path
        transaction.commit()


def check_outputs(paths: Iterable[PathLike | None], inputs: Iterable[object]) -> None:
    """For the files of one command."""
    inputs = list(inputs)
    targets = [check_output(path, inputs) for path in paths if path is not None]
    if len(set(targets)) < len(targets):
        raise ScblockError("Two outputs have the same path. Give each its own.")
    for inner, outer in permutations(targets, 2):
        if inner.is_relative_to(outer):
            raise ScblockError(f"The output {inner} is inside the output file {outer}. Choose another path.")
