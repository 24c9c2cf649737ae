import json
import multiprocessing
import os
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, pair_set, read

import scblock
from scblock import Index, ScblockError
from scblock.index import damage
from scblock.runtime import report_loss
from scblock.search.sparse import SparseIndex


def ids_found(index, records):
    return {right for _, right in index.search(records, k=1)}


@pytest.mark.parametrize("options", [{}, {"method": "scblock", "encoder": "ngram"}, {"method": "dssm", "epochs": 1}])
@pytest.mark.parametrize("changed", [20, 300])
def test_after_adds_and_removes_it_equals_a_fresh_build(sample, tmp_path, options, changed):
    extra = sample.left.head(changed).assign(id=lambda frame: "x" + frame.id)
    model = scblock.Blocker(**options).fit(sample.left, sample.right)
    index = Index.build(pd.concat([sample.right[changed:], extra], ignore_index=True), tmp_path / "changed", model)
    index.add(sample.right.head(changed))
    index.remove(list(extra.id))
    ours, fresh = (
        set(own.search(sample.left, k=3))
        for own in (Index.open(tmp_path / "changed"), Index.build(sample.right, tmp_path / "fresh", model))
    )
    assert len(index) == 900 and not any(right.startswith("x") for _, right in ours)
    assert sample.recall(ours) == pytest.approx(sample.recall(fresh), abs=0.005) and sample.recall(ours) > 0.9


def test_the_calibrated_cut_holds_for_records_that_arrive_alone(large, tmp_path):
    new = large.left[large.left.id.isin({left for left, _ in large.unseen})]
    model = scblock.Blocker().fit(large.left.drop(new.index), large.right, large.train, large.valid)
    index = Index.build(large.right, tmp_path, model)
    for target in (0.9, 0.99):
        pairs = index.search(new, recall=target)
        assert pairs.recall_interval[0] <= large.recall(pairs) <= pairs.recall_interval[1]
    alone = {pair for record in new.head(30).to_dict("records") for pair in index.search(record, recall=0.99)}
    assert alone == {pair for pair in pairs if pair[0] in set(new.id[:30])}


def test_hard_rules_apply(tmp_path):
    held = pd.DataFrame(
        {"id": list("abc"), "name": ["fan", "fan", "zzz"], "land": ["de", "fr", "de"], "ean": ["", "", "5"]}
    )
    index = Index.build(held, tmp_path, within="land", always="ean", columns="name")
    assert {right for _, right in index.search({"name": "fans", "land": "DE", "ean": "5"})} == {"a", "c"}
    assert len(index.search({"name": "fans", "land": "it", "ean": ""})) == 0


def test_mistakes_change_nothing(small, tmp_path):
    index = Index.build(small.right, tmp_path / "index")
    with pytest.raises(ScblockError, match="already holds"):
        index.add(small.right.head(1))
    with pytest.raises(ScblockError, match="does not hold"):
        index.remove(["b1", "nobody"])
    assert len(index) == 150
    index.add(small.right.head(1).assign(title="unicorn"), replace=True)
    assert len(index) == 150 and ids_found(index, {"title": "unicorn"}) == {"b0"}
    next((tmp_path / "index").glob("segment-*/*grams.npy")).write_bytes(b"")
    with pytest.raises(ScblockError, match="damaged"):
        Index.open(tmp_path / "index")


def add_in_another_process(folder, parts, die):
    if die:
        from scblock.index import folder as module

        module.replacing = lambda path: os._exit(9)  # the new files are there, and the manifest is not
    for part in parts:
        Index.open(folder).add(part)


def test_a_killed_writer_and_two_at_once(small, tmp_path):
    index, context = Index.build(small.right, tmp_path), multiprocessing.get_context("spawn")
    parts = [small.left[at : at + 5] for at in range(0, 45, 5)]
    jobs = [(parts[:1], True), (parts[1:5], False), (parts[5:], False)]
    writers = [context.Process(target=add_in_another_process, args=(tmp_path, *job)) for job in jobs]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        assert ids_found(index, small.right.head(3)) == {"b0", "b1", "b2"}
        writers[-1].join(0.2)
    assert [writer.exitcode for writer in writers] == [9, 0, 0]
    assert len(index) == 190 and ids_found(index, small.left[5:45]) == set(small.left.id[5:45])


def test_the_commands(run, small):
    small.right[:140].to_csv("old.csv", index=False)
    small.right[140:].to_csv("new.csv", index=False)
    run("index", "build", "old.csv", "-o", "index")
    run("index", "add", "index", "new.csv")
    run("search", "index", small.files[0], "-o", "pairs.csv")
    assert small.recall(pair_set(read("pairs.csv"))) == 1
    title = small.right.title[145]
    assert json.loads(run("search", "index", title, "--json").stdout)["results"][0]["right_id"] == "b145"
    run("index", "remove", "index", "--id", "b145")
    assert "b145" not in run("search", "index", title).stdout
    Path("gone.txt").write_text("b1\nb2\n")
    assert "holds 147" in run("index", "remove", "index", "gone.txt").stderr
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    assert "did not write" in run("index", "build", "old.csv", "-o", "mine", status=2).stderr


def test_an_id_is_text(tmp_path):
    index = Index.build([{"id": str(n), "name": f"item {n}"} for n in range(10, 90)], tmp_path)
    for own in ("3", "3.0"):
        index.add([{"id": own, "name": "red fan"}])
    assert {right for _, right in index.search({"name": "red fan"}, k=2)} == {"3", "3.0"}


@pytest.mark.parametrize("at_first", [{"mail": ""}, {}])
def test_a_column_that_fills_later_is_searched(small, tmp_path, at_first):
    index = Index.build(small.right.assign(**at_first), tmp_path)
    index.add(small.left.head(2).assign(title="", mail=["orla@example.org", "quill@example.org"]))
    assert ids_found(Index.open(tmp_path), {"mail": "quill@example.org"}) == {"a1"}
    assert ids_found(index, small.right.head(1)) == {"b0"}


def test_zeroed_bytes_are_found_and_sound_files_are_not_read(small, tmp_path, monkeypatch):
    Index.build(small.right, tmp_path).remove(["b1"])
    files = [file for file in tmp_path.glob("*/*") if file.name != damage.STAMPS]
    for file in files:
        sound, before = file.read_bytes(), file.stat()
        file.write_bytes(sound[: len(sound) // 2].ljust(len(sound), b"\0"))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        if file.read_bytes() != sound:
            with pytest.raises(ScblockError, match="damaged"):
                Index.open(tmp_path)
        file.write_bytes(sound)
    Index.open(tmp_path)
    monkeypatch.setattr(damage, "checksum", None)
    assert len(Index.open(tmp_path)) == 149 and len(files) > 10


def test_known_matches_are_written_as_block_writes_them(small, tmp_path):
    odd = [*small.known, ("a99", "b0")]
    index = Index.build(small.right, tmp_path, scblock.Blocker().fit(small.left, small.right, odd))
    assert set(odd) == set(index.search(small.left, budget=1))


@pytest.fixture(scope="module")
def format_1_films(tmp_path_factory):
    directory = tmp_path_factory.mktemp("films")
    with tarfile.open(ROOT / "tests" / "fixtures" / "films-format-1.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


@pytest.mark.parametrize("row_count", [None, 180, 40])
def test_a_format_1_index_keeps_its_calibration_for_its_training_table(format_1_films, row_count):
    queries = read(format_1_films / "left.csv")[:row_count]
    released, matches = (
        {pair for pair in pair_set(read(format_1_films / name)) if pair[0] in set(queries.id)}
        for name in ("pairs.csv", "test.csv")
    )
    pairs = Index.open(format_1_films / "index").search(queries, recall=0.95)
    assert pairs.estimated_recall == pytest.approx(0.95, abs=0.01)
    assert len(pairs) <= 1.25 * len(released)
    assert len(set(pairs) & matches) >= len(released & matches) - 0.02 * len(matches)


@pytest.mark.parametrize("training_row_count", [0, 30])
def test_a_format_1_index_gives_no_estimate_for_corrupted_records(format_1_films, training_row_count):
    queries, rng = read(format_1_films / "left.csv"), np.random.default_rng(0)
    for column in ("title", "series", "year"):
        queries.loc[training_row_count:, column] = [
            "".join(character for character in text if rng.random() > 0.25)
            for text in queries[column][training_row_count:]
        ]
    assert Index.open(format_1_films / "index").search(queries, recall=0.95).estimated_recall is None


def test_a_search_reports_the_loss_of_the_stored_search_budget(small, tmp_path, monkeypatch):
    model = scblock.Blocker().fit(small.left, small.right)
    with monkeypatch.context() as patch:
        patch.setattr(SparseIndex, "enough_postings", lambda *_: report_loss(0.125) or 1_000)
        Index.build(small.right, tmp_path, model)
    assert Index.open(tmp_path).search(small.left).summary["search_loss"] == 0.125


@pytest.mark.parametrize("with_model", [False, True])
def test_a_build_that_exceeds_the_memory_is_refused_before_fitting(large, small, with_model, tmp_path, monkeypatch):
    """`block` fits this memory by sharding."""
    model = scblock.Blocker().fit(small.right) if with_model else None
    monkeypatch.setattr("scblock.flow.in_shards", None)
    with pytest.raises(ScblockError, match="12,000 rows need about"):
        Index.build(large.one, tmp_path / "index", model, memory="420MB")
    assert not (tmp_path / "index").exists()
