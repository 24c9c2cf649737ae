"""An option has an effect, or it is refused before the work."""

import pytest
import torch

import scblock
from scblock import ScblockError
from scblock.encoders.ngram import NgramEncoder

FANS = [{"id": "a", "name": "red fan"}, {"id": "b", "name": "oak lamp"}, {"id": "c", "name": "red fans"}]
SCBLOCK = {"method": "scblock", "encoder": "ngram"}


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"epochs": 3}, "--epochs"),
        ({"epochs": 0}, "--epochs"),
        ({"batch_size": 8}, "--batch-size"),
        ({"learning_rate": 0.1}, "--learning-rate"),
        ({"without": "scorer"}, "--without scorer"),
        ({"without": "deepening,column-weights"}, "--without column-weights"),
        ({"without": "encoder"}, "--without encoder"),
        (SCBLOCK | {"epochs": 3}, "--epochs"),
        (SCBLOCK | {"train_on_valid": True}, "--train-on-valid"),
        ({"method": "scblock", "light_epochs": True}, "--light-epochs"),
        ({"method": "simbert", "generate": True}, "--generate"),
        ({"method": "dssm", "without": "made-up-queries", "epochs": 3}, "--epochs"),
        ({"method": "bm25", "max_k": 5}, "--max-k"),
    ],
)
def test_an_option_that_needs_labels_is_refused_without_them(options, flag):
    with pytest.raises(ScblockError, match=f"{flag} does not apply without known matches"):
        scblock.block(FANS, FANS, **options)


@pytest.mark.parametrize("option", [("--epochs", 3), ("--device", "nonsense")])
@pytest.mark.parametrize("command", ["block", "match", "train", "embed", "index build"])
def test_every_command_refuses_them(run, small, command, option):
    result = run(*command.split(), small.files[0], *option, "-o", "output.parquet", status=2)
    assert f"Error: {option[0]}" in result.stderr


def test_a_cluster_run_refuses_them_before_connecting(tmp_path):
    with pytest.raises(ScblockError, match="--without scorer does not apply"):
        scblock.block_on_cluster(None, tmp_path / "table", None, tmp_path / "pairs", without="scorer")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train": [("a", "c")], "epochs": 3}, "from 30 known matches, and the labels have 1"),
        (SCBLOCK | {"valid": [("a", "c")], "epochs": 3}, "--valid trains nothing"),
        (SCBLOCK | {"train": [("a", "c")], "train_on_valid": True}, "both --train and --valid"),
    ],
)
def test_an_option_that_needs_other_labels_is_refused(options, message):
    with pytest.raises(ScblockError, match=message):
        scblock.block(FANS, **options)


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"without": "encoder", "epochs": 3}, "--epochs"),
        ({"without": "encoder", "encoder": "roberta-base"}, "--encoder"),
        ({"device": "cuda"}, "--device"),
        ({"method": "bm25", "device": "cuda:1"}, "--device"),
        ({"method": "scblock", "device": "cuda", "int8": True}, "--int8"),
        ({"method": "scblock", "encoder": object(), "epochs": 3}, "--epochs"),
        ({"method": "scblock", "encoder": object(), "max_tokens": 64}, "--max-tokens"),
        ({"method": "simclr", "light_epochs": True}, "--light-epochs"),
        ({"method": "simclr", "train_on_valid": True}, "--train-on-valid"),
        ({"method": "simclr", "encoder": "ngram", "without": "column-weights"}, "--without column-weights"),
        ({"method": "simcse", "protected": "words.txt"}, "--protected"),
        ({"method": "dssm", "image_encoder": "vision"}, "--image-encoder"),
        ({"method": "dssm", "popularity_column": "sales", "without": "made-up-queries"}, "--popularity-column"),
    ],
)
def test_an_option_that_another_option_disables_is_refused(options, flag):
    with pytest.raises(ScblockError, match=f"{flag} does not apply"):
        scblock.Blocker(**options)


@pytest.mark.parametrize(
    "options",
    [
        {"device": "cpu"},
        {"without": "deepening"},
        {"method": "bm25", "max_k": 5, "budget": 1},
        {"method": "simclr", "encoder": "ngram", "epochs": 1},
    ],
)
def test_an_option_that_needs_no_labels_is_accepted(options):
    assert ("a", "c") in set(scblock.block(FANS, **options))


def test_epochs_trains_an_encoder_that_the_default_method_would_skip(small, monkeypatch):
    steps, learn = [], NgramEncoder.learn
    monkeypatch.setattr(NgramEncoder, "learn", lambda *arguments: steps.append(learn(*arguments)))
    scblock.block(*small.files, small.matches)
    assert not steps
    scblock.block(*small.files, small.matches, epochs=1)
    assert steps


@pytest.mark.parametrize("device", ["nonsense", "cuda:x", "CPU", ""])
def test_an_unknown_device_is_refused(device):
    with pytest.raises(ScblockError, match="Give cpu, cuda"):
        scblock.Blocker(device=device)


def test_an_unavailable_device_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ScblockError, match="'cuda' is not available"):
        scblock.Blocker(device="cuda", **SCBLOCK)


@pytest.mark.parametrize("options", [{"device": "cuda"}, {"int8": True}, {"engine": "rank-bm25"}])
def test_a_fitted_model_refuses_run_options_that_it_would_ignore(options):
    with pytest.raises(ScblockError, match="does not apply"):
        scblock.Blocker().fit(FANS).block(FANS, **options)


@pytest.mark.parametrize("memory", [0, -1, "0GB"])
def test_memory_must_be_positive(memory):
    with pytest.raises(ScblockError, match="above 0"):
        scblock.Blocker(memory=memory)


def test_embed_keeps_to_the_memory(large):
    with pytest.raises(ScblockError, match="12,000 rows need about"):
        scblock.Blocker(memory="450MB").fit(large.left.head(5)).embed(large.one)


def test_without_labels_the_default_method_uses_a_transformer_untrained(small, tiny_transformer):
    default, untrained = (
        scblock.Blocker(encoder=tiny_transformer, **options).fit(*small.files).embed(small.left)[1]
        for options in ({}, {"method": "simclr", "epochs": 0})
    )
    assert default == pytest.approx(untrained, abs=1e-5)
