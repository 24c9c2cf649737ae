"""The keys of `within` and `always` compare dates and numbers by value, and stay exact."""

import datetime

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scblock
from scblock.arrays import TEXT
from scblock.text.key_values import NO_NOTATION
from scblock.text.keys import as_key

EQUAL_KEYS = [
    ("2024-02-01", "01.02.2024", "1 Feb 2024", "February 1st, 2024", "02/01/2024", "2/1/24", "20240201", "2024/2/1"),
    ("2024-02-01", "2024-02-01 00:00:00", "2024-02-01T00:00:00.000Z", "2024年2月1日", "٢٠٢٤-٠٢-٠١", "01-FEB-24"),
    ("2024-02-25", "25/02/2024", "02/25/2024", "25.02.2024 00:00"),
    ("2024-02-01 21:00", "2024-02-01T21:00:00", "02/01/2024 9:00 PM"),
    ("1,234.50", "1234.5", "1.234,5", "1 234,50", "1234.5000"),
    ("1,000", "1000", "1000.0", "1,000.00", "01000"),
    ("1.250", "1.25"),
    ("$5.50", "5.5 $"),
    ("4006381333931", "4,006,381,333,931.00"),
    ("12-34-56", "123456"),
    ("10-11-12", "101112"),
    ("0170.123450", "0170 123450"),
]
DIFFERENT_KEYS = [
    ("2024-02-01", "2024-01-02"),
    ("01/02/2024", "02/01/2024"),
    ("01/02/2024", "01.02.2024"),
    ("1 Feb 2024", "2 Jan 2024"),
    ("2024-1-11", "2024-11-1"),
    ("2024-02-01", "2024-02-01 09:10", "2024-02-01 00:09:10", "2024-02-01 09:10+01:00", "2024-02-01 09:10-01:00"),
    ("12345.6", "123456", "-12345.6", "1,000", "1", "0.125", "125"),
    ("12-34-56", "34-12-56", "12.34.56x", "12e3", "12000"),
    ("12345678901234567.5", "12345678901234568.5"),
]


def compute_keys(values):
    return as_key(pa.array(values, TEXT), notation=NO_NOTATION).to_pylist()


def find_rule_pairs(rule, left_keys, right_keys):
    left, right = (pd.DataFrame({"name": "red desk fan", "key": keys}) for keys in (left_keys, right_keys))
    pairs = scblock.block(left, right, columns="name", k=len(right), **{rule: "key"}).to_pandas()
    pairs = pairs[pairs.score >= 100] if rule == "always" else pairs
    return set(zip(pairs.left_id, pairs.right_id, strict=True))


@pytest.mark.parametrize("values", EQUAL_KEYS)
def test_spellings_of_one_value_are_one_key(values):
    (key,) = set(compute_keys(values))
    assert key is not None


@pytest.mark.parametrize("values", DIFFERENT_KEYS)
def test_different_values_are_different_keys(values):
    assert len(set(compute_keys(values))) == len(values)


@given(
    st.lists(st.dates(datetime.date(1950, 1, 1), datetime.date(2049, 12, 31)), max_size=8),
    st.sampled_from(
        [
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%y",
            "%m-%d-%Y",
            "%d %B %Y",
            "%Y-%m-%d 00:00:00",
            "%Y-%m-%d 00:00:00+0100",
            "%a, %d %b %Y",
            "%A, %B %d, %Y",
        ]
    ),
)
def test_date_keys_are_year_month_day(dates, date_format):
    dates = [*dates, datetime.date(2024, 3, 25)]
    assert compute_keys([date.strftime(date_format) for date in dates]) == [date.strftime("%Y%m%d") for date in dates]


@given(st.lists(st.decimals(-(10**9), 10**9, places=3), max_size=8))
def test_number_keys_are_equal_only_for_equal_numbers(numbers):
    numbers = [number + 0 for number in numbers]
    keys = compute_keys([*(f"{number:,}" for number in numbers), *(f"{number:.5f}" for number in numbers)])
    assert [keys.index(key) for key in keys] == [numbers.index(number) for number in numbers] * 2


@pytest.mark.parametrize("rule", ["within", "always"])
@pytest.mark.parametrize(
    "right_keys",
    [
        ["2024-02-01", "2024-01-02", "2024-03-25"],
        pd.to_datetime(["2024-02-01", "2024-01-02", "2024-03-25"]),
        ["02/01/2024", "01/02/2024", "03/25/2024"],
        ["01/02/2024", "02/01/2024"],
    ],
    ids=["iso", "timestamps", "month-first", "order-from-left-table"],
)
def test_rules_join_tables_that_spell_dates_differently(rule, right_keys):
    pairs = find_rule_pairs(rule, ["01/02/2024", "02/01/2024", "25/03/2024"], right_keys)
    assert pairs == {(row, row) for row in range(len(right_keys))}


@pytest.mark.parametrize("rule", ["within", "always"])
def test_an_ambiguous_number_follows_the_other_tables_decimal_mark(rule):
    assert find_rule_pairs(rule, ["1.250"], ["1.25", "1250"]) == {(0, 0)}


@pytest.mark.parametrize("rule", ["within", "always"])
def test_an_index_applies_its_date_order_to_single_records(rule, tmp_path):
    dates = ["01/02/2024", "02/01/2024", "2024-02-01", *(f"{day}/03/2024" for day in range(13, 31))]
    table = pd.DataFrame(
        {"id": list(map(str, range(len(dates)))), "name": [f"red fan {row}" for row in range(len(dates))], "day": dates}
    )
    index = scblock.Index.build(table, tmp_path / "index", columns="name", **{rule: "day"})
    index.add([{"id": "99", "name": "red fan 99", "day": "01/02/2024"}])
    for day in ("01/02/2024", "2024-02-01 00:00:00"):
        pairs = index.search({"name": "red fan", "day": day}, k=30).to_pandas()
        assert set(pairs.right_id[(pairs.score >= 100) | (rule == "within")]) == {"0", "2", "99"}
