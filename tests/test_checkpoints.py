"""A command deletes only the checkpoints that it wrote or resumed from, and only directories that it created."""

import shutil
from pathlib import Path

import pytest

from scblock.encoders.ngram import NgramEncoder
from scblock.training import checkpoints, loop

TRAINING = ("--method", "simclr", "--encoder", "ngram", "--batch-size", 64)
HEX_NAME = "0123456789abcdef0123"


@pytest.fixture(autouse=True)
def save_every_step(monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)


@pytest.fixture
def run_interrupted(run, monkeypatch):
    """Returns a function that runs a command and interrupts its third training step."""

    def invoke(*arguments):
        learn, losses = NgramEncoder.learn, []

        def learn_twice(*given):
            if len(losses) == 2:
                raise KeyboardInterrupt
            losses.append(learn(*given))

        with monkeypatch.context() as patch:
            patch.setattr(NgramEncoder, "learn", learn_twice)
            run(*arguments, status=130)

    return invoke


def list_paths(directory="."):
    return {path.as_posix() for path in Path(directory).rglob("*")}


@pytest.mark.parametrize(
    ("command", "output", "options"),
    [
        (["block"], "pairs.csv", ()),
        (["block"], "pairs.csv", TRAINING),
        (["match"], "matches.csv", ()),
        (["train"], "model", TRAINING),
        (["embed"], "vectors.npy", TRAINING),
        (["index", "build"], "index", TRAINING),
    ],
)
def test_other_files_in_the_checkpoint_directory_are_kept(run, small, command, output, options):
    Path("data").mkdir()
    for suffix in ("csv", "safetensors", "part"):
        shutil.copy(small.files[1], f"data/{HEX_NAME}.{suffix}")
    expected = list_paths("data")
    run(*command, f"data/{HEX_NAME}.csv", *options, "--checkpoint", "data", "-o", output)
    assert list_paths("data") == expected


@pytest.mark.parametrize("is_resumed", [False, True])
@pytest.mark.parametrize("directory", ["existing", "existing/new/checkpoints"])
def test_only_created_directories_are_deleted(run, run_interrupted, small, directory, is_resumed, monkeypatch):
    Path("existing").mkdir()
    command = ("block", small.files[1], *TRAINING, "--checkpoint", directory, "-o", "pairs.csv")
    if is_resumed:
        run_interrupted(*command)
        monkeypatch.setattr(checkpoints, "_owned_files", {})  # as in a new process
    assert ("Resuming" in run(*command).stderr) == is_resumed
    assert list_paths() == {"existing", "pairs.csv"}


def test_the_checkpoint_of_another_run_is_kept(run, run_interrupted, small):
    command = ("block", small.files[1], *TRAINING, "--checkpoint", "shared", "-o", "pairs.csv")
    run_interrupted(*command, "--seed", 1)
    (checkpoint,) = list_paths("shared")
    run(*command, "--seed", 2)
    assert list_paths("shared") == {checkpoint}
    assert "Resuming" in run(*command, "--seed", 1).stderr
    assert list_paths() == {"pairs.csv"}


def test_a_file_as_the_checkpoint_directory_is_refused_before_training(run, small, monkeypatch):
    monkeypatch.delattr(NgramEncoder, "learn")
    result = run("block", small.files[1], *TRAINING, "--checkpoint", small.files[0], "-o", "pairs.csv", status=2)
    assert "is not a directory" in result.stderr
