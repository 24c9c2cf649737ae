"""Different values stay different, and equal ones meet."""

import random

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scblock
from scblock.arrays import TEXT
from scblock.scoring.calibration import IDENTICAL
from scblock.text.cells import spell_cells

LONG = " ".join(f"word{n}" for n in range(200))
DIFFERENT = [
    ("2.5 mg", "25 mg"),
    ("19.99", "1999"),
    ("-50", "50"),
    ("0.5", "5"),
    ("50%", "$50"),
    ("1/23", "12/3"),
    ("C++", "C#"),
    ("A+", "A-"),
    ("10.1.11.1", "10.11.1.1"),
    ("Joel", "Jol"),
    ("2024-03-01 9:00 am", "2024-03-01 9:00 pm"),
    ("2024-03-01 09:00:10", "2024-03-01 09:00:50"),
    ("2024-03-04", "2024-04-03"),
    ("04.03.2024", "03.04.2024"),
    (f"{LONG} oak", f"{LONG} ash"),
]
EQUAL = [
    ("06 39 98 12 47", "0639981247"),
    ("(555) 010-4477", "555.010.4477"),
    ("٠٦٣٩٩٨", "063998"),
    ("۱۲۳ ۴۵۶", "१२३४५६"),
    ("کیان یکتا", "كيان يكتا"),
    ("トウキョウ", "とうきょう"),
    ("ﾄｳｷｮｳ", "トウキョウ"),
    ("RED  fan ", "red fan"),
    ("1,234.50", "1234.5"),
    ("25.03.1980", "March 25, 1980"),
    ("2024-03-01 9:00 pm", "2024-03-01T21:00:00"),
]


def identities(*values):
    return spell_cells([pa.array(values, TEXT)], shop=False).identity.tolist()


def word(rng):
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3))


@pytest.mark.parametrize(("one", "other"), DIFFERENT, ids=lambda value: value[-20:])
def test_the_exact_value_outranks_a_loose_one(one, other):
    assert len(set(identities(one, other))) == 2
    right = [{"id": "other", "name": "syrup", "size": other}, {"id": "one", "name": "syrup", "size": one}]
    for wanted, value in (("one", one), ("other", other)):
        frame = scblock.block([{"name": "syrups", "size": value}], right, k=2).to_pandas()
        assert frame.right_id[0] == wanted and frame.score[0] > frame.score[1]


@pytest.mark.parametrize(("one", "other"), EQUAL)
def test_equal_values_are_copies(one, other):
    assert scblock.block([{"value": one}, {"value": other}]).to_pandas().score.tolist() == [IDENTICAL]


@given(st.lists(st.decimals(-(10**6), 10**6, places=2), min_size=2, max_size=6))
def test_numbers_are_copies_only_where_equal(numbers):
    found = identities(*map(str, (number + 0 for number in numbers)))
    assert [found.index(own) for own in found] == [numbers.index(number) for number in numbers]


@given(st.lists(st.dates(), min_size=2, max_size=6), st.sampled_from(["%d.%m.%Y", "%d %b %Y", "%m/%d/%Y"]))
def test_dates_equal_their_iso_spelling(dates, spelling):
    dates = [date.replace(year=2000 + date.year % 4 * 4) for date in dates]
    assert identities(*(date.strftime(spelling) for date in dates)) == identities(*(date.isoformat() for date in dates))


@pytest.mark.parametrize(
    ("asked", "right", "wrong"),
    [
        ("Veltrazine 2.5 mg tablets", "Veltrazine 2.5mg tablets", "Veltrazine 25 mg tablets"),
        ("Cola bottle 1.5 L", "Cola bottle 1.5 litre", "Cola bottle 15 L"),
        ("Flat 1/2 Alder Row", "Flat 1 / 2 Alder Row", "Flat 12 Alder Row"),
        ("Nimbo K7+ 128GB", "Nimbo K7+ 128 GB", "Nimbo K7 128GB"),
        ("C++ developer", "C++ developers", "C# developer"),
        ("Freezer to -18 C", "Freezers to -18C", "Freezer to 18 C"),
        ("Flat 3.03 Alder Row", "Flat 303 Alder Row", "Flat 4.17 Alder Row"),
        ("Call 06 39 98 12 47 today", "call 0639981247 today", "call 0639550071 today"),
    ],
)
def test_a_marked_figure_decides(asked, right, wrong):
    assert list(scblock.block([{"name": asked}], [{"name": wrong}, {"name": right}], k=1)) == [(0, 1)]


def test_many_phone_numbers_in_groups():
    numbers = [f"06{number:08}" for number in random.Random(0).sample(range(10**8), 2_000)]
    grouped = [" ".join(number[at : at + 2] for at in range(0, 10, 2)) for number in numbers]
    pairs = scblock.block(pd.DataFrame({"phone": grouped}), pd.DataFrame({"phone": numbers}))
    assert {(row, row) for row in range(2_000)} <= set(pairs)


@pytest.mark.parametrize("case", [str.title, str.upper, str.lower])
def test_people_called_nan_and_null(case):
    people = pd.DataFrame([("nan", "na"), ("nat", "null"), ("nil", "aksoy"), ("ann", "lee")]).map(case)
    pairs = scblock.block(people, people, k=1)
    assert list(pairs) == [(row, row) for row in range(4)] and pairs.summary["tables"][0]["empty_rows"] == 0


@pytest.mark.parametrize(
    "values",
    [
        ["Ann", "Bob", "NULL", "NULL"],
        ["12", "7", "nan", "nan"],
        ["Ann", "Bo", "NaN", "None"],
        ["ann", "bo", *["null"] * 9],
    ],
)
def test_placeholders_are_still_nothing(values):
    assert scblock.block(pd.DataFrame({"value": values})).summary["tables"][0]["empty_rows"] == len(values) - 2


def test_acronyms_find_their_words():
    rng = random.Random(0)
    names = list(
        {"".join(own[0] for own in name): name for name in ([word(rng) for _ in range(4)] for _ in range(500))}.items()
    )
    long = [
        " ".join([*words[:2], "of", *words[2:]] if row % 2 else words).title() for row, (_, words) in enumerate(names)
    ]
    short = [(".".join(letters) if row % 3 else letters).upper() for row, (letters, _) in enumerate(names)]
    pairs = scblock.block(pd.DataFrame({"name": long}), pd.DataFrame({"company": short}))
    assert sum(left == right for left, right in pairs) > 0.98 * len(names)


@pytest.mark.parametrize(
    "names",
    [
        ["Анна Рябинина", "Иван Дубравин", "Мария Соснова"],
        ["Άννα Ριαμπίνινα", "Ιβάν Ντουμπράβιν", "Μαρία Σόσνοβα"],
        ["אנה ריאבינינה", "איוואן דובראבין", "מריה סוסנובה"],
        ["آنا ريابينينا", "إيفان دوبرافين", "ماريا سوسنوفا"],
    ],
)
def test_names_in_two_scripts(names):
    ours, latin = (
        pd.DataFrame({"name": names}),
        pd.DataFrame({"name": ["Anna Ryabinina", "Ivan Dubravin", "Maria Sosnova"]}),
    )
    assert {(0, 0), (1, 1), (2, 2)} <= set(scblock.block(ours, latin))
    assert {(0, 3), (1, 4), (2, 5)} <= set(scblock.block(pd.concat([ours, latin], ignore_index=True)))


def test_it_says_when_most_records_get_no_pair():
    pairs = scblock.block([{"name": "aaa"}, {"name": "bbb"}], [{"name": "12"}, {"name": "34"}])
    assert "Most records got no pair" in " ".join(pairs.summary["notes"])
