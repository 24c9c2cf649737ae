"""The default method's pool: scored with no labels, and scored again with what labels taught."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scblock.encoders.base import Encoder
from scblock.methods.model import vectors_of
from scblock.scored import Partners, Scored, merge
from scblock.scoring.beliefs import HOPELESS
from scblock.scoring.calibration import WORTH_A_LOOK
from scblock.scoring.crowding import crowding_of
from scblock.scoring.first_round import FirstRound, Prior
from scblock.scoring.reasons import Reasons
from scblock.scoring.rivals import PARTNERS, Rivals
from scblock.scoring.second_round import SecondRound
from scblock.scoring.sources import by_sources
from scblock.scoring.unlabelled import Unlabelled
from scblock.scoring.weights import FixedWeights, Scorer
from scblock.search.pool import PoolSearch, Reach, dense_pool
from scblock.search.similarity import similarity
from scblock.settings import Training
from scblock.text.corpus import Corpus

DENSE_DEPTH = 10


@dataclass(frozen=True)
class ScoredPool:
    """A pool with its log odds, and what gave them."""

    pool: Scored
    reasons: Reasons

    @property
    def scorer(self) -> Unlabelled:
        return self.reasons.unlabelled

    @cached_property
    def prior(self) -> Prior:
        """It sorts the pool, which a run with no labels does not need."""
        return self.scorer.prior(self.pool)

    @cached_property
    def worth_a_look(self) -> Scored:
        """The pairs that are kept with no labels, with the least score that keeps them."""
        kept = self.pool.take(self.pool.score >= WORTH_A_LOOK)
        return Scored.of(kept.left, kept.right, WORTH_A_LOOK)

    def keeping(self, other: ScoredPool) -> ScoredPool:
        return replace(self, pool=merge([self.pool, other.worth_a_look]))

    def widened(self, corpus: Corpus, found: Scored) -> Scored:
        """The pairs that stand a chance here, and those `found` with the columns' weights."""
        hopeful = self.pool.take(self.pool.score > HOPELESS)
        others = hopeful.take(~hopeful.among(found))
        return merge([found, similarity(corpus.left.bags, corpus.right.bags, None, others)])

    def rescored(self, corpus: Corpus, first: FirstRound, scorer: Scorer, known: Scored) -> ScoredPool:
        ties = corpus.searchable_items_of(known)
        second = SecondRound.of(corpus, first, scorer.first, first.scored(scorer.first), ties, self.scorer.by_graph)
        return ScoredPool(second.scored(scorer.second), replace(self.reasons, labelled=(first, second, scorer)))


def first_round(corpus: Corpus, pool: Scored, encoder: Encoder | None, prior: Prior | None) -> FirstRound:
    """An `encoder` adds its neighbours and its cosine."""
    vectors = vectors_of(corpus, encoder)
    if vectors is not None:
        pool = merge([pool, dense_pool(corpus, vectors, DENSE_DEPTH)])
    return replace(FirstRound.of(corpus, pool, vectors), prior=prior)


def _searched(search: PoolSearch, least: Reach, encoder: Encoder | None) -> FirstRound:
    corpus = search.corpus
    pool, reach = search.pool(least)
    first = first_round(corpus, pool, encoder, None)
    if corpus.dedupe or reach.both_ask:
        return first
    return replace(first, rivals=first.rivals.with_usual(corpus.left_is_smaller, search.usual_back_scores()))


def _already_searched(corpus: Corpus, neighbours: Partners) -> FirstRound:
    """A record's rivals count even where they lie in another shard."""
    pool = corpus.items_at(Scored.from_neighbours(np.arange(corpus.size), *neighbours))
    best = corpus.by_side(np.ascontiguousarray(neighbours.scores[:, :PARTNERS]))
    return FirstRound.of(corpus, pool, rivals=Rivals(best[0], best[-1], corpus.dedupe))


def with_no_labels(
    corpus: Corpus,
    least: Reach,
    encoder: Encoder | None,
    fixed: FixedWeights,
    settings: Training,
    crowding: float | None,
) -> ScoredPool:
    """With even column weights. The `encoder` must have seen no labels. The pool shows the `crowding`, unless given."""
    corpus = corpus.with_even_weights()
    search = PoolSearch(corpus)
    neighbours = corpus.neighbours
    first = _already_searched(corpus, neighbours) if neighbours else _searched(search, least, encoder)
    crowding = crowding_of(corpus, first.pool, first.rivals) if crowding is None else crowding
    unlabelled = Unlabelled(
        search, first, fixed, crowding, settings.uses("deepening"), settings.uses("shared-neighbours")
    )
    pool, context = unlabelled.scored()
    search.release()
    return ScoredPool(by_sources(corpus, pool), Reasons(unlabelled, context))
