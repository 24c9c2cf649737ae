"""Objectives for free text: SimCSE and SimBERT."""

import os
import re
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from scblock.arrays import Array
from scblock.encoders.base import Batch
from scblock.errors import ScblockError
from scblock.tables.sources import read_text_file
from scblock.text.words import pieces
from scblock.training.objectives import ContrastViews, Objective
from scblock.training.samplers import in_batches

SWAPPED_SHARE = 0.1
GENERATED_PAIRS = 16
"""Of each batch."""
OTHER_TOKENS = 2_000
GENERATION_WEIGHT = 0.1


def _word_lines(path: str | os.PathLike[str] | None) -> list[list[str]]:
    lines = read_text_file(Path(path)).decode(errors="replace").lower().splitlines() if path else []
    return [words for line in lines if (words := re.findall(r"[^\s,;，、]+", line))]


class DropoutViews(ContrastViews):
    """SimCSE: dropout makes the two views differ, and so may synonyms."""

    @cached_property
    def synonyms(self) -> dict[str, list[str]]:
        spared = {word for line in _word_lines(self.settings.protected) for word in line}
        lines = [line for line in _word_lines(self.settings.synonyms) if len(set(line)) > 1]
        return {
            word: [other for other in line if other != word] for line in lines for word in line if word not in spared
        }

    def views(self, texts: list[str], rng: np.random.Generator) -> list[str]:
        return [self._swapped(text, rng) for text in texts] if self.synonyms else texts

    def _swapped(self, text: str, rng: np.random.Generator) -> str:
        parts = pieces(text)
        places = [place for place, part in enumerate(parts) if part.lower() in self.synonyms]
        wanted = int(SWAPPED_SHARE * sum(part[0].isalnum() for part in parts) + rng.random())
        for place in rng.permutation(places)[:wanted]:
            parts[place] = str(rng.choice(self.synonyms[parts[place].lower()]))
        return "".join(parts)


def generation_loss(encoder: Any, first: list[str], second: list[str], rng: np.random.Generator) -> Any:
    """UniLM: a token of the second sentence sees the first sentence and the tokens before it, and predicts the next.

    The softmax runs over the batch's tokens and a random sample of the vocabulary.
    """
    import torch

    tokens = encoder.tokenizer(
        first, second, truncation=True, max_length=encoder.max_tokens, padding=True, return_tensors="pt"
    )
    ids = tokens["input_ids"].to(encoder.device)
    places = torch.arange(tokens["input_ids"].shape[1])
    partner = torch.tensor([[side == 1 for side in tokens.sequence_ids(row)] for row in range(len(first))])
    in_first = partner.cumsum(dim=1) == 0
    visible = (in_first[:, None, :] | (places[None, :] <= places[:, None])) & tokens["attention_mask"].bool()[
        :, None, :
    ]
    mask = torch.where(visible, 0.0, torch.finfo(torch.float32).min)[:, None].to(encoder.device)
    states = encoder.network(input_ids=ids, attention_mask=mask).last_hidden_state[:, :-1][partner[:, 1:]]
    table, wanted = encoder.network.get_input_embeddings(), ids[:, 1:][partner[:, 1:]]
    others = torch.from_numpy(rng.integers(table.num_embeddings, size=OTHER_TOKENS)).to(wanted)
    choices, answers = torch.cat([wanted, others]).unique(return_inverse=True)
    losses = torch.nn.functional.cross_entropy(states @ table(choices).T, answers[: len(wanted)], reduction="sum")
    return GENERATION_WEIGHT * losses / max(len(wanted), 1)


class SimilarPairs(Objective):
    """SimBERT: each sentence must pick its partner out of the batch."""

    def _generation(self, pairs: Array, rng: np.random.Generator, encoder: Any) -> Any:
        first, second = (
            self.corpus.texts(nodes, markers=False) for nodes in rng.permutation(pairs[:GENERATED_PAIRS].T)
        )
        return generation_loss(encoder, first, second, rng)

    def prepare(self, encoder: Any) -> None:
        try:
            if self.settings.generate:
                generation_loss(encoder, ["a b", "a"], ["c", "b c"], np.random.default_rng(0))
        except (RuntimeError, ValueError, TypeError, IndexError) as error:
            raise ScblockError(
                "--generate needs a mask for each token, which this encoder does not take. Use one like BERT."
            ) from error

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        for pairs in in_batches(self.examples.matches, self.schedule.batch_size, rng):
            nodes = pairs.T.ravel()
            second = partial(self._generation, pairs, rng.spawn(1)[0]) if self.settings.generate else None
            yield Batch(nodes, self.contrast(nodes), second_loss=second)
