"""What each column, each rival and the shared neighbours add to one pair's score."""

from dataclasses import dataclass, replace

import numpy as np

from scblock.arrays import Array, sigmoid, starts_of
from scblock.scored import Scored
from scblock.scoring.column_evidence import agreement_levels, column_evidence
from scblock.scoring.competition import Competition
from scblock.scoring.features import MOST_COLUMNS, pair_features
from scblock.scoring.first_round import PRIOR_SCALE, FirstRound
from scblock.scoring.graph import Graph
from scblock.scoring.linear import Block, Features, Weights, weighted_sums
from scblock.scoring.rivals import PARTNERS, Rivals
from scblock.scoring.second_round import LOGIT_SCALE, SecondRound
from scblock.scoring.unlabelled import LOGIT_SCALE as TURN_SCALE
from scblock.scoring.unlabelled import Context, Unlabelled
from scblock.scoring.weights import Scorer
from scblock.text.corpus import Corpus
from scblock.text.grams import KINDS, Bags
from scblock.text.records import Compared

ORDERS = 12
"""In which the columns are added. Each gets the mean of what it adds (Shapley 1953)."""
RIVALS, NEIGHBOURS = "rivals", "shared neighbours"
Effects = dict[int | str, float]
"""By a column's place, RIVALS or NEIGHBOURS."""


def _with_columns(compared: Compared, item: int, subsets: Array) -> Compared:
    """The item once for each subset of the columns, with the others left empty."""
    own = compared.take(np.full(len(subsets), item))
    rows = np.repeat(np.arange(len(subsets)), np.diff(own.bags.starts))
    kept = subsets[rows, np.minimum(own.bags.tags // KINDS, subsets.shape[1] - 1)]
    rows, weights = rows[kept], own.bags.weights[kept]
    lengths = np.sqrt(
        np.bincount(rows, weights**2, len(subsets)) / max((own.bags.weights**2).sum() / len(subsets), 1e-9)
    )
    starts = starts_of(np.bincount(rows, minlength=len(subsets)))
    bags = Bags(starts, own.bags.grams[kept], own.bags.tags[kept], (weights / lengths[rows]).astype(np.float32))
    numbers = own.values.numbers.copy()
    numbers[:, : subsets.shape[1]][~subsets] = np.nan
    return own._replace(bags=bags, values=own.values._replace(numbers=numbers))


def _far_rivals(rivals: Rivals, pair: Scored, scores: Array) -> Rivals:
    """For the pair with each of these scores, if its records' other partners were all as far as their last."""

    def best(far: float) -> Array:
        return np.column_stack([np.maximum(scores, far), np.full((len(scores), PARTNERS - 1), far)]).astype(np.float32)

    right = None if rivals.right is None else best(rivals.right[pair.right[0], -1])
    return Rivals(best(rivals.left[pair.left[0], -1]), right, rivals.symmetric)


def _of_columns(first: FirstRound, pair: Scored, weights: Weights, level_weights: Array | None = None) -> Effects:
    count = min(len(first.fields), MOST_COLUMNS)
    rng = np.random.default_rng(0)
    turns = np.array([rng.permutation(count) for _ in range(ORDERS // 2)])
    turns = np.vstack([turns, count - 1 - turns])
    subsets = (turns[:, None, :] < np.arange(count + 1)[:, None]).reshape(-1, count)
    left = _with_columns(first.left, pair.left[0], subsets)
    right = _with_columns(first.right, pair.right[0], subsets)
    each = np.arange(len(subsets))
    features = pair_features(left, right, first.fields, first.weighting, Scored.of(each, each, 0.0))
    similar = Scored.of(each, each, features[0].column("cosine"))
    features.append(_far_rivals(first.rivals, pair, similar.score).features(similar))
    if level_weights is not None:
        features.append(Block.of(**column_evidence(agreement_levels(features[1]), level_weights)))
    gains = np.diff(weighted_sums(features, [weights]).reshape(len(turns), count + 1))
    return dict(enumerate(np.take_along_axis(gains, turns, axis=1).mean(axis=0).tolist()))


def _gain(features: Features, without: Features, weights: Weights) -> float:
    return float((weighted_sums(features, [weights]) - weighted_sums(without, [weights]))[0, 0])


def _far_ranks(rivals: Rivals, pair: Scored) -> Block:
    return _far_rivals(rivals, pair, pair.score).features(Scored.of(np.zeros(1), np.zeros(1), pair.score))


def _of_rank(first: FirstRound, pair: Scored, weights: Weights) -> float:
    similar = first.with_similarity(pair)
    return _gain([first.rivals.features(similar)], [_far_ranks(first.rivals, similar)], weights)


def _place_of(pair: Scored, pool: Scored) -> Array:
    return np.flatnonzero((pool.left == pair.left[0]) & (pool.right == pair.right[0]))[:1]


def _own_graph(corpus: Corpus, pair: Scored) -> Graph:
    return Graph.of(corpus, pair.with_score(sigmoid(pair.score)))


def _added(*parts: tuple[float, Effects]) -> Effects:
    total: Effects = {}
    for factor, effects in parts:
        total |= {name: total.get(name, 0) + factor * effect for name, effect in effects.items()}
    return total


@dataclass(frozen=True)
class Reasons:
    """The last steps that scored a pool. Each effect is the score less what it would be without that evidence."""

    unlabelled: Unlabelled
    context: Context
    labelled: tuple[FirstRound, SecondRound, Scorer] | None = None

    def scores_of(self, items: Scored) -> Array:
        """For pairs outside the pool, by what they share and their ranks alone."""
        return self.unlabelled.opening(self.unlabelled.first.with_similarity(items)).pairs.score

    def _with_no_labels(self, pair: Scored) -> Effects:
        scorer, context, corpus = self.unlabelled, self.context, self.unlabelled.search.corpus
        if not len(place := _place_of(pair, context.beliefs.pairs)):
            weights = scorer.weights.nearest
            return _of_columns(scorer.first, pair, weights) | {RIVALS: _of_rank(scorer.first, pair, weights)}
        turn = scorer.weights.turns[-1]
        features = context.features_at(place)
        own = context.beliefs.take(place)
        sparse, crowded = (weighted_sums(features, turn) + own.own_scores[:, -1])[0]
        weights = turn.crowded if scorer.crowding > 0.5 and crowded > sparse else turn.sparse
        alone = replace(Competition.of(corpus, own.pairs), shapes=context.competition.shapes)
        no_rivals = replace(context, beliefs=own, competition=alone).features_at(slice(1))
        no_graph = replace(context, graph=_own_graph(corpus, own.pairs)).features_at(place)
        effects = _of_columns(scorer.first, pair, weights, context.level_weights) | {
            RIVALS: _of_rank(scorer.first, pair, weights) + _gain(features, no_rivals, weights),
            NEIGHBOURS: _gain(features, no_graph, weights),
        }
        # The turn before weighed the same evidence, and passes its score on.
        return _added((1 + weights["score"] / TURN_SCALE, effects))

    def effects(self, pair: Scored) -> Effects:
        """Of one pair of items."""
        unlabelled = self._with_no_labels(pair)
        if self.labelled is None or not len(place := _place_of(pair, self.labelled[1].pool)):
            return unlabelled
        (first, second, scorer), corpus = self.labelled, self.labelled[1].corpus
        of_first = _of_columns(first, pair, scorer.first) | {RIVALS: _of_rank(first, pair, scorer.first)}
        of_first = _added((1, of_first), (scorer.first.get("unlabelled", 0) / PRIOR_SCALE, unlabelled))
        own, features = second.pool.take(place), second.features_at(place)
        alone = replace(second, pool=own, competition=Competition.of(corpus, own))
        of_second: Effects = {
            RIVALS: _gain(features, alone.features_at(slice(1)), scorer.second),
            NEIGHBOURS: _gain(
                features, replace(second, graph=_own_graph(corpus, own)).features_at(place), scorer.second
            ),
        }
        return _added((scorer.second["first_score"] / LOGIT_SCALE, of_first), (1, of_second))
