"""Objectives with layers of their own: Barlow Twins, and DeepBlocker's autoencoder and CTT."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from scblock.arrays import Array
from scblock.encoders.base import Batch
from scblock.encoders.optimizer import Head
from scblock.training.objectives import Objective, drop_one_word

HEAD_RATE = 1e-3
PROJECTION = 4_096
REDUNDANCY_WEIGHT = 0.0051
MOST_DROPPED = 0.4


def barlow_twins(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Zbontar et al. 2021, on standardized views. Gram matrices spare building the wide correlation matrix."""
    size = len(first)
    diagonal = (first * second).mean(dim=0)
    all_squares = ((first @ first.T) * (second @ second.T)).sum() / size**2
    return ((1 - diagonal) ** 2).sum() + REDUNDANCY_WEIGHT * (all_squares - (diagonal**2).sum())


class WithHead(Objective):
    head: Head

    def layers(self, encoder: Any) -> nn.Module:
        raise NotImplementedError

    def compute(self, nodes: Array, vectors: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def prepare(self, encoder: Any) -> None:
        torch.manual_seed(self.settings.seed)
        self.encoder, self.head = encoder, Head(self.layers(encoder))

    def batch(self, nodes: Array, edit: Any = None) -> Batch:
        return Batch(nodes, lambda vectors: self.head.loss(partial(self.compute, nodes), HEAD_RATE)(vectors), edit)


class BarlowTwins(WithHead):
    def layers(self, encoder: Any) -> nn.Module:
        return nn.Sequential(
            nn.Linear(encoder.width, PROJECTION, bias=False), nn.BatchNorm1d(PROJECTION, eps=1e-8, affine=False)
        ).to(encoder.device)

    def compute(self, nodes: Array, vectors: torch.Tensor) -> torch.Tensor:
        return barlow_twins(*map(self.head.module, vectors.chunk(2)))

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        return (self.batch(np.tile(own, 2), drop_one_word) for own in self.unlabelled_batches(rng) if len(own) > 1)


class Reconstruction(WithHead):
    """Auto: a record's code should give back its averaged word vector."""

    def layers(self, encoder: Any) -> nn.Module:
        return nn.Sequential(
            nn.Linear(encoder.width, 2 * encoder.width), nn.ReLU(), nn.Linear(2 * encoder.width, encoder.input_width)
        )

    def compute(self, nodes: Array, vectors: torch.Tensor) -> torch.Tensor:
        return (
            ((self.head.module(vectors) - torch.from_numpy(self.encoder.averages(self.corpus, nodes))) ** 2)
            .sum(dim=1)
            .mean()
        )

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        return map(self.batch, self.unlabelled_batches(rng))


def _thin_second_third(texts: list[str], rng: np.random.Generator) -> list[str]:
    third, views = len(texts) // 3, list(texts)
    for place in range(third, 2 * third):
        words = texts[place].split()
        kept = np.sort(rng.permutation(len(words))[rng.integers(int(MOST_DROPPED * len(words)) + 1) :])
        views[place] = " ".join(words[i] for i in kept)
    return views


class CrossTuple(WithHead):
    """CTT: tell a record and a thinned copy of it from a record and a random other."""

    def layers(self, encoder: Any) -> nn.Module:
        return nn.Linear(encoder.width, 1)

    def compute(self, nodes: Array, vectors: torch.Tensor) -> torch.Tensor:
        record, copy, other = vectors.chunk(3)
        same, different = (self.head.module((record - partner).abs()) for partner in (copy, other))
        return (nn.functional.softplus(-same) + nn.functional.softplus(different)).mean()

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        for own in self.unlabelled_batches(rng):
            yield self.batch(
                np.concatenate([own, own, rng.integers(self.corpus.size, size=len(own))]), _thin_second_third
            )
