"""From tables to entities: with no labels, with a few, from many tables, and from one run to the next."""

import itertools
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import pair_set, read
from hypothesis import given
from hypothesis import strategies as st
from people import as_two_tables, f1_of, garbled, matches_of, people

import scblock
from scblock.cutting.candidates import Candidates
from scblock.matching.clustering import Records, entities_of
from scblock.matching.entities import select_linkage_pairs
from scblock.scored import NO_PAIRS, Scored
from scblock.text.copies import Copies

EDGES = st.dictionaries(st.sampled_from(list(itertools.combinations(range(7), 2))), st.integers(2, 99), max_size=21)


def scored(pairs):
    return Scored.of(*np.array([(*pair, score) for pair, score in pairs.items()]).reshape(-1, 3).T)


def linked(chances, must=NO_PAIRS, never=NO_PAIRS, size=7):
    return entities_of(
        scored(chances),
        Records(np.ones((size, 2)), np.zeros(size, np.int64), np.empty((size, 0), np.int64)),
        0.5,
        must,
        never,
    )


@given(EDGES)
def test_average_linkage_equals_a_plain_loop(edges):
    chances = {pair: (own + 0.013 * (at + 1)) / 100 for at, (pair, own) in enumerate(edges.items())}
    entity = {node: {node} for node in range(7)}
    for (a, b), chance in sorted(chances.items(), key=lambda own: -own[1]):
        between = [chances.get((min(x, y), max(x, y)), 0) for x in entity[a] for y in entity[b]]
        inside = [[chances.get(own, 0) for own in itertools.combinations(sorted(entity[x]), 2)] for x in (a, b)]
        cohesion = min(np.mean(own or [0]) for own in inside)
        if chance >= 0.5 and entity[a] != entity[b] and np.mean(between) >= max(0.5, 0.6 * cohesion):
            entity |= dict.fromkeys(both := entity[a] | entity[b], both)
    ours = linked(chances)
    assert all((ours[a] == ours[b]) == (b in entity[a]) for a in range(7) for b in range(7))


@given(EDGES)
def test_labels_outrank_any_chance(edges):
    entity = linked({pair: own / 100 for pair, own in edges.items()}, scored({(0, 1): 1}), scored({(1, 2): 0}))
    assert entity[0] == entity[1] != entity[2]


def test_one_wrong_pair_does_not_weld_two_entities():
    inside = {pair: 0.9 for own in (range(3), range(3, 7)) for pair in itertools.combinations(own, 2)}
    assert list(linked(inside | {(0, 6): 0.8})) == [0, 0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize(("within", "entities"), [(0.99, 2), (0.6, 1)])
def test_two_tight_entities_need_more_than_an_even_chance_between_them(within, entities):
    chances = {(a, b): within if a // 3 == b // 3 else 0.5 for a, b in itertools.combinations(range(6), 2)}
    assert len(set(linked(chances)[:6])) == entities


@pytest.mark.parametrize("sizes", [[2] * 30 + [1] * 2_000, [10] * 200], ids=["few duplicates", "tens"])
def test_no_labels_are_needed_and_a_few_do_no_harm(sizes):
    table, clusters = people(sizes)
    table, matches = garbled(table, 0.04), matches_of(clusters)
    alone, listed = f1_of(scblock.match(table), matches), sorted(map(sorted, matches))
    assert alone > 0.85
    for count in (10, 30, 100):
        known = [tuple(listed[at]) for at in np.random.default_rng(0).permutation(len(listed))[:count]]
        assert f1_of(scblock.match(table, train=known), matches) > alone - 0.02


def test_the_papers_matcher_survives_labels_that_are_not_complete():
    table, clusters = people([10] * 100)
    listed = sorted(map(tuple, map(sorted, matches_of(clusters))))
    matches = scblock.match(table, train=listed[::45], matcher="magellan")
    assert matches.summary["largest_entity"] < 25 and matches.summary["validation_f1"] is None
    assert f1_of(matches, matches_of(clusters)) > 0.9


def test_labels_and_within_bind_the_entities_and_ids_keep_their_type():
    names = ["red fan", "red fan", "red fan", "red fan", "oak lamp"]
    table = pd.DataFrame({"id": range(10, 15), "name": names, "land": list("aaaba")})
    matches = scblock.match(table, train=[(10, 14, 1), (10, 11, 0), (10, 13, 1)], within="land")
    entity = dict(zip(*matches.clusters().to_pydict().values(), strict=True))
    assert entity[10] == entity[14] and len({entity[10], entity[11], entity[13]}) == 3
    assert matches.summary["entities"] == 3


def test_non_matches_alone_and_labelled_clusters_keep_records_apart():
    table = [{"name": "red fan"}, {"name": "red fan"}, {"name": "oak lamp"}, {"name": "oak lamp"}]
    for labels in ([(0, 1, 0)], [{"id": 0, "cluster": "x"}, {"id": 1, "cluster": "y"}]):
        assert list(scblock.match(table, train=labels)) == [(2, 3)]


def test_a_few_unrelated_records_are_not_joined():
    table = pd.DataFrame({"name": ["ann lee", "bob ray", "cy dunn"], "town": ["york", "bath", "leeds"]})
    assert not len(scblock.match(table)) and not len(scblock.match(people([1] * 30)[0]))


def test_a_large_group_of_copies_is_one_entity_with_its_partner():
    table = [{"name": "red desk fan 30 cm"}] * 100 + [{"name": "red desk fan 30cm"}, {"name": "oak lamp"}]
    assert scblock.match(table).summary["largest_entity"] == 101


def create_placeholder_table(copy_count):
    """Twenty entities of two records, and then the identical rows."""
    table, _ = people([2] * 20)
    copies = pd.DataFrame({"id": [f"p{n}" for n in range(copy_count)]})
    return pd.concat([table, copies.assign(name="walk-in customer", address="1 test road", town="testville")])


@pytest.mark.parametrize(("table_count", "pair_count"), [(1, 30_000 * 29_999 // 2 + 20), (2, 30_000**2 + 20)])
def test_entities_need_memory_that_is_linear_in_the_rows(table_count, pair_count, tmp_path):
    def match_and_write(copy_count):
        table = create_placeholder_table(copy_count)
        is_odd = table.id.str.fullmatch(r"r\d*[13579]")
        tables = [table] if table_count == 1 else [table[is_odd | (table.town == "testville")], table[~is_odd]]
        matches = scblock.match(*tables, memory="2GB")
        matches.write_clusters(tmp_path / "e.csv")
        matches.report(tmp_path / "r.html", truth=[("p7", "p9")])
        assert matches.explain("p7", "p9").kept and not matches.explain("p7", "r0").kept
        return matches

    match_and_write(100)  # Compiles the kernels, which is not measured.
    tracemalloc.start()
    try:
        matches = match_and_write(30_000)
        for read_pairs in (iter, scblock.Matches.to_arrow, lambda pairs: pairs.write(tmp_path / "m.csv")):
            with pytest.raises(scblock.ScblockError, match=f"{pair_count:,} pairs.*--clusters without -o"):
                read_pairs(matches)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 300 << 20
    assert len(matches) == matches.summary["matches"] == pair_count
    assert read(tmp_path / "e.csv").cluster.value_counts().max() == 30_000 * table_count
    assert "100.0% measured recall" in (tmp_path / "r.html").read_text()


def test_a_large_group_of_copies_pairs_in_full_with_its_best_partner_only():
    """Item 0 has 1,000 rows and is a candidate of 500 rows of the other table."""
    group, singles = Copies(np.arange(1_000, dtype=np.int32), np.array([0, 1_000]), 1_000), Copies.none(500)
    pool = Scored.of(np.zeros(500), np.arange(500), np.where(np.arange(500) == 7, 5.0, 1.0))
    expected = {(row, 7) for row in range(1_000)} | {(0, row) for row in range(500)}
    for rows in (
        select_linkage_pairs(Candidates(pool, group, singles, True, 10), 0),
        select_linkage_pairs(Candidates(pool.swapped(), singles, group, True, 10), 0).swapped(),
    ):
        assert set(zip(rows.left, rows.right, strict=True)) == expected and rows.size == len(expected)


def test_the_command_refuses_too_many_pairs_and_writes_entities_without_them(run):
    create_placeholder_table(30_000).to_csv("t.csv", index=False)
    command = ("match", "t.csv", "--clusters", "e.csv", "--memory", "2GB")
    assert "without -o" in run(*command, "-o", "m.csv", status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["t.csv"]
    assert json.loads(run(*command, "--json").stdout)["largest_entity"] == 30_000
    assert read("e.csv").cluster.nunique() == 21


@pytest.mark.parametrize("table_count", [1, 2])
def test_the_expanded_pairs_are_those_of_the_entities(table_count):
    table = create_placeholder_table(100)
    tables = [table.iloc[side::table_count] for side in range(table_count)]
    matches = scblock.match(*tables)
    cluster = matches.clusters().to_pandas().set_index("id").cluster
    all_pairs = itertools.combinations(table.id, 2) if table_count == 1 else itertools.product(*(t.id for t in tables))
    expected = {(left, right) for left, right in all_pairs if cluster[left] == cluster[right]}
    assert set(matches) == expected and len(matches) == len(matches.to_arrow()) == len(expected)


@pytest.fixture
def sources():
    """Three tables with one record for each entity, and one that has two. All number their rows from 0."""
    table, clusters = people([5] * 300)
    place = clusters.groupby("cluster").cumcount().clip(upper=3)
    tables = {name: table[place == at].assign(id=lambda own: range(len(own))) for at, name in enumerate("abcd")}
    tables["b"] = tables["b"].rename(columns={"name": "who"})
    truth = pd.concat(
        pd.DataFrame({"id": own.id, "cluster": clusters.cluster[own.index], "source": name})
        for name, own in tables.items()
    )
    return tables, truth.reset_index(drop=True)


def test_four_tables(sources, run):
    tables, truth = sources
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    truth.to_csv("truth.csv", index=False)
    files = [f"{name}.csv" for name in tables]
    summary = json.loads(run("match", *files, "-o", "m.csv", "--clusters", "e.csv", "--json").stdout)
    assert summary["free_of_duplicates"] == ["a", "b", "c"]
    assert list(read("m.csv"))[:4] == ["left_source", "left_id", "right_source", "right_id"]
    assert (
        json.loads(run("evaluate", "e.csv", "--truth", "truth.csv", "--json").stdout)["entities"]["pairwise_f1"] > 0.97
    )

    pairs = scblock.block(tables, train=truth[truth.cluster < 100])
    assert scblock.evaluate(pairs, truth).recall > 0.99 and pairs.explain(*next(iter(pairs))).kept
    run("block", *files, "-o", "p.csv")
    run("match", *files, "--pairs", "p.csv", "-o", "again.csv")
    assert read("again.csv").equals(read("m.csv"))
    with pytest.raises(scblock.ScblockError, match="in several tables"):
        scblock.block(tables, train=[(0, 1)])


def test_ids_last_while_tables_come_and_go(sources):
    tables, _ = sources
    two = scblock.match(tables["a"], tables["c"]).clusters()
    three = scblock.match({name: tables[name] for name in "acb"}, previous=two)
    renamed = scblock.match(
        {"a": tables["a"][:40], "c": tables["c"], "b in May": tables["b"]}, previous=three.clusters()
    )
    assert min(three.summary["kept_ids"], renamed.summary["kept_ids"]) > 290
    with pytest.raises(scblock.ScblockError, match="same order"):
        scblock.match(tables["c"], tables["a"], previous=two)


def test_two_named_tables_keep_their_columns():
    left, right, _ = as_two_tables(*people([2] * 50))
    assert scblock.block({"shop": left, "stock": right}).to_pandas().equals(scblock.block(left, right).to_pandas())


def test_entity_ids_last_and_are_never_used_again():
    table, clusters = people([3] * 200, seed=2)

    def entities(rows, previous=None, **more):
        matches = scblock.match(table[rows], previous=previous, **more)
        return matches.clusters().to_pandas(), matches.summary

    first, _ = entities(clusters.cluster < 150)
    last = first.id[first.cluster == first.cluster.max()]
    second, _ = entities((clusters.cluster < 150) & ~table.id.isin(last), first)
    third, summary = entities(~table.id.isin(last), second)
    both = first.merge(third, on="id")
    assert both.cluster_x.equals(both.cluster_y) and summary["merges"] == summary["splits"] == 0
    assert summary["new_ids"] == third.cluster[~third.id.isin(first.id)].nunique() > 45
    assert not set(third.cluster[~third.id.isin(first.id)]) & set(first.cluster)

    labels = [("r0", "r3", 1), ("r6", "r7", 0), ("r6", "r8", 0)]
    fourth, summary = entities(clusters.cluster < 150, first, train=labels)
    before, after = (own.set_index("id").cluster for own in (first, fourth))
    assert summary["merges"] == 1 and summary["splits"] >= 1
    assert after["r7"] == before["r7"] and after["r6"] not in set(before)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=5, max_size=12))
def test_entity_metrics_equal_a_plain_loop(rows):
    ours, true = ([{"id": f"r{at}", "cluster": row[side]} for at, row in enumerate(rows)] for side in (0, 1))
    metrics = scblock.evaluate(ours, true).entities
    for side, name in enumerate(("precision", "recall")):
        shares = [rows.count(row) / sum(other[side] == row[side] for other in rows) for row in rows]
        paired = [a == b for a, b in itertools.combinations(rows, 2) if a[side] == b[side]]
        assert metrics[f"b_cubed_{name}"] == pytest.approx(np.mean(shares))
        assert metrics[f"pairwise_{name}"] == pytest.approx(np.mean(paired))


def test_a_compound_key_and_a_column_that_is_left_out():
    table = pd.DataFrame({"note": ["aaa", "bbb", "ccc", "ddd"], "surname": list("xxxy"), "dob": ["1", "1", "2", "1"]})
    pairs = scblock.block(table.assign(dob="1990-01-0" + table.dob), always="surname+dob", ignore="note", k=1)
    assert pair_set(pairs.to_pandas().query("score >= 100")) == {(0, 1)}
    assert pairs.summary["tables"][0]["columns"] == ["surname", "dob"]
    with pytest.raises(scblock.ScblockError, match="no column 'gone'"):
        scblock.block(table, ignore="gone")
