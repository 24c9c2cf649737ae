"""Headers, titles, totals and footers: every row that could be a record is kept, in CSV, workbooks and HTML."""

import csv
import html
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_files import workbook

from scblock import ScblockError
from scblock.tables.sources import read_source
from scblock.tables.table import read_table

FORMATS = ["csv", "padded csv", "xlsx", "html"]


def parse_rows(text):
    return [line.split("|") if line else [] for line in text.split("\n")] if text else []


def write_rows(directory, rows, file_format):
    width, path = max(map(len, rows)), directory / f"table.{file_format.split()[-1]}"
    if file_format == "xlsx":
        path.write_bytes(workbook(a=rows))
    elif file_format == "html":
        lines = ("".join(f"<td>{html.escape(cell)}</td>" for cell in row or [""]) for row in rows)
        path.write_text(f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>", encoding="utf-8")
    else:
        padded = [row + [""] * (width - len(row)) for row in rows]
        csv.writer(text := io.StringIO()).writerows(rows if file_format == "csv" else padded)
        path.write_bytes(text.getvalue().encode())
    return path


def assert_reads_as(path, rows):
    """Compare the named columns and the non-empty records."""
    header, *records = (row for row in rows if row)
    columns = read_source(path, path.name).cells.to_pydict()
    width = len(list(filter(None, header)))
    assert list(columns)[:width] == header[:width]
    actual = [list(row[:width]) for row in zip(*columns.values(), strict=True) if any(row)]
    assert actual == [(record + [""] * width)[:width] for record in records]


ONLY_RECORDS = [
    "name|brand\nAirPods Pro|Apple\niPhone 12|Apple\nGalaxy S21|Samsung\nPixel 7|Google",
    "sku|item|cost\nCUSTOM|Gift card|varies\nA1|Fan|5\nA2|Lamp|7\nA3|Rug|9",
    "item|cost|weight\nSample|free|light\nFan|5|2\nLamp|7|3\nRug|9|4",
    "author|text\n[deleted]|[removed]\nAnn|Hello\nBob|Thanks\nCy|Same",
    "title\n(Untitled)\nHeat\nAlien\nFargo",
    "vendor|town|\n|Boise|closed\nAcme|Reno|\nZeta|Waco|\nNova|Lima|",
    "vendor|town|team\nAcme|Boise|Red||\nZeta|Reno|Blue||\nNova|Waco|Green||",
    "vendor|town||\nAcme|Boise|x|y\nZeta|Reno|z|w\nNova|Waco|v|",
    "vendor|sales 2023||\nAcme|high|x|y\nZeta|low|z|w\nNova|none|v|",
    "vendor|qty\n\nAcme|many\nZeta|2\nNova|3",
    "vendor|state\n\nAcme|ID\nZeta|NV\nNova|TX",
    "vendor|town|\nAcme|Boise|\n\nZeta|Reno|x\nNova|Waco|y\nLuna|Lima|z",
    "name||\nAnn|Boise|Red\nBob|Reno|Blue",
    "#vendor|town\nAcme|Boise\nZeta|Reno",
    "tag|town\n#Love|Boise\n#Peace\nJoy|Waco",
    "title\nHeat\nAlien\nEnd of Watch",
    "title\nHeat\nAlien\nFargo\n\nEnd of Days\nSeven",
    "title|year\nHeat|1995\nAlien|1979\nEnd of Watch|",
    "title|year\nHeat|1995\nAlien|1979\n\nConfidential",
    "title|year\nHeat|1995\nAlien|1979\nFargo|1996\n\nPage 3|2005\nSeven|1995",
    "title|year\nHeat|1995\nAlien|1979\nNotes: a memoir|",
    "label|town\nMotown|Detroit\nStax|Memphis\n4 Records|",
    "name|city|team\nAnn|Boise|Red\nBob|Reno|Blue\n\nCy",
    "model|brand\nA100|Nvidia\nH100|Nvidia\nTitan V|",
    "id|name\n1|Ann\n2|Bob\n3|",
    "name|city|sales\nShell|London|5\nEni|Rome|7\nTotal||9",
    "name|rank|sales\nShell|1|5\nEni|2|7\nTotal|3|9",
    "brand|model|price\nNike|Air|90\nPuma|Suede|70\nNew Balance||80",
]


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize("text", ONLY_RECORDS)
def test_every_record_is_kept(text, file_format, tmp_path):
    rows = parse_rows(text)
    assert_reads_as(write_rows(tmp_path, rows, file_format), rows)


PAYMENTS = (
    "id|Tag|Art|Empfänger|Betrag|Währung|Notiz\nu1|1.3.2025|Karte|Acme|-891,76|EUR|\n"
    "u2|2.3.2025|Karte|Zeta|-1.142,73|EUR|\nu3|3.3.2025|Bar|Nova|-9,93|EUR|"
)
BOOKINGS = "booked|payee|sum\n2025-03-01|Acme|-5.10\n2025-03-02|Zeta|-7.20\n2025-03-03|Nova|-9.30"
VENDORS = "vendor|town|team\nAcme|Boise|Red\nZeta|Reno|Blue\nNova|Waco|Green"
SURROUNDED_TABLES = [
    (
        "Kontobewegungen\nKonto|Nummer|Währung\nGiro|000 111|EUR\n\n1.3.2025 - 31.3.2025\n"
        "Alter Saldo||||1.000,00|EUR\nVormerkungen fehlen in dieser Liste.",
        PAYMENTS,
        "Neuer Saldo|31.3.2025||655,42|EUR",
    ),
    ("", PAYMENTS, "|Summe|||-2.044,42"),
    ("Opening balance|2025-03-01|1000.00", BOOKINGS, "Closing balance||978.40"),
    ("Account|Holder|Currency\n0012|Ann Lee|EUR\n", BOOKINGS, "Total||-21.60\n\nInternal use"),
    ("Name|Ann Lee\nAccount|0012\nBalance|1000.00", BOOKINGS, "\nRows:|3"),
    ("Vendors\nSecond quarter", VENDORS, "\nGenerated on 2025-03-01\nPage 1 of 1"),
    ("Vendors|March\n", VENDORS, "\nEnd of report"),
    ("Export|Made 2024-03-01", VENDORS, "\nSource: the register"),
    ("Vendors\n", "name\nAcme\nZeta", ""),
    ("Opening balance|1000.00", "payee|sum\nAcme|5\nZeta|7", "Total|12"),
]


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize(("above", "table", "below"), SURROUNDED_TABLES)
def test_titles_totals_and_footers_are_dropped(above, table, below, file_format, tmp_path):
    rows = parse_rows(table)
    assert_reads_as(write_rows(tmp_path, parse_rows(above) + rows + parse_rows(below), file_format), rows)


@pytest.mark.parametrize("units", ["||EUR", "||(net)", "|-|$", "---|---|---"])
def test_a_row_of_units_is_dropped(units, tmp_path):
    header, *records = rows = parse_rows(BOOKINGS)
    assert_reads_as(write_rows(tmp_path, [header, units.split("|"), *records], "csv"), rows)


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize(
    ("text", "first_cell"),
    [
        (f"2025-02-28|Luna|-1.00\n{BOOKINGS}", "2025-02-28"),
        ("Vendors|March\nvendor|town|team|sector|size\nAcme|Boise|Red|Food|S\nZeta|Reno|Blue|Oil|L", "Vendors"),
    ],
)
def test_an_ambiguous_header_is_refused(text, first_cell, file_format, tmp_path):
    with pytest.raises(ScblockError, match=rf"row 1 \('{first_cell}'.* or row 2 "):
        read_table(write_rows(tmp_path, parse_rows(text), file_format))


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize(
    "text",
    [
        "Acme|Boise|12 Elm St|555-0101\nZeta|Reno|4 Oak Rd|555-0102\nNova|Waco|7 Ash Way|555-0103",
        "Acme|Boise|5\nZeta|Reno|n/a\nNova|Waco|7\nLuna|Lima|9",
        "Acme|Boise||2025-03-01\nZeta|Reno|4|2025-03-02\nNova|Waco|7|2025-03-03",
        "Acme|Boise|unknown|2025-03-01\nZeta|Reno|4|2025-03-02\nNova|Waco|7|2025-03-03",
        "Acme|Boise|unknown\nZeta|Reno|4\nNova|Waco|7\nLuna|Boise|9",
        "Acme|Boise|Red\nZeta|Reno|Blue\nNova|Waco|Green\nLuna|Boise|Pink",
        "vendor||\nAcme|Boise|Red\nZeta|Reno|Blue\nNova|Waco|Green\nLuna|Boise|Pink",
    ],
)
def test_a_record_does_not_become_the_header(text, file_format, tmp_path):
    with pytest.raises(ScblockError, match="'Acme', 'Boise'"):
        read_table(write_rows(tmp_path, parse_rows(text), file_format))


@pytest.mark.parametrize(
    "text",
    [
        "vendor|Active\nAcme|Active\nZeta|Closed\nNova|Active",
        "vendor|Sector|staff\nAcme|Sector|4\nZeta|Oil|5\nNova|Food|6",
        "vendor|line1|sales 2024\nAcme|12 Elm St|4\nZeta|4 Oak Rd|5\nNova|7 Ash Way|6",
        "vendor|NA|EU\nAcme|1|4\nZeta|n/a|5\nNova|3|6",
        "|vendor|2024\n0|Acme|4\n1|Zeta|5\n2|Nova|6",
    ],
)
def test_a_header_that_resembles_its_values_is_accepted(text, tmp_path):
    assert len(read_table(write_rows(tmp_path, parse_rows(text), "csv"))) == 3


WORDS = ["Acme", "Pixel 7", "End of Watch", "Confidential", "New Balance", "(none)", "free", "ID", "Page 3", "#tag"]
RECORDS = st.tuples(st.sampled_from(WORDS), *[st.sampled_from([*WORDS, "", "5", "2024-01-02"])] * 2).map(list)


@given(st.lists(RECORDS, min_size=1, max_size=6), st.sampled_from(FORMATS), st.integers(0, 2), st.integers(0, 6))
def test_no_record_is_lost(tmp_path_factory, records, file_format, padding, blank_row_index):
    rows = [["vendor", "town", "team"], *(record + [""] * padding for record in records)]
    rows.insert(blank_row_index, [])
    assert_reads_as(write_rows(tmp_path_factory.getbasetemp(), rows, file_format), rows)
