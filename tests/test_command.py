import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.csv
import pytest
from conftest import ROOT, pair_set, read

import scblock

HEAVY = ("torch", "faiss", "numba", "numpy", "pyarrow", "pandas", "sklearn", "scipy")


def test_help_loads_no_heavy_library():
    trace = subprocess.run([sys.executable, "-X", "importtime", "cli.py", "--help"], cwd=ROOT, capture_output=True)
    loaded = {line.rpartition("|")[2].strip() for line in trace.stderr.decode().splitlines()}
    assert b"block" in trace.stdout and "click" in loaded and not loaded & set(HEAVY)


def test_train_block_and_evaluate(run, sample):
    labels = ("--train", sample.folder / "train.csv", "--valid", sample.folder / "valid.csv")
    result = run("block", *sample.files, *labels, "-o", "pairs.csv", "--json")
    summary, pairs = json.loads(result.stdout), pair_set(read("pairs.csv"))
    assert summary["pairs"] == len(pairs) and summary["target_reached"] and "title, brand, price" in result.stderr
    run("train", *sample.files, *labels, "-o", "model")
    assert run("block", *sample.files, "--model", "model", "-o", "again.csv").stdout == ""
    assert Path("again.csv").read_text() == Path("pairs.csv").read_text()

    run("block", *sample.files, "--k", 1, "-o", "pairs.csv")
    truth, tables = sample.folder / "matches.csv", ("--left", sample.files[0], "--right", sample.files[1])
    measured = json.loads(run("evaluate", "pairs.csv", "--truth", truth, *tables, "--missed", "m.csv", "--json").stdout)
    pairs, matches = pair_set(read("pairs.csv")), pair_set(sample.matches)
    assert measured["recall"] == len(pairs & matches) / len(matches)
    assert measured["pair_quality"] == len(pairs & matches) / 600
    assert measured["reduction_ratio"] == 1 - 600 / (600 * 900)
    assert pair_set(read("m.csv")) == matches - pairs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gone.csv -o p.csv", "gone.csv does not exist"),
        ("t.csv -o t.csv", "would replace"),
        ("t.csv -o p.docx", "format of p.docx"),
        ("t.csv -o p.csv --columns colour", "no column 'colour'"),
        ("t.csv -o p.csv --recall 0.99", "--recall needs known matches"),
        ("t.csv -o p.csv --k 3 --budget 9", "Give one"),
        ("t.csv -o p.csv --k 0", "whole number"),
        ("t.csv -o p.csv --method bm52", "Did you mean 'bm25'"),
        ("t.csv -o p.csv --method bm25 --encoder ngram", "does not apply"),
        ("t.csv -o p.csv --memory 1MB", "--memory allows"),
        ("t.csv -o p.csv --model gone", "not a model folder"),
    ],
)
def test_a_mistake_exits_2_with_one_message(run, small, arguments, message):
    shutil.copy(small.files[0], "t.csv")
    output = run("block", *arguments.split(), status=2).stderr
    assert message in output and output.count("\n") == 1
    assert [path.name for path in Path().iterdir()] == ["t.csv"] and read("t.csv").equals(small.left)


def test_models_are_checked_and_never_replace_other_files(run, small):
    run("train", *small.files, "-o", "model")
    run("train", *small.files, "-o", "model")
    small.left.drop(columns="brand").to_csv("narrow.csv", index=False)
    assert "'brand'" in run("block", "narrow.csv", small.files[1], "--model", "model", "-o", "p.csv", status=2).stderr
    Path("model/notes.txt").write_text("mine")
    assert "did not write" in run("train", *small.files, "-o", "model", status=2).stderr
    Path("model/arrays.safetensors").write_bytes(b"cut short")
    assert "damaged" in run("block", *small.files, "--model", "model", "-o", "p.csv", status=2).stderr
    Path("model/scblock-model.json").write_text('{"format": 99}')
    assert "Upgrade" in run("block", *small.files, "--model", "model", "-o", "p.csv", status=2).stderr


def test_a_full_disk_leaves_the_earlier_output(run, small, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("p.csv").write_text("earlier")
    monkeypatch.setattr(pyarrow.csv, "write_csv", full)
    assert "No space left" in run("block", *small.files, "-o", "p.csv", status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["p.csv"] and Path("p.csv").read_text() == "earlier"


def test_a_mistyped_option_is_not_swallowed(small):
    with pytest.raises(scblock.ScblockError, match="Did you mean 'budget'"):
        scblock.block(small.left, budgt=5)


def test_too_many_pairs_are_refused_before_the_search():
    table = pyarrow.table({"name": [f"item {n}" for n in range(40_000)]})
    with pytest.raises(scblock.ScblockError, match="limit is 1,000,000,000"):
        scblock.block(table, k=40_000, memory="1000GB")
