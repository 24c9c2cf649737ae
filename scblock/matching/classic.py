"""Matchers that are a small model on fixed features: Magellan and SupCon."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from rapidfuzz import fuzz, process
from rapidfuzz.distance import JaroWinkler

from scblock.arrays import Array
from scblock.labels.known import Labels
from scblock.methods.model import Model
from scblock.methods.recipes import RECIPES
from scblock.runtime import current, track
from scblock.scored import Scored
from scblock.scoring.features import pair_features
from scblock.scoring.linear import matrix_of
from scblock.settings import Training
from scblock.text.corpus import Corpus
from scblock.text.grams import CELL_END

Judge = Callable[[Scored], Array]
"""The chance of a match, for pairs of items."""
STRING_MEASURES = (fuzz.ratio, fuzz.token_set_ratio, fuzz.token_sort_ratio, JaroWinkler.similarity)
CHARACTERS_COMPARED = 200
PAIRS_AT_ONCE = 20_000


def _fitted(model: Any, features: Callable[[Scored], Array], examples: Scored) -> Judge:
    model.fit(features(examples), examples.score > 0)

    def judge(pairs: Scored) -> Array:
        firsts = range(0, pairs.size, PAIRS_AT_ONCE)
        parts = [
            model.predict_proba(features(pairs.take(slice(at, at + PAIRS_AT_ONCE))))[:, 1]
            for at in track(firsts, len(firsts))
        ]
        return np.concatenate([np.empty(0), *parts])

    return judge


def _cells(texts: pa.Array, items: Array) -> Array:
    return np.array(
        [[cell[:CHARACTERS_COMPARED] for cell in text.split(chr(CELL_END))] for text in texts.take(items).to_pylist()],
        object,
    )


def magellan(corpus: Corpus, labels: Labels, examples: Scored, settings: Training) -> Judge:
    """A random forest on string similarities by column, and on the shared words and trigrams that `auto` counts."""
    from sklearn.ensemble import RandomForestClassifier

    weighed = corpus.weighed()
    compared = (weighed.left.compared, weighed.right.compared, corpus.fields, weighed.weighting)

    def features(pairs: Scored) -> Array:
        ours = _cells(corpus.left.texts, pairs.left)
        theirs = _cells(corpus.right.texts, pairs.right)
        columns = [matrix_of(pair_features(*compared, pairs))]
        for place in (place for place, field in enumerate(corpus.fields) if all(field)):
            a, b = ours[:, place], theirs[:, place]
            for measure in STRING_MEASURES:
                columns.append(
                    np.where((a == "") | (b == ""), -1, process.cpdist(a, b, scorer=measure, workers=current().threads))
                )
        return np.column_stack(columns)

    return _fitted(
        RandomForestClassifier(200, n_jobs=current().threads, random_state=settings.seed), features, examples
    )


def supcon(corpus: Corpus, labels: Labels, examples: Scored, settings: Training) -> Judge:
    """SC-Block's encoder, frozen, and a linear layer on (u, v, |u - v|, u * v)."""
    from sklearn.linear_model import LogisticRegression

    model = Model(RECIPES["scblock"], settings, corpus.layout)
    corpus = model.weighed(corpus, labels)
    vectors = model.recipe.trained_encoder(corpus, labels, settings).encode(corpus, np.arange(corpus.size))

    def features(pairs: Scored) -> Array:
        u, v = vectors[pairs.left], vectors[pairs.right + corpus.offset]
        # The product's sum is the cosine. Given once more, its weight is not held back as the others' are.
        return np.hstack([u, v, np.abs(u - v), u * v, 20 * (u * v).sum(axis=1, keepdims=True)])

    return _fitted(LogisticRegression(max_iter=500), features, examples)
