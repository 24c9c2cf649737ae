"""Saving long training as it goes, and resuming it."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from scblock.arrays import text_buffers
from scblock.encoders.base import Trainable
from scblock.errors import ScblockError
from scblock.runtime import Run, current, say
from scblock.training.objectives import Objective

HEAD = "head/"
CREATED_DIRECTORIES = "created_directories"
"""Metadata key. It lets a resumed run delete the directories that the interrupted run created."""


class Ownership(NamedTuple):
    run: Run
    created_directories: list[str]


_owned_files: dict[Path, Ownership] = {}
"""The checkpoints that this process wrote or resumed from, by absolute path."""


def checkpoint_file(objective: Objective) -> Path | None:
    """Named by all that decides the training, so that only the same run resumes from it."""
    settings = objective.settings
    if settings.checkpoint is None:
        return None
    directory = Path(settings.checkpoint).resolve()
    if not (existing := next(path for path in (directory, *directory.parents) if os.path.exists(path))).is_dir():
        raise ScblockError(f"--checkpoint {settings.checkpoint} cannot be used: {existing} is not a directory.")
    choices = (
        type(objective).__name__,
        str(settings.encoder),
        settings.seed,
        settings.max_tokens,
        settings.pooling,
        settings.without,
    )
    digest = hashlib.sha256(repr((choices, objective.schedule, objective.corpus.fields)).encode())
    texts = [text_buffers(side.texts) for side in objective.corpus.sides]
    for array in (objective.examples.matches, objective.examples.non_matches, *(data[: s[-1]] for s, data in texts)):
        digest.update(np.ascontiguousarray(array).ravel().data)
    return directory / f"{digest.hexdigest()[:20]}.safetensors"


def save_checkpoint(encoder: Trainable, objective: Objective, done: int, file: Path) -> None:
    created = _owned_files[file].created_directories if file in _owned_files and file.exists() else []
    try:
        created = [*created, *(str(directory) for directory in file.parents if not directory.exists())]
        _owned_files[file] = Ownership(current(), created)
        file.parent.mkdir(parents=True, exist_ok=True)
        head = {HEAD + name: array for name, array in objective.head.snapshot().items()} if objective.head else {}
        tensors = encoder.snapshot() | head | {"steps done": np.array([done])}
        save_file(tensors, file.with_suffix(".part"), {CREATED_DIRECTORIES: json.dumps(created)})
        os.replace(file.with_suffix(".part"), file)
    except (OSError, SafetensorError) as error:
        raise ScblockError(
            f"The checkpoint {file} cannot be written: {error}. Free some space, or move --checkpoint."
        ) from error


def resume(encoder: Trainable, objective: Objective, file: Path | None) -> int:
    if file is None or not file.exists():
        return 0
    try:
        snapshot = load_file(file)
        with safe_open(file, "numpy") as opened:
            metadata = opened.metadata() or {}
    except SafetensorError as error:
        raise ScblockError(f"The checkpoint {file} is damaged. Delete it to train from the start.") from error
    done = int(snapshot.pop("steps done")[0])
    if objective.head:
        objective.head.resume(
            {name.removeprefix(HEAD): snapshot.pop(name) for name in list(snapshot) if name.startswith(HEAD)}
        )
    encoder.resume(snapshot)
    _owned_files[file] = Ownership(current(), json.loads(metadata.get(CREATED_DIRECTORIES, "[]")))
    say(f"Resuming from {file}, after step {done:,}.")
    return done


def discard_checkpoints(directory: str | os.PathLike[str] | None) -> None:
    """Delete the checkpoints in `directory` that this run wrote or resumed from. Call it once the output is written.

    A directory is deleted only if it was created for one of these checkpoints and is empty.
    """
    if directory is None:
        return
    directory = Path(directory).resolve()
    owned = {file: owner for file, owner in _owned_files.items() if file.parent == directory}
    created_directories: set[str] = set()
    for file, owner in owned.items():
        del _owned_files[file]
        if not owner.run.has_failed:  # an earlier, failed run of this process can still be resumed
            created_directories.update(owner.created_directories)
            for path in (file, file.with_suffix(".part")):
                with suppress(OSError):
                    path.unlink()
    for path in (directory, *directory.parents):
        if str(path) in created_directories:
            with suppress(OSError):
                path.rmdir()
