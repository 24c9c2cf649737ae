"""Learning which columns matter: weights that put each match above its near misses."""

import numpy as np

from scblock.arrays import Array, kernel, sample, zeros
from scblock.runtime import stage
from scblock.scored import best_partners
from scblock.search.postings import rough_postings
from scblock.search.sparse import SparseIndex
from scblock.text.corpus import Corpus
from scblock.text.grams import GRAM_COUNT, KINDS, Bags
from scblock.text.tfidf import Weighting, clear, cosines, spread
from scblock.training.examples import Examples
from scblock.training.losses import TEMPERATURE

STEPS = 10
PRIOR_STRENGTH = 3.0
"""In matches: how much evidence it takes to move a weight."""
MOST_MATCHES = 1_500
RIVALS = 12


@kernel
def _slopes(
    own: Bags,
    other: Bags,
    own_rows: Array,
    other_rows: Array,
    cosine: Array,
    force: Array,
    own_dense: Array,
    other_dense: Array,
    out: Array,
) -> None:
    """Add each pair's force times the slope of its cosine in the log weight of each of `own`'s tags."""
    for pair in range(len(force)):
        row, partner = np.int64(own_rows[pair]), np.int64(other_rows[pair])
        spread(own, row, own_dense)
        spread(other, partner, other_dense)
        for entry in range(own.starts[row], own.starts[row + 1]):
            gram = own.grams[entry]
            out[own.tags[entry]] += (
                force[pair] * own.weights[entry] * (other_dense[gram] - cosine[pair] * own_dense[gram])
            )
        clear(own, row, own_dense)
        clear(other, partner, other_dense)


def _descend(weighting: Weighting, asking: Bags, held: Bags, rivals: Array) -> Array:
    """`rivals[i, 0]` matches row `i` of `asking`; the rest of that row (-1 pads) presumably do not."""
    real = rivals >= 0
    left = np.nonzero(real)[0].astype(np.int32)
    right = rivals[real].astype(np.int32)
    logs = np.zeros(len(weighting.log_weights))
    steps, previous = np.full(len(logs), 0.25), np.zeros(len(logs))
    for _ in range(STEPS):
        tried = weighting.with_log_weights(logs)
        asking, held = tried.weighed(asking), tried.weighed(held)
        cosine = cosines(asking, held, left, right)
        shares = np.zeros(rivals.shape)
        shares[real] = np.exp(cosine / TEMPERATURE)
        shares /= shares.sum(axis=1, keepdims=True)
        # A match far below its rivals is beyond help from weights, and must not set them.
        reachable = shares[:, :1] ** 0.2
        shares[:, 0] -= 1
        force = (shares * reachable)[real] / TEMPERATURE
        felt = np.abs(force) > 0.02
        slopes = np.zeros((len(logs) - KINDS, KINDS))
        with zeros(GRAM_COUNT) as first, zeros(GRAM_COUNT) as second:
            for sides in ((asking, held, left[felt], right[felt]), (held, asking, right[felt], left[felt])):
                _slopes(*sides, cosine[felt], force[felt], first, second, slopes.ravel())
        slope = np.concatenate([slopes.sum(axis=1), slopes.sum(axis=0)]) + PRIOR_STRENGTH * logs
        # Resilient propagation: only the sign of a slope counts, so no step size needs tuning.
        steps *= np.where(slope * previous < 0, 0.5, 1.1)
        logs -= np.sign(slope) * steps
        previous = slope
    return logs


@stage("column weights")
def with_learned_weights(corpus: Corpus, examples: Examples, seed: int) -> Corpus:
    """`corpus` must be weighed already."""
    weighting, rng = corpus.weighting, np.random.default_rng(seed)
    matches = examples.matches[sample(len(examples.matches), MOST_MATCHES, rng)] - [0, corpus.offset]
    if not len(matches):
        return corpus
    side = int(not corpus.left_is_smaller)
    asking, held = corpus.askers(corpus.left_is_smaller)
    anchors, nodes = matches[:, side], (0, corpus.offset)
    queries = asking.bags.take(anchors)
    near = SparseIndex(held.bags, rough_postings(held.bags, queries)).neighbours(
        queries, np.arange(len(anchors)), held.spans(asking.groups[anchors]), 50, 5_000
    )
    near = near.take(examples.entity[anchors[near.left] + nodes[side]] != examples.entity[near.right + nodes[1 - side]])
    rivals = np.column_stack([matches[:, 1 - side], best_partners([near], len(anchors), RIVALS, 0).rows])
    used, places = np.unique(np.maximum(rivals, 0), return_inverse=True)
    logs = _descend(weighting, queries, held.bags.take(used), np.where(rivals >= 0, places.reshape(rivals.shape), -1))
    return corpus.with_weights(weighting.with_log_weights(logs))
