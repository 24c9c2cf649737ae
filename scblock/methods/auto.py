"""The default method: pool neighbours, score each pair, cut once."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from scblock.arrays import Array, State
from scblock.cutting.candidates import Candidates
from scblock.cutting.known import KnownMatches, allowed_matches, implied_matches
from scblock.encoders.base import NGRAM, Encoder
from scblock.labels.known import Labels, pooled
from scblock.methods.model import Fit, Model, check_depth
from scblock.methods.pools import ScoredPool, first_round, with_no_labels
from scblock.methods.refining import Refining
from scblock.runtime import note
from scblock.scored import NO_PAIRS, Scored, merge
from scblock.scoring.crossfit import CrossFit
from scblock.scoring.drift import for_these
from scblock.scoring.folds import Folds
from scblock.scoring.judging import at_hand, calibration_of, sure_scores
from scblock.scoring.one_sided import one_sided_scorer
from scblock.scoring.representation import representation_of
from scblock.scoring.weights import FixedWeights, OneRound, Scorer, fixed_weights
from scblock.search.pool import DEEPEST, PoolSearch, Reach, usual_depth
from scblock.settings import Cut
from scblock.text.corpus import Corpus

FEWEST_TO_LEARN = 30
"""Known matches. Fewer only place the cut."""


@dataclass(frozen=True)
class AutoModel(Model):
    scorer: Scorer | None = None
    reach: Reach = Reach()
    known: KnownMatches = KnownMatches()
    one_sided: OneRound | None = None
    """For a stored index."""
    fixed: FixedWeights = field(default_factory=fixed_weights)
    """Its scorer and its cut were fitted on top of these, so they are saved with it."""
    keeps_unlabelled: bool = False
    """The labels were too few to vouch for the default target, so no pair that is worth a look without them is lost."""
    crowding: float | None = None
    """Of the whole tables, while it works on a part of them."""

    def least_reach(self, corpus: Corpus, cut: Cut) -> Reach:
        asking, held = corpus.askers(corpus.left_is_smaller)
        wanted = cut.k or min(DEEPEST, (cut.budget or 0) // max(len(asking), 1))
        check_depth(wanted, asking, held)
        return Reach(wanted)

    def start(self, corpus: Corpus, least: Reach, encoder: Encoder | None) -> ScoredPool:
        return with_no_labels(corpus, least, encoder, self.fixed, self.settings, self.crowding)

    def with_pool(self, corpus: Corpus, scored: ScoredPool | Scored, depth: int, known: Scored) -> Candidates:
        pool, reasons = (scored.pool, scored.reasons) if isinstance(scored, ScoredPool) else (scored, None)
        depth = max(depth, self.reach.depth, usual_depth(min(len(corpus.left), len(corpus.right))))
        implied = implied_matches(corpus, known)
        pool = merge([pool, implied]) if implied.size else pool
        calibration = self.calibration and at_hand(self.calibration, corpus, pool, known, implied)
        candidates = Candidates.of_pool(pool, corpus.left.copies, corpus.right.copies, depth, calibration)
        return replace(candidates, known=known, reasons=reasons)

    def _refined_pool(
        self, corpus: Corpus, scorer: Scorer, start: ScoredPool, least: Reach, known: Scored
    ) -> ScoredPool:
        pool, _ = PoolSearch(corpus).pool(self.reach._replace(depth=max(self.reach.depth, least.depth)))
        prior = None
        if "unlabelled" in scorer.first:  # a model of format 1 does without
            pool, prior = start.widened(corpus, pool), start.prior
        first = first_round(corpus, pool, self.encoder, prior)
        refined = start.rescored(corpus, first, scorer, known)
        return refined.keeping(start) if self.keeps_unlabelled else refined

    def scored(self, corpus: Corpus, least: Reach, known: Scored) -> tuple[ScoredPool, ScoredPool, tuple[Array, int]]:
        """By this model and with no labels, and what shows whether the records have drifted."""
        start = self.start(corpus, least, None if self.scorer else self.encoder)
        scored = self._refined_pool(corpus, self.scorer, start, least, known) if self.scorer else start
        sure = sure_scores(scored.pool, start.pool, corpus.items_of(known)) if self.calibration else (np.empty(0), 0)
        return scored, start, sure

    def candidates(self, corpus: Corpus, cut: Cut) -> Candidates:
        corpus = self.weighed(corpus)
        least = self.least_reach(corpus, cut)
        known = self.known.rows_in(corpus)
        scored, start, sure = self.scored(corpus, least, known)
        calibration = self.calibration
        # A model of format 1 has no typical scores. With most of its known matches here, the tables are its own.
        if calibration and (calibration.typical is not None or 2 * known.size <= len(calibration.scores)):
            calibration = for_these(calibration, *sure)
        scored = start if calibration and calibration.withheld else scored
        return replace(self, calibration=calibration).with_pool(corpus, scored, least.depth, known)

    def fit(self, corpus: Corpus, train: Labels | None, valid: Labels | None, cut: Cut, lasting: bool) -> Fit:
        labels = pooled(train, valid)
        settings = self.settings
        corpus = self.weighed(corpus)
        learns = len(labels or ()) >= FEWEST_TO_LEARN and len(corpus.left) * len(corpus.right) > 1
        is_used_as_it_is = not learns and self.recipe.encoder_choice(settings) != NGRAM
        encoder = self.recipe.new_encoder(corpus, settings) if is_used_as_it_is else None
        model = replace(self, weighting=corpus.weighting, encoder=encoder)
        least = self.least_reach(corpus, cut)
        start = self.start(corpus, least, encoder)
        if labels is None:
            return Fit(model, model.with_pool(corpus, start, least.depth, NO_PAIRS))

        known = allowed_matches(corpus, labels.matches)
        sample = representation_of(labels, start.scorer, start.pool)
        learns = learns and not sample.withheld
        if learns:
            corpus = self.with_column_weights(corpus, labels)
            model = replace(model, weighting=corpus.weighting)
        folds = Folds.of(corpus, labels, sample, settings.seed)
        fitting = CrossFit.of(folds, start.pool, settings.seed, learns and settings.uses("scorer"))
        refining = Refining(self.recipe, settings, labels, start, fitting)
        refined = refining.refined(least, known) if learns else refining.unchanged()
        if learns and settings.encoder is not None and refined.encoder is None and settings.uses("encoder"):
            note("The encoder saved no pairs on held-out matches, so it was left out.")
        model = replace(
            model,
            scorer=refined.scorer,
            encoder=refined.encoder or encoder,
            reach=refined.reach,
            keeps_unlabelled=refined.keeps_unlabelled,
            calibration=calibration_of(folds, refined.held_out, refined.scored.pool, start.pool),
        )
        if lasting:
            one_sided = one_sided_scorer(fitting, model.reach)
            model = replace(model, known=KnownMatches.of(corpus, labels.matches), one_sided=one_sided)
        candidates = model.with_pool(corpus, refined.scored, least.depth, known)
        return Fit(model, candidates, labels.matches.take(sample.weights > 0))

    def state(self, folder: Path) -> State:
        return super().state(folder) | {
            "scorer": self.scorer and self.scorer._asdict(),
            "reach": self.reach._asdict(),
            "fixed": self.fixed.state(),
            "keeps_unlabelled": self.keeps_unlabelled,
            "known": self.known._asdict(),
            "one_sided": self.one_sided and self.one_sided.state(),
        }

    def parts_of(self, state: State, folder: Path) -> dict[str, Any]:
        return super().parts_of(state, folder) | {
            "scorer": state["scorer"] and Scorer(**state["scorer"]),
            "reach": Reach(**state["reach"]),
            "fixed": FixedWeights.restore(state["fixed"]) if "fixed" in state else fixed_weights(),
            "keeps_unlabelled": state.get("keeps_unlabelled", False),
            "known": KnownMatches(**state["known"]),
            "one_sided": state["one_sided"] and OneRound.restore(state["one_sided"]),
        }
