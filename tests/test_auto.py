"""The default method: its cuts, its promise and its hard rules."""

import itertools

import numpy as np
import pandas as pd
import pytest

import scblock
from scblock.scoring.calibration import Calibration
from scblock.scoring.logistic import Sample, fit_logistic
from scblock.text.copies import LARGEST_GROUP


@pytest.fixture(scope="module")
def labelled(large):
    return scblock.block(*large.files, large.train, large.valid)


@pytest.mark.parametrize("target", [0.9, 0.95, 0.995])
def test_the_target_holds_on_unseen_matches(labelled, large, target):
    pairs = labelled.cut(recall=target)
    assert pairs.recall_interval[0] <= large.recall(pairs) <= pairs.recall_interval[1]
    assert large.recall(pairs) > target - 0.02 and pairs.target_reached and large.known <= set(pairs)


def test_it_finds_more_than_bm25_with_half_the_pairs(labelled, large):
    bm25 = scblock.block(*large.files, method="bm25-trigram", k=3)
    assert large.recall(labelled.cut(budget=len(bm25) // 2)) > large.recall(bm25)


def test_a_budget_keeps_the_best_scores(labelled):
    more, fewer = (labelled.cut(budget=budget).to_pandas() for budget in (9_000, 5_000))
    assert sorted(fewer.score) == sorted(more.score)[-5_000:]
    assert len(labelled.cut(budget=10**8)) == len(labelled.cut(budget=10**7)) > 9_000


def test_no_labels_lean_to_recall_and_say_so(large):
    pairs = scblock.block(*large.files)
    assert large.recall(pairs) > 0.98 and len(pairs) <= 20 * len(large.left)
    assert pairs.estimated_recall is None and "not measured" in " ".join(pairs.summary["notes"])


@pytest.mark.parametrize("count", [1, 12, 60])
def test_few_labels_cut_on_the_safe_side(sample, count):
    pairs = scblock.block(*sample.files, sample.train.head(count))
    assert "at least 199" in " ".join(pairs.summary["notes"]) and pairs.target_reached is None
    assert sample.recall(pairs) >= sample.recall(scblock.block(*sample.files)) - 0.005


def test_a_noise_column_gets_little_weight(sample):
    rng = np.random.default_rng(0)
    words = [f"{word}{n}" for word in ("lorem", "ipsum", "dolor") for n in range(99)]
    left, right = (t.assign(blurb=[" ".join(rng.choice(words, 40)) for _ in t.id]) for t in (sample.left, sample.right))
    pairs = scblock.block(left, right, sample.train, sample.valid)
    assert pairs.summary["column_weights"]["blurb"] < pairs.summary["column_weights"]["title"] / 3
    assert sample.recall(pairs.cut(budget=1_200)) > 0.97


def test_tables_with_different_columns(sample):
    right = pd.DataFrame({"id": sample.right.id, "offer": sample.right.brand + " " + sample.right.title})
    assert sample.recall(scblock.block(sample.left, right, sample.train, sample.valid)) > 0.97


@pytest.mark.parametrize("copies", [50, LARGEST_GROUP + 1])
def test_identical_records_do_not_crowd_out_others(small, copies):
    same = pd.DataFrame({"id": [f"c{n}" for n in range(copies)], "title": "Gift card", "brand": "", "price": ""})
    pairs = scblock.block(pd.concat([small.one, same], ignore_index=True))
    among = {(a, b) for a, b in pairs if a[0] == b[0] == "c"}
    wanted = set(itertools.combinations(same.id, 2)) if copies == 50 else {("c0", other) for other in same.id[1:]}
    assert among == wanted and small.recall(pairs) == 1
    assert ("representative" in " ".join(pairs.summary["notes"])) == (copies > 50)


def test_empty_rows_and_tables_with_nothing_in_common():
    empty = scblock.block(pd.DataFrame({"id": [1, 2, 3], "name": ["", None, "fan"], "city": ["N/A", " ", ""]}))
    assert len(empty) == 0 and empty.summary["tables"][0]["empty_rows"] == 2
    assert scblock.block([{"name": "aaa"}], [{"name": "zzz"}]).to_pandas().shape == (0, 4)
    assert len(scblock.block([{"name": "aaa"}])) == 0


@pytest.mark.parametrize("method", ["auto", "bm25", "scblock"])
def test_hard_rules(method):
    left = pd.DataFrame(
        {"id": list("abcd"), "name": ["red fan", "red fan", "lamp", "red fan"], "land": ["DE", "NA", "DE", ""]}
    ).assign(code=["", "", "0123", ""])
    right = pd.DataFrame(
        {"id": list("wxyz"), "name": ["red fans", "red fans", "qqq", "red fan"], "land": ["de", "NA", "DE", ""]}
    ).assign(code=["", "", "123", ""])
    options = {"method": method, "encoder": None if method == "bm25" else "ngram", "columns": "name"}
    pairs = set(scblock.block(left, right, within="land", always="code", k=1, **options))
    assert {("a", "w"), ("b", "x"), ("c", "y")} <= pairs <= {("a", "w"), ("b", "x"), ("c", "y"), ("c", "w")}


def test_a_saved_model_does_not_force_pairs_on_other_records_with_the_same_ids(sample):
    blocker = scblock.Blocker().fit(*sample.files, sample.train, sample.valid)
    shuffled = sample.left.assign(id=np.roll(sample.left.id, 300))
    assert len(sample.known & set(blocker.block(shuffled, sample.right))) < 10


def test_threads_do_not_change_the_pairs(sample):
    one, two = (scblock.block(*sample.files, threads=threads).to_pandas() for threads in (1, 2))
    assert one.equals(two)


@pytest.mark.parametrize("target", [0.9, 0.995])
def test_calibration_on_known_distributions(target):
    rng, recalls, covered = np.random.default_rng(0), [], []
    for _ in range(300):
        calibration, unseen = Calibration(rng.normal(size=600), np.arange(600), 2_000), rng.normal(size=2_000)
        level = calibration.threshold(target)
        recalls.append(np.mean(unseen >= level))
        low, high = calibration.estimate(level).interval
        covered.append(low <= recalls[-1] <= high)
    assert np.mean(recalls) == pytest.approx(target, abs=0.003) and np.mean(covered) > 0.93


def test_the_scorer_allows_for_unlabelled_matches():
    rng = np.random.default_rng(0)
    features = np.column_stack([np.ones(20_000), rng.normal(size=20_000)])
    match = rng.random(20_000) < 1 / (1 + np.exp(2 - 4 * features[:, 1]))
    sample = Sample(features, match & (rng.random(20_000) < 0.4), np.ones(20_000), *np.zeros((2, 20_000), int))
    weights, (share, *_) = fit_logistic(sample, np.zeros(2), 0.01)
    assert weights == pytest.approx([-2, 4], abs=0.4) and share == pytest.approx(0.4, abs=0.03)


def test_a_calibrated_model_refuses_new_groups(small):
    with pytest.raises(scblock.ScblockError, match="--within was settled"):
        scblock.Blocker().fit(*small.files, small.train).block(*small.files, within="brand")
