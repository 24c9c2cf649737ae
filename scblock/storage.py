"""A saved model: JSON, safetensors and checksums in one folder. Nothing in it is code."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save

from scblock.arrays import Array, State
from scblock.errors import ScblockError
from scblock.files import check_output, replacing
from scblock.migration import from_format_1
from scblock.options import PathLike

FORMAT = 3
MANIFEST, SETTINGS, ARRAYS = "scblock-model.json", "settings.json", "arrays.safetensors"


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _files(folder: Path) -> list[str]:
    return sorted(
        file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file() and file.name != ".DS_Store"
    )


def is_model(folder: Path) -> bool:
    """Whether it holds a model and nothing else."""
    try:
        return set(_files(folder)) <= {MANIFEST, *json.loads((folder / MANIFEST).read_bytes())["files"]}
    except OSError, ValueError, KeyError, TypeError:
        return False


def write_model(path: PathLike, state_in: Callable[[Path], State]) -> None:
    check_output(path, is_ours=is_model)
    arrays: dict[str, Array] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            return str(value)
        arrays[str(len(arrays))] = np.ascontiguousarray(value).reshape(value.shape)
        return {"array": str(len(arrays) - 1)}

    with replacing(path) as folder:
        folder.mkdir()
        (folder / SETTINGS).write_text(json.dumps(state_in(folder), default=set_aside, indent=1))
        (folder / ARRAYS).write_bytes(save(arrays))
        manifest = {"format": FORMAT, "files": {name: checksum(folder / name) for name in _files(folder)}}
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1))


def check_format(found: int, newest: int, path: PathLike) -> None:
    if found > newest:
        raise ScblockError(f"{path} has format {found}, and this scblock reads up to {newest}. Upgrade scblock.")


def read_model(path: PathLike) -> State:
    folder = Path(path)
    if not (folder / MANIFEST).is_file():
        raise ScblockError(f"{path} is not a model folder: it has no {MANIFEST}. `scblock train` makes one.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        check_format(manifest["format"], FORMAT, path)
        for name in {SETTINGS, ARRAYS, *manifest["files"]}:
            if checksum(folder / name) != manifest["files"][name]:
                raise ValueError(f"{name} has changed since it was saved")
    except ScblockError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ScblockError(
            f"The model {path} is damaged: {error}. Restore it from a copy, or train it again."
        ) from error
    arrays = load_file(folder / ARRAYS)
    state = json.loads(
        (folder / SETTINGS).read_bytes(),
        object_hook=lambda value: arrays[value["array"]] if list(value) == ["array"] else value,
    )
    return from_format_1(state) if manifest["format"] == 1 else state
