"""Log odds with no labels, in turns. Each is a logistic regression with fixed weights.

The opening weighs what a pair shares. Each later turn adds what the tables themselves show, given the scores so far:
what each column is worth, how many partners a record tends to have, how they compete, and which records belong to
one cluster. Before each, the pool grows where matches are dense.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scblock.arrays import Array, find, sigmoid
from scblock.runtime import stage
from scblock.scored import NO_PAIRS, Scored, merge
from scblock.scoring.beliefs import HOPELESS, Beliefs
from scblock.scoring.column_evidence import column_evidence, level_weights
from scblock.scoring.competition import Competition
from scblock.scoring.first_round import FirstRound, Prior
from scblock.scoring.graph import Graph
from scblock.scoring.linear import Block, Features, scores_by
from scblock.scoring.opening import Opening
from scblock.scoring.triage import Triage
from scblock.scoring.weights import FixedWeights
from scblock.search.pool import PoolSearch, pair_budget

IN_ONE_COMMUNITY = -4.5
"""The least log odds of such a pair where clusters are large. Its records may share hardly a word."""
LOGIT_SCALE = 6.0
PLAUSIBLE, LEAST_MATCHED = -1.0, 0.15
"""A pair that opens above these log odds is scored as if at least this share of the smaller table had a match."""
SIZES, LIFTS = (10**5, 10**7), (1.0, 1.45)
"""Among more records, chance neighbours come closer than any that the weights were fitted on, and lower all scores."""
SHAPES, BY_SHAPE = ("second_partner_share", "sure_second_partner_share"), ("taken", "rival_lead")
"""How much a side's competition counts depends on how often its records have a second partner."""


def _unlike_rival(side: Block) -> Array:
    """Near 1 where a far better partner has little in common with this one."""
    return np.maximum(side.column("rival_lead"), 0) * np.maximum(1 - 3 * side.column("rival_likeness"), 0)


@dataclass(frozen=True)
class Context:
    """The pairs that are looked at again, among all that is believed of the others."""

    beliefs: Beliefs
    hopeless: Beliefs
    graph: Graph
    competition: Competition
    level_weights: Array

    @property
    def _shortfall(self) -> float:
        """Few matches lower all scores, which makes them fewer still. So plausible pairs are spared that."""
        shortfall = float(np.log(LEAST_MATCHED)) - 2 * max(own["matched_share"] for own in self.competition.shapes)
        return max(shortfall, 0) * float(np.interp(np.log1p(self.graph.corpus.weighting.records), np.log(SIZES), LIFTS))

    def features_at(self, places: Array | slice) -> Features:
        pairs = self.beliefs.pairs.take(places)
        left, right = (self.competition.features(places, side) for side in (0, 1))
        ours, theirs = self.competition.shapes[0], self.competition.shapes[-1]
        by_graph = self.graph.features(pairs)
        features = by_graph | self.graph.walks.community_features(pairs)
        features |= column_evidence(self.beliefs.levels[places], self.level_weights)
        # Weak ties between two tight groups make shared neighbours too. The text must bear those out.
        features["cosine * root_of_shared_neighbours"] = (
            self.beliefs.cosines[places] * by_graph["root_of_shared_neighbours"]
        )
        features["both_have_unlike_rivals"] = _unlike_rival(left) * _unlike_rival(right)
        for shape in SHAPES:
            for name in BY_SHAPE:
                features[f"{shape} * {name}"] = ours[shape] * left.column(name) + theirs[shape] * right.column(name)
            for name in ("root_of_shared_neighbours", "long_walks"):
                features[f"{shape} * {name}"] = (ours[shape] + theirs[shape]) * by_graph[name]
        of_tables = {name: ours[name] + theirs[name] for name in ours} | {"one_table": self.graph.corpus.dedupe}
        is_plausible = sigmoid(self.beliefs.opening[places] - PLAUSIBLE)
        features["matched_share"] = of_tables.pop("matched_share") + self._shortfall * is_plausible
        everywhere = np.tile(np.array(list(of_tables.values()), np.float32), (pairs.size, 1))
        return [
            Block.of(score=pairs.score / LOGIT_SCALE, **features),
            Block(left.names, left.values + right.values),
            Block(list(of_tables), everywhere),
        ]


@dataclass(frozen=True)
class Unlabelled:
    search: PoolSearch
    first: FirstRound
    weights: FixedWeights
    crowding: float
    """How far the weights for large clusters take over."""
    deepens: bool = True
    by_graph: bool = True

    @property
    def opening(self) -> Opening:
        return Opening(self.first, self.weights)

    @cached_property
    def _triage(self) -> Triage | None:
        corpus = self.search.corpus
        is_large_and_sparse = not self.crowding and self.first.pool.size > pair_budget(corpus)
        return Triage.of(corpus, self.opening) if is_large_and_sparse else None

    def _close_in(self, graph: Graph) -> Scored:
        if self._triage:
            return NO_PAIRS
        return graph.close_pairs() if self.crowding else graph.near_pairs()

    def _deeper(self, beliefs: Beliefs) -> Scored:
        most = pair_budget(self.search.corpus) // (4 if self._triage else 1)
        deeper = self.search.deeper(beliefs.pairs, beliefs.cosines, most)
        if self._triage:  # it is searched deeper only once
            self.search.release()
        return deeper

    @stage("scoring")
    def context(self, beliefs: Beliefs, is_first: bool = True) -> Context:
        corpus = self.search.corpus
        pairs = beliefs.pairs
        deeper = self._deeper(beliefs) if self.deepens and (is_first or not self._triage) else NO_PAIRS
        ties = beliefs.pairs.with_score(sigmoid(beliefs.ties))
        graph = Graph.of(corpus, ties if self.by_graph else NO_PAIRS, far=not self._triage)
        close = merge([self._close_in(graph), deeper])
        joining = self.opening(self.first.with_similarity(close.take(~close.among(pairs))))
        live = (beliefs.hopes > HOPELESS) | pairs.among(close)
        of_pool = (self._triage.probes.levels, sigmoid(self._triage.probes.pairs.score)) if self._triage else None
        weights = level_weights(beliefs.levels, sigmoid(pairs.score), of_pool)
        hopeless = beliefs.take(~live)
        beliefs = Beliefs.stack([beliefs.take(live), joining])
        return Context(beliefs, hopeless, graph, Competition.of(corpus, beliefs.pairs), weights)

    @stage("scoring")
    def revised(self, context: Context, turn: int) -> Beliefs:
        beliefs = context.beliefs
        by_context = scores_by(context.features_at, beliefs.pairs.size, self.weights.turns[turn])
        scores, crowded = by_context + beliefs.own_scores[:, turn].T
        if self.crowding:
            together = context.graph.walks.in_one_community(beliefs.pairs)
            crowded = np.where(together, np.maximum(crowded, IN_ONE_COMMUNITY), crowded)
            scores = _mixed(scores, np.maximum(scores, crowded), self.crowding)
        ties = np.maximum(scores, beliefs.ties) if self.crowding else scores
        return Beliefs.stack([beliefs._replace(pairs=beliefs.pairs.with_score(scores), ties=ties), context.hopeless])

    @stage("scoring")
    def scored(self) -> tuple[Scored, Context]:
        """With the last turn's context. A pair that loses to an exact value is at most as likely as not."""
        beliefs, *others = self._triage.split(self.first.pool) if self._triage else (self.opening(self.first.pool),)
        turns = list(range(len(self.weights.turns)))
        *earlier, last = turns + turns[-1:] * (self.crowding > 0.5)  # large clusters are still growing
        for turn in earlier:
            beliefs = self.revised(self.context(beliefs, turn == 0), turn)
        context = self.context(beliefs, not earlier)
        beliefs = self.revised(context, last)
        pairs = beliefs.pairs
        if self._triage:
            pairs = self._triage.rejoined(pairs, *others)
        scores = np.where(pairs.among(self.first.outranked), np.minimum(pairs.score, 0), pairs.score)
        return pairs.with_score(scores), replace(context, hopeless=beliefs.take(np.empty(0, int)))

    def prior(self, pool: Scored) -> Prior:
        """The `pool`'s log odds, and the opening's for any other pair."""
        order = np.argsort(pool.keys)
        keys, scores = pool.keys[order], np.append(pool.score[order], np.float32(0))

        def prior(pairs: Scored) -> Array:
            places = find(keys, pairs.keys)
            found = scores[places]
            found[places < 0] = self.opening(self.first.with_similarity(pairs.take(places < 0))).pairs.score
            return found

        return prior


def _mixed(one: Array, other: Array, share: float) -> Array:
    """The log odds of a chance that is `other`'s with that share, and else `one`'s."""
    yes, no = ((1 - share) * sigmoid(sign * one) + share * sigmoid(sign * other) for sign in (1, -1))
    return np.log(yes / no).astype(np.float32)
