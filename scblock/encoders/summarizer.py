"""DeepBlocker's encoder: two dense layers on a record's averaged word vectors."""

from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from scblock.arrays import Array, State
from scblock.encoders.base import Batch
from scblock.encoders.neural import Chunk, NeuralEncoder, load_tensors, tensors_of
from scblock.encoders.word_vectors import WordVectors
from scblock.text.corpus import Corpus

HIDDEN = 300


class Summarizer(NeuralEncoder):
    width = 150

    def __init__(self, words: WordVectors, seed: int, layers: State | None = None) -> None:
        torch.manual_seed(seed)
        self.words, self.input_width = words, words.width
        self.module = nn.Sequential(
            nn.Linear(words.width, HIDDEN, bias=False), nn.ReLU(), nn.Linear(HIDDEN, self.width, bias=False)
        )
        self.averages_of: WeakKeyDictionary[Corpus, Array] = WeakKeyDictionary()
        if layers:
            load_tensors(self.module, layers)

    def averages(self, corpus: Corpus, nodes: Array) -> Array:
        if corpus not in self.averages_of:
            self.averages_of[corpus] = self.words.encode(corpus, np.arange(corpus.size))
        return self.averages_of[corpus][nodes]

    def chunks(self, corpus: Corpus, batch: Batch, rng: np.random.Generator | None) -> list[Chunk]:
        averages = self.averages(corpus, batch.nodes)
        if batch.edit and rng:
            texts = corpus.texts(batch.nodes, markers=False)
            changed = {at: view for at, view in enumerate(batch.edit(texts, rng)) if view != texts[at]}
            averages[list(changed)] = self.words.encode_texts(list(changed.values()))
        return [(np.arange(len(averages)), torch.from_numpy(averages))]

    def embed(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.module(inputs)

    def state(self, folder: Path) -> State:
        return {"kind": "summarizer", "words": self.words.state(folder), "layers": tensors_of(self.module)}
