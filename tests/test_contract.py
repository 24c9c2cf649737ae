"""What every method promises."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import scblock
from scblock.labels.known import read_labels
from scblock.methods.recipes import RECIPES
from scblock.settings import Reading, Training
from scblock.tables.fields import choose_fields
from scblock.tables.table import read_tables
from scblock.text.corpus import Corpus
from scblock.text.records import Layout
from scblock.training.examples import Examples
from scblock.training.loop import train


@pytest.fixture(params=RECIPES)
def options(request):
    recipe = RECIPES[request.param]
    return {"method": request.param} | ({"encoder": "ngram"} if recipe.encoder else {})


@pytest.fixture
def brief(options):
    """For runs with no labels, in which a supervised method trains nothing."""
    recipe = RECIPES[options["method"]]
    return options | ({"epochs": 1} if recipe.objective and not recipe.supervised else {})


def test_linking_saving_and_loading(options, small, tmp_path):
    blocker = scblock.Blocker(k=5, **options).fit(small.left, small.right, small.train, small.valid)
    pairs = blocker.block(small.left, small.right)
    frame = pairs.to_pandas()
    assert list(frame) == ["left_id", "right_id", "score", "rank"]
    assert set(frame.left_id) == set(small.left.id) and set(frame.right_id) <= set(small.right.id)
    assert not frame.duplicated(["left_id", "right_id"]).any()
    for _, own in frame.groupby("left_id"):
        assert list(own["rank"]) == list(range(1, len(own) + 1)) and len(own) <= 5
        assert own.score.is_monotonic_decreasing
    # Chance would find one match in thirty.
    assert small.recall(pairs) > (0.3 if RECIPES[options["method"]].network else 0.8)
    blocker.save(tmp_path / "model")
    assert scblock.Blocker.load(tmp_path / "model").block(small.left, small.right).to_pandas().equals(frame)
    assert scblock.block(small.left, small.right, small.train, small.valid, k=5, **options).to_pandas().equals(frame)


def test_left_ids_come_from_the_left_table_when_it_is_the_larger(options, brief, small):
    frame = scblock.block(small.right, small.left.head(20), k=2, **brief).to_pandas()
    assert set(frame.left_id) <= set(small.right.id)
    asking = frame.left_id if options["method"] == "dssm" else frame.right_id
    assert asking.value_counts().max() == 2


def test_deduplication_gives_each_pair_once(options, brief, small):
    if options["method"] == "dssm":
        with pytest.raises(scblock.ScblockError, match="two tables"):
            scblock.block(small.one, **options)
        return
    pairs = list(scblock.block(small.one, k=3, **brief))
    assert all(a != b for a, b in pairs)
    assert len({frozenset(pair) for pair in pairs}) == len(pairs) > len(small.one)


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_k_beyond_a_tiny_table_and_empty_rows(brief, rows):
    left = pd.DataFrame({"id": ["7", "007", "x"], "name": ["red apple", "red apples", ""]})
    right = pd.DataFrame({"id": ["a", "b", "c"], "name": ["red apple juice", "", "red pear"]}).head(rows)
    pairs = scblock.block(left, right, k=1_000, **brief)
    assert set(pairs) <= {(a, b) for a in ("7", "007") for b in ("a", "c")}
    assert (("7", "a") in set(pairs)) == (rows > 0)
    assert pairs.summary["tables"][0]["empty_rows"] == 1


def test_one_table_with_no_rows_or_no_text(options):
    for table in (pd.DataFrame({"id": [], "name": []}), pd.DataFrame({"id": [1, 2], "name": ["", ""]})):
        assert len(scblock.block(table, table if options["method"] == "dssm" else None, **options)) == 0


def test_budget(brief, small):
    assert len(scblock.block(small.left, small.right, budget=77, **brief)) == 77


@pytest.mark.parametrize("method", [name for name, recipe in RECIPES.items() if recipe.objective])
def test_the_encoder_learns(method, sample):
    """With any layers of the loss learning as usual, a frozen encoder ends with a higher loss than a trained one."""
    recipe, tables = RECIPES[method], read_tables(sample.left, sample.right, Reading())
    settings = Training(encoder="ngram" if recipe.encoder else None, epochs=6)
    corpus, labels = Corpus.of(tables, Layout(choose_fields(*tables))).weighed(), read_labels(sample.matches, tables)
    untrained = recipe.new_encoder(corpus, settings)

    def final_loss(learning_rate):
        encoder, losses = copy.deepcopy(untrained), []
        learn = encoder.learn
        encoder.learn = lambda *given: losses.append(learn(*given))
        schedule = replace(recipe.schedule_for(settings), learning_rate=learning_rate)
        train(encoder, recipe.objective(corpus, Examples.of(corpus, labels), schedule, settings))
        return np.mean(losses[-len(losses) // 6 :])

    assert final_loss(recipe.schedule_for(settings).learning_rate) < 0.995 * final_loss(0.0)


@pytest.mark.parametrize("method", [name for name, recipe in RECIPES.items() if recipe.objective and name != "auto"])
def test_fitting_trains_the_encoder(method, small):
    options = {"method": method, "k": 1} | ({"encoder": "ngram"} if RECIPES[method].encoder else {})
    still, moved = (
        scblock.Blocker(epochs=n, **options).fit(*small.files, small.train).embed(small.left)[1] for n in (0, 2)
    )
    assert not np.allclose(still, moved, atol=2e-3)
