"""Two towers, for queries and for products, on one text encoder and an optional vision model."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from scblock.arrays import Array, State
from scblock.encoders.base import Batch, Trainable
from scblock.encoders.images import ImageEncoder
from scblock.encoders.neural import load_tensors, tensors_of
from scblock.encoders.optimizer import Head
from scblock.errors import ScblockError
from scblock.runtime import load_torch
from scblock.text.corpus import Corpus

HIDDEN = 128
ROWS_AT_ONCE = 1_024
"""So that the layers work within the cache."""
TEXT_RATE, IMAGE_RATE = 1e-4, 2e-3
"""Of the dense layers. With pictures they alone can learn, so they go faster."""


class Layers(nn.Module):
    """Each tower's own dense layers, then a last one that both share. Untrained, they change nothing."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.own = nn.ModuleList(self._branch(width) for _ in range(2))
        self.shared = self._branch(width)

    @staticmethod
    def _branch(width: int) -> nn.Module:
        last = nn.Linear(HIDDEN, width, bias=False)
        nn.init.zeros_(last.weight)
        return nn.Sequential(nn.Linear(width, HIDDEN), nn.Tanh(), last)

    def forward(self, inputs: torch.Tensor, is_product: torch.Tensor) -> torch.Tensor:
        merged = inputs.clone()
        for tower, rows in zip(self.own, (~is_product, is_product), strict=True):
            merged[rows] += tower(inputs[rows])
        return nn.functional.normalize(merged + self.shared(merged))


class Towers:
    def __init__(self, text: Any, images: ImageEncoder | None, seed: int, layers: State | None = None) -> None:
        if not isinstance(text, Trainable):
            raise ScblockError("--method dssm trains its encoder. Give ngram, or a transformer's name or folder.")
        load_torch().manual_seed(seed)
        self.text = text
        self.images, self.width = images, self.text.width + (images.width if images else 0)
        self.layers = Layers(self.width)
        if layers:
            load_tensors(self.layers, layers)

    def _merged(self, corpus: Corpus, nodes: Array, texts: torch.Tensor) -> torch.Tensor:
        if self.images:
            pictures = np.empty((len(nodes), self.images.width), np.float32)
            worded = np.empty((len(nodes), 1), np.float32)
            for side, places, items in corpus.split(nodes):
                pictures[places], worded[places] = self.images.encode(side, items), any(side.columns)
            texts = torch.cat([texts * torch.from_numpy(worded), torch.from_numpy(pictures)], dim=1)
        return self.layers(texts, torch.from_numpy(nodes >= corpus.offset))

    def encode(self, corpus: Corpus, nodes: Array) -> Array:
        vectors = self.text.encode(corpus, nodes)
        merged = np.empty((len(nodes), self.width), np.float32)
        with torch.no_grad():
            for first in range(0, len(nodes), ROWS_AT_ONCE):
                own = slice(first, first + ROWS_AT_ONCE)
                merged[own] = self._merged(corpus, nodes[own], torch.from_numpy(vectors[own])).numpy()
        return merged

    def start(self, corpus: Corpus, nodes: Array) -> None:
        self.text.start(corpus, nodes)
        self.head = Head(self.layers)

    def seconds_to_learn(self, corpus: Corpus, nodes: Array) -> float:
        return self.text.seconds_to_learn(corpus, nodes)

    def learn(self, corpus: Corpus, batch: Batch, rate: float, rng: np.random.Generator) -> float:
        values = []

        def through_layers(texts: torch.Tensor) -> torch.Tensor:
            vectors = self._merged(corpus, batch.nodes, texts)
            value, slopes = batch.loss(vectors.detach().numpy())
            values.append(value)
            return (vectors * torch.from_numpy(slopes)).sum()  # a stand-in with the loss's gradient

        self.text.learn(
            corpus,
            batch._replace(loss=self.head.loss(through_layers, IMAGE_RATE if self.images else TEXT_RATE)),
            rate,
            rng,
        )
        return values[0]

    def snapshot(self) -> dict[str, Array]:
        parts = {"text": self.text.snapshot(), "head": self.head.snapshot()}
        return {f"{part}:{name}": array for part, own in parts.items() for name, array in own.items()}

    def resume(self, snapshot: dict[str, Array]) -> None:
        for part, owner in (("text:", self.text), ("head:", self.head)):
            owner.resume({name.removeprefix(part): array for name, array in snapshot.items() if name.startswith(part)})

    def finish(self) -> None:
        self.text.finish()
        del self.head

    def state(self, folder: Path) -> State:
        if self.images:
            self.images.save(folder / "images")
        return {
            "kind": "towers",
            "text": self.text.state(folder),
            "images": self.images.version if self.images else 0,
            "layers": tensors_of(self.layers),
        }
