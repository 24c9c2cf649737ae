"""What all torch encoders share: chunked inference, and training with gradient caching."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.attention import sdpa_kernel
from torch.utils.checkpoint import checkpoint

from scblock.arrays import Array
from scblock.encoders.base import Batch
from scblock.encoders.devices import ATTENTION_BACKENDS, mixed_precision
from scblock.encoders.optimizer import Weights
from scblock.runtime import load_torch, stage, track
from scblock.text.corpus import Corpus

Chunk = tuple[Array, Any]
"""Indices into a batch, and the model input for them."""
NODES_AT_ONCE = 20_000


def tensors_of(module: torch.nn.Module) -> dict[str, Array]:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def load_tensors(module: torch.nn.Module, arrays: dict[str, Array]) -> None:
    module.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})


class NeuralEncoder:
    """A subclass has a `module` and a `width`, and says how to make `chunks` and how to `embed` one."""

    module: torch.nn.Module
    width: int
    device = torch.device("cpu")

    def chunks(self, corpus: Corpus, batch: Batch, rng: np.random.Generator | None) -> list[Chunk]:
        """`rng` is None outside training."""
        raise NotImplementedError

    def embed(self, inputs: Any) -> torch.Tensor:
        raise NotImplementedError

    def count_recomputed_chunks(self, chunks: Sequence[Chunk]) -> int:
        """How many of the first `chunks` must discard their activations, so that those of the rest fit in memory."""
        return 0

    def _embed_normalized(self, inputs: Any) -> torch.Tensor:
        with mixed_precision(self.device), sdpa_kernel(ATTENTION_BACKENDS):
            return torch.nn.functional.normalize(self.embed(inputs).float())

    def infer(self, chunks: list[Chunk]) -> Array:
        self.module.eval()
        vectors = np.empty((sum(len(indices) for indices, _ in chunks), self.width), np.float32)
        with torch.inference_mode():
            for indices, inputs in track(chunks, len(chunks)):
                vectors[indices] = self._embed_normalized(inputs).cpu().numpy()
        return vectors

    @stage("encoding")
    def encode(self, corpus: Corpus, nodes: Array) -> Array:
        load_torch()
        parts = np.array_split(nodes, -(-len(nodes) // NODES_AT_ONCE)) if len(nodes) else []
        vectors = [self.infer(self.chunks(corpus, Batch(part, lambda v: (0.0, v)), None)) for part in parts]
        return np.concatenate([np.empty((0, self.width), np.float32), *vectors])

    def start(self, corpus: Corpus, nodes: Array) -> None:
        self.weights = Weights(self.module)

    def seconds_to_learn(self, corpus: Corpus, nodes: Array) -> float:
        return 0.0

    def backward(self, corpus: Corpus, batch: Batch, rng: np.random.Generator) -> float:
        """Accumulate the gradients of the batch's loss, and return the loss.

        Gradient caching (Gao et al. 2021): a chunk whose activations do not fit in memory is encoded again in the
        backward pass. That pass visits the chunks in reverse, so it frees the retained ones first.
        """
        chunks = self.chunks(corpus, batch, rng)
        seeds = rng.integers(1 << 31, size=len(chunks) + 1)
        recomputed_count = self.count_recomputed_chunks(chunks)
        self.module.train()

        def embed_chunk(index: int) -> torch.Tensor:
            torch.manual_seed(seeds[index])  # both passes must use the same dropout masks
            return self._embed_normalized(chunks[index][1])

        outputs = [
            checkpoint(embed_chunk, index, use_reentrant=False, preserve_rng_state=False)
            if index < recomputed_count
            else embed_chunk(index)
            for index in range(len(chunks))
        ]
        vectors = torch.cat(outputs)[np.argsort(np.concatenate([indices for indices, _ in chunks]))]
        loss, gradient = batch.loss(vectors.detach())
        vectors.backward(gradient)
        if batch.second_loss:
            torch.manual_seed(seeds[-1])
            batch.second_loss(self).backward()
        return loss

    def learn(self, corpus: Corpus, batch: Batch, rate: float, rng: np.random.Generator) -> float:
        loss = self.backward(corpus, batch, rng)
        self.weights.step(rate)
        return loss

    def snapshot(self) -> dict[str, Array]:
        return self.weights.snapshot()

    def resume(self, snapshot: dict[str, Array]) -> None:
        self.weights.resume(snapshot)

    def finish(self) -> None:
        del self.weights
