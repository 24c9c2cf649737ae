"""Cuts and rules at their edges."""

import random
import string

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scblock
from scblock import ScblockError
from scblock.cutting.candidates import Candidates, Histogram
from scblock.cutting.decision import apply, decide, shares_of
from scblock.scored import Scored
from scblock.settings import Cut
from scblock.text.copies import Copies


def names(count, seed=0):
    rng = random.Random(seed)
    return [" ".join("".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(2)) for _ in range(count)]


def notes(pairs):
    return " ".join(pairs.summary["notes"])


@pytest.mark.parametrize(("mistyped", "target"), [(0, None), (20, 0.9)])
def test_a_cut_that_lands_on_identical_records_keeps_them(mistyped, target):
    own = names(500)
    copies = [name[1:] if row % 250 < mistyped / 2 else name for row, name in enumerate(own)]
    pairs = scblock.block(pd.DataFrame({"name": own + copies}), train=[(n, n + 500) for n in range(250)], recall=target)
    assert sum((n, n + 500) in set(pairs) for n in range(250, 500)) >= 250 - mistyped / 2


def test_labels_that_are_all_copies_do_not_lose_the_other_matches():
    own = names(500)
    table = pd.DataFrame({"name": own + own[:250] + [name[1:] for name in own[250:]]})
    pairs = scblock.block(table, train=[(n, n + 500) for n in range(250)])
    assert {(n, n + 500) for n in range(500)} <= set(pairs) and pairs.estimated_recall is None


@pytest.mark.parametrize("copies", [50, 100])
def test_copies_do_not_crowd_each_other_out(copies):
    left = pd.DataFrame({"name": names(200)})
    pairs = scblock.block(left, pd.concat([left] * copies, ignore_index=True))
    assert sum(a == b % 200 for a, b in pairs) == 200 * copies


def test_placeholder_rows_do_not_crowd_out_the_rest(sample):
    filler = pd.DataFrame({"id": [f"x{n}" for n in range(120)], "title": "Gift card", "brand": "", "price": ""})
    left, right = (pd.concat([own, filler], ignore_index=True) for own in (sample.left, sample.right))
    assert sample.recall(scblock.block(left, right)) >= sample.recall(scblock.block(*sample.files)) - 0.005


def test_a_later_cut_claims_only_what_it_has_and_keeps_the_notes(sample):
    blocker = scblock.Blocker("bm25").fit(*sample.files, valid=sample.matches)
    pairs = blocker.block(*sample.files, k=1)
    again = pairs.cut(recall=0.97)
    assert (
        scblock.evaluate(again, sample.matches).recall == pytest.approx(again.estimated_recall) and again.target_reached
    )
    read_oddly = scblock.block(sample.folder / "export.csv", sample.right)
    assert "taken as a title" in notes(read_oddly.cut(k=1))


@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=9), min_size=1, max_size=4), st.integers(1, 30))
def test_parts_share_a_budget_as_the_whole_would(scores, budget):
    def candidates(own):
        rows = np.arange(len(own))
        return Candidates.of_pool(
            Scored.of(rows, rows, np.array(own)), Copies.none(len(own)), Copies.none(len(own)), 1, None
        )

    whole, parts = candidates(sum(scores, [])), [candidates(own) for own in scores]
    decision, histograms = decide(Cut(budget=budget), whole), [part.histogram for part in parts]
    kept = [
        score
        for own, part in zip(shares_of(decision, histograms), parts, strict=True)
        for score in apply(own, part).score
    ]
    assert sorted(kept) == sorted(apply(decision, whole).score) == sorted(sum(scores, []))[-budget:]
    assert all(map(np.array_equal, Histogram.total(histograms), whole.histogram, strict=True))


def forced(keys, **options):
    pairs = scblock.block(pd.DataFrame({"name": names(len(keys)), "key": keys}), always="key", k=1, **options)
    return set(map(tuple, pairs.to_pandas().query("score >= 100")[["left_id", "right_id"]].to_numpy())), notes(pairs)


@pytest.mark.parametrize(
    "keys", [("06 39 98 12 47", "0639981247"), ("sw1a-1aa", "SW1A 1AA"), ("1.2.2020", "01-02-2020"), ("٤٧١١", "4711")]
)
def test_keys_ignore_spacing_and_punctuation(keys):
    assert forced(list(keys))[0] == {(0, 1)}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        (["unknown"] * 3, "placeholders"),
        (["4.00638E+12"] * 4, "rounded"),
        (["ask at the desk"] * 30, "many unlike records share 'ask at the desk'"),
        (["A+", "A-", "1.5", "15", "-15", "1/12/2020", "11/2/2020"], "joined no records"),
    ],
)
def test_keys_that_force_nothing_are_named(keys, said):
    pairs, text = forced(keys)
    assert not pairs and said in text


def test_a_key_of_many_like_records_forces_them_all():
    table = pd.DataFrame(
        {"name": [f"{own} oak garden shelf" for own in range(12)] + names(50), "key": ["k"] * 12 + [""] * 50}
    )
    assert (scblock.block(table, always="key", k=1).to_pandas().score >= 100).sum() == 66


def test_match_honours_its_rules():
    table = pd.DataFrame(
        {"name": ["red fan", "red fan", "red fans", "zzz"], "land": list("abaa"), "ean": ["", "", "5", "5"]}
    )
    options = {"matcher": "score", "threshold": -50, "columns": "name", "within": "land", "always": "ean"}
    for pairs in (None, scblock.block(table, columns="name", k=3)):
        assert set(scblock.match(table, pairs=pairs, **options)) == {(0, 2), (2, 3)}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda table, index: scblock.match(table, matcher="score", threshold=0, k=1), "--k does not apply"),
        (lambda table, index: scblock.match(table, matcher="score", threshold=0, columns="gone"), "no column 'gone'"),
        (lambda table, index: scblock.match(table, matcher="score", threshold=0, epochs=1), "--epochs does not"),
        (lambda table, index: scblock.block(table, method="bm25", epochs=1), "--epochs does not apply"),
        (lambda table, index: scblock.block(table, without="mining"), "--without mining does not apply"),
        (lambda table, index: index.search(table, always="name"), "--always does not apply"),
        (lambda table, index: index.search_text("fan", within="name"), "--within does not apply"),
        (lambda table, index: scblock.Index.open(index.folder, columns="name"), "--columns does not apply"),
        (lambda table, index: scblock.Index.open(index.folder, recall=0.9), "needs known matches"),
        (
            lambda table, index: scblock.Index.build(table, index.folder, scblock.Blocker().fit(table), epochs=1),
            "settled",
        ),
    ],
)
def test_an_option_that_would_not_act_is_refused(call, message, tmp_path):
    table = [{"id": 1, "name": "red fan"}, {"id": 2, "name": "red fans"}]
    with pytest.raises(ScblockError, match=message):
        call(table, scblock.Index.build(table, tmp_path))


def test_evaluate_takes_clusters_and_a_search(small, tmp_path):
    clusters = [{"id": own, "cluster": cluster} for own, cluster in zip("abcde", "xxxyz", strict=True)]
    result = scblock.evaluate(clusters, [("b", "a"), ("d", "e")])
    assert (result.pairs, result.recall) == (3, 0.5)
    assert (
        scblock.evaluate(
            [("a", "b"), ("c", "d"), ("a", "c")],
            [{"id": own, "kin": kin} for own, kin in zip("abcd", "xxyy", strict=True)],
        ).recall
        == 1
    )
    found = scblock.Index.build(small.right, tmp_path).search(small.left[:50], k=1)
    result = scblock.evaluate(found, small.matches)
    assert result.found == len(set(found) & (small.known | small.unseen)) and result.matches == len(small.matches)
    assert result.reduction_ratio == 1 - 50 / (50 * 150)
