"""The default method on generated tables of several shapes, and on the paths that only large tables take."""

import numpy as np
import pandas as pd
import pytest
from conftest import generate, offers, pair_set
from people import f1_of, garbled, matches_of, people, recall_of

import scblock
from scblock import scored
from scblock.output import exports
from scblock.scoring import column_evidence, linear
from scblock.search import pool, sparse
from scblock.text import cells


@pytest.mark.parametrize(
    ("sizes", "spare_pairs", "most_expected"),
    [
        ([2] * 30 + [1] * 2_000, 300, 1.6),  # rare matches are scored as if they were commoner
        ([2] * 1_000, 100, 1.5),
        ([5] * 300, 100, 1.5),
        ([120] * 6 + [1] * 300, 100, 1.5),
    ],
    ids=["few duplicates", "all in twos", "fives", "large clusters"],
)
def test_pairs_and_expected_matches_follow_the_shape(sizes, spare_pairs, most_expected):
    table, clusters = people(sizes)
    pairs, matches = scblock.block(table), matches_of(clusters)
    assert recall_of(pairs, matches) > 0.98 and len(pairs) < 2.5 * len(matches) + spare_pairs
    assert 1 / 1.5 < pairs.summary["expected_matches"] / len(matches) < most_expected
    assert pairs.estimated_recall is None


def test_rare_noisy_duplicates_are_found():
    table, clusters = people([2] * 40 + [1] * 5_000)
    table, matches = garbled(table, 0.1), matches_of(clusters)
    pairs = scblock.block(table)
    assert recall_of(pairs, matches) > 0.85 and len(pairs) < 300
    assert f1_of(scblock.match(table, pairs=pairs), matches) > 0.6


@pytest.mark.parametrize(("sizes", "is_lifted"), [([2] * 40 + [1] * 3_000, True), ([2] * 1_500, False)])
def test_a_larger_table_lifts_only_rare_matches(monkeypatch, sizes, is_lifted):
    table, clusters = people(sizes)
    table, matches = garbled(table, 0.15), matches_of(clusters)
    small = scblock.block(table)
    monkeypatch.setattr("scblock.scoring.unlabelled.SIZES", (10, 100))
    large = scblock.block(table)
    assert set(small) <= set(large) and (set(small) != set(large)) == is_lifted
    assert (recall_of(large, matches) > recall_of(small, matches) + 0.05) == is_lifted


def test_only_deepening_and_the_graph_complete_a_large_cluster():
    table, clusters = people([120] * 6 + [1] * 300)
    recalls = {
        without: recall_of(scblock.block(table, without=without).cut(budget=10**6), matches_of(clusters))
        for without in ("deepening", "shared-neighbours", "deepening,shared-neighbours")
    }
    assert recalls["deepening,shared-neighbours"] < 0.5
    assert min(recalls["deepening"], recalls["shared-neighbours"]) > 0.7


@pytest.mark.parametrize("cheap", [10**5, 0], ids=["all ask back", "a sample decides"])
def test_many_offers_meet_one_catalogue(cheap, monkeypatch):
    monkeypatch.setattr(pool, "CHEAP_BACK_SEARCH", cheap)
    table, clusters = people([151] * 10 + [2] * 40)
    first = ~clusters.cluster.duplicated()
    catalogue = clusters[first].merge(clusters[~first], on="cluster")
    pairs = scblock.block(table[first], table[~first], without="deepening,shared-neighbours")
    assert len(pair_set(catalogue[["id_x", "id_y"]]) & set(pairs)) > 0.98 * len(catalogue)


def test_columns_are_matched_by_their_values():
    table, clusters = people([2] * 500)
    first = ~clusters.cluster.duplicated()
    renamed = table[~first].rename(columns={"name": "wer", "address": "wo", "town": "ort"})[["id", "ort", "wer", "wo"]]
    same, other = (scblock.block(table[first], right).to_pandas() for right in (table[~first], renamed))
    assert len(pair_set(same) ^ pair_set(other)) <= 0.01 * len(same)
    assert np.median(other.score) == pytest.approx(np.median(same.score), abs=0.3)


def test_labels_on_large_clusters_do_no_harm():
    table, clusters = people([60] * 12 + [3] * 100 + [1] * 300)
    labelled = clusters[clusters.cluster % 2 == 0]
    unseen = matches_of(clusters) - matches_of(labelled)
    pairs = scblock.block(table, train=labelled)
    assert recall_of(pairs, unseen) > 0.98 and len(pairs) < 1.2 * len(matches_of(clusters))


def test_a_target_out_of_reach_stops_where_pairs_stop_paying(sample):
    unfindable = sample.train.head(40).assign(rtable_id=lambda own: np.roll(own.rtable_id, 7))
    train = pd.concat([unfindable, sample.train[40:]])
    pairs = scblock.block(*sample.files, train, sample.valid)
    assert pairs.target_reached is False and "not reached" in " ".join(pairs.summary["notes"])
    assert sample.recall(pairs) > 0.97 and len(pairs) < 0.3 * len(pairs.cut(budget=10**7))


@pytest.mark.parametrize("labelled", [False, True])
def test_working_in_small_pieces_changes_nothing(sample, labelled, monkeypatch, tmp_path):
    def written(name):
        scblock.block(*sample.files, sample.train if labelled else None).write(tmp_path / name)
        return pd.read_csv(tmp_path / name)

    whole = written("whole.csv")
    for module in (linear, scored):
        monkeypatch.setattr(module, "PAIRS_AT_ONCE", 3_000)
    monkeypatch.setattr(cells, "ROWS_AT_ONCE", 70)
    monkeypatch.setattr(exports, "ROWS_AT_ONCE", 70)
    pd.testing.assert_frame_equal(written("pieces.csv"), whole, atol=0.01)


def test_a_pool_over_the_budget_loses_little(large, monkeypatch):
    whole = scblock.block(large.one)
    monkeypatch.setattr(pool, "CHEAP_PAIRS", 3 * len(large.one))
    cut = scblock.block(large.one)
    assert large.recall(cut) > large.recall(whole) - 0.01 and set(cut) != set(whole) and len(cut) < 1.5 * len(whole)


def test_the_short_cuts_for_large_tables_lose_little(large, monkeypatch):
    exact = scblock.block(*large.files)
    monkeypatch.setattr(pool, "SMALL", 0)
    monkeypatch.setattr(pool, "CHEAP_BACK_SEARCH", 0)
    monkeypatch.setattr(sparse, "CHEAP_POSTINGS", 0)
    monkeypatch.setattr(column_evidence, "MOST_PAIRS", 10_000)
    quick = scblock.block(*large.files)
    assert len(quick.cut(budget=10**7)) < 0.7 * len(exact.cut(budget=10**7))
    assert large.recall(quick) > large.recall(exact) - 0.01 and len(quick) < 1.2 * len(exact)


@pytest.mark.parametrize("part", ["encoder", "column-weights", "scorer", "shared-neighbours"])
def test_without_leaves_out_that_part_alone(sample, part):
    def model(**options):
        return scblock.Blocker(**options).fit(*sample.files, sample.train, sample.valid).model

    own = model(without=part, **({"encoder": "ngram"} if part == "scorer" else {}))
    assert own.weighting.log_weights.any() == (part != "column-weights")
    if part in ("encoder", "scorer"):
        assert (own.encoder is None) == (part == "encoder")
    if part == "scorer":
        assert set(own.scorer.second) == {"first_score"}
    if part == "shared-neighbours":
        assert own.scorer.second["shared_neighbours"] == 0 != model().scorer.second["shared_neighbours"]


def test_a_larger_table_that_does_not_ask_still_has_rivals(tmp_path, monkeypatch):
    data = offers(generate(tmp_path, 600, 12_000, seed=3))
    both = scblock.block(*data.files)
    monkeypatch.setattr(pool.PoolSearch, "_back_finds_partners", lambda *_: False)
    monkeypatch.setattr(pool, "CHEAP_BACK_SEARCH", 0)
    one = scblock.block(*data.files)
    monkeypatch.setattr(pool.PoolSearch, "usual_back_scores", lambda _: np.zeros(1, np.float32))
    assert len(one) < 0.7 * len(scblock.block(*data.files))
    assert data.recall(one) > data.recall(both) - 0.02
