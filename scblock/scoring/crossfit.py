"""Fitting the scorer so that every known match is also scored by a model that never saw it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scblock.arrays import Array, sigmoid
from scblock.runtime import stage
from scblock.scored import Scored
from scblock.scoring.competition import expected_partners
from scblock.scoring.first_round import PRIOR_SCALE, FirstRound
from scblock.scoring.folds import FOLDS, Folds, HeldOut
from scblock.scoring.linear import Weights, matrix_of, names_of, vector_of
from scblock.scoring.logistic import Sample, fit_logistic
from scblock.scoring.second_round import LOGIT_SCALE, SecondRound
from scblock.scoring.weights import Scorer

SAMPLED_PAIRS = 6_000
"""Of each fold: at most this many matches, and about this many other pairs."""
PRIOR_STRENGTH, CONSTANT_PRIOR_STRENGTH = 1.0, 0.3
CLUSTERED = 4.0
"""Expected partners, from which a record lies in a cluster."""
ANCHOR_WEIGHT = 0.1
PRIOR_MATCHES = 25
"""The scores so far count as much as this many known matches, so that a few of those cannot undo them."""
SPARSE, LABELLED_CLUSTER, OTHER_CLUSTER = 0, 1, -1
UNCHANGED_FIRST, UNCHANGED_SECOND = {"unlabelled": PRIOR_SCALE}, {"first_score": LOGIT_SCALE}
"""The weights that pass on the score with no labels."""
Round = FirstRound | SecondRound


class FirstFit(NamedTuple):
    rounds: list[FirstRound]
    """`rounds[f]` has an encoder that was trained without fold f, or none."""
    weights: list[Weights]
    """From all but fold 0, all but fold 1 and so on, and last from all folds."""
    pools: list[Scored]
    """Each round's, scored without its fold."""
    held_out: HeldOut


@dataclass(frozen=True)
class CrossFit:
    """A few clusters may hold most pairs, and labels come in whole clusters or not at all.

    So a cluster's pairs count for less, and those of a cluster with no label only hold the score near its start.
    """

    folds: Folds
    partners: Array
    """For each node, how many it is expected to have with no labels."""
    seed: int
    learns: bool = True

    @staticmethod
    def of(folds: Folds, unlabelled: Scored, seed: int, learns: bool = True) -> CrossFit:
        return CrossFit(folds, expected_partners(folds.corpus, unlabelled), seed, learns)

    def _answers(self, round_: Round, places: Array, fold: int) -> tuple[Sample, list[str]]:
        """Where pairs were drawn and answered, a no is as sure as a yes."""
        features = round_.features_at(places)
        each = np.ones(len(places), int)
        labelled = self.folds.are_labelled(round_.pool.take(places))
        return Sample(matrix_of(features), labelled, each, OTHER_CLUSTER * each, fold * each), names_of(features)

    def _draw(self, round_: Round, fold: int, rng: np.random.Generator) -> tuple[Sample, list[str]]:
        """A fold's matches and a sample of its other pairs, most of them hard ones."""
        places = np.flatnonzero(self.folds.of_left[round_.pool.left] == fold)
        pairs = round_.pool.take(places)
        rough = sigmoid(round_.rough_scores[places].astype(np.float64))
        if self.folds.answered.size:
            return self._answers(round_, places[pairs.among(self.folds.answered)], fold)
        labelled = self.folds.are_labelled(pairs)
        nodes = (pairs.left, pairs.right + self.folds.corpus.offset)
        partners = np.minimum(self.partners[nodes[0]], self.partners[nodes[1]])
        touched = self.folds.has_label[nodes[0]] | self.folds.has_label[nodes[1]]
        strata = np.where(partners < CLUSTERED, SPARSE, np.where(touched, LABELLED_CLUSTER, OTHER_CLUSTER))
        weights = np.minimum(1, CLUSTERED / np.maximum(partners, 1)) * np.where(
            strata == OTHER_CLUSTER, ANCHOR_WEIGHT, 1
        )
        hardness = weights * np.where(labelled, 1, np.sqrt(rough) + 0.2 * np.sqrt(rough).mean() if len(rough) else 1)
        totals = np.where(labelled, hardness[labelled].sum(), hardness[~labelled].sum())
        chance = np.minimum(1, SAMPLED_PAIRS * hardness / totals)
        drawn = rng.random(len(places)) < chance
        features = round_.features_at(places[drawn])
        targets = np.where(strata == OTHER_CLUSTER, rough, labelled)
        sample = Sample(
            matrix_of(features), targets[drawn], (weights / chance)[drawn], strata[drawn], np.full(drawn.sum(), fold)
        )
        scale = PRIOR_MATCHES / FOLDS / max(weights @ rough, 1)
        anchors = sample._replace(
            labelled=rough[drawn], weights=scale * sample.weights, strata=np.full(drawn.sum(), OTHER_CLUSTER)
        )
        return Sample.stack([sample, anchors]), names_of(features)

    def _fit_each_fold(self, rounds: Sequence[Round], prior: Weights) -> list[Weights]:
        if not self.learns:
            return [prior] * (FOLDS + 1)
        rng = np.random.default_rng(self.seed)
        samples, (names, *_) = zip(*(self._draw(round_, fold, rng) for fold, round_ in enumerate(rounds)), strict=True)
        sample = Sample.stack(list(samples))
        strengths = np.where(np.array(names) == "constant", CONSTANT_PRIOR_STRENGTH, PRIOR_STRENGTH)
        fits = [
            fit_logistic(sample.take(sample.folds != fold), vector_of(prior, names), strengths)
            for fold in range(FOLDS + 1)
        ]
        return [dict(zip(names, weights.tolist(), strict=True)) for weights, _ in fits]

    @stage("fitting the scorer")
    def first(self, rounds: list[FirstRound], prior: Weights = UNCHANGED_FIRST) -> FirstFit:
        weights = self._fit_each_fold(rounds, prior)
        if all(own is rounds[0] for own in rounds):
            pools = rounds[0].scored_by_each(weights[:FOLDS])
        else:
            pools = [own.scored(weights[fold]) for fold, own in enumerate(rounds)]
        return FirstFit(rounds, weights, pools, self.folds.held_out(pools))

    @stage("fitting the scorer")
    def second(self, first: FirstFit, by_graph: bool) -> tuple[Scorer, HeldOut]:
        later = [
            SecondRound.of(
                self.folds.corpus, own, first.weights[fold], first.pools[fold], self.folds.known(fold), by_graph
            )
            for fold, own in enumerate(first.rounds)
        ]
        weights = self._fit_each_fold(later, UNCHANGED_SECOND)
        return Scorer(first.weights[-1], weights[-1]), self.folds.held_out(
            [own.scored(weights[fold]) for fold, own in enumerate(later)]
        )
