"""What the rest of scblock asks of an encoder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from scblock.arrays import Array, State, unit
from scblock.errors import ScblockError
from scblock.text.corpus import Corpus

NGRAM = "ngram"
Vectors = Any
"""A NumPy array from the n-gram encoder, and a torch tensor on the encoder's device from any other."""
Loss = tuple[float, Vectors]
"""The value, and its gradient with respect to the vectors, of their type and on their device."""


class Batch(NamedTuple):
    nodes: Array
    loss: Callable[[Vectors], Loss]
    edit: Callable[[list[str], np.random.Generator], list[str]] | None = None
    """Changes the texts, to make views of them."""
    second_loss: Callable[[Any], Any] | None = None
    """Of the encoder itself, as a torch tensor."""


class Encoder(Protocol):
    def encode(self, corpus: Corpus, nodes: Array) -> Array:
        """One unit vector of float32 for each node."""

    def state(self, folder: Path) -> State:
        """What restores it, with its `kind`. Files of its own go into `folder`."""


@runtime_checkable
class Trainable(Encoder, Protocol):
    width: int

    def start(self, corpus: Corpus, nodes: Array) -> None:
        """Get ready to learn from these nodes."""

    def seconds_to_learn(self, corpus: Corpus, nodes: Array) -> float:
        """A forecast for one pass over these nodes, or 0 where that is quick."""

    def learn(self, corpus: Corpus, batch: Batch, rate: float, rng: np.random.Generator) -> float:
        """Take one step down the batch's loss, and return the loss."""

    def snapshot(self) -> dict[str, Array]:
        """The weights and the optimizer's memory."""

    def resume(self, snapshot: dict[str, Array]) -> None: ...

    def finish(self) -> None:
        """Free what only training needs."""


class OwnEncoder:
    """The user's object with `encode(texts) -> vectors`, used as it is."""

    def __init__(self, model: Any) -> None:
        if not callable(getattr(model, "encode", None)):
            raise ScblockError(
                f"The encoder is a {type(model).__name__}. Give a name, or an object with encode(texts)."
            )
        self.model = model

    def encode(self, corpus: Corpus, nodes: Array) -> Array:
        vectors = np.asarray(self.model.encode(corpus.texts(nodes)), np.float32)
        if vectors.ndim != 2 or len(vectors) != len(nodes) or not np.isfinite(vectors).all():
            raise ScblockError(
                f"The encoder gave the shape {vectors.shape} for {len(nodes)} texts. Each needs one finite vector."
            )
        return unit(vectors)

    def state(self, folder: Path) -> State:
        raise ScblockError(
            "A model with your own encoder object cannot be saved. Save the encoder, and name its folder."
        )
