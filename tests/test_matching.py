import json

import numpy as np
import pytest
from conftest import pair_set, read
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

import scblock
from scblock.matching.tuning import best_threshold


@pytest.mark.parametrize("options", [{"matcher": "magellan"}, {"matcher": "supcon", "encoder": "ngram"}])
def test_matchers_find_unseen_matches(sample, options):
    runs = [
        set(scblock.match(*sample.files, train=sample.train, valid=sample.valid, seed=n, **options)) for n in range(3)
    ]
    assert np.mean([sample.recall(matches) for matches in runs]) > 0.6
    assert all(len(matches & pair_set(sample.matches)) > 0.7 * len(matches) for matches in runs)


@pytest.mark.parametrize("name", ["cross-encoder", "ditto"])
def test_transformer_matchers_read_both_records(name, tiny_transformer):
    """Each record is in as many matches as non-matches, so neither text alone tells anything."""
    left, right = ([{"id": n, "name": " ".join("ax"[n % 2] * 6)} for n in range(80)] for _ in range(2))
    labels = [(n, n ^ other, int(not other)) for n in range(80) for other in (0, 1)]
    options = {"matcher": name, "encoder": tiny_transformer, "epochs": 30, "batch_size": 8, "learning_rate": 1e-3}
    matches = scblock.match(left, right, [pair[:2] for pair in labels[120:]], labels[:100], labels[100:120], **options)
    assert set(matches) == {(str(a), str(b)) for a, b, same in labels[120:] if same}


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=1).filter(lambda own: any(b for _, b in own)))
def test_the_threshold_has_the_best_f1(pairs):
    scores, truth = (np.array(column) for column in zip(*pairs, strict=True))
    threshold, f1 = best_threshold(scores.astype(float), truth)
    assert f1 == pytest.approx(max(f1_score(truth, scores >= level) for level in set(scores)))
    assert f1 == pytest.approx(f1_score(truth, scores >= threshold))


def test_one_to_one_and_clusters(run, sample):
    run("block", *sample.files, "-o", "pairs.csv")
    options = ("--train", sample.folder / "train.csv", "--one-to-one", "--clusters", "c.csv", "--json")
    summary = json.loads(run("match", *sample.files, "--pairs", "pairs.csv", "-o", "m.csv", *options).stdout)
    matches, cluster = read("m.csv"), read("c.csv").set_index("id").cluster
    assert matches.left_id.is_unique and matches.right_id.is_unique and summary["matches"] == len(matches) > 400
    assert list(cluster[matches.left_id]) == list(cluster[matches.right_id])
    assert 1_500 - len(pair_set(matches) | pair_set(sample.train)) <= cluster.nunique() <= 1_500 - len(matches)


def test_the_summary_keeps_the_search_loss_of_fitting(small):
    matcher = scblock.Matcher().fit(*small.files)
    matcher.retrieved.run["search_loss"] = 0.25
    assert matcher.match().summary["search_loss"] == 0.25
