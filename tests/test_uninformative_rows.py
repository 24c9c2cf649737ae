"""Equal rows are duplicates only where their values are evidence of identity."""

import itertools
import random

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scblock
from scblock.arrays import TEXT
from scblock.text.cells import spell_cells
from scblock.text.uninformative import find_uninformative_rows


def generate_people(count, seed=0):
    rng = random.Random(seed)

    def generate_word():
        return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(4))

    return [
        {name: generate_word() for name in ("first", "last", "street", "employer")}
        | {"phone": str(rng.randrange(10**9, 10**10)), "city": f"city{row % 10}", "country": "US" if row else "Malta"}
        for row in range(count)
    ]


def build_table(records):
    return pd.DataFrame(records).fillna("")


@pytest.mark.parametrize(
    ("record_count", "sparse_row", "copy_count"),
    [
        (300, {"country": "US"}, 200),
        (300, {"country": "US"}, 2),
        (4, {"country": "US"}, 2),
        (300, {"country": "Malta"}, 2),
        (300, {"city": "city3", "country": "US"}, 3),
        (300, {"last": "Unknown"}, 2),
        (300, {"first": "test", "last": "test", "street": "not provided", "phone": "0000", "country": "US"}, 3),
        (300, {"last": "Walk-in customer"}, 30),
    ],
)
def test_rows_with_only_common_values_stay_apart(record_count, sparse_row, copy_count):
    people = generate_people(record_count)
    matches = scblock.match(build_table([*people, people[1], *[sparse_row] * copy_count]))
    assert {pair for pair in matches if max(pair) >= record_count} == {(1, record_count)}
    assert matches.summary["tables"][0]["empty_rows"] == copy_count


def test_rows_with_only_common_values_do_not_link_two_tables():
    table = build_table([*generate_people(50), {"country": "US"}])
    assert set(scblock.match(table, table)) == {(row, row) for row in range(50)}


@pytest.mark.parametrize(
    ("columns", "copy_count"),
    [(None, 40), (["first", "last", "street", "phone"], 40), (["first", "last"], 3), (["phone"], 2)],
)
def test_copies_of_identifying_values_match(columns, copy_count):
    *people, person = generate_people(101)
    copies = [{name: person[name] for name in columns or person}] * copy_count
    matches = scblock.match(build_table(people + copies))
    assert {pair for pair in matches if max(pair) >= 100} == set(
        itertools.combinations(range(100, 100 + copy_count), 2)
    )


def test_one_column_of_repeated_names_matches_except_for_placeholders():
    names = ["Acme Tools"] * 50 + ["Birch Mill"] * 30 + ["Cobalt Foods"] * 2 + ["unknown"] * 10
    summary = scblock.match(pd.DataFrame({"name": names})).summary
    assert (summary["entities"], summary["largest_entity"]) == (3 + 10, 50)


def test_labels_still_pair_uninformative_rows():
    table = build_table([*generate_people(50), *[{"country": "US"}] * 5])
    assert {pair for pair in scblock.match(table, train=[(50, 51)]) if max(pair) >= 50} == {(50, 51)}


@given(
    st.lists(st.tuples(*[st.sampled_from(["", "", "ash", "elm", "oak"])] * 4), min_size=1, max_size=60), st.randoms()
)
def test_only_repeated_partial_rows_are_flagged_in_any_row_order(rows, rng):
    def find_flagged(ordered_rows):
        cells = spell_cells([pa.array(column, TEXT) for column in zip(*ordered_rows, strict=True)], shop=False)
        return sorted(itertools.compress(ordered_rows, find_uninformative_rows([cells])[0]))

    flagged = find_flagged(rows)
    assert flagged == find_flagged(rng.sample(rows, len(rows)))
    assert all("" in row and flagged.count(row) == rows.count(row) > 1 for row in flagged)
