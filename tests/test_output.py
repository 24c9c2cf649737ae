"""Pairs files, other tools' formats and the report."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import openpyxl
import pandas as pd
import pytest
import recordlinkage
import splink
from conftest import pair_set, read
from splink.comparison_library import ExactMatch

import scblock
from scblock import files
from scblock.files import replacing
from scblock.interop.recordlinkage import Indexer

RISKY = pd.DataFrame(
    {
        "id": ["007", "7", "1e5"],
        "name": ['=HYPERLINK("x") fan', "fan,\n\tred", "<script>document.title='run'</script> fan"],
    }
)


@pytest.fixture(scope="module")
def pairs(small):
    return scblock.block(*small.files, k=2)


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".tsv", ".parquet", ".jsonl", ".json", ".xlsx"])
def test_files_read_back(suffix, tmp_path):
    scblock.block(RISKY, k=2).write(tmp_path / f"p{suffix}", with_records=True)
    result = scblock.evaluate(tmp_path / f"p{suffix}", [("007", "7"), ("7", "1e5")], left=RISKY)
    assert (result.recall, result.pairs) == (1, 3)


def test_records_stay_text_in_spreadsheets(tmp_path):
    for name in ("p.xlsx", "p.csv"):
        scblock.block(RISKY, k=2).write(tmp_path / name, with_records=True)
    row = list(openpyxl.load_workbook(tmp_path / "p.xlsx").active.rows)[1]
    assert [(row[at].value, row[at].data_type) for at in (0, 4)] == [("007", "s"), (RISKY.name[0], "s")]
    assert read(tmp_path / "p.csv").left_name[0] == "'" + RISKY.name[0]


def test_magellan_deepmatcher_and_ditto(pairs, small, tmp_path):
    pairs.write(tmp_path / "m.csv", with_records=True, layout="magellan")
    magellan = read(tmp_path / "m.csv")
    assert list(magellan)[:4] == ["_id", "ltable_id", "rtable_id", "ltable_title"]
    assert pair_set(magellan.iloc[:, 1:]) == set(pairs)
    pairs.write(tmp_path / "d.csv", layout="deepmatcher")
    titles = list(small.right.set_index("id").title[read(tmp_path / "d.ids.csv").right_id])
    assert list(read(tmp_path / "d.csv").right_title) == titles
    scblock.block(RISKY, k=2).write(tmp_path / "t.jsonl", layout="ditto")
    lines = [json.loads(line) for line in (tmp_path / "t.jsonl").read_text().splitlines()]
    assert lines[list(read(tmp_path / "t.ids.csv").left_id).index("7")][0] == {"name": "fan, red"}


@pytest.mark.parametrize("link", [True, False])
def test_splink_scores_exactly_our_pairs(link, small):
    tables = {"shop": small.left, "supplier": small.right} if link else {"offers": small.one}
    pairs, api = scblock.block(*tables.values(), k=2), splink.DuckDBAPI(duckdb.connect())
    settings = splink.SettingsCreator(
        link_type="link_only" if link else "dedupe_only",
        unique_id_column_name="id",
        comparisons=[ExactMatch("brand")],
    )
    linker = splink.Linker([api.register(table, dataset_display_name=name) for name, table in tables.items()], settings)
    linker.table_management.register_blocked_pairs_for_predict(api.register(pairs.to_splink(*tables)))
    assert {(row["id_l"], row["id_r"]) for row in linker.inference.predict().as_record_list()} == set(pairs)


@pytest.mark.parametrize("link", [True, False])
@pytest.mark.parametrize("ids", [str, int, float, " {} ".format], ids=["text", "whole", "float", "spaced"])
def test_splink_takes_the_file(link, ids, small, run):
    tables = {"left_table": small.left, "right_table": small.right} if link else {"offers": small.one}
    tables = {name: own.assign(id=[ids(row) for row in range(len(own))]) for name, own in tables.items()}
    for name, table in tables.items():
        table.to_parquet(f"{name}.parquet")
    run("block", *(f"{name}.parquet" for name in tables), "--k", 1, "--format", "splink", "-o", "pairs.parquet")
    api, written = splink.DuckDBAPI(duckdb.connect()), pd.read_parquet("pairs.parquet")
    kind = "link_only" if link else "dedupe_only"
    settings = splink.SettingsCreator(kind, [ExactMatch("brand")], unique_id_column_name="id")
    linker = splink.Linker([api.register(table, dataset_display_name=name) for name, table in tables.items()], settings)
    linker.table_management.register_blocked_pairs_for_predict(api.register(written))
    assert len(linker.inference.predict().as_record_list()) == len(written) > 90


def test_recordlinkage_calls_the_indexer(pairs, small):
    left, right = small.left.set_index("id"), small.right.set_index("id")
    index, compare = recordlinkage.Index(), recordlinkage.Compare()
    index.add(Indexer(k=2))
    compare.exact("brand", "brand")
    assert set(compare.compute(index.index(left, right), left, right).index) == set(pairs)
    assert set(compare.compute(pairs.to_recordlinkage(), left, right).index) == set(pairs)
    assert {(b, a) for a, b in index.index(left)} == set(scblock.block(left, k=2))
    assert set(index.index(left)) == set(scblock.block(left, k=2).to_recordlinkage())


@pytest.mark.parametrize("options", [(), ("--method", "bm25"), ("--truth", "truth.csv")])
def test_the_report_has_its_parts(run, sample, options):
    sample.matches.to_csv("truth.csv", index=False)
    run("block", *sample.files, "--train", sample.folder / "train.csv", "-o", "p.csv", "--report", "r.html", *options)
    page = Path("r.html").read_text()
    for part in ("Recall against pairs", "Missed matches", "Borderline", "Time per stage", "no candidate"):
        assert part in page
    assert f"{len(read('p.csv')):,} pairs" in page and "http" not in page.replace("http-equiv", "")


def test_the_recall_chart_counts_the_implied_pairs_of_entities(monkeypatch, tmp_path):
    marks = []
    monkeypatch.setattr("scblock.output.report.recall_chart", lambda *arguments: marks.append(arguments[2]) or "")
    matches = scblock.match(pd.DataFrame({"name": ["red desk fan"] * 100 + ["oak floor lamp", "steel kettle"]}))
    matches.report(tmp_path / "r.html", truth=[(0, 1)])
    assert marks == [(100 * 99 // 2, 1.0)]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("work", [scblock.block, scblock.match])
def test_a_browser_shows_users_text_as_text(work, tmp_path):
    work(pd.concat([RISKY, RISKY.assign(id=["<b>", "c", "d"])], ignore_index=True)).report(tmp_path / "r.html")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    page = subprocess.run(
        [*command, (tmp_path / "r.html").as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    assert "<title>scblock report</title>" in page and "&lt;script&gt;document.title" in page and "<script" not in page
    assert ("Least certain entities" in page) == (work is scblock.match)


def test_no_output_replaces_an_input(small, tmp_path):
    labels = tmp_path / "p.ids.csv"
    small.train.to_csv(labels, index=False)
    pairs, matches = scblock.block(*small.files, labels), scblock.match(*small.files, train=labels)
    writers = [pairs.write, pairs.cut(k=1).write, pairs.report, matches.write, matches.write_clusters]
    writers += [scblock.Blocker().fit(*small.files, labels).block(*small.files).write]
    writers += [
        scblock.evaluate(pairs, labels).write_missed,
        lambda _: pairs.write(tmp_path / "p.jsonl", layout="ditto"),
    ]
    for write in writers:
        with pytest.raises(scblock.ScblockError, match="would replace"):
            write(labels)
    assert read(labels).equals(small.train) and os.listdir(tmp_path) == [labels.name]


def test_a_file_that_a_reader_holds_is_replaced_once_it_is_free(pairs, tmp_path, monkeypatch):
    """As on Windows."""
    refusals, move = [PermissionError(13, "Access is denied")] * 2, Path.replace

    def held(source, target):
        if refusals:
            raise refusals.pop()
        return move(source, target)

    monkeypatch.setattr(Path, "replace", held)
    monkeypatch.setattr(files, "FIRST_WAIT", 0)
    pairs.write(tmp_path / "p.csv")
    refusals += [PermissionError(13, "Access is denied")] * 99
    with pytest.raises(scblock.ScblockError, match="another program has it open"):
        pairs.cut(k=1).write(tmp_path / "p.csv")
    assert len(read(tmp_path / "p.csv")) == len(pairs)


def test_a_killed_runs_files_go_and_a_live_runs_stay(pairs, tmp_path):
    killed = (
        "import os, sys\nfrom scblock.files import replacing\nwith replacing(sys.argv[1]) as f: f.touch(); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", killed, tmp_path / "p.csv"])
    assert len(os.listdir(tmp_path)) == 1
    with replacing(tmp_path / "p.csv") as live:
        live.write_text("mine")
        pairs.write(tmp_path / "p.csv")
    assert os.listdir(tmp_path) == ["p.csv"] and (tmp_path / "p.csv").read_text() == "mine"


def test_splink_keys_of_three_tables_have_the_promoted_id_type():
    tables = {
        name: pd.DataFrame({"id": [key], "name": ["red fan"]}) for name, key in {"a": 1, "b": 2.0, "c": 3}.items()
    }
    keys = scblock.block(tables, k=2).to_splink().to_pydict()
    assert {*keys["join_key_l"], *keys["join_key_r"]} == {"a-__-1.0", "b-__-2.0", "c-__-3.0"}
