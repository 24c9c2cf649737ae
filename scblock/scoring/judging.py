"""From the known matches' held-out scores to a calibration, and from that to the tables at hand."""

from dataclasses import replace

import numpy as np

from scblock.arrays import Array, find, sigmoid
from scblock.scored import Scored
from scblock.scoring.calibration import Calibration, Range
from scblock.scoring.drift import SURE, with_typical
from scblock.scoring.folds import Folds
from scblock.scoring.representation import with_identical
from scblock.text.copies import all_row_pair_counts, row_pair_counts
from scblock.text.corpus import Corpus


def sure_scores(final: Scored, unlabelled: Scored, known: Scored) -> tuple[Array, int]:
    """The `final` scores of the pairs that are sure with no labels, but for `known` ones, and how many those are."""
    sure = unlabelled.take(unlabelled.score > SURE)
    is_known = sure.among(known)
    return np.maximum(final.scores_of(sure.take(~is_known)), final.score.min(initial=0)), int(is_known.sum())


def calibration_of(folds: Folds, scores: Array, final: Scored, unlabelled: Scored) -> Calibration:
    """`scores` are the known matches', held out and on the scale of the `final` pool."""
    sample, judges = folds.representation, folds.representation.weights > 0
    calibration = Calibration(
        scores[judges],
        np.unique(folds.entities[judges], return_inverse=True)[1],
        max(float(sigmoid(final.score).sum()) - folds.matches.size, 0),
        weights=sample.weights[judges],
        links=folds.links[judges],
        loss_weight=sample.loss_weight,
        lost=sample.lost,
        doubted=np.array([final.scores_of(sample.doubted), sample.doubted.score]),
        withheld=sample.withheld,
    )
    return with_typical(calibration, *sure_scores(final, unlabelled, folds.known()))


def at_hand(calibration: Calibration, corpus: Corpus, pool: Scored, known: Scored, implied: Scored) -> Calibration:
    """For the matches of these tables, less the `known` rows."""
    pool = with_identical(corpus, pool)
    items = corpus.items_of(known)
    copies = (corpus.left.copies, corpus.right.copies)
    keys, counts = np.unique(items.keys, return_counts=True)
    labelled = np.append(counts, 0)[find(keys, pool.keys)]
    every = all_row_pair_counts(*copies, pool)
    written = row_pair_counts(*copies, pool)
    unseen = sigmoid(pool.score) * (every - labelled)
    total = max(float(unseen.sum()), 1.0)

    # A large group of copies is written as a star. Unless a label says so, its rows may be no matches at all.
    unwritten = float(unseen @ (1 - written / np.maximum(every, 1))) / total
    lost = Range(unwritten * bool(labelled[written < every].any()), unwritten, unwritten)

    has_label = np.zeros(corpus.size, bool)
    has_label[np.concatenate(corpus.nodes_of(corpus.searchable_items_of(known))[:2])] = True
    near_labels = has_label[pool.left] | has_label[pool.right + corpus.offset]
    given = Range(0, float(unseen @ pool.among(implied)) / total, float(unseen @ near_labels) / total)
    return replace(calibration, unseen=total, unwritten=lost, given=given)
