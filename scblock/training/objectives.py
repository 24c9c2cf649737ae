"""What an encoder is trained to do: batches of records, each with its loss."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from scblock.arrays import Array
from scblock.encoders.base import Batch, Loss, Vectors
from scblock.settings import Training
from scblock.text.corpus import Corpus
from scblock.text.records import MARKERS
from scblock.training.examples import Examples
from scblock.training.losses import cosine_regression, supervised_contrastive
from scblock.training.samplers import Partners, in_batches, source_aware_anchors

if TYPE_CHECKING:
    from scblock.encoders.optimizer import Head

MOST_UNLABELLED = 50_000
"""Records in one epoch of an objective that needs no labels."""
MOST_MATCHED = 5_000
"""Matched records in one batch pool, unless the paper's sampling is asked for."""


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    learning_rate: float
    paper_sampling: bool = True
    """Every unmatched record in every epoch, and no added negatives."""

    def changed(self, settings: Training) -> Schedule:
        given = {name: getattr(settings, name) for name in ("epochs", "batch_size", "learning_rate")}
        return replace(self, **{name: value for name, value in given.items() if value is not None})


class Objective:
    head: Head | None = None
    """Layers that serve the loss alone."""

    def __init__(self, corpus: Corpus, examples: Examples, schedule: Schedule, settings: Training) -> None:
        self.corpus, self.examples, self.schedule, self.settings = corpus, examples, schedule, settings

    def prepare(self, encoder: Any) -> None:
        """Called once, when the encoder is ready to learn."""

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        raise NotImplementedError

    def unlabelled_batches(self, rng: np.random.Generator) -> list[Array]:
        return in_batches(rng.permutation(self.corpus.size)[:MOST_UNLABELLED], self.schedule.batch_size, rng)

    def contrast(self, nodes: Array) -> Callable[[Vectors], Loss]:
        return partial(
            supervised_contrastive, entities=self.examples.entity[nodes], text_codes=self.corpus.text_codes[nodes]
        )


class SupervisedContrast(Objective):
    """SC-Block: each anchor and a record of its entity, against the rest of the batch."""

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        examples, paper = self.examples, self.schedule.paper_sampling
        members = Partners(examples.entity, np.arange(self.corpus.size))
        rivals = Partners(examples.non_matches.ravel(), examples.non_matches[:, ::-1].ravel())
        most = None if paper else MOST_MATCHED
        for anchors in source_aware_anchors(examples, self.corpus.offset, self.schedule.batch_size, most, rng):
            parts = [anchors, members.draw(examples.entity[anchors], rng)]
            nodes = np.concatenate(parts if paper else [*parts, np.unique(rivals.draw(anchors, rng))])
            yield Batch(nodes, self.contrast(nodes))


class CosinePairs(Objective):
    """SBERT: the cosine of a labelled pair should be its label."""

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        matches, others = self.examples.matches, self.examples.non_matches
        if not len(others):  # with matches alone, every vector would end up the same
            others = np.column_stack([matches[:, 0], rng.permutation(matches[:, 1])])
            others = others[self.examples.entity[others[:, 0]] != self.examples.entity[others[:, 1]]]
        pairs = np.concatenate([matches, others])
        for places in in_batches(np.arange(len(pairs)), self.schedule.batch_size, rng):
            yield Batch(pairs[places].T.ravel(), partial(cosine_regression, targets=places < len(matches)))


def drop_one_word(texts: list[str], rng: np.random.Generator) -> list[str]:
    views = []
    for text in texts:
        words = text.split()
        values = [i for i, word in enumerate(words) if word not in MARKERS and words[i - 1] != MARKERS[0]]
        if len(values) > 1:
            del words[values[rng.integers(len(values))]]
        views.append(" ".join(words))
    return views


class ContrastViews(Objective):
    """SimCLR: two views of each record, against the rest of the batch."""

    def views(self, texts: list[str], rng: np.random.Generator) -> list[str]:
        return drop_one_word(texts, rng)

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        for anchors in self.unlabelled_batches(rng):
            nodes = np.tile(anchors, 2)
            yield Batch(nodes, self.contrast(nodes), self.views)
