"""Each method is a short recipe that names its parts."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from scblock.encoders.base import NGRAM, Encoder, Trainable
from scblock.encoders.opening import new_summarizer, new_towers, new_word_vectors, open_encoder
from scblock.errors import ScblockError, one_of
from scblock.labels.known import Labels
from scblock.options import flag, listed
from scblock.search.server import check_engine
from scblock.settings import Cut, Training
from scblock.text.corpus import Corpus
from scblock.training.examples import Examples
from scblock.training.loop import train
from scblock.training.objectives import ContrastViews, CosinePairs, Objective, Schedule, SupervisedContrast
from scblock.training.retrieval import Triplets
from scblock.training.sentences import DropoutViews, SimilarPairs

PAPER_MODEL = "roberta-base"
TEXT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SCHEDULE_OPTIONS = ("epochs", "batch_size", "learning_rate")
TRAINING_OPTIONS = (*SCHEDULE_OPTIONS, "light_epochs", "generate")
"""Options that have an effect only if an encoder is trained."""
SUPERVISED_PARTS = ("encoder", "column-weights", "scorer")
"""Parts that exist only with labels."""


@dataclass(frozen=True)
class Recipe:
    search: str = "dense"
    """`pool`, `dense`, `words`, `trigrams` or `blocks`."""
    encoder: str | None = None
    """The default for --encoder."""
    network: Callable[[Corpus, Training], Encoder] | None = None
    """Makes an encoder that belongs to the method."""
    objective: Callable[[Corpus, Examples, Schedule, Training], Objective] | None = None
    supervised: bool = False
    schedule: Schedule = Schedule(20, 1_024, 5e-5)
    ngram_schedule: Schedule = Schedule(4, 256, 0.5)
    free_text: bool = False
    """No column markers."""
    dropout: float | None = None
    retrieval: bool = False
    """LEFT holds queries, and labels are grades of relevance."""
    options: tuple[str, ...] = ()
    """That only this method reads."""
    parts: tuple[str, ...] = ()
    """That --without may name, besides the n-gram encoder's column weights."""

    def encoder_choice(self, settings: Training) -> Any:
        return self.encoder if settings.encoder is None else settings.encoder

    def on_bags(self, settings: Training) -> bool:
        return self.search == "pool" or self.retrieval or self.encoder_choice(settings) == NGRAM

    def schedule_for(self, settings: Training) -> Schedule:
        on_ngrams = self.encoder_choice(settings) == NGRAM
        schedule = (self.ngram_schedule if on_ngrams else self.schedule).changed(settings)
        return replace(schedule, paper_sampling=not (on_ngrams or self.search == "pool" or settings.light_epochs))

    def new_encoder(self, corpus: Corpus, settings: Training) -> Encoder:
        if self.network:
            return self.network(corpus, settings)
        return open_encoder(self.encoder_choice(settings), settings, not self.free_text, self.dropout)

    def trained_encoder(self, corpus: Corpus, labels: Labels | None, settings: Training) -> Encoder:
        encoder = self.new_encoder(corpus, settings)
        if self.objective and isinstance(encoder, Trainable) and (labels or not self.supervised):
            train(encoder, self.objective(corpus, Examples.of(corpus, labels), self.schedule_for(settings), settings))
        return encoder


def _heads() -> Any:
    """These objectives need torch, which takes seconds to import."""
    from scblock.training import heads

    return heads


BM25 = Recipe("words", options=("engine",))
DEEPBLOCKER = Recipe(network=new_summarizer, options=("vectors",))
RECIPES = {
    "auto": Recipe(
        "pool",
        NGRAM,
        objective=SupervisedContrast,
        supervised=True,
        schedule=Schedule(2, 64, 5e-5),
        ngram_schedule=Schedule(3, 256, 0.5),
        parts=("encoder", "scorer", "shared-neighbours", "deepening"),
    ),
    "scblock": Recipe(encoder=PAPER_MODEL, objective=SupervisedContrast, supervised=True),
    "bm25": BM25,
    "bm25-trigram": replace(BM25, search="trigrams"),
    "simclr": Recipe(encoder=PAPER_MODEL, objective=ContrastViews, ngram_schedule=Schedule(1, 256, 0.1)),
    "barlow-twins": Recipe(
        encoder=PAPER_MODEL,
        objective=lambda *given: _heads().BarlowTwins(*given),
        schedule=Schedule(20, 64, 5e-5),
        ngram_schedule=Schedule(1, 64, 0.02),
    ),
    "sbert": Recipe(
        encoder=PAPER_MODEL,
        objective=CosinePairs,
        supervised=True,
        schedule=Schedule(10, 64, 2e-5),
        ngram_schedule=Schedule(2, 64, 0.05),
    ),
    "autoencoder": replace(
        DEEPBLOCKER, objective=lambda *given: _heads().Reconstruction(*given), schedule=Schedule(50, 256, 1e-3)
    ),
    "ctt": replace(DEEPBLOCKER, objective=lambda *given: _heads().CrossTuple(*given), schedule=Schedule(1, 256, 1e-3)),
    "jedai": Recipe("blocks"),
    "dssm": Recipe(
        encoder=NGRAM,
        network=new_towers,
        objective=Triplets,
        retrieval=True,
        schedule=Schedule(3, 64, 5e-5),
        ngram_schedule=Schedule(8, 256, 0.2),
        options=("category_column", "popularity_column", "image_column", "image_encoder"),
        parts=("mining", "made-up-queries"),
    ),
    "word-vectors": Recipe(network=new_word_vectors, free_text=True, options=("vectors",)),
    "simcse": Recipe(
        encoder=TEXT_MODEL,
        objective=DropoutViews,
        free_text=True,
        dropout=0.3,
        schedule=Schedule(1, 64, 1e-5),
        ngram_schedule=Schedule(1, 256, 0.1),
        options=("synonyms", "protected"),
    ),
    "simbert": Recipe(
        encoder=TEXT_MODEL,
        objective=SimilarPairs,
        supervised=True,
        free_text=True,
        schedule=Schedule(1, 64, 3e-5),
        options=("generate",),
    ),
}


def list_changed_options(settings: Training, names: Iterable[str]) -> list[str]:
    """Those of `names` whose value is not the default."""
    return [name for name in names if getattr(settings, name) != getattr(Training, name)]


def check_options(method: str, recipe: Recipe, settings: Training, what: str = "--method") -> None:
    """Refuse the options that a method would ignore, and a device that is not available."""
    choice, device_type = recipe.encoder_choice(settings), str(settings.device or "cpu").partition(":")[0]
    has_encoder = recipe.encoder is not None and settings.uses("encoder")
    is_encoder_object = not isinstance(choice, str | os.PathLike)
    on_transformer = has_encoder and not is_encoder_object and choice != NGRAM
    is_trainable = recipe.network is not None or (has_encoder and not is_encoder_object)
    has_dense_search = recipe.search == "dense" or (has_encoder and is_encoder_object)
    applies = {
        "encoder": has_encoder or (recipe.encoder is not None and choice == recipe.encoder),
        "max_k": recipe.search != "pool",
        "train_on_valid": recipe.search == "dense" and (recipe.supervised or recipe.retrieval),
        "generate": on_transformer and "generate" in recipe.options,
        "light_epochs": on_transformer and recipe.objective is SupervisedContrast and recipe.search != "pool",
        "int8": on_transformer and device_type == "cpu",
        "device": device_type == "cpu" or on_transformer or recipe.retrieval or has_dense_search,
        "protected": settings.synonyms is not None and "protected" in recipe.options,
        "image_encoder": settings.image_column is not None and recipe.retrieval,
        "popularity_column": settings.uses("made-up-queries") and recipe.retrieval,
        **dict.fromkeys(SCHEDULE_OPTIONS, recipe.objective is not None and is_trainable),
        **dict.fromkeys(("max_tokens", "pooling"), on_transformer),
        **dict.fromkeys(("seed", "checkpoint", "without"), True),
    }
    changed = list_changed_options(settings, vars(settings))
    ignored = [flag(name) for name in changed if not applies.get(name, name in recipe.options)]
    learns_weights = recipe.on_bags(settings) and (recipe.supervised or recipe.retrieval)
    parts = (*recipe.parts, "column-weights") if learns_weights else recipe.parts
    ignored = [f"--without {part}" for part in listed(settings.without) if part not in parts] + ignored
    if ignored:
        raise ScblockError(f"{ignored[0]} does not apply to {what} {method} as given. Leave it out.")
    check_engine(settings.engine)
    if device_type != "cpu":
        from scblock.encoders.devices import choose_device

        choose_device(settings.device)


def check_options_need_labels(recipe: Recipe, settings: Training, cut: Cut, is_persisted: bool) -> None:
    """For a run with no known matches: refuse the options that it would ignore."""
    names = ["train_on_valid"]
    if recipe.supervised or (recipe.retrieval and not settings.uses("made-up-queries")):
        names += TRAINING_OPTIONS
    if not (cut.budget or recipe.retrieval or is_persisted):  # a saved model may get a budget, or become an index
        names.append("max_k")
    ignored = list(map(flag, list_changed_options(settings, names)))
    ignored += [f"--without {part}" for part in listed(settings.without) if part in SUPERVISED_PARTS]
    if ignored:
        raise ScblockError(f"{ignored[0]} does not apply without known matches. Give --train, or leave it out.")


def recipe_for(method: str) -> Recipe:
    one_of("--method", method, list(RECIPES))
    return RECIPES[method]
