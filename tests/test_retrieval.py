"""Shoppers' queries against a catalogue."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image
from sklearn.metrics import ndcg_score

import scblock
from scblock.arrays import TEXT
from scblock.labels.clicks import normalized, read_relevance
from scblock.settings import Reading
from scblock.tables.fields import choose_fields
from scblock.tables.table import read_tables
from scblock.text.corpus import Corpus
from scblock.text.records import Layout
from scblock.training.made_up_queries import made_up_queries


def spelled(*queries):
    return normalized(pa.array(queries, TEXT))


def test_spellings_meet_and_negations_stay():
    assert len(set(spelled("12 in Pans", '12" pan', "12-inch PAN", "12 inches pán"))) == 1
    assert len(set(spelled("sugar-free batteries", "no sugar battery"))) == 1
    assert "sugar" not in spelled("gum without sugar")[0].split()


def test_a_log_merges_queries_and_credits_reformulations():
    catalogue = pd.DataFrame({"id": ["p", "q"], "name": ["sofa", "lamp"]})
    log = pd.DataFrame(
        [(1, 2, "red sofas", "p", "purchase"), (1, 1, "red couch", "", "search"), (2, 1, "Red Sofa", "q", "click")],
        columns=["session", "time", "query", "product_id", "event"],
    )
    log.insert(0, "id", [7, 8, 9])
    tables, (labels,) = read_relevance(read_tables([{"query": "red sofa"}], catalogue, Reading()), [log], "query", None)
    texts = tables[0].column("query").to_pylist()
    graded = {(texts[query], catalogue.id[product]): grade for query, product, grade in zip(*labels.pairs, strict=True)}
    assert graded == {("red sofa", "p"): 3, ("red sofa", "q"): 1, ("red couch", "p"): 1.5}


def test_made_up_queries_follow_popularity_and_keep_to_their_share():
    catalogue = pd.DataFrame({"name": ["red red oak garden chair", "blue steel desk lamp"], "sold": [10_000, 0]})
    tables = read_tables(catalogue, catalogue, Reading())
    records = Corpus.of(tables, Layout(choose_fields(*tables, reserved=["sold"]))).right
    texts, items = made_up_queries(records, 0, "sold", np.random.default_rng(0))
    assert np.mean(items == 0) > 0.9
    for text, item in zip(texts, items, strict=True):
        assert len(set(text.split())) == len(text.split()) and set(text.split()) <= set(catalogue.name[item].split())
    assert len(made_up_queries(records, 1, None, np.random.default_rng(0))[0]) == 9


def test_clicks_teach_words_that_the_catalogue_lacks(tmp_path):
    kinds = {"couch": "sofa", "telly": "television", "fridge": "refrigerator", "mobile": "smartphone"}
    colours = "red blue green black white grey pink brown gold teal".split()
    rows = [(f"{colour} {word}", f"{colour} {kind}", kind) for word, kind in kinds.items() for colour in colours]
    frame = pd.DataFrame(rows, columns=["query", "product_id", "kind"]).sample(frac=1, random_state=0)
    catalogue = pd.DataFrame({"id": frame.product_id, "name": frame.product_id, "kind": frame.kind})
    queries = pd.DataFrame({"id": frame.product_id[:8], "query": frame["query"][:8]})
    options = {"method": "dssm", "k": 1, "category_column": "kind", "epochs": 30}
    blocker = scblock.Blocker(**options).fit(queries, catalogue, frame[8:][["query", "product_id"]])
    untrained = scblock.block(queries, catalogue, **options | {"epochs": 0})
    assert sum(a == b for a, b in blocker.block(queries, catalogue)) >= 7 > sum(a == b for a, b in untrained) + 2
    index = scblock.Index.build(catalogue, tmp_path, blocker)
    assert list(index.search_text(queries["query"].iloc[0], k=1))[0][1] == queries.id.iloc[0]


def test_photos_find_their_products(tmp_path):
    from transformers import ViTConfig, ViTModel

    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    ViTModel(ViTConfig(patch_size=112, **sizes)).save_pretrained(tmp_path / "vision")
    colours = ["red", "green", "blue", "yellow"]
    for colour in colours:
        for size in (30, 50):
            Image.new("RGB", (size, 40), colour).save(tmp_path / f"{colour}{size}.png")
    pd.DataFrame({"id": colours, "image": [f"{c}30.png" for c in colours]}).to_csv(tmp_path / "a.csv", index=False)
    products = pd.DataFrame({"id": colours, "name": colours, "image": [f"{c}50.png" for c in colours]})
    products.to_csv(tmp_path / "b.csv", index=False)
    tables = (tmp_path / "a.csv", tmp_path / "b.csv")
    blocker = scblock.Blocker("dssm", image_column="image", image_encoder=str(tmp_path / "vision"), k=1)
    blocker.fit(*tables, list(zip(colours, colours, strict=True))).save(tmp_path / "model")
    assert list(scblock.block(*tables, model=tmp_path / "model")) == list(zip(colours, colours, strict=True))


def test_ranking_metrics_equal_scikit_learns():
    rng = np.random.default_rng(0)
    scores, grades = rng.random((20, 12)), rng.choice(4, (20, 12), p=[0.7, 0.1, 0.1, 0.1])
    grades[:, 0] = 1
    ids = pd.DataFrame([(f"q{q}", f"p{p}") for q in range(20) for p in range(12)], columns=["left_id", "right_id"])
    ours = scblock.evaluate(ids.assign(score=scores.ravel()), ids.assign(grade=grades.ravel()), at=[5]).ranking
    ordered = np.take_along_axis(grades, np.argsort(-scores), axis=1) > 0
    assert ours["ndcg@5"] == pytest.approx(ndcg_score(grades, scores, k=5))
    assert ours["recall@5"] == pytest.approx(np.mean(ordered[:, :5].sum(axis=1) / ordered.sum(axis=1)))
    assert ours["mrr"] == pytest.approx(np.mean(1 / (ordered.argmax(axis=1) + 1)))
