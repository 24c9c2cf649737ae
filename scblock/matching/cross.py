"""Matchers in which a transformer reads both records: the cross encoder and Ditto."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from scblock.arrays import Array, sigmoid
from scblock.encoders.base import NGRAM, Batch
from scblock.encoders.neural import Chunk
from scblock.encoders.transformer import TransformerEncoder, add_markers, load_model
from scblock.errors import ScblockError
from scblock.labels.known import Labels
from scblock.matching.classic import Judge
from scblock.methods.recipes import PAPER_MODEL
from scblock.runtime import stage
from scblock.scored import Scored
from scblock.settings import Training
from scblock.text.corpus import Corpus
from scblock.text.records import MARKERS
from scblock.training.examples import Examples
from scblock.training.heads import WithHead
from scblock.training.loop import train
from scblock.training.objectives import Schedule
from scblock.training.samplers import in_batches

SCHEDULE = Schedule(epochs=5, batch_size=32, learning_rate=5e-5)
NON_MATCHES_EACH = 3
"""For each match, drawn anew in each epoch."""
LOGIT_SCALE = 20
NUMBER_MARK, CODE_MARK = "[NUM]", "[ID]"
TOKENS_A_WORD = 1.6
LONGEST_DELETION = 3


def marked_up(word: str) -> str:
    if re.fullmatch(r"\d+(\.\d+)?", word) and len(word) < 12:
        return f"{NUMBER_MARK} {word.rstrip('0').rstrip('.') if '.' in word else word}"
    return f"{CODE_MARK} {word}" if len(word) > 3 and re.search(r"\d", word) else word


def summarized(text: str, frequency: Counter[str], most_words: int) -> str:
    """The markers, the column names and the words of highest TF-IDF, in their order."""
    words = text.split()
    own = Counter(words)
    fixed = [word in MARKERS or words[at - 1] == MARKERS[0] for at, word in enumerate(words)]
    best = set(
        sorted((at for at in range(len(words)) if not fixed[at]), key=lambda at: frequency[words[at]] / own[words[at]])[
            :most_words
        ]
    )
    return " ".join(word if fixed[at] else marked_up(word) for at, word in enumerate(words) if fixed[at] or at in best)


def augmented(texts: list[str], rng: np.random.Generator) -> list[str]:
    """Delete a short span from some texts, and let the two records change places in half the batches."""
    views = []
    for text in texts:
        words = text.split()
        start = rng.integers(len(words))
        length = rng.integers(1, LONGEST_DELETION + 1) * (rng.random() < 0.3)
        views.append(" ".join(w for at, w in enumerate(words) if not start <= at < start + length or w in MARKERS))
    return views[len(views) // 2 :] + views[: len(views) // 2] if rng.random() < 0.5 else views


class PairEncoder(TransformerEncoder):
    """One vector for each pair. A batch lists the pairs' left nodes, then their right ones."""

    frequency: Counter[str] | None = None

    def chunks(self, corpus: Corpus, batch: Batch, rng: np.random.Generator | None) -> list[Chunk]:
        texts = corpus.texts(batch.nodes)
        if self.frequency is not None:
            most = max(4, int((self.max_tokens / 2 - 3 * len(corpus.fields)) / TOKENS_A_WORD))
            texts = [summarized(text, self.frequency, most) for text in texts]
        texts = batch.edit(texts, rng) if batch.edit and rng else texts
        return self.text_chunks(texts[: len(texts) // 2], texts[len(texts) // 2 :])


class PairClassification(WithHead):
    edit: Any = None

    def layers(self, encoder: Any) -> nn.Module:
        layer = nn.Linear(encoder.width, 1)
        nn.init.zeros_(layer.weight)
        return layer

    def compute(self, nodes: Array, vectors: torch.Tensor) -> torch.Tensor:
        left, right = np.split(self.examples.entity[nodes], 2)
        return nn.functional.binary_cross_entropy_with_logits(
            self.logits(vectors), torch.from_numpy(left == right).float()
        )

    def logits(self, vectors: torch.Tensor) -> torch.Tensor:
        return self.head.module(LOGIT_SCALE * vectors)[:, 0]

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        matches = self.examples.matches
        pairs = np.concatenate([matches, rng.permutation(self.examples.non_matches)[: NON_MATCHES_EACH * len(matches)]])
        return (self.batch(own.T.ravel(), self.edit) for own in in_batches(pairs, self.schedule.batch_size, rng))


def cross_encoder(corpus: Corpus, labels: Labels, examples: Scored, settings: Training, ditto: bool) -> Judge:
    """With `ditto`: summarized and marked-up texts, and augmentation."""
    if settings.encoder == NGRAM or settings.epochs == 0:
        raise ScblockError("This --matcher needs a transformer as --encoder, and at least one epoch.")
    encoder = PairEncoder(load_model(str(settings.encoder or PAPER_MODEL), settings), settings)
    if ditto:
        add_markers(encoder.tokenizer, encoder.network, (NUMBER_MARK, CODE_MARK))
        encoder.frequency = Counter(word for text in corpus.texts(np.arange(corpus.size)) for word in set(text.split()))
    objective = PairClassification(corpus, Examples.of(corpus, labels), SCHEDULE.changed(settings), settings)
    objective.edit = augmented if ditto else None
    train(encoder, objective)

    @stage("matching")
    def judge(pairs: Scored) -> Array:
        chances = [np.empty(0)]
        for at in range(0, pairs.size, 20_000):
            own = pairs.take(slice(at, at + 20_000))
            vectors = encoder.infer(
                encoder.chunks(corpus, objective.batch(np.concatenate([own.left, own.right + corpus.offset])), None)
            )
            chances.append(sigmoid(objective.logits(torch.from_numpy(vectors)).detach().numpy()))
        return np.concatenate(chances)

    return judge
