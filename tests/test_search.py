"""Every search against brute force."""

import math
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st
from people import garbled, matches_of, people, recall_of

import scblock
from scblock.arrays import TEXT, unit
from scblock.forecast import Room
from scblock.runtime import running
from scblock.scored import Scored, merge
from scblock.search import dense, key_index, sparse
from scblock.search.key_index import KeyIndex
from scblock.search.likely import LikelyMatches
from scblock.text.grams import Bags, hash_grams
from scblock.text.tfidf import Weighting, cosines


def bags_of(matrix):
    rows = scipy.sparse.csr_array(matrix.astype(np.float32))
    return Bags(rows.indptr.astype(np.int64), rows.indices.astype(np.int32), np.zeros(rows.nnz, np.uint16), rows.data)


def assert_best(found, scores, depth):
    np.testing.assert_allclose(found.score, scores[found.left, found.right], rtol=1e-4, atol=1e-6)
    for row, own in enumerate(scores):
        best = np.sort(own[np.isfinite(own)])[::-1][:depth]
        np.testing.assert_allclose(found.score[found.left == row], best, rtol=1e-4, atol=1e-6)


@given(st.integers(0, 10_000), st.integers(1, 40), st.booleans())
def test_sparse(seed, depth, same):
    rng = np.random.default_rng(seed)
    held, asking = rng.random((2, 30, 20)) * (rng.random((2, 30, 20)) < 0.2)
    spans, index = np.sort(rng.integers(31, size=(30, 2))), sparse.SparseIndex(bags_of(held))
    scores = (held if same else asking) @ held.T
    outside = (np.arange(30) < spans[:, :1]) | (np.arange(30) >= spans[:, 1:])
    scores[outside | (scores == 0) | (np.eye(30, dtype=bool) & same)] = -np.inf
    assert_best(index.nearest(index.bags if same else bags_of(asking), spans, depth), scores, depth)


@given(st.integers(0, 10_000), st.integers(1, 40), st.booleans())
def test_dense(seed, depth, same):
    rng = np.random.default_rng(seed)
    held, asking = (unit(rng.normal(size=(25, 8))).astype(np.float32) for _ in range(2))
    asking = held if same else asking
    scores = np.where(np.eye(25, dtype=bool) & same, -np.inf, asking @ held.T)
    assert_best(dense.dense_neighbours(asking, held, np.tile([0, 25], (25, 1)), depth, same), scores, depth)


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
def test_the_gpu_search(device):
    asking, held = np.random.default_rng(0).normal(size=(2, 50, 8)).astype(np.float32)
    scores, found = dense.exact_with_torch(asking, held, 4, device)
    assert_best(Scored.from_neighbours(np.arange(50), found, scores), asking @ held.T, 4)


def test_approximate_dense_search_holds_its_loss_down(monkeypatch):
    rng = np.random.default_rng(0)
    held = unit(rng.normal(size=(5_000, 16))).astype(np.float32)
    asking = unit(held[:3_000] + 0.15 * rng.normal(size=(3_000, 16))).astype(np.float32)
    monkeypatch.setattr(dense, "CHEAP_PRODUCTS", 0)
    found = dense.dense_neighbours(asking, held, np.tile([0, 5_000], (3_000, 1)), 3, False).best(1)
    assert np.mean(found.right == (asking @ held.T).argmax(axis=1)) > 0.98


def test_approximate_sparse_search_holds_its_loss_down(large, monkeypatch):
    exact = scblock.block(*large.files, k=3)
    monkeypatch.setattr(sparse, "CHEAP_POSTINGS", 0)
    monkeypatch.setattr(sparse, "SMALLEST_BUDGET", 10)
    with running() as run:
        rough = scblock.block(*large.files, k=3)
    assert set(rough) != set(exact) and run.search_loss <= sparse.MOST_LOSS
    assert large.recall(rough) > large.recall(exact) - 0.02


@given(st.lists(st.lists(st.sampled_from(["oak", "fan", "x1", "lamp", "tea", "pot", "大学"]), max_size=60), min_size=1))
def test_keys_lead_to_exact_scores_and_find_copies(records):
    bags = hash_grams(pa.array([" ".join(words) for words in 2 * records], TEXT))
    bags = Weighting.plain(1).seeing([bags]).weighed(bags)
    found = KeyIndex.of(bags, bags).nearest(bags, np.tile([0, bags.rows], (bags.rows, 1)), 3)
    np.testing.assert_allclose(found.score, cosines(bags, bags, found.left, found.right), rtol=1e-4)
    assert (found.left != found.right).all()
    assert list(np.unique(found.left[found.score > 0.999])) == list(np.flatnonzero(np.diff(bags.starts)))


@pytest.mark.parametrize("dedupe", [False, True])
def test_the_search_by_keys_loses_little(large, monkeypatch, dedupe):
    tables = [large.one] if dedupe else large.files
    by_grams = scblock.block(*tables)
    monkeypatch.setattr(key_index, "LARGE", 0)
    monkeypatch.setattr(key_index, "CHEAP_POSTINGS", 0)
    by_keys = scblock.block(*tables)
    assert set(by_keys) != set(by_grams) and len(by_keys) < 1.2 * len(by_grams)
    assert large.recall(by_keys) > large.recall(by_grams) - 0.005


@pytest.mark.parametrize("by_keys", [False, True])
@pytest.mark.parametrize("in_blocks", [False, True])
def test_the_search_goes_further_where_words_are_mistyped(monkeypatch, by_keys, in_blocks):
    table, clusters = people([2] * 4_000)
    table, matches = garbled(table, 0.07), matches_of(clusters)
    exact = recall_of(scblock.block(table), matches)
    monkeypatch.setattr(key_index, "LARGE", 0 if by_keys else np.inf)
    for module in (sparse, key_index):
        monkeypatch.setattr(module, "CHEAP_POSTINGS", 0)
        monkeypatch.setattr(module, "SMALLEST_BUDGET", 50)
    if in_blocks:
        monkeypatch.setattr("scblock.sharding.blocks.SMALLEST_BUDGET", 10)
        monkeypatch.setattr("scblock.search.pool.SMALL", 0)
        monkeypatch.setattr("scblock.flow.forecast", lambda *_: Room(4_000, 10**6, 4_000))
    assert recall_of(scblock.block(table), matches) > exact - 0.025  # the first budget loses 20 points


@pytest.mark.parametrize(
    ("needed", "partners_rival", "chosen"),
    [(1_000, 0.1, 1_000), (4_000, 0.1, 8_000), (32_000, 0.1, 1_000), (4_000, 0.3, 1_000)],
)
def test_a_search_goes_further_for_matches_that_a_somewhat_longer_walk_finds(needed, partners_rival, chosen):
    def five_each(rows, score):
        return Scored.of(np.repeat(rows, 5), np.tile(np.arange(5), len(rows)), score)

    def search(rows, budget):
        near = five_each(rows, 0.1)
        near.score[::5][(rows % 10 > 0) | (budget >= needed)] = 0.3
        return near

    likely = LikelyMatches.of(search, lambda rows, _: five_each(rows, partners_rival), 50_000)
    assert likely.enough_postings(1_000) == chosen
    assert likely.loss(chosen) == pytest.approx(0.1 * (needed == 32_000), abs=0.02)


def test_bm25_scores_equal_the_formula(small):
    def words(row):
        return re.findall(r"\w+", f"[COL] title [VAL] {row.title}".lower())

    left, right = (table[~table.title.str.contains(r"[.,]")] for table in (small.left, small.right))
    documents = {row.id: Counter(words(row)) for row in right.itertuples()}
    queries = {row.id: words(row) for row in left.itertuples()}
    usual = np.mean([own.total() for own in documents.values()])

    def score(query, document):
        total = 0
        for word in query:
            holders = sum(word in own for own in documents.values())
            damping = 1.2 * (0.25 + 0.75 * document.total() / usual)
            total += math.log1p((len(documents) - holders + 0.5) / (holders + 0.5)) * (
                document[word] / (document[word] + damping)
            )
        return total

    frame = scblock.block(left, right, method="bm25", columns="title", k=2).to_pandas()
    for row in frame.head(40).itertuples():
        best = sorted((score(queries[row.left_id], own) for own in documents.values()), reverse=True)
        assert row.score == pytest.approx(best[row.rank - 1], abs=1e-3)
        assert row.score == pytest.approx(score(queries[row.left_id], documents[row.right_id]), abs=1e-3)


@pytest.mark.parametrize("method", ["bm25", "bm25-trigram"])
def test_bm25_agrees_with_rank_bm25(method, small):
    ours, theirs = (set(scblock.block(*small.files, method=method, k=1, engine=e)) for e in ("local", "rank-bm25"))
    assert len(ours & theirs) >= 0.85 * len(ours)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(-9, 9)), min_size=1))
def test_merging_keeps_each_pairs_best_score_and_ranking_sorts(triples):
    best = {}
    for left, right, score in triples:
        best[left, right] = max(score, best.get((left, right), -99))
    pairs, ranks = merge([Scored.of(*np.array(triples).T)]).ranked()
    assert {(a, b): score for a, b, score in zip(*pairs, strict=True)} == best
    order = list(zip(pairs.left, -pairs.score, strict=True))
    assert order == sorted(order) and (ranks == 1).sum() == len(set(pairs.left))


def test_pair_keys_pass_32_bits():
    assert len(set(Scored.of(np.array([70_000, 4_464]), np.array([5, 5]), 0.0).keys)) == 2


@pytest.mark.parametrize(
    "options", [{"method": "bm25"}, {"method": "bm25-trigram"}, {"method": "bm25", "engine": "rank-bm25"}]
)
def test_bm25_pairs_no_records_for_their_markers_alone(options):
    assert list(scblock.block([{"name": "acme"}], [{"name": "acme"}, {"name": "other"}], **options)) == [(0, 0)]
