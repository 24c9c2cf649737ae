"""Round one weighs what a pair shares, and its rank by similarity. A score is the log odds of a match."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scblock.arrays import Array
from scblock.runtime import WORTH_A_THREAD, stage
from scblock.scored import Scored
from scblock.scoring.exact import outranked
from scblock.scoring.features import pair_features
from scblock.scoring.linear import Block, Features, Weights, scores_by
from scblock.scoring.rivals import Rivals
from scblock.search.similarity import similarity
from scblock.tables.fields import Field
from scblock.text.corpus import Corpus
from scblock.text.records import Compared
from scblock.text.tfidf import Weighting

FEW_RECORDS, LITTLE_SHARED = 100, 0.3
PRIOR_SCALE = 4.0
"""Log odds are divided by this, to bring them to the size of other features."""
Prior = Callable[[Scored], Array]
"""The log odds with no labels."""


@dataclass(frozen=True)
class FirstRound:
    left: Compared
    right: Compared
    fields: Sequence[Field]
    weighting: Weighting
    rivals: Rivals
    pool: Scored
    """Scored by `similarity`."""
    outranked: Scored
    vectors: tuple[Array, Array] | None = None
    prior: Prior | None = None

    @staticmethod
    @stage("scoring")
    def of(corpus: Corpus, pool: Scored, vectors: Array | None = None, rivals: Rivals | None = None) -> FirstRound:
        """`pool` has TF-IDF cosines. The `rivals` are by default those within it."""
        left, right = corpus.left.compared, corpus.right.compared
        by_side = None if vectors is None else (vectors, vectors[corpus.offset :])
        pool = pool if by_side is None else similarity(left.bags, right.bags, by_side, pool)
        rivals = rivals or Rivals.of(corpus, pool, 0)
        losing = outranked(left.figures, right.figures, pool)
        return FirstRound(left, right, corpus.fields, corpus.weighting, rivals, pool, losing, by_side)

    def features(self, pairs: Scored) -> Features:
        of_pair, of_columns = pair_features(self.left, self.right, self.fields, self.weighting, pairs)
        cosine = of_pair.column("cosine")
        encoder_lead = 2 * (pairs.score - cosine) * (self.vectors is not None)
        # In a few records, a best partner is soon found and no word is common. Then only much shared text counts.
        fewness = np.full(pairs.size, FEW_RECORDS / (FEW_RECORDS + self.weighting.records))
        head = Block.of(
            constant=np.ones(pairs.size),
            encoder_lead=encoder_lead,
            outranked=pairs.among(self.outranked),
            little_shared=np.maximum(1 - cosine / LITTLE_SHARED, 0),
            few_records=fewness,
            unshared_in_few_records=fewness * (1 - cosine),
        )
        features = [head, self.rivals.features(pairs), of_pair, of_columns]
        return [*features, Block.of(unlabelled=self.prior(pairs) / PRIOR_SCALE)] if self.prior else features

    def features_at(self, places: Array | slice) -> Features:
        return self.features(self.pool.take(places))

    @stage("scoring")
    def scored_by_each(self, weights: Sequence[Weights]) -> list[Scored]:
        """The features, which are most of the work, are computed once."""
        return [self.pool.with_score(own) for own in scores_by(self.features_at, self.pool.size, weights)]

    def scored(self, weights: Weights) -> Scored:
        return self.scored_by_each([weights])[0]

    def with_similarity(self, pairs: Scored) -> Scored:
        return similarity(self.left.bags, self.right.bags, self.vectors, pairs)

    def scored_others(self, pairs: Scored, weights: Weights) -> Scored:
        """For pairs outside the pool."""
        pairs = self.with_similarity(pairs)
        return pairs.with_score(scores_by(lambda places: self.features(pairs.take(places)), pairs.size, [weights])[0])

    @cached_property
    def rough_scores(self) -> Array:
        """Log odds that are good enough to tell hard pairs from easy ones."""
        if self.prior:
            return np.concatenate(self.pool.in_pieces(self.prior, WORTH_A_THREAD))
        ours = self.rivals.left[self.pool.left, 0]
        theirs = ours if self.rivals.right is None else self.rivals.right[self.pool.right, 0]
        return 22 * self.pool.score - 6 * (ours + theirs) - 6
