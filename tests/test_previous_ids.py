"""`previous` never gives a record the entity id of another, and edited records keep theirs."""

import itertools
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import read
from hypothesis import given
from hypothesis import strategies as st
from people import garbled, mistyped, people

import scblock
from scblock.matching.fingerprints import Fingerprints
from scblock.matching.lasting_ids import read_previous, split_sources
from scblock.matching.record_identity import FINGERPRINT_COLUMN, create_fingerprint_column
from scblock.runtime import running
from scblock.tables.table import read_table

ID_STYLES = {
    "row numbers": lambda table: table.reset_index(drop=True),
    "pandas index": lambda table: table.set_axis(pd.RangeIndex(1, len(table) + 1)),
    "id from 1": lambda table: table.assign(id=range(1, len(table) + 1)),
    "id from 1000": lambda table: table.assign(id=range(1_000, len(table) + 1_000)),
    "prefixed id": lambda table: table.assign(id=[f"C{row:05}" for row in range(len(table))]),
    "second counter": lambda table: table.assign(id=range(len(table)), ticket=range(len(table))),
}
REORDERINGS = {
    "shuffled": lambda rows: np.random.default_rng(1).permutation(rows),
    "first deleted": lambda rows: rows[1:],
    "last but two deleted": lambda rows: np.delete(rows, -3),
    "last moved to the front": lambda rows: np.roll(rows, 1),
    "two swapped": lambda rows: np.concatenate([rows[:5], rows[[6, 5]], rows[7:]]),
}


def create_people(count=300, seed=0):
    return people([1] * count, seed)[0].drop(columns="id").reset_index(drop=True)


def create_variants():
    """Neighbouring rows differ in one word, and no word is rare."""
    values = itertools.product(["shirt", "sock", "cap", "coat"], ["red", "blue", "black", "grey"], ["s", "m", "l"])
    return pd.DataFrame(values, columns=["product", "colour", "size"]).assign(brand="acme wear")


def trace_records(earlier, current):
    """For each current row, the earlier row whose entity id it inherits, or -1."""
    table = read_table(earlier)
    fingerprints = create_fingerprint_column(list(split_sources([table]).values()))
    entities = pa.table({"id": table.ids, "cluster": np.arange(len(table)), FINGERPRINT_COLUMN: fingerprints})
    with running():
        return list(read_previous(entities, [read_table(current)], None).of_record)


@pytest.mark.parametrize("assign_ids", ID_STYLES.values(), ids=ID_STYLES)
@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
@pytest.mark.parametrize("create_table", [create_people, create_variants])
def test_renumbered_records_are_refused_even_if_every_row_changed(assign_ids, reorder, create_table):
    table = create_table()
    reordered = table.iloc[reorder(np.arange(len(table)))]
    for stamps in (("", ""), ("january", "february")):
        earlier, current = (
            assign_ids(rows).assign(exported=stamp) for rows, stamp in zip((table, reordered), stamps, strict=True)
        )
        with pytest.raises(scblock.ScblockError, match="were renumbered"):
            trace_records(earlier, current)


def test_records_that_differ_only_in_a_house_number_are_told_apart():
    table = pd.DataFrame({"street": "elm street", "house_no": range(1, 41)})
    with pytest.raises(scblock.ScblockError, match="were renumbered"):
        trace_records(table, table[::-1].reset_index(drop=True))


def test_another_table_with_the_same_ids_is_refused():
    with pytest.raises(scblock.ScblockError, match="name other records"):
        trace_records(create_people(), create_people(seed=1))


@pytest.mark.parametrize("assign_ids", ID_STYLES.values(), ids=ID_STYLES)
def test_edited_records_keep_their_ids(assign_ids):
    table, other, rng = create_people(), create_people(seed=1), np.random.default_rng(0)
    edits = [
        garbled(table.assign(id=0), 0.05).drop(columns="id"),
        table.map(lambda cell: " ".join(mistyped(word, rng) for word in cell.split())),
        table.map(str.upper).iloc[:, ::-1].rename(columns={"name": "who"}),
        table.drop(columns="address").assign(phone=[f"555-{row:04}" for row in range(len(table))]),
        table.assign(address=table.address.mask(table.index % 3 == 0, other.address), town=other.town),
    ]
    for edited in edits:
        assert trace_records(assign_ids(table), assign_ids(edited)) == list(range(len(table)))


def test_a_chain_of_house_moves_and_a_new_duplicate_are_no_renumbering():
    table = create_people()
    current = pd.concat([table, table[7:8]], ignore_index=True)
    current.loc[:3, ["address", "town"]] = table.loc[1:4, ["address", "town"]].to_numpy()
    current.loc[7, "town"] = "york"
    assert trace_records(table, current) == [*range(len(table)), -1]


def test_a_typo_in_a_one_word_record_is_an_edit():
    table = pd.DataFrame({"name": ["john", "maria", "peter", "olga", "ahmed", "li"]})
    assert trace_records(table, table.replace({"john": "jonh", "li": "lee"})) == list(range(6))


def test_many_edits_hide_no_shift_and_one_coincidence_among_them_is_no_renumbering():
    table = create_people(600)
    current = table.assign(
        town=table.town.mask(table.index < 400, table.town.sample(frac=1, random_state=0).to_numpy())
    )
    with pytest.raises(scblock.ScblockError, match="were renumbered"):
        trace_records(table, current.drop(590).reset_index(drop=True))
    current = pd.concat([current, table[500:501]], ignore_index=True)
    current.loc[500] = "withdrawn"
    assert trace_records(table, current) == [*range(500), -1, *range(501, 600), -1]


def test_a_reused_id_counts_as_a_new_record():
    table = create_people()
    current = pd.concat([table[:280], create_people(30, seed=1)], ignore_index=True)
    assert trace_records(table, current) == [*range(280), *[-1] * 30]


@given(st.lists(st.integers(0, 39), min_size=1, max_size=40, unique=True), st.integers(0, 40))
def test_no_selection_of_rows_inherits_another_records_id(rows, unchanged_count):
    table, rows = create_people(40), list(dict.fromkeys([*range(unchanged_count), *rows]))
    try:
        inherited = trace_records(table[:30], table.iloc[rows].reset_index(drop=True))
    except scblock.ScblockError:
        assert rows != list(range(len(rows)))
    else:
        assert inherited == [row if row < 30 else -1 for row in rows]


@given(st.lists(st.text(st.characters(codec="utf-8"), max_size=30), min_size=1, max_size=12))
def test_any_unchanged_table_keeps_its_ids(cells):
    table = pa.table({"id": range(len(cells)), "text": cells})
    assert trace_records(table, table) == list(range(len(cells)))


def test_stored_fingerprints_keep_their_meaning():
    table = read_table([{"name": "Red fan,", "town": "Zürich"}, {"name": "", "town": ""}])
    assert Fingerprints.from_table(table).to_text().to_pylist() == ["v1:cf53d8538261097de604bbb210210b", "v1:"]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "jsonl"])
def test_the_command_checks_row_numbers(run, suffix):
    table, entities = people([2] * 20 + [1] * 60)[0].drop(columns="id"), f"e.{suffix}"
    for name, rows in {"jan": table[:90], "appended": table, "sorted": table.sort_values("name")}.items():
        rows.to_csv(f"{name}.csv", index=False)
    run("match", "jan.csv", "--clusters", entities)
    assert "renumbered" in run("match", "sorted.csv", "--previous", entities, "--clusters", "f.csv", status=2).stderr
    run("match", "appended.csv", "--previous", entities, "--clusters", "f.csv")
    assert list(read("f.csv")) == ["id", "cluster", "highest_cluster", FINGERPRINT_COLUMN]
    matches = scblock.match("jan.csv")
    earlier, current = (
        {tuple(rows): int(cluster) for cluster, rows in frame.groupby("cluster").indices.items()}
        for frame in (matches.clusters().to_pandas(), read("f.csv")[:90])
    )
    unchanged = earlier.keys() & current.keys()
    assert len(unchanged) > 60 and all(earlier[rows] == current[rows] for rows in unchanged)
    assert scblock.evaluate(entities, list(matches), dedupe=True).entities["pairwise_f1"] == 1
    assert scblock.evaluate(matches, entities).entities["pairwise_f1"] == 1
    assert scblock.block("jan.csv", train=entities).summary["judging_matches"] > 0


def test_only_counter_ids_get_fingerprints():
    table = create_people(20)
    stable = table.assign(id=[str(uuid.uuid5(uuid.NAMESPACE_OID, name)) for name in table.name])
    assert scblock.match(stable).clusters().column_names == ["id", "cluster"]
    entities = scblock.match(stable, table).clusters()
    assert entities.column_names == ["id", "cluster", "source", FINGERPRINT_COLUMN]
    assert scblock.match(stable[::-1], table, previous=entities).summary["new_ids"] == 0
    with pytest.raises(scblock.ScblockError, match="records of the right table were renumbered"):
        scblock.match(stable, table[::-1].reset_index(drop=True), previous=entities)


def test_one_renumbered_table_of_three_is_refused():
    tables = {name: create_people(30, seed) for seed, name in enumerate("abc")}
    entities = scblock.match(tables).clusters()
    assert scblock.match(tables, previous=entities).summary["new_ids"] == 0
    with pytest.raises(scblock.ScblockError, match="records of b were renumbered"):
        scblock.match(tables | {"b": tables["b"][1:].reset_index(drop=True)}, previous=entities)


def test_a_damaged_fingerprint_is_refused():
    entities = [{"id": 0, "cluster": 0, FINGERPRINT_COLUMN: "v1:abc"}]
    with pytest.raises(scblock.ScblockError, match="'v1:abc', which is not a fingerprint"):
        scblock.match(create_people(5), previous=entities)


def read_without_fingerprints(earlier, clusters, current, **columns):
    entities = pd.DataFrame({"id": read_table(earlier).ids.to_pylist(), "cluster": list(clusters), **columns})
    with running():
        previous = read_previous(entities, [read_table(current)], None)
    return previous.ids.take(previous.of_record).to_pylist()


@pytest.mark.parametrize("style", [style for style in ID_STYLES if style != "row numbers"])
def test_a_file_without_fingerprints_works_unless_its_entities_show_renumbering(style):
    table, clusters = people([2] * 100 + [1] * 300)
    table, assign_ids = table.drop(columns="id"), ID_STYLES[style]
    earlier = assign_ids(table)
    assert read_without_fingerprints(earlier, clusters.cluster, earlier) == list(clusters.cluster)
    for reordered in (table[::-1], table[1:], table.drop(table.index[-40])):
        with pytest.raises(scblock.ScblockError, match="look renumbered"):
            read_without_fingerprints(earlier, clusters.cluster, assign_ids(reordered))


@pytest.mark.parametrize(("style", "message"), [("row numbers", "are row numbers"), ("id from 1", "count its rows")])
def test_counter_ids_that_nothing_confirms_are_refused_until_marked_stable(style, message):
    table, clusters = ID_STYLES[style](create_people(50)), list(range(100, 150))
    with pytest.raises(scblock.ScblockError, match=message):
        read_without_fingerprints(table, clusters, table)
    assert read_without_fingerprints(table, clusters, table, **{FINGERPRINT_COLUMN: "stable"}) == clusters
