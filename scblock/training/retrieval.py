"""Training the two towers: triplets of a query, a product that suits it and one that does not."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from scblock.arrays import TEXT, Array, codes, distinct, find, pair_keys, place_in_run, sample
from scblock.encoders.base import Batch, Trainable
from scblock.labels.clicks import with_queries
from scblock.scored import Scored
from scblock.search.dense import dense_neighbours
from scblock.settings import Training
from scblock.text.corpus import Corpus
from scblock.text.keys import as_key
from scblock.training.examples import Examples
from scblock.training.loop import train
from scblock.training.losses import triplet
from scblock.training.made_up_queries import made_up_queries
from scblock.training.objectives import Objective, Schedule
from scblock.training.samplers import Partners, in_batches

INSIDE_MARGIN, OUTSIDE_MARGIN = 0.2, 0.4
FIRST_INSIDE_SHARE, LAST_INSIDE_SHARE = 0.2, 0.8
MINED_DEPTH, MINED_SHARE = 20, 0.5
MOST_MINING_COSINES = 50_000_000
"""In an epoch."""
JUDGED_AT = 10
MOST_PAIRS_AN_EPOCH = 20_000


def nearest_products(encoder: Any, corpus: Corpus, queries: Array, depth: int) -> Scored:
    """As pairs of nodes."""
    products = encoder.encode(corpus, np.arange(corpus.offset, corpus.size))
    near = dense_neighbours(
        encoder.encode(corpus, queries), products, np.tile([0, len(products)], (len(queries), 1)), depth, False
    )
    return Scored.of(queries[near.left], near.right + corpus.offset, near.score)


class Triplets(Objective):
    """Labels are relevance, not identity: two products that suit one query are not drawn together."""

    encoder: Any = None
    epochs_done = 0

    def prepare(self, encoder: Any) -> None:
        self.encoder = encoder

    def _categories(self) -> Array:
        """For each node; -1 where there is none."""
        right, name = self.corpus.right, self.settings.category_column
        keys = as_key(right.table.column(name).take(right.copies.first_rows)) if name else pa.nulls(len(right), TEXT)
        return np.concatenate([np.full(self.corpus.offset, -1), codes(keys)[0]])

    def _negatives(self, pairs: Array, categories: Array, relevant: Array, rng: np.random.Generator) -> Array:
        corpus, products = self.corpus, np.arange(self.corpus.offset, self.corpus.size)
        inside = np.interp(
            self.epochs_done, [0, max(self.schedule.epochs - 1, 1)], [FIRST_INSIDE_SHARE, LAST_INSIDE_SHARE]
        )
        negatives = Partners(categories[products], products).draw(categories[pairs[:, 1]], rng)
        negatives = np.where(rng.random(len(pairs)) < inside, negatives, rng.choice(products, len(pairs)))
        hard = self.examples.non_matches
        if self.encoder is not None and self.settings.uses("mining"):
            queries = distinct(pairs[:, 0])
            mining = sample(len(queries), max(MOST_MINING_COSINES // len(products), 1), rng)
            near = nearest_products(self.encoder, corpus, queries[mining], MINED_DEPTH)
            hard = np.concatenate([hard, np.column_stack(near.take(find(relevant, near.keys) < 0)[:2])])
        chosen = np.isin(pairs[:, 0], hard[:, 0]) & (rng.random(len(pairs)) < MINED_SHARE)
        negatives[chosen] = Partners(hard[:, 0], hard[:, 1]).draw(pairs[chosen, 0], rng)
        return negatives

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        matches = self.examples.matches
        categories = self._categories()
        text_codes = self.corpus.text_codes
        if not len(matches):
            return
        relevant = distinct(pair_keys(*matches.T))
        pairs = matches[sample(len(matches), MOST_PAIRS_AN_EPOCH, rng)]
        worded = (
            distinct(pair_keys(text_codes[matches[:, 0]], text_codes[matches[:, 1]]))
            if self.corpus.left.images is None
            else None
        )
        triplets = np.column_stack([pairs, self._negatives(pairs, categories, relevant, rng)])
        self.epochs_done += self.encoder is not None
        for own in in_batches(triplets, self.schedule.batch_size, rng):
            queries, products = own[:, :1], own[:, 1:].T.ravel()
            suits = (
                find(relevant, pair_keys(queries, products))
                if worded is None
                else find(worded, pair_keys(text_codes[queries], text_codes[products]))
            )
            outside = (
                (categories[own[:, 1:2]] != categories[products])
                & (categories[products] >= 0)
                & (categories[own[:, 1:2]] >= 0)
            )
            margins = np.where(suits >= 0, -np.inf, np.where(outside, OUTSIDE_MARGIN, INSIDE_MARGIN))
            yield Batch(own.T.ravel(), partial(triplet, margins=margins))


def _with_made_up_queries(corpus: Corpus, pairs: Scored, settings: Training) -> tuple[Corpus, Scored]:
    column = corpus.layout.first_left_column
    if not column or not settings.uses("made-up-queries"):
        return corpus, pairs
    real = int((pairs.score > 0).sum())
    rng = np.random.default_rng(settings.seed)
    texts, items = made_up_queries(corpus.right, real, settings.popularity_column, rng)
    queries = with_queries(corpus.left.table, column, texts)
    made_up = Scored.of(np.arange(len(corpus.left.table), len(queries)), corpus.right.copies.first_rows[items], 1.0)
    asking = Corpus.of_one(queries, 0, replace(corpus.layout, within=())).with_weights(corpus.weighting)
    return replace(corpus, left=asking.left), Scored.stack([pairs, made_up])


def train_towers(
    encoder: Trainable, corpus: Corpus, graded: Scored, watched: Scored, schedule: Schedule, settings: Training
) -> None:
    """Learns from the `graded` rows, and stops early on the mean reciprocal rank of the `watched` ones."""
    if settings.category_column:
        corpus.right.table.column(settings.category_column)
    corpus, graded = _with_made_up_queries(corpus, graded, settings)
    watching = Examples.of_relevance(corpus, watched).matches

    def compute_mean_reciprocal_rank() -> float:
        """Recall would saturate on a few validation matches, and then select the untrained encoder."""
        hits = nearest_products(encoder, corpus, distinct(watching[:, 0]), JUDGED_AT)
        is_match = np.isin(hits.keys, pair_keys(*watching.T))
        return float((is_match / (1 + place_in_run(hits.left))).sum() / len(watching))

    objective = Triplets(corpus, Examples.of_relevance(corpus, graded), schedule, settings)
    with threadpool_limits({"libscipy_openblas": 1}):  # NumPy's idle threads spin, and take the cores from torch's
        train(encoder, objective, compute_mean_reciprocal_rank if len(watching) else None)
