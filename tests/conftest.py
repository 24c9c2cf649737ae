import runpy
import string
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import settings

from scblock.cli import main

ROOT = Path(__file__).parent.parent
generate = runpy.run_path(str(ROOT / "datasets" / "generate.py"))["generate"]
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def pair_set(frame):
    return set(zip(frame.iloc[:, 0], frame.iloc[:, 1], strict=True))


def offers(folder):
    """Generated offers as frames, and as one table whose matches are its duplicates."""
    names = {"left": "tableA", "right": "tableB", "train": "train", "valid": "valid", "matches": "matches"}
    data = SimpleNamespace(folder=folder, **{name: read(folder / f"{file}.csv") for name, file in names.items()})
    data.files = [folder / "tableA.csv", folder / "tableB.csv"]
    data.one = pd.concat([data.left, data.right], ignore_index=True)
    data.known = pair_set(data.train) | pair_set(data.valid)
    data.unseen = pair_set(data.matches) - data.known
    data.recall = lambda pairs: len(data.unseen & set(pairs)) / len(data.unseen)
    return data


@pytest.fixture(scope="session")
def sample():
    return offers(ROOT / "datasets" / "sample")


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    return offers(generate(tmp_path_factory.mktemp("small"), 100, 150, seed=1))


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    return offers(generate(tmp_path_factory.mktemp("large"), 4_000, 8_000, seed=2))


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The command, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, status=0, typed=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input=typed, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture(scope="session")
def tiny_transformer(tmp_path_factory):
    """A two-layer BERT with random weights that reads letter by letter, so that no test needs a download."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizerFast

    folder, letters = tmp_path_factory.mktemp("bert"), string.ascii_lowercase + string.digits
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *"[]-.", *(f"##{letter}" for letter in letters)]
    (folder / "vocab.txt").write_text("\n".join(tokens))
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    BertModel(BertConfig(vocab_size=len(tokens), max_position_embeddings=256, **sizes)).save_pretrained(folder)
    BertTokenizerFast.from_pretrained(folder).save_pretrained(folder)
    return str(folder)
