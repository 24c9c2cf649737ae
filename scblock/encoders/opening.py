"""Each kind of encoder, new or as it was saved. Those on torch are imported only when they are used."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from scblock.arrays import State
from scblock.encoders.base import NGRAM, Encoder, OwnEncoder
from scblock.encoders.ngram import NgramEncoder
from scblock.encoders.routes import get_prompts, is_transformer
from scblock.errors import ScblockError
from scblock.runtime import note
from scblock.settings import Training
from scblock.text.corpus import Corpus


def open_encoder(choice: Any, settings: Training, markers: bool = True, dropout: float | None = None) -> Encoder:
    """`choice` is what --encoder takes, or the user's own object."""
    if not isinstance(choice, str | os.PathLike):
        return OwnEncoder(choice)
    if choice == NGRAM:
        return NgramEncoder()
    from scblock.encoders.transformer import TransformerEncoder, load_model

    model = load_model(name := os.fspath(choice), settings)
    if is_transformer(model):
        return TransformerEncoder(model, settings, markers, dropout, get_prompts(model, name))
    return _open_static(model, name, settings)


def _open_static(model: Any, name: str, settings: Training) -> Encoder:
    from scblock.encoders.transformer import StaticEncoder

    if settings.pooling or settings.int8 or settings.epochs:
        raise ScblockError(
            f"{name!r} has fixed vectors, so --pooling, --int8 and --epochs do not apply. Leave them out."
        )
    note(f"{name!r} has fixed vectors. It is used as it is, and not trained.")
    return StaticEncoder(model)


def new_word_vectors(corpus: Corpus, settings: Training) -> Encoder:
    from scblock.encoders.word_vectors import WordVectors

    return WordVectors.of(corpus, settings, "bm25")


def new_summarizer(corpus: Corpus, settings: Training) -> Encoder:
    from scblock.encoders.summarizer import Summarizer, WordVectors

    return Summarizer(WordVectors.of(corpus, settings, "sif"), settings.seed)


def new_towers(corpus: Corpus, settings: Training) -> Encoder:
    from scblock.encoders.images import ImageEncoder, image_paths
    from scblock.encoders.towers import Towers

    for side in corpus.sides:
        image_paths(side, np.arange(len(side)))  # a missing file must fail before the work
    images = ImageEncoder(settings.image_encoder, settings.device) if settings.image_column else None
    return Towers(
        open_encoder(NGRAM if settings.encoder is None else settings.encoder, settings), images, settings.seed
    )


def _restore_pretrained(state: State, directory: Path, settings: Training) -> Encoder:
    from scblock.encoders.transformer import TransformerEncoder, load_model

    model = load_model(str(directory), settings)
    if "tasks" not in state:
        if not hasattr(model[0], "auto_model"):
            return _open_static(model, str(directory), settings)
        # A state with no tasks belongs to vectors of full width, pooled with the prompt, from the default route.
        state = state | {"prompts": state.get("prompts", ["", ""]), "tasks": [None, None]}
        model.truncate_dim = None
        for module in model.modules():
            if hasattr(module, "include_prompt"):
                module.include_prompt = True
    return TransformerEncoder(model, settings, state["markers"], prompts=state["prompts"], tasks=state["tasks"])


def restore_encoder(state: State, folder: Path, settings: Training) -> Encoder:
    if state["kind"] == NGRAM:
        return NgramEncoder(state)
    if state["kind"] == "transformer":
        return _restore_pretrained(state, folder / "encoder", settings)
    if state["kind"] == "towers":
        from scblock.encoders.towers import ImageEncoder, Towers

        version = int(state["images"])  # version 1 is stored as true, and no image encoder as false or 0
        images = ImageEncoder(str(folder / "images"), settings.device, version) if version else None
        return Towers(restore_encoder(state["text"], folder, settings), images, settings.seed, state["layers"])
    from scblock.encoders.word_vectors import WordVectors

    if state["kind"] == "word-vectors":
        return WordVectors(state)
    from scblock.encoders.summarizer import Summarizer

    return Summarizer(WordVectors(state["words"]), settings.seed, state["layers"])
