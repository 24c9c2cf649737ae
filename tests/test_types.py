"""Typed and nested values keep their text on the way in, and ids keep theirs on the way out."""

import json
import subprocess
import sys
import uuid
import zipfile
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import splink
from conftest import pair_set, read
from hypothesis import given
from hypothesis import strategies as st
from splink.comparison_library import ExactMatch

import scblock
from scblock.labelling.session import Labelling
from scblock.tables.formulas import escape_formulas, unescape_formulas
from scblock.tables.sources import read_source
from scblock.tables.table import read_table
from scblock.tables.writing import write_table

NAMES = ["red fan", "red fan", "oak lamp", "oak lamp"]
UUIDS = [uuid.UUID(int=2**100 + number) for number in range(4)]
DECIMAL = pa.decimal128(38, 10)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([{"on": "2020-01-02"}, {"on": "2020-01-03T10:00:00+02:00"}], ["2020-01-02", "2020-01-03T10:00:00+02:00"]),
        ([["2020-01-02"], ["2020-01-03"]], ["2020-01-02", "2020-01-03"]),
        ([[None, {"on": "2020-01-02"}], []], ["2020-01-02", ""]),
        ([[None, None], [None, None]], ["", ""]),
        ([[None, None, 1], [2, None]], ["1", "2"]),
        ([{"code": 2**70 + 1}, {"code": 5}], [str(2**70 + 1), "5"]),
    ],
)
def test_nested_json_values_keep_their_text(values, expected, tmp_path):
    (tmp_path / "t.jsonl").write_text("".join(json.dumps({"id": n, "x": x}) + "\n" for n, x in enumerate(values)))
    assert read_table(tmp_path / "t.jsonl").cells[0].to_pylist() == expected


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame({"id": pl.Series(UUIDS, dtype=pl.Object), "name": NAMES}),
        pd.DataFrame({"id": UUIDS, "name": NAMES}),
        pd.DataFrame({"name": NAMES}, index=UUIDS),
        pa.table({"id": pa.array([value.bytes for value in UUIDS], pa.uuid()), "name": NAMES}),
    ],
    ids=["Polars object", "pandas object", "pandas index", "Arrow extension"],
)
def test_uuid_ids_come_back_as_text(table):
    assert read_table(table).given_ids.to_pylist() == list(map(str, UUIDS))


@pytest.mark.parametrize("convert", [lambda frame: frame, pa.table], ids=["frame", "stream"])
def test_polars_categoricals(convert):
    columns = {"id": ["a", None, "b"], "name": ["fan", None, None]}
    table = read_table(convert(pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.Categorical))))
    assert (table.ids.to_pylist(), table.column("name").to_pylist()) == (["a", "b"], ["fan", ""])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([date(2020, 1, 2), 33000, None], ["2020-01-02", "33000", ""]),
        ([datetime(2020, 1, 2, 3), 33000, pd.NA], ["2020-01-02 03:00:00", "33000", ""]),
        ([date(2020, 1, 2), datetime(2020, 1, 2, 3), pd.NaT], ["2020-01-02", "2020-01-02 03:00:00", ""]),
        (pd.Categorical([date(2020, 1, 2), 33000]), ["2020-01-02", "33000"]),
        ([[date(2020, 1, 2), 33000], []], ["2020-01-02 33000", ""]),
        ([{"on": date(2020, 1, 2)}, {"on": 33000}], ["2020-01-02", "33000"]),
        ([Decimal("1E-9"), Decimal("1E+2")], ["0.000000001", "100"]),
    ],
)
def test_mixed_pandas_columns_keep_each_value(values, expected):
    assert read_table(pd.DataFrame({"value": values})).cells[0].to_pylist() == expected


@pytest.mark.parametrize("data_type", [pa.string(), pa.binary()], ids=str)
def test_a_column_over_2_gb_gets_64_bit_offsets(data_type):
    """The chunks share one buffer, so the column takes 1 MB until its chunks are combined."""
    column = pa.chunked_array([pa.array(["x" * 2**20], data_type)] * 2_100)
    cells = read_source(pa.table({"text": column}), "the table").cells["text"]
    assert cells.type in (pa.large_string(), pa.large_binary()) and cells.nbytes > 2**31


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".xlsx"])
@pytest.mark.parametrize("id_type", [DECIMAL, pa.float64()], ids=str)
def test_numeric_ids_are_written_with_plain_digits(id_type, suffix, tmp_path):
    table = pa.table({"id": pa.array([0, 10**10, 20, 3]).cast(id_type), "name": NAMES})
    pairs = scblock.block(table, budget=2)
    assert pairs.to_arrow()["left_id"].type == id_type
    pairs.write(path := tmp_path / f"pairs{suffix}")
    assert read_table(path).column("right_id").to_pylist() == ["10000000000", "3"]
    assert scblock.evaluate(path, [(0, 10**10), (20, 3)], left=table).recall == 1


@pytest.mark.parametrize(
    "id_types",
    [
        (pa.int64(), pa.float64()),
        (pa.float32(), pa.int32()),
        (DECIMAL, pa.int64()),
        (pa.string(), pa.float64()),
        (pa.int64(), pa.float64(), pa.int64()),
    ],
    ids=str,
)
def test_splink_joins_ids_of_different_types(id_types, tmp_path):
    ids = pa.array([0, 2**10 * 10**3])
    tables = {
        name: pa.table({"id": ids.cast(id_type, safe=False), "name": NAMES[1:3]})
        for name, id_type in zip(("left_table", "right_table", "third_table"), id_types, strict=False)
    }
    pairs = scblock.block(tables, k=1)
    pairs.write(tmp_path / "pairs.parquet", layout="splink")
    api = splink.DuckDBAPI(duckdb.connect())
    settings = splink.SettingsCreator("link_only", [ExactMatch("name")], unique_id_column_name="id")
    linker = splink.Linker([api.register(table, dataset_display_name=name) for name, table in tables.items()], settings)
    linker.table_management.register_blocked_pairs_for_predict(
        api.register(pd.read_parquet(tmp_path / "pairs.parquet"))
    )
    assert len(linker.inference.predict().as_record_list()) == len(pairs) > 1


def test_a_workbook_over_the_zip_limit_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    write_table(iter([pa.table({"name": NAMES})]), len(NAMES), tmp_path / "t.xlsx")
    assert list(pd.read_excel(tmp_path / "t.xlsx").name) == NAMES


@given(st.lists(st.text("'=@+- \t\n1.ea", max_size=5), max_size=30))
def test_escaping_is_reversible_and_leaves_no_formula(values):
    escaped = escape_formulas(pa.array(values, pa.large_string()))
    assert unescape_formulas(escaped).to_pylist() == values
    assert not any(value.lstrip().startswith(("=", "@", "+a", "-a")) for value in escaped.to_pylist())


def test_plain_numbers_and_apostrophes_are_not_escaped():
    values = ["-5", "+49 30 1234", "-1.5e-07", "-1,234.50", "'t Hooft", "a=b", ""]
    assert escape_formulas(pa.array(values, pa.large_string())).to_pylist() == values


FORMULA_TABLE = pd.DataFrame({"id": ["=1+1", "'=1+1", "@SUM(1)", "-5"], "name": NAMES})
FORMULA_PAIRS = [("=1+1", "'=1+1"), ("@SUM(1)", "-5")]


@pytest.mark.parametrize("layout", ["pairs", "magellan"])
def test_formula_ids_round_trip_through_pairs(layout, tmp_path):
    FORMULA_TABLE.to_csv(table := tmp_path / "table.csv", index=False)
    scblock.block(table, budget=2).write(path := tmp_path / "pairs.csv", layout=layout)
    assert pair_set(read(path).filter(regex="._id")) == {("'=1+1", "''=1+1"), ("'@SUM(1)", "-5")}
    for left in (None, table):
        assert scblock.evaluate(path, FORMULA_PAIRS, left=left).recall == 1
        assert scblock.evaluate(FORMULA_PAIRS, path, left=left).recall == 1


def test_formula_ids_round_trip_through_entities(run):
    FORMULA_TABLE.iloc[[0, 2, 1, 3]].assign(name=NAMES).to_csv("table.csv", index=False)
    run("match", "table.csv", "-o", "matches.csv", "--clusters", "first.csv")
    assert list(read("first.csv").id) == ["'=1+1", "'@SUM(1)", "''=1+1", "-5"]
    read("first.csv").assign(cluster=[7, 7, 9, 9]).to_csv("previous.csv", index=False)
    run("match", "table.csv", "-o", "matches.csv", "--clusters", "second.csv", "--previous", "previous.csv")
    assert list(read("second.csv").cluster) == ["7", "7", "9", "9"]


@pytest.mark.parametrize(
    ("ids", "lines"),
    [
        (FORMULA_TABLE.id, "=1+1,'=1+1\n@SUM(1),-5"),
        (["'=a", "b", "'@c", "d"], "'=a,b\n'@c,d"),
        (["=a", "b", "@c", "d"], "'=a,b\n@c,d"),
    ],
    ids=["raw", "raw with apostrophes", "escaped and raw"],
)
def test_labels_with_unescaped_ids_are_read(ids, lines, tmp_path):
    (tmp_path / "truth.csv").write_text(f"left_id,right_id\n{lines}\n")
    result = scblock.evaluate(scblock.block(FORMULA_TABLE.assign(id=ids), budget=2), tmp_path / "truth.csv")
    assert (result.matches, result.found) == (2, 2)


def test_labelling_resumes_with_formula_ids(tmp_path):
    first = Labelling(FORMULA_TABLE, None, path := tmp_path / "labels.csv")
    while first.screen():
        first.answer([0])
    assert set(read(path).left_id) | set(read(path).right_id) == {"'=1+1", "''=1+1", "'@SUM(1)", "-5"}
    resumed = Labelling(FORMULA_TABLE, None, path)
    assert [(answer.ids, answer.rows, answer.shown_for) for answer in resumed.answers] == [
        (answer.ids, answer.rows, answer.shown_for) for answer in first.answers[: len(read(path))]
    ]


def test_explain_accepts_decimal_ids():
    ids = pa.array(map(Decimal, range(4)), DECIMAL)
    pairs = scblock.block(pa.table({"id": ids, "name": NAMES}), method="bm25", k=1)
    assert str(pairs.explain(*ids[:2].to_pylist())) == str(pairs.explain("0", "1"))


PERIODS = pd.PeriodIndex(["2024-02-01", None], freq="D")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (PERIODS, ["2024-02-01", ""]),
        (PERIODS.asfreq("Q"), ["2024Q1", ""]),
        (pd.Categorical(PERIODS), ["2024-02-01", ""]),
        *[(pd.to_timedelta([90, None], unit="s").as_unit(unit), ["0:01:30", ""]) for unit in ("s", "us", "ns")],
        (
            [datetime(2024, 2, 1, tzinfo=timezone(timedelta(hours=9))), datetime(2024, 2, 1)],
            ["2024-02-01 00:00:00+09:00", "2024-02-01 00:00:00"],
        ),
    ],
)
def test_temporal_columns_keep_their_values(values, expected):
    assert read_table(pd.DataFrame({"name": ["fan", "lamp"], "when": values})).cells["when"].to_pylist() == expected


def test_parquet_periods_are_read_before_pandas_registers_their_type(tmp_path):
    pd.DataFrame({"name": ["fan", "lamp"], "when": PERIODS}).to_parquet(tmp_path / "part.parquet")
    script = "import sys, scblock.tables.table as t; print(t.read_table(sys.argv[1]).cells['when'].to_pylist())"
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert output.strip() == "['2024-02-01', '']"
