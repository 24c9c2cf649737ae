"""Long cells are compared whole, and a shared passage does not make documents one entity."""

import itertools
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import scblock
from scblock.arrays import TEXT
from scblock.labels.known import read_labels
from scblock.settings import Reading
from scblock.tables.table import read_tables
from scblock.text.grams import hash_grams

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
VOCABULARY = ["".join(random.Random(seed).choices(SYLLABLES, k=1 + seed % 4)) for seed in range(20_000)]
ZIPF_CUMULATIVE_WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))


def generate_text(rng, word_count):
    return " ".join(rng.choices(VOCABULARY, cum_weights=ZIPF_CUMULATIVE_WEIGHTS, k=word_count))


def generate_documents(rng, count, prefix_words, body_words, suffix_words, template_count=1):
    templates = [(generate_text(rng, prefix_words), generate_text(rng, suffix_words)) for _ in range(template_count)]
    return [f" {generate_text(rng, body_words)} ".join(templates[row % template_count]) for row in range(count)]


def add_typos(rng, text):
    return " ".join(word[1:] if rng.random() < 0.01 else word for word in text.split())


@pytest.mark.parametrize("duplicate_count", [0, 5])
@pytest.mark.parametrize(
    "shape",
    [(20, 250, 200, 0), (20, 3_000, 60, 0), (20, 0, 60, 1_000), (20, 1_000, 40, 1_000), (120, 1_000, 100, 0, 4)],
    ids=["short-prefix", "long-prefix", "suffix", "middle", "four-templates"],
)
def test_documents_with_shared_passages_match_only_their_duplicates(shape, duplicate_count):
    rng = random.Random(0)
    documents = generate_documents(rng, *shape)
    duplicates = [add_typos(rng, text) for text in documents[:duplicate_count]]
    matches = scblock.match(pd.DataFrame({"text": documents + duplicates}))
    assert set(matches) == {(row, len(documents) + row) for row in range(duplicate_count)}


def test_versions_of_one_document_are_one_entity():
    rng = random.Random(0)
    document = generate_text(rng, 500)
    assert scblock.match(pd.DataFrame({"text": [add_typos(rng, document) for _ in range(10)]})).summary["entities"] == 1


@pytest.mark.parametrize(("prefix_words", "body_words"), [(0, 3_000), (3_000, 100)])
def test_documents_that_use_the_same_words_stay_apart(prefix_words, body_words):
    rng, words = random.Random(0), VOCABULARY[:300]
    prefix = rng.choices(words, k=prefix_words)
    documents = [" ".join(prefix + rng.choices(words, k=body_words)) for _ in range(20)]
    assert set(scblock.match(pd.DataFrame({"text": [*documents, add_typos(rng, documents[0])]}))) == {(0, 20)}


def test_linking_ranks_by_the_text_after_a_long_prefix():
    rng = random.Random(0)
    documents = generate_documents(rng, 20, 1_500, 100, 0)
    tables = (pd.DataFrame({"text": texts}) for texts in (documents, [add_typos(rng, text) for text in documents]))
    assert set(scblock.block(*tables, k=1)) == {(row, row) for row in range(20)}


def test_an_index_finds_a_single_document_by_its_body(tmp_path):
    rng = random.Random(0)
    documents = generate_documents(rng, 20, 1_000, 60, 0)
    index = scblock.Index.build(pd.DataFrame({"text": documents}), tmp_path / "index")
    assert list(index.search({"id": "query", "text": add_typos(rng, documents[13])}, k=1)) == [("query", 13)]


def test_labels_without_ids_find_documents_by_their_whole_text():
    documents = generate_documents(random.Random(0), 4, 1_000, 20, 0)
    tables = read_tables(pd.DataFrame({"text": documents}), None, Reading())
    matches = read_labels({"match": [[{"text": documents[2]}, {"text": documents[3]}]]}, tables).matches
    assert (matches.left.tolist(), matches.right.tolist()) == ([2], [3])


def test_repetition_adds_no_terms_to_a_long_cell():
    text = generate_text(random.Random(0), 20_000)
    term_ids = hash_grams(pa.array([" ".join([text] * 20)], TEXT)).grams
    assert len(term_ids) == len(np.unique(term_ids)) > 4_096
