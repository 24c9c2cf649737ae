"""What surrounds a table in a file, what a file really is, and which columns count."""

import io
import json
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import scblock
from scblock import ScblockError
from scblock.runtime import running
from scblock.settings import Reading
from scblock.tables.table import read_table

ROWS = [("c1", "Orla Finch", 3), ("c2", "Total", 6), ("c3", "Tomas Quill", 9), ("c4", "#1 Dad", 12)]
FRAME = pd.DataFrame(ROWS, columns=["id", "name", "qty"])
TEXT = FRAME.to_csv(index=False)
HEADER, BODY = TEXT.split("\n", 1)


def zipped(**members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def workbook(hidden=(), **sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


SHEET = [list(FRAME), *ROWS]
SAME_TABLE = {
    "footer.csv": (TEXT + '\n\n"Contacts by account"\nCopyright (c) 2026\nMade by: Pat 1/4/2027\n', "footer"),
    "padded-footer.csv": (TEXT + ",,\nInternal use,,\n", "footer"),
    "wide-footer.csv": (TEXT + "\nConfidential, so do not copy, print, or share\n", "footer"),
    "psql.csv": (TEXT + "(4 rows)\n", "footer"),
    "total.csv": (TEXT + "Total,,30\n", "totals"),
    "bare-total.csv": (TEXT + ",,30\n", "totals"),
    "subtotal.csv": (TEXT.replace("c3", ",Subtotal,9\nc3"), "totals"),
    "comments.csv": ("# List\n# Columns: id,name,qty\n" + TEXT.replace("c3", "# checked so far\nc3"), "comment"),
    "units.csv": (f"{HEADER}\nCode,Full name,Pieces\n{BODY}", "second header"),
    "joined.csv": (TEXT.replace("c3", f"{HEADER}\nc3"), "header"),
    "fenced.csv": (f"```csv\n{TEXT}```\n", ""),
    "mac.csv.zip": (zipped(**{"t.csv": TEXT, "__MACOSX/._t.csv": "x", ".DS_Store": "x"}), ""),
    "page.xls": (FRAME.to_html(index=False), ""),
    "tabs.xls": (FRAME.to_csv(index=False, sep="\t").encode("utf-16"), ""),
    "workbook.csv": (workbook(a=SHEET), ""),
    "hidden.xlsx": (workbook(["lists"], lists=[["x"]] * 9, people=SHEET), "--sheet"),
    "total.xlsx": (workbook(a=[*SHEET, ("Grand total", None, 30)]), "totals"),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_only_the_records_are_read(name, tmp_path):
    content, said = SAME_TABLE[name]
    with running() as run:
        table = read_table(saved(tmp_path, name, content))
    assert table.ids.to_pylist() == list(FRAME.id) and table.column("name").to_pylist() == list(FRAME.name)
    assert said in " ".join(run.notes)


@pytest.mark.parametrize(
    "content",
    [
        "name,sales\nShell,5\nEni,7\nTotal,9\n",
        "name,city\nAnn,Boise\nBob,\n\nCy,\n",
        "name,age\nAnn,unknown\nBob,7\nCy,9\n",
        "name,city\n#Love,Boise\n#Peace,Reno\nJoy,Waco\n",
        "#,name\n1,Ann\n2,Bob\n3,Cy\n",
        "name\nAnn\nBob\n\nCy\n",
    ],
)
def test_odd_records_are_not_taken_for_anything_else(content, tmp_path):
    assert len(read_table(saved(tmp_path, "t.csv", content))) == 3


def test_two_header_rows_are_joined(tmp_path):
    rows = [("Ref", "Name", None), (None, "First", "Last"), ("R1", "Orla", "Finch"), ("R2", "Ines", "Varga")]
    table = read_table(saved(tmp_path, "t.xlsx", workbook(a=rows)))
    assert table.cells.column_names == ["Ref", "Name First", "Name Last"] and len(table) == 2


def test_backslash_quotes(tmp_path):
    path = saved(tmp_path, "t.csv", '"id","title"\n"1","24\\" black"\n"2","24\\", black"\n')
    assert read_table(path).column("title").to_pylist() == ['24" black', '24", black']
    assert read_table(saved(tmp_path, "u.csv", 'id,path\n1,"C:\\a\\"\n')).column("path").to_pylist() == ["C:\\a\\"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BODY, "Add a header"),
        ("Ann,1984-03-11\nBob,1975-01-02\n", "Add a header"),
        ("TY  - JOUR\nTI  - Newts\nER  - \n", "RIS"),
        ("@article{a,\n title={Newts},\n}", "BibTeX"),
        ("BEGIN:VCARD\nFN:Ann\nEND:VCARD\n", "vCard"),
        ('<?xml version="1.0"?>\n<people><name>Ann</name></people>', "XML"),
        ("-- dump\nINSERT INTO t VALUES (1,'a');\n", "SQL"),
        (b"%PDF-1.7\n\xe2\xe3\x00", "PDF"),
        ("id,name\n1,a\n1,b\n", "--row-numbers"),
    ],
)
def test_refusals_name_the_cause(content, message, tmp_path):
    with pytest.raises(ScblockError, match=message):
        scblock.block(saved(tmp_path, "t.txt", content))


def test_row_numbers_replace_repeated_ids():
    pairs = scblock.block([{"id": 1, "name": "red fan"}, {"id": 1, "name": "red fans"}], row_numbers=True)
    assert list(pairs) == [(0, 1)] and pairs.summary["tables"][0]["columns"] == ["name"]


def test_a_sheet_can_be_picked(tmp_path):
    path = saved(tmp_path, "t.xlsx", workbook(["old"], old=SHEET[:3], new=SHEET))
    assert [table["rows"] for table in scblock.block(path, path, sheet="OLD=new").summary["tables"]] == [2, 4]
    with pytest.raises(ScblockError, match="'old', 'new'"):
        scblock.block(path, sheet="gone")
    with pytest.raises(ScblockError, match="for workbooks"):
        scblock.block(FRAME, sheet="old")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1250", ["Řehoř Šťovíček", "Růžena Křížová", "Łucja Żółć", "Přemysl Věžník"]),
        ("cp1253", ["Νίκος Αλεξίδης", "Ελένη Βαρκάρη", "Δήμητρα Λεμονή"]),
        ("cp1255", ["דוד כהן", "שרה לוי", "משה מזרחי", "רחל פרידמן"]),
        ("cp866", ["Анна Рябинина", "Иван Дубравин", "Мария Соснова"]),
    ],
)
def test_code_pages(encoding, names, tmp_path):
    text = "\n".join(["name", *names])
    old, new = saved(tmp_path, "old.csv", text.encode(encoding)), saved(tmp_path, "new.csv", text)
    for named in (None, f"{encoding}=utf-8"):
        frame = scblock.block(old, new, k=1, encoding=named).to_pandas(with_records=True)
        assert list(frame.left_name) == list(frame.right_name) == names


@pytest.mark.parametrize("index", [range(1, 5), [7, 3, 9, 1], list("wxyz"), pd.RangeIndex(4, name="customer")], ids=str)
def test_parquet_keeps_a_pandas_index_as_ids(index, tmp_path):
    frame = FRAME.drop(columns="id").set_axis(index)
    frame.to_parquet(tmp_path / "t.parquet")
    for table in (read_table(tmp_path / "t.parquet"), read_table(frame)):
        assert table.given_ids.to_pylist() == list(index) and table.cells.column_names == ["name", "qty"]


def test_a_parquet_folder_is_the_union_of_its_files(tmp_path):
    parts = {
        "land=DE/a.parquet": FRAME[:2],
        "land=__HIVE_DEFAULT_PARTITION__/b.parquet": FRAME[2:].rename(columns={"name": "Name"}).assign(qty="x", more=1),
        "_temporary/0/c.parquet": FRAME,
    }
    for name, part in parts.items():
        (tmp_path / name).parent.mkdir(parents=True)
        part.to_parquet(tmp_path / name, index=False)
    (tmp_path / "_SUCCESS").touch()
    assert read_table(tmp_path, Reading("id")).cells.to_pydict() == {
        "name": list(FRAME.name),
        "qty": ["3", "6", "x", "x"],
        "land": ["DE", "DE", "", ""],
        "more": ["", "", "1", "1"],
    }


def columns_of(*tables):
    return scblock.block(*tables).summary["tables"][0]["columns"]


@pytest.mark.parametrize("first", [1, 20_240])
def test_row_order_does_not_change_which_columns_count(first):
    invoices = pd.DataFrame({"row": range(50), "invoice": range(first, first + 50), "payer": "Acme"})
    shuffled = invoices.sample(frac=1, random_state=0).reset_index(drop=True)
    assert columns_of(invoices, invoices) == columns_of(shuffled, invoices) == ["invoice", "payer"]
    assert {(row, row) for row in range(50)} <= set(scblock.block(invoices, invoices, k=1))


@pytest.mark.parametrize("name", ["tax_id", "member_id"])
def test_an_id_that_names_the_thing_is_compared(name):
    ids = [f"{number * 7_919_113 % 10**9:09}" for number in range(1, 40)]
    left, right = pd.DataFrame({name: ids, "firm": "Acme"}), pd.DataFrame({name: ids[::-1], "firm": "Acme Ltd"})
    assert set(scblock.block(left, right, k=1)) == {(own, own) for own in ids}


@pytest.mark.parametrize("name", ["house_no", "flat", "track", "no", "number", "seat_row", "serial_no"])
def test_numbers_from_one_up_are_compared_where_they_tell_rows_apart(name):
    houses = pd.DataFrame({name: range(1, 41), "street": "Elm Road"})
    assert columns_of(houses) == columns_of(houses, houses) == [name, "street"]


@pytest.mark.parametrize(("name", "is_compared"), [("house_no", True), ("no", False), ("#", False), ("Row No", False)])
def test_a_row_counter_needs_the_name_of_one(name, is_compared):
    residents = pd.DataFrame({name: range(1, 41), "resident": [f"Ann {n // 4 * 3 + n % 4}" for n in range(40)]})
    assert (name in columns_of(residents)) == is_compared


def test_serial_ids_and_answers_are_not_compared():
    table = pd.DataFrame({"CustomerID": [f"C{n}" for n in range(20)], "True Id": 5, "clusterId": 1, "name": "Ann"})
    assert columns_of(table, table) == ["name"]


def test_clusters_under_another_name(run):
    FRAME.to_csv("t.csv", index=False)
    Path("truth.csv").write_text("id,family_id,name\nc1,g1,x\nc2,g1,x\nc3,g2,x\nc4,g2,x\n")
    assert (
        json.loads(run("block", "t.csv", "--train", "truth.csv", "-o", "p.csv", "--json").stdout)["judging_matches"]
        == 2
    )
