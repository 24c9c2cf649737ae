"""What every fitted method holds, and what fitting returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scblock.arrays import Array, State
from scblock.cutting.candidates import Candidates
from scblock.encoders.base import Encoder
from scblock.encoders.opening import restore_encoder
from scblock.labels.known import Labels
from scblock.limits import check_pair_count
from scblock.methods.recipes import Recipe
from scblock.runtime import stage
from scblock.scored import NO_PAIRS, Scored
from scblock.scoring.calibration import Calibration
from scblock.scoring.column_weights import with_learned_weights
from scblock.settings import Cut, Training
from scblock.text.corpus import Corpus
from scblock.text.records import Layout, Records
from scblock.text.tfidf import Weighting
from scblock.training.examples import Examples


@dataclass(frozen=True)
class Model:
    recipe: Recipe
    settings: Training
    layout: Layout
    weighting: Weighting | None = None
    encoder: Encoder | None = None
    calibration: Calibration | None = None

    def fit(self, corpus: Corpus, train: Labels | None, valid: Labels | None, cut: Cut, lasting: bool) -> Fit:
        """A `lasting` model also gets what only later runs need. Any gram counts that it has already stay."""
        raise NotImplementedError

    def candidates(self, corpus: Corpus, cut: Cut) -> Candidates:
        """Retrieve enough for `cut`."""
        raise NotImplementedError

    def weighed(self, corpus: Corpus, labels: Labels | None = None) -> Corpus:
        """With TF-IDF bags, if the method reads them. `labels` teach the columns' weights."""
        if not self.recipe.on_bags(self.settings):
            return corpus
        return self.with_column_weights(corpus.weighed(self.weighting), labels)

    def with_column_weights(self, corpus: Corpus, labels: Labels | None) -> Corpus:
        if labels and self.settings.uses("column-weights"):
            return with_learned_weights(corpus, Examples.of(corpus, labels), self.settings.seed)
        return corpus

    def summary(self) -> dict[str, Any]:
        logs = self.weighting.log_weights if self.weighting else np.empty(0)
        weights = zip(self.layout.fields, np.exp(logs).tolist(), strict=False)
        return {
            "encoder": self.encoder and str(self.recipe.encoder_choice(self.settings) or "word vectors")[:200],
            "column_weights": {field.name: round(weight, 2) for field, weight in weights},
        }

    def state(self, folder: Path) -> State:
        return {
            "weighting": self.weighting and self.weighting.state(),
            "encoder": self.encoder and self.encoder.state(folder),
            "calibration": self.calibration and self.calibration.state(),
        }

    def parts_of(self, state: State, folder: Path) -> dict[str, Any]:
        """The fields that a saved `state` fills."""
        return {
            "weighting": state["weighting"] and Weighting.restore(state["weighting"]),
            "encoder": state["encoder"] and restore_encoder(state["encoder"], folder, self.settings),
            "calibration": state["calibration"] and Calibration.restore(state["calibration"]),
        }


class Fit(NamedTuple):
    model: Model
    candidates: Candidates
    """Of the tables that it was fitted on."""
    judged: Scored = NO_PAIRS
    """The matches, as rows, that the calibration has scores for."""


@stage("encoding")
def vectors_of(corpus: Corpus, encoder: Encoder | None) -> Array | None:
    return encoder.encode(corpus, np.arange(corpus.size)) if encoder else None


def check_depth(depth: int, asking: Records, held: Records) -> None:
    check_pair_count(min(depth, len(held.table)) * len(asking.table), f"k = {depth:,}", 130)
