"""A run that does not fit the memory in one piece."""

import weakref
from functools import partial
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from people import garbled, matches_of, people, recall_of

import scblock
from scblock import runtime
from scblock.arrays import place_in_run
from scblock.cluster.neighbours import neighbours_in
from scblock.flow import new_model
from scblock.forecast import Room
from scblock.limits import BYTES_PER_CUT_PAIR
from scblock.scored import Partners, Scored
from scblock.search import key_index
from scblock.search.pool import Reach
from scblock.search.sparse import SparseIndex
from scblock.settings import Reading, Settings
from scblock.sharding import blocks, local
from scblock.sharding.disjoint import disjoint_shards
from scblock.sharding.local import Slices
from scblock.sharding.pool import BoundedPool
from scblock.sharding.shard import summed_odds
from scblock.sharding.trial import counted, tried
from scblock.tables.table import read_tables
from scblock.text.copies import Copies
from scblock.text.corpus import Corpus

TIGHT = runtime.BASE_BYTES + (18 << 20)


def is_sharded(pairs):
    return "shards." in " ".join(pairs.summary["notes"])


def overlaps(pairs):
    return "overlapping shards" in " ".join(pairs.summary["notes"])


def prepared(table):
    tables = read_tables(table, None, Reading())
    model = new_model(Settings(), tables)
    slices = Slices(Corpus.of(tables, model.layout), 4_000)
    return slices, *counted(slices, model)


@pytest.mark.parametrize(("labelled", "shards"), list(product((False, True), ("overlapping", "disjoint", "searched"))))
def test_shards_keep_the_recall(large, monkeypatch, labelled, shards):
    overlapping = shards == "overlapping"
    allowed = 0.005 if labelled and not overlapping else 0.003  # the cut aims at 99.5%, and one piece overshoots
    if overlapping:
        monkeypatch.setattr(local, "MOST_PARTED", -1)
    if shards == "searched":  # as in large tables, each shard starts from the neighbours in the whole ones
        monkeypatch.setattr("scblock.search.pool.SMALL", 0)
    labels = large.train[:300] if labelled else None
    whole, sharded = (scblock.block(*large.files, labels, memory=memory) for memory in (None, TIGHT))
    assert is_sharded(sharded) and overlaps(sharded) == overlapping and not is_sharded(whole)
    assert large.recall(sharded) > large.recall(whole) - allowed and len(sharded) < 2 * len(whole)
    if labelled:
        assert sharded.recall_interval[0] <= large.recall(sharded) <= sharded.recall_interval[1]


def test_large_clusters_get_overlapping_shards():
    table, clusters = people([12] * 700)
    table, matches = garbled(table, 0.03), matches_of(clusters)
    whole, sharded = (scblock.block(table, memory=memory) for memory in (None, TIGHT))
    assert overlaps(sharded) and recall_of(sharded, matches) > recall_of(whole, matches) - 0.01


@pytest.mark.parametrize("by_keys", [False, True])
def test_blocks_find_the_neighbours_of_one_index(small, monkeypatch, by_keys):
    monkeypatch.setattr(key_index, "LARGE", 0 if by_keys else np.inf)
    slices, model, counts = prepared(small.one)
    bags = slices.corpus.with_weights(model.weighting).left.bags
    exact = SparseIndex(bags).nearest(bags, np.tile([0, bags.rows], (bags.rows, 1)), 1)
    partners = blocks.partners_in_blocks(slices.corpus, model.weighting, counts, 70)
    assert np.isclose(partners.scores[exact.left, 0], exact.score, rtol=1e-4).mean() >= (0.95 if by_keys else 1)


def test_only_one_block_is_held_at_a_time(small, monkeypatch):
    earlier, build = [], SparseIndex.__init__

    def checked(index, bags):
        assert all(weights() is None for weights in earlier)
        earlier.append(weakref.ref(bags.weights))
        build(index, bags)

    slices, model, counts = prepared(small.one)
    monkeypatch.setattr(SparseIndex, "__init__", checked)
    blocks.partners_in_blocks(slices.corpus, model.weighting, counts, 70)
    assert len(earlier) == 4


@given(st.integers(0, 1_000), st.integers(300, 3_000))
def test_disjoint_shards_fit_and_keep_close_pairs_together(seed, shard_size):
    rng, nodes = np.random.default_rng(seed), np.arange(2_000)
    rows, scores = rng.integers(2_000, size=(2_000, 10), dtype=np.int32), -np.sort(-rng.random((2_000, 10), "f4")) / 4
    rows[:, 0], scores[:, 0] = nodes[::-1], 0.9
    shards = disjoint_shards(Partners(rows, scores), shard_size)
    assert np.bincount(shards).max() <= shard_size and np.array_equal(shards, shards[::-1])


def test_a_shard_keeps_its_records_neighbours_and_rivals_from_the_whole_tables(small):
    tables = read_tables(*small.files, Reading())
    model = new_model(Settings(), tables)
    corpus = Corpus.of(tables, model.layout)
    model, counts = counted(Slices(corpus, 4_000), model)
    partners = blocks.partners_in_blocks(corpus, model.weighting, counts, 4_000)
    items = [np.arange(0, len(side), 2) for side in corpus.sides]
    shard = model.weighed(local.Shards([], partners=partners).part_of(corpus, items))
    first = model.start(shard, Reach(), None).scorer.first
    ties = {tuple(sorted((node, other))) for node, row in enumerate(partners.rows) for other in row if other >= 0}
    inside = {(a, b - corpus.offset) for a, b in ties if a % 2 == 0 and (b - corpus.offset) % 2 == 0}
    assert inside and set(zip(*first.pool.renumbered(items)[:2], strict=True)) == inside
    assert np.allclose(first.pool.score, first.with_similarity(first.pool).score, atol=1e-5)
    assert np.array_equal(first.rivals.right[:, 0], partners.scores[items[1] + corpus.offset, 0])


def test_noisy_records_get_more_keys(monkeypatch):
    monkeypatch.setattr(local, "MOST_PARTED", -1)
    table, clusters = people([3] * 3_500)
    table, matches = garbled(table, 0.12), matches_of(clusters)
    whole, sharded = (scblock.block(table, memory=memory) for memory in (None, TIGHT))
    assert overlaps(sharded) and recall_of(sharded, matches) > recall_of(whole, matches) - 0.01


def test_a_table_with_no_text_to_search_fits_any_shards(monkeypatch):
    monkeypatch.setattr("scblock.flow.forecast", lambda *_: Room(2_000, 10**4, 2_000))
    assert not list(scblock.block(pd.DataFrame({"name": ["oak", "oak"], "zip": ["", ""]}), within="zip"))
    shelves = pd.DataFrame({"name": ["oak", "elm"], "zip": ["1", "2"]})
    assert not list(scblock.block(shelves.assign(zip=""), shelves, within="zip"))


@pytest.mark.parametrize("option", ["always", "label_column"])
def test_certain_pairs_count_against_the_memory(option):
    shelves = pd.DataFrame({"name": [f"oak garden shelf {n}" for n in range(3_000)], "key": "K-1"})
    table = pd.concat([shelves, people([1] * 3_000)[0][["name"]]], ignore_index=True)
    with pytest.raises(scblock.ScblockError, match="4,.*pairs, which need about"):
        scblock.block(table, memory="1GB", columns="key" if option == "always" else None, **{option: "key"})


def test_running_out_of_memory_is_one_message(small, monkeypatch):
    monkeypatch.setattr(Scored, "ranked", lambda _: np.empty(1 << 60, np.uint8))
    with pytest.raises(scblock.ScblockError, match="memory ran out"):
        scblock.block(*small.files)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.floats(-9, 9, width=32)), min_size=1))
def test_sums_and_ranks_equal_plain_loops(rows):
    pairs = Scored.of(*np.array(rows).T)
    for a, b, score in zip(*summed_odds([pairs]), strict=True):
        assert np.exp(score) == pytest.approx(sum(np.exp(own[2]) for own in rows if own[:2] == (a, b)), rel=1e-4)
    ranked, ranks = pairs.ranked()
    assert list(zip(*ranked, strict=True)) == sorted(rows, key=lambda own: (own[0], -own[2]))
    assert list(ranks) == [list(ranked.left[: at + 1]).count(own) for at, own in enumerate(ranked.left)]


def test_many_pairs_are_ranked_as_a_stable_sort_would():
    rng = np.random.default_rng(0)
    left = np.minimum(rng.zipf(1.5, 300_000), 10**6)
    pairs = Scored.of(left, np.arange(len(left)), rng.integers(-9, 9, len(left)) / 2 * rng.choice([-1, 1], len(left)))
    ranked, ranks = pairs.ranked()
    assert np.array_equal(ranked.right, np.lexsort((-pairs.score, left)))
    assert np.array_equal(ranks, place_in_run(ranked.left) + 1)


def test_work_inside_a_thread_keeps_to_its_share_of_the_threads():
    with runtime.running(threads=4):
        assert runtime.parallel_map(lambda _: runtime.current().threads, range(2)) == [2, 2]


def test_pairs_that_do_not_fit_are_let_go_and_no_recall_is_claimed(small, monkeypatch):
    whole = scblock.block(*small.files)
    monkeypatch.setattr("scblock.flow.forecast", lambda *_: Room(shard_size=10**4, pairs=100, block_size=10**4))
    bounded = scblock.block(*small.files)
    assert "did not fit the memory" in " ".join(bounded.summary["notes"])
    assert bounded.summary["cut_level"] == pytest.approx(bounded.rows.score.min(), abs=0.5)
    assert 90 < len(bounded) <= 100 and set(bounded) <= set(whole.cut(budget=150))
    assert scblock.block(*small.files, small.train).estimated_recall is None


def test_a_default_cut_in_one_piece_stops_where_the_memory_does(small, monkeypatch):
    whole = scblock.block(*small.files)
    monkeypatch.setattr("scblock.cutting.candidates.spare_memory", lambda: 100 * BYTES_PER_CUT_PAIR)
    bounded = scblock.block(*small.files)
    assert (
        "did not fit the memory" in " ".join(bounded.summary["notes"])
        and bounded.summary["cut"] != whole.summary["cut"]
    )
    assert set(bounded) == set(whole.cut(budget=100))


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(-9, 9)), min_size=1), st.integers(1, 9))
def test_a_bounded_pool_keeps_the_likeliest(rows, most):
    sides = [SimpleNamespace(copies=Copies.none(6)) for _ in range(2)]
    pool = BoundedPool(SimpleNamespace(left=sides[0], right=sides[1]), most, None)
    pool.add(Scored.of(*np.array(rows).T))
    every = summed_odds([Scored.of(*np.array(rows).T)])
    scores = every.score.round(4)
    assert list(pool.pairs.keys) == [
        key for key, own in zip(every.keys, scores, strict=True) if (scores >= own).sum() <= most
    ]


@pytest.mark.parametrize(("sizes", "crowding"), [([1] * 20_000, 0), ([20] * 500, 1)], ids=["single", "clustered"])
def test_a_trial_sees_large_clusters_only_where_the_whole_table_has_them(sizes, crowding):
    slices, model, counts = prepared(garbled(people(sizes)[0], 0.03))
    partners = blocks.partners_in_blocks(slices.corpus, model.weighting, counts, 7_000)
    trial = tried(slices, partial(local._neighbours, slices.corpus, partners), model, None, False, 4_000, False)
    assert trial.model.crowding == pytest.approx(crowding, abs=0.1)


def test_large_clusters_are_judged_alike_in_any_order_and_in_a_trial(sample, monkeypatch):
    monkeypatch.setattr("scblock.scoring.crowding.CLOSE", (0, 0.01))
    monkeypatch.setattr("scblock.scoring.crowding.ENCLOSED", (1_000, 100))  # so that this table lies on the border
    table = sample.one
    slices, model, _ = prepared(table)
    in_trial = tried(slices, partial(neighbours_in, slices, model), model, None, False, 40_000, False).model.crowding
    corpora = [prepared(own)[0].corpus for own in (table, table[::-1], table.sample(frac=1, random_state=0))]
    in_one_piece = [model.start(model.weighed(own), Reach(), None).scorer.crowding for own in corpora]
    assert 0.1 < in_trial < 0.9 and in_one_piece == pytest.approx([in_trial] * 3, abs=0.01)


def test_a_cut_that_cannot_fit_is_refused_before_the_search(large, monkeypatch):
    monkeypatch.delattr("scblock.sharding.local.counted")
    with pytest.raises(scblock.ScblockError, match="would give 1,000,000 pairs"):
        scblock.block(*large.files, budget=10**6, memory=TIGHT)
