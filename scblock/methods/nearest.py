"""Methods that give each record its k nearest, as the paper's do."""

from dataclasses import replace

import numpy as np

from scblock.arrays import Array
from scblock.cutting.candidates import Candidates
from scblock.cutting.decision import DEFAULT_K
from scblock.encoders.base import Encoder, Trainable
from scblock.labels.known import Labels, pooled
from scblock.methods import second_opinion
from scblock.methods.model import Fit, Model, check_depth, vectors_of
from scblock.runtime import note, stage
from scblock.scored import NO_PAIRS, Scored, merge
from scblock.scoring.calibration import Calibration
from scblock.search.bm25 import bm25_neighbours, reference_neighbours, sharing_a_value
from scblock.search.dense import dense_neighbours
from scblock.search.server import server_neighbours
from scblock.search.similarity import similarity
from scblock.search.sparse import SparseIndex
from scblock.search.token_blocks import block_neighbours
from scblock.settings import Cut
from scblock.text.copies import nearest_rows
from scblock.text.corpus import Corpus
from scblock.text.records import Records
from scblock.training.retrieval import train_towers

HELD_OUT_FOLDS = 4
"""One of this many is held out where the user gives no validation matches."""


def held_out_matches(labels: Labels, valid: Labels | None, entities: Array, seed: int) -> Array:
    """Flags whole entities: those that `valid` touches, or else a random quarter."""
    if valid is not None:
        touched = np.isin(entities, entities[labels.matches.among(valid.matches)])
        if 2 * (~touched).sum() >= len(labels) - len(valid):
            return touched
        note("Most training matches share an entity with a validation match, so the labels were split anew, by entity.")
    return np.random.default_rng(seed).permutation(entities.max() + 1)[entities] % HELD_OUT_FOLDS == 0


class NearestModel(Model):
    def _entities(self, labels: Labels) -> Array:
        return labels.matches.left.astype(np.int64) if self.recipe.retrieval else labels.entities

    def _split(self, labels: Labels, has_train: bool, valid: Labels | None, cut: Cut) -> tuple[Labels | None, Array]:
        """The labels to train on, and flags for the matches that judge."""
        if not (has_train and (self.recipe.supervised or self.recipe.retrieval)):
            return None, labels.matches.among((valid or labels).matches)
        if self.settings.train_on_valid and valid:
            note("The validation matches trained the model too, so the recall on them is too hopeful.")
            return labels, labels.matches.among(valid.matches)
        if not valid and (cut.k or cut.budget):
            return labels, np.zeros(len(labels), bool)
        judging = held_out_matches(labels, valid, self._entities(labels), self.settings.seed)
        return labels.without(judging), judging

    def _towers(self, corpus: Corpus, training: Labels | None, watched: Scored) -> Encoder:
        encoder = self.recipe.new_encoder(corpus, self.settings)
        graded = training.pairs if training else NO_PAIRS
        assert isinstance(encoder, Trainable)
        train_towers(encoder, corpus, graded, watched, self.recipe.schedule_for(self.settings), self.settings)
        return encoder

    def fit(self, corpus: Corpus, train: Labels | None, valid: Labels | None, cut: Cut, lasting: bool) -> Fit:
        training, judged, entities, encoder = None, NO_PAIRS, np.empty(0, np.int64), None
        if labels := pooled(train, valid):
            training, judging = self._split(labels, train is not None, valid, cut)
            judged = labels.matches.take(judging)
            entities = self._entities(labels)[judging]
        elif self.recipe.supervised:
            note("With no labels, the encoder was not trained.")
        corpus = self.weighed(corpus, training)
        if self.recipe.retrieval:
            # Matches that picked the best epoch would flatter it, so every other query does that and no more.
            watching = np.unique(entities, return_inverse=True)[1] % 2 == 1
            encoder = self._towers(corpus, training, judged.take(watching))
            judged, entities = judged.take(~watching), entities[~watching]
        elif self.recipe.search == "dense":
            encoder = self.recipe.trained_encoder(corpus, training, self.settings)
        model = replace(self, weighting=corpus.weighted_by, encoder=encoder)
        candidates = model._retrieve(corpus, cut, calibrated=judged.size > 0)
        if not judged.size:
            return Fit(model, candidates)
        assert labels is not None
        drawn = np.maximum(labels.drawn.scores_of(judged), 0)
        weights = drawn if drawn.any() else None
        calibration = Calibration(
            candidates.by_rank().scores_of(judged), entities, judged.size, by_rank=True, weights=weights
        )
        calibration = self.checked(calibration, corpus, candidates, labels)
        return Fit(replace(model, calibration=calibration), replace(candidates, calibration=calibration), judged)

    def candidates(self, corpus: Corpus, cut: Cut) -> Candidates:
        candidates = self._retrieve(self.weighed(corpus), cut, calibrated=self.calibration is not None)
        return replace(candidates, calibration=self.calibration and self.checked(self.calibration, corpus, candidates))

    def checked(
        self, calibration: Calibration, corpus: Corpus, candidates: Candidates, labels: Labels | None = None
    ) -> Calibration:
        """A product that is relevant to a query need not be like it, so likeness says nothing there."""
        if self.recipe.retrieval or calibration.withheld or not all(map(len, corpus.sides)):
            return calibration
        return second_opinion.checked(calibration, corpus, candidates, labels)

    def _retrieve(self, corpus: Corpus, cut: Cut, calibrated: bool) -> Candidates:
        depth = cut.k or DEFAULT_K
        if calibrated or cut.budget or self.recipe.retrieval:  # dssm's two searches are ranked anew together
            depth = max(cut.k or 0, self.settings.max_k)
        left_asks = corpus.left_is_smaller or self.recipe.retrieval
        asking, held = corpus.askers(left_asks)
        check_depth(depth, asking, held)
        items = self._search(corpus, asking, held, min(depth, len(held))) if len(asking) and len(held) else NO_PAIRS
        asked = nearest_rows(asking.copies, held.copies, items, depth)
        return Candidates.of_neighbours(asked, list(map(len, corpus.tables)), left_asks, depth)

    @stage("search")
    def _search(self, corpus: Corpus, asking: Records, held: Records, depth: int) -> Scored:
        engine, by_trigram = self.settings.engine, self.recipe.search == "trigrams"
        if (vectors := vectors_of(corpus, self.encoder)) is not None:
            ours = corpus.of_side(asking, vectors)
            theirs = corpus.of_side(held, vectors)
            spans = held.spans(asking.groups)
            near = dense_neighbours(ours, theirs, spans, depth, corpus.dedupe)
            if not self.recipe.retrieval:
                return near
            # Exact words and codes find products that the towers' few dimensions blur.
            worded = SparseIndex(held.bags).nearest(asking.bags, spans, depth)
            return similarity(asking.bags, held.bags, (ours, theirs), merge([near, worded]))
        if self.recipe.search == "blocks":
            return block_neighbours(asking, held, depth)
        if engine in (None, "local", "rank-bm25"):
            near = (reference_neighbours if engine == "rank-bm25" else bm25_neighbours)(asking, held, depth, by_trigram)
        else:
            near = server_neighbours(str(engine), asking, held, depth, by_trigram)
        return sharing_a_value(asking, held, near, by_trigram)
