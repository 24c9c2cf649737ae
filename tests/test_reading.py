"""Tables as people save them give the clean file's pairs, or a message that names the cause."""

import csv
import gzip
import io
import json
import unicodedata

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scblock
from scblock import ScblockError
from scblock.arrays import first_with_same
from scblock.settings import Reading
from scblock.tables.table import read_table
from scblock.text.hashes import text_hashes
from scblock.text.keys import as_key

PEOPLE = [
    ("Jürgen Müller", "Köln, Altstadt", "1234.5", "1980-03-25"),
    ("Juergen Mueller", "Köln", "1234.5", "1980-03-25"),
    ("Zoë Renée", "Besançon", "17.25", "1975-11-02"),
    ("Zoe Renee", 'Besançon "centre"', "17.2", "1975-11-02"),
    ("José Núñez", "Málaga", "980", "2001-01-30"),
    ("Jose Nunez", "Malaga Este", "", "2001-01-30"),
    ("Anna Müller", "Málaga", "17.25", ""),
]
CLEAN = pd.DataFrame(
    [(f"0{n}", *row) for n, row in enumerate(PEOPLE)], columns=["id", "name", "city", "amount", "born"]
)
TEXT = CLEAN.to_csv(index=False)


def dated(spelling):
    return CLEAN.assign(born=pd.to_datetime(CLEAN.born).dt.strftime(spelling)).to_csv(index=False)


def changed(change):
    return CLEAN.assign(name=CLEAN.name.map(change), city=CLEAN.city.map(change)).to_csv(index=False)


VARIANTS = {
    "semicolons.csv": CLEAN.assign(amount=CLEAN.amount.str.replace(".", ",")).to_csv(index=False, sep=";"),
    "tabs.tsv": CLEAN.to_csv(index=False, sep="\t"),
    "pipes.txt": CLEAN.to_csv(index=False, sep="|"),
    "bom.csv": TEXT.encode("utf-8-sig"),
    "utf16.csv": TEXT.encode("utf-16"),
    "windows.csv": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "packed.csv.gz": gzip.compress(TEXT.encode()),
    "title.csv": "Customers, March\n\n" + TEXT,
    "padded-title.csv": "Customers,,,,\n" + TEXT,
    "hint.csv": "sep=;\n" + CLEAN.to_csv(index=False, sep=";"),
    "empty-rows.csv": TEXT.replace("\n03", "\n,,,,\n\n03") + "\n\n",
    "empty-columns.csv": TEXT.replace("\n", ",,\n"),
    "exported-index.csv": CLEAN.assign(cluster_id=[1, 1, 2, 2, 3, 3, 4]).to_csv(),
    "line-breaks.csv": changed(lambda text: text.replace(" ", "\n")),
    "upper.csv": TEXT.upper(),
    "decomposed.csv": unicodedata.normalize("NFD", TEXT),
    "european-dates.csv": dated("%d.%m.%Y"),
    "american-dates.csv": dated("%m/%d/%Y"),
    "worded-dates.csv": dated("%B %d, %Y"),
    "midnight.csv": dated("%Y-%m-%d %H:%M:%S"),
    "thousands.csv": TEXT.replace("1234.5", '"1,234.50"'),
    "placeholders.csv": CLEAN.replace("", "N/A").to_csv(index=False),
    "records.json": CLEAN.to_json(orient="records"),
    "wrapped.json": json.dumps({"count": 7, "people": CLEAN.to_dict("records")}),
    "lines.jsonl": CLEAN.to_json(orient="records", lines=True),
}


@pytest.fixture(scope="module")
def clean():
    frame = scblock.block(CLEAN).to_pandas()
    assert set(frame.nlargest(3, "score").left_id + frame.nlargest(3, "score").right_id) == {"0001", "0203", "0405"}
    return frame


@pytest.mark.parametrize("name", VARIANTS)
def test_variant(name, clean, tmp_path):
    content = VARIANTS[name]
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    pd.testing.assert_frame_equal(scblock.block(tmp_path / name).to_pandas(), clean)


def test_typed_sources(clean, tmp_path):
    typed = CLEAN.assign(amount=pd.to_numeric(CLEAN.amount), born=pd.to_datetime(CLEAN.born))
    before = typed.copy()
    typed.to_parquet(tmp_path / "t.parquet")
    typed.to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    frames = (typed, typed.set_index("id"), pl.from_pandas(typed), pa.Table.from_pandas(typed))
    for source in (tmp_path / "t.parquet", tmp_path / "t.xlsx", *frames):
        pd.testing.assert_frame_equal(scblock.block(source).to_pandas(), clean)
    assert typed.equals(before)


cell = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"], include_characters='\n,;"\t'), max_size=8)


@given(st.lists(st.tuples(cell, cell), min_size=1, max_size=8), st.sampled_from(",;\t|"))
def test_no_row_or_cell_is_lost(tmp_path_factory, rows, separator):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "any.csv"
    csv.writer(text, delimiter=separator).writerows([("id", "a", "b"), *((n, *row) for n, row in enumerate(rows))])
    path.write_bytes(text.getvalue().encode())
    cells = read_table(path, Reading(encoding="utf-8")).cells.to_pylist()
    assert [(row["a"].lstrip(), row["b"].lstrip()) for row in cells] == [(a.lstrip(), b.lstrip()) for a, b in rows]


@pytest.mark.parametrize(
    "texts",
    [
        ("北京市朝阳区建国路", "北京朝阳建国路8号", "上海市浦东新区", "上海浦东新区世纪大道"),
        ("東京タワー展望台", "東京ﾀﾜｰ", "おおさかじょう", "おおさかじょう公園"),
        ("مُحَمَّد أحمد", "محمد احمد", "فاطمة الزهراء", "فاطمه الزهراء"),
        ("Пётр Чайковский", "ЧАЙКОВСКИЙ ПЕТР", "Лев Толстой", "Толстой Л."),
        ("Größe Straße", "GROESSE STRASSE", "Bäckerei Öz", "Baeckerei Oez"),
    ],
)
def test_any_script(texts):
    assert set(scblock.block(pd.DataFrame({"text": texts}), budget=2)) == {(0, 1), (2, 3)}


def test_ids_and_columns():
    assert scblock.block(CLEAN.drop(columns="id")).summary["tables"][0]["id_column"] is None
    assert scblock.block(CLEAN.rename(columns={"id": "CustomerID"})).summary["tables"][0]["id_column"] == "CustomerID"
    right = CLEAN.rename(columns={"id": "key", "name": "Full name"})
    tables = scblock.block(CLEAN, right, id_column="id=key", columns="name=full name,city=").summary["tables"]
    assert [table["columns"] for table in tables] == [["name", "city"], ["Full name"]]


def test_a_10_mb_cell(tmp_path):
    pd.DataFrame({"id": [1, 2], "text": ["red fan " * 1_300_000, "red fan"]}).to_csv(tmp_path / "t.csv", index=False)
    assert list(scblock.block(tmp_path / "t.csv")) == [("1", "2")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,name\n1,a\n1,b\n", "repeats '1'"),
        ("id,name\n1,a\n,b\n", "empty in 1 record"),
        ("id,name\n1,a\n2,b,c\n3,d\n", "row 3: 3 fields"),
        ('id,name\n1,"a\n2,b\n3,"c,d"\n', "Close the quote"),
        ("name,city\nAnn,Boise\nBob,Reno,NV,USA\nCy,Waco\n", "row 3: 4 fields"),
        ("1,a\n2,b\n", "Add a header"),
        ("id\n1\n2\n", "no column to compare"),
        ("id,name\n1," + "x" * (17 << 20), "16 MB"),
        (",".join(f"c{n}" for n in range(2_001)) + "\n", "limit is 2,000"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(content, message, tmp_path):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(ScblockError, match=message):
        scblock.block(tmp_path / "t.csv")


@given(st.lists(st.text("abé", max_size=2)))
def test_identical_texts_point_to_their_first_row(texts):
    assert list(first_with_same(text_hashes(pa.array(texts, pa.large_string())))) == [
        texts.index(text) for text in texts
    ]


@pytest.mark.parametrize(
    ("content", "first_column"),
    [
        ("name,city,,\nAnn,Boise,x,y\nBob,Reno,,\n", ["Ann", "Bob"]),
        ("name,land,,\nAnn,US,,\nBudi,ID,x,\n", ["Ann", "Budi"]),
        ("name\nAcme\nFirm, Inc.\nZeta\n", ["Acme", "Firm, Inc.", "Zeta"]),
        ("name\nSmith, John\nDoe, Jane\n", ["Smith, John", "Doe, Jane"]),
        ('id\tname\n1\t"Best pan\n2\tpot\n3\tpan 10"\n', ['"Best pan', "pot", 'pan 10"']),
        ('Pans\nid,name\n1,"Best" pan\n2,pot\n', ['"Best" pan', "pot"]),
        ('id,name\n1,"Main St\nBoise, ID"\n', ["Main St\nBoise, ID"]),
        ("Export,Made 2024-03-01,\nname,city,zip\nAnn,Boise,1\n", ["Ann"]),
        ("Customers, March 2024\n\nname,city\nAnn,Boise\n", ["Ann"]),
        ("Report\nBy:,me\nRows:,2\nname,a,b,c,d\nAnn,1,2,3,4\nBob,1,2,3,4\n", ["Ann", "Bob"]),
        ("name,city\n\nAnn,Boise\n", ["Ann"]),
        ("name,2023,2024\nAnn,x,y\n", ["Ann"]),
        ("Prices\nname,2023,2024\nAnn,1,2\n", ["Ann"]),
        ("name;Preis, netto\nPfanne;1,50\n", ["Pfanne"]),
        ("name\tstreet\tzip\nA\t1 Main, Boise\t5\nB\t2 Main, Reno\nC\t3 Main, Waco\t7\n", ["A", "B", "C"]),
        ('{"result": {"items": [{"name": "A"}, {"name": "B"}]}, "links": [{"to": 1}]}', ["A", "B"]),
    ],
)
def test_odd_layouts_lose_no_row(content, first_column, tmp_path):
    path = tmp_path / ("t.json" if content[0] == "{" else "t.csv")
    path.write_text(content)
    assert read_table(path).column("name").to_pylist() == first_column


def test_keys_compare_as_spreadsheets_mangle_them():
    keys = as_key(pa.array(["04006381333931", "4006381333931.0", " 4006381333931"], pa.large_string()))
    assert set(keys.to_pylist()) == {"4006381333931"}
