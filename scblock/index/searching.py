"""Candidates for new records among an index's segments."""

from dataclasses import dataclass

import numpy as np

from scblock.arrays import Array, starts_of
from scblock.index.keys import asked_keys, group_hashes, in_group
from scblock.index.segment import Segment
from scblock.methods.auto import AutoModel
from scblock.methods.model import Model
from scblock.scored import NO_PAIRS, Scored, best_of_all, merge
from scblock.scoring.calibration import Calibration
from scblock.scoring.drift import SURE
from scblock.scoring.exact import outranked
from scblock.scoring.first_round import FirstRound
from scblock.scoring.linear import scores_by
from scblock.scoring.rivals import Rivals
from scblock.search.pool import SMALL_DEPTH
from scblock.search.similarity import similarity
from scblock.settings import Rules
from scblock.text.corpus import Corpus
from scblock.text.keys import Notations
from scblock.text.records import Compared


def usual_depth(model: Model) -> int:
    return max(model.reach.depth, SMALL_DEPTH) if isinstance(model, AutoModel) else model.settings.max_k


def calibration_of(model: Model) -> Calibration | None:
    if isinstance(model, AutoModel):
        return model.one_sided.calibration if model.one_sided else None
    return model.calibration


@dataclass(frozen=True)
class Search:
    """Right rows are numbered through all segments."""

    segments: list[Segment]
    model: Model
    rules: Rules
    notations: Notations
    corpus: Corpus
    """The new records on the left, and nothing on the right."""
    has_drifted: bool
    """Then nothing that labels taught is used to score: neither the scorer nor its weighting."""

    def _by_scorer(self, model: AutoModel, parts: list[Scored]) -> tuple[list[Scored], Array]:
        corpus, pool = self.corpus, Scored.stack(parts)
        found = Compared.stack([own.compared.take(part.right) for own, part in zip(self.segments, parts, strict=True)])
        pool = pool._replace(right=np.arange(pool.size, dtype=np.int32))
        weights = [model.fixed.one_sided]
        if self.has_drifted:
            found = found._replace(bags=corpus.weighting.weighed(found.bags))
            pool = similarity(corpus.left.bags, found.bags, None, pool)
        elif model.one_sided:
            weights.append(model.one_sided.weights)
        rivals = Rivals.of_left(pool, len(corpus.left), 0)
        losing = outranked(corpus.left.compared.figures, found.figures, pool)
        first = FirstRound(corpus.left.compared, found, corpus.fields, corpus.weighting, rivals, pool, losing)
        scores = scores_by(first.features_at, pool.size, weights)
        by_segment = np.split(scores[-1], np.cumsum([part.size for part in parts[:-1]], dtype=int))
        return [part.with_score(own) for part, own in zip(parts, by_segment, strict=True)], scores[-1][scores[0] > SURE]

    def _items(self, depth: int) -> list[Scored]:
        """For each segment."""
        model, new = self.model, self.corpus.left
        groups = group_hashes(new, self.rules, 0, self.notations)
        searched = [(segment, segment.spans(groups, len(new))) for segment in self.segments]

        def sparse() -> list[Scored]:
            return best_of_all([own.sparse_neighbours(new.bags, spans, depth) for own, spans in searched], depth)

        if isinstance(model, AutoModel):
            return sparse()
        assert model.encoder is not None
        vectors = model.encoder.encode(self.corpus, np.arange(len(new)))
        dense = best_of_all([own.dense_neighbours(vectors, spans, depth) for own, spans in searched], depth)
        if not model.recipe.retrieval:
            return dense
        return [
            similarity(new.bags, own.compared.bags, (vectors, own.arrays["vectors"]), merge(both))
            for own, *both in zip(self.segments, sparse(), dense, strict=True)
        ]

    def _through_all(self, parts: list[Scored]) -> Scored:
        firsts = starts_of(np.array([segment.records.num_rows for segment in self.segments])).tolist()
        return Scored.stack(
            [part._replace(right=part.right + first) for part, first in zip(parts, firsts, strict=False)]
        )

    def _with_keys(self, name: str, asking: Array, keys: Array) -> Scored:
        return self._through_all([segment.rows_with_keys(name, asking, keys) for segment in self.segments])

    def neighbours(self, k: int) -> tuple[Scored, Array]:
        """Pairs of rows, and the scores of the pairs that are sure matches with no labels."""
        items = self._items(max(usual_depth(self.model), k))
        sure = np.empty(0)
        if isinstance(self.model, AutoModel):
            items, sure = self._by_scorer(self.model, items)
        rows = [own.row_pairs(part, k) for own, part in zip(self.segments, items, strict=True)]
        return self.corpus.left.copies.with_left_rows(self._through_all(rows)), sure

    def forced(self) -> Scored:
        keys = asked_keys(self.corpus.left, self.rules, self.notations).items()
        return merge([self._with_keys(name, np.arange(len(own)), own) for name, own in keys]) if keys else NO_PAIRS

    def known(self) -> Scored:
        if not isinstance(self.model, AutoModel) or not len(self.model.known.fingerprints):
            return NO_PAIRS
        asking, partners = self.model.known.partners_of(self.corpus)
        return self._with_keys(
            "known", asking, in_group(partners, self.corpus.left, asking, self.rules, 0, self.notations)
        )
