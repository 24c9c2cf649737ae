"""The scorer for records that arrive alone, at a stored index."""

from dataclasses import replace

import numpy as np

from scblock.arrays import sample
from scblock.scoring.crossfit import CrossFit
from scblock.scoring.first_round import FirstRound
from scblock.scoring.folds import FOLDS
from scblock.scoring.judging import calibration_of
from scblock.scoring.rivals import Rivals
from scblock.scoring.weights import OneRound, fixed_weights
from scblock.search.pool import Reach, usual_depth
from scblock.search.sparse import SparseIndex

MOST_UNLABELLED = 5_000
"""Records that ask when the scorer for an index is fitted, besides the labelled ones."""


def one_sided_scorer(fitting: CrossFit, reach: Reach) -> OneRound:
    corpus, fixed = fitting.folds.corpus, fixed_weights().one_sided
    depth = max(reach.depth, usual_depth(min(len(corpus.left), len(corpus.right))))
    # Left records ask. In one table, a match is judged from the side of its later record.
    folds = replace(fitting.folds, matches=fitting.folds.matches.swapped()) if corpus.dedupe else fitting.folds
    others = sample(len(corpus.left), MOST_UNLABELLED, np.random.default_rng(fitting.seed))
    asking = np.union1d(folds.matches.left[folds.matches.left >= 0], others)
    index = SparseIndex(corpus.right.bags)
    spans = corpus.right.spans(corpus.left.groups)
    budget = index.enough_postings(corpus.left.bags, spans, depth, len(asking))
    pool = index.neighbours(corpus.left.bags, asking, spans, depth, budget)
    first = FirstRound.of(corpus, pool, rivals=Rivals.of_left(pool, len(corpus.left), 0))
    fitted = replace(fitting, folds=folds).first([first] * FOLDS, fixed)
    final, unlabelled = first.scored_by_each([fitted.weights[-1], fixed])
    scores = folds.on_scale_of(final, fitted.held_out)
    return OneRound(fitted.weights[-1], calibration_of(folds, scores, final, unlabelled))
