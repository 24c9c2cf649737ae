"""The recall figure is right or absent, however the labels came about. All tables are generated."""

import networkx
import numpy as np
import pandas as pd
import pytest
from conftest import pair_set
from people import as_two_tables, garbled, matches_of, people, recall_of

import scblock
from scblock.arrays import sigmoid
from scblock.scoring.calibration import WORTH_A_LOOK, Calibration
from scblock.scoring.representation import of_drawn


def assert_honest(pairs, unseen, unlabelled=None):
    recall = recall_of(pairs, unseen)
    if pairs.estimated_recall is None:
        assert "No recall is given" in " ".join(pairs.summary["notes"])
    else:
        assert pairs.recall_interval[0] <= recall <= pairs.recall_interval[1]
    assert unlabelled is None or recall >= recall_of(unlabelled, unseen) - 0.01


@pytest.fixture(scope="module")
def twos():
    table, clusters = people([2] * 1_500)
    return garbled(table, 0.08), clusters


def test_a_fair_sample_gets_a_figure(twos):
    table, clusters = twos
    labelled = clusters[clusters.cluster % 3 == 0]
    pairs = scblock.block(table, train=labelled, recall=0.95)
    unseen = matches_of(clusters) - matches_of(labelled)
    assert_honest(pairs, unseen)
    assert pairs.estimated_recall == pytest.approx(recall_of(pairs, unseen), abs=0.025)


@pytest.mark.parametrize("others", ["empty", "their own"])
def test_a_column_that_only_the_labelled_rows_share(twos, others):
    table, clusters = twos
    is_labelled = clusters.cluster % 4 == 0
    own = "" if others == "empty" else pd.Series(np.random.default_rng(0).integers(10**9, size=len(table)), table.index)
    table = table.assign(master=(clusters.cluster * 7_919 + 10**9).where(is_labelled, own).astype(str))
    pairs = scblock.block(table, train=clusters[is_labelled])
    assert pairs.estimated_recall is None and "'master'" in " ".join(pairs.summary["notes"])
    assert_honest(pairs, matches_of(clusters[~is_labelled]), scblock.block(table))


@pytest.mark.parametrize("equal", [["name"], ["name", "address", "town"]])
def test_labels_that_are_all_of_equal_values(twos, equal):
    table, clusters = twos
    is_easy, table = clusters.cluster % 2 == 0, table.copy()
    table.loc[is_easy, equal] = table.groupby(clusters.cluster)[equal].transform("first")
    pairs = scblock.block(table, train=clusters[is_easy], recall=0.99)
    assert_honest(pairs, matches_of(clusters[~is_easy]), scblock.block(table))


def test_a_model_and_an_index_on_records_that_have_drifted(tmp_path):
    left, right, matches = as_two_tables(*people([2] * 1_200))
    blocker, unseen = (
        scblock.Blocker(recall=0.99).fit(left, right, matches[:600]),
        set(map(frozenset, pair_set(matches[600:]))),
    )
    index, mistyped = scblock.Index.build(right, tmp_path, blocker), garbled(left, 0.3)
    for pairs in (blocker.block(left, right), index.search(left)):
        assert pairs.estimated_recall is not None
        assert_honest(pairs, unseen)
    assert index.search(mistyped).estimated_recall is None
    assert_honest(blocker.block(mistyped, right), unseen, scblock.block(mistyped, right))
    assert_honest(index.search(mistyped), unseen, scblock.Index.build(right, tmp_path / "plain").search(mistyped))


@pytest.mark.parametrize("options", [{"method": "bm25"}, {"method": "scblock", "encoder": "ngram"}])
def test_the_other_methods_withdraw_their_figure_too(options, tmp_path):
    table, clusters = people([2] * 900)
    is_labelled = clusters.cluster % 2 == 0
    marked = garbled(table, 0.15).assign(master=(clusters.cluster * 7_919).where(is_labelled, "").astype(str))
    assert "'master'" in " ".join(scblock.block(marked, train=clusters[is_labelled], **options).summary["notes"])

    left, right, matches = as_two_tables(table, clusters)
    blocker = scblock.Blocker(**options).fit(left, right, matches[:600])
    searches = [lambda own: blocker.block(own, right)]
    if "encoder" in options:
        searches.append(scblock.Index.build(right, tmp_path, blocker).search)
    for search in searches:
        assert search(left).estimated_recall is not None
        assert_honest(search(garbled(left, 0.35)), set(map(frozenset, pair_set(matches[600:]))))


@pytest.mark.parametrize("large_are_labelled", [False, True])
def test_labels_of_only_one_size_of_cluster(large_are_labelled):
    table, clusters = people([90] * 5 + [2] * 600)
    table, is_large = garbled(table, 0.06), clusters.cluster < 5
    is_labelled = is_large if large_are_labelled else ~is_large & (clusters.cluster % 2 == 0)
    pairs = scblock.block(table, train=clusters[is_labelled])
    assert_honest(pairs, matches_of(clusters[~is_labelled]), scblock.block(table))


@pytest.mark.parametrize(("large", "small"), [(120, 40), (30, 12)])
def test_one_cluster_far_larger_than_any_with_a_label(large, small):
    table, clusters = people([large] + [small] * 12)
    is_large = clusters.cluster == 0
    table = garbled(table, 0.03).mask(is_large, garbled(table, 0.15), axis=0)
    is_labelled = ~is_large & (clusters.cluster < 10)
    pairs, unseen = scblock.block(table, train=clusters[is_labelled], recall=0.9), matches_of(clusters[~is_labelled])
    assert_honest(pairs, unseen)
    assert recall_of(pairs, unseen) >= 0.9


def test_a_label_that_only_looks_like_a_large_cluster_does_not_speak_for_it():
    table, clusters = people([120] + [12] * 12)
    clusters.loc[clusters.index[clusters.cluster == 0][:2], "cluster"] = 13
    is_labelled = clusters.cluster > 3
    pairs = scblock.block(garbled(table, 0.03), train=clusters[is_labelled], recall=0.9)
    assert pairs.estimated_recall is None and "larger clusters" in " ".join(pairs.summary["notes"])


@pytest.mark.parametrize("labelled_copies", [0, 6])
def test_a_star_of_copies_is_not_counted_as_found(labelled_copies):
    table, clusters = people([2] * 2_000 + [80])
    is_copy = clusters.cluster == 2_000
    table.loc[is_copy, ["name", "address", "town"]] = ["ana bell", "1 long road", "york"]
    labelled = pd.concat([clusters[~is_copy & (clusters.cluster % 2 == 0)], clusters[is_copy][:labelled_copies]])
    pairs, unseen = scblock.block(table, train=labelled), matches_of(clusters) - matches_of(labelled)
    assert recall_of(pairs, unseen) < 0.5 and not pairs.target_reached
    assert_honest(pairs, unseen)
    assert pairs.entity_recall is None or pairs.entity_recall > 0.97


def test_pairs_that_always_forces_count_as_found(twos):
    table, clusters = twos
    table = table.assign(key=("K" + clusters.cluster.astype(str)).where(clusters.cluster % 10 > 0, ""))
    labelled = clusters[clusters.cluster % 3 == 0]
    options, unseen = {"always": "key", "ignore": "key", "budget": 1_000}, matches_of(clusters) - matches_of(labelled)
    for pairs in (
        scblock.block(table, train=labelled, **options),
        scblock.Blocker(**options).fit(table, train=labelled).block(table),
    ):
        assert pairs.estimated_recall == pytest.approx(0.9, abs=0.05)
        assert_honest(pairs, unseen)


def test_joining_into_entities_recovers_matches():
    table, clusters = people([5] * 500)
    pairs = scblock.block(garbled(table, 0.08), train=clusters[clusters.cluster % 2 == 0], recall=0.8)
    unseen = clusters[clusters.cluster % 2 == 1]
    found = set(map(frozenset, pairs)) & matches_of(unseen)
    joined = networkx.transitive_closure(networkx.Graph(map(tuple, found)), reflexive=None)
    assert pairs.entity_recall == pytest.approx(recall_of(joined.edges, matches_of(unseen)), abs=0.04)
    assert pairs.entity_recall > pairs.estimated_recall + 0.03


def test_weights_undo_unequal_chances():
    rng, covered, recalls = np.random.default_rng(0), [], []
    for _ in range(200):
        scores = rng.normal(size=6_000)
        chances = np.where(scores < -0.5, 0.2, 0.04)
        drawn = rng.random(len(scores)) < chances
        calibration = Calibration(scores[drawn], np.arange(drawn.sum()), 5_000, weights=1 / chances[drawn])
        recalls.append(np.mean(scores >= (level := calibration.threshold(0.9))))
        low, high = calibration.estimate(level).interval
        covered.append(low <= recalls[-1] <= high)
    assert np.mean(recalls) == pytest.approx(0.9, abs=0.01) and np.mean(covered) > 0.93


@pytest.mark.parametrize(("understated", "widest"), [(0.1, 0.06), (1, 0.5), (8, 0.9)])
def test_low_scores_are_believed_as_far_as_the_answers_bear_them_out(understated, widest):
    rng, covered, widths = np.random.default_rng(0), [], []
    scores = np.append(np.full(800, 5.0), rng.normal(-7, 1.5, 20_000))
    chances = np.clip(np.sqrt(sigmoid(scores)), 0, 0.4)
    for _ in range(100):
        is_match = rng.random(len(scores)) < np.where(scores > 0, 1, understated * sigmoid(scores))
        is_shown = rng.random(len(scores)) < chances
        own = is_match & is_shown
        sample = of_drawn(1 / chances[own], scores[own], 1 / chances[is_shown], scores[is_shown])
        calibration = Calibration(
            scores[own], np.arange(own.sum()), 800, weights=sample.weights, loss_weight=sample.loss_weight
        )
        low, high = calibration.estimate(WORTH_A_LOOK).interval
        covered.append(low <= np.mean(scores[is_match] >= WORTH_A_LOOK) <= high)
        widths.append(high - low)
    assert np.mean(covered) >= 0.9 and np.median(widths) < widest
