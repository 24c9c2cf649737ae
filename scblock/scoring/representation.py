"""Whether the known matches stand for the likely ones that have no label, and their weights where they differ."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scblock.arrays import Array, sigmoid
from scblock.labels.known import Labels
from scblock.scored import NO_PAIRS, Scored
from scblock.scoring.beliefs import Beliefs
from scblock.scoring.calibration import IDENTICAL, WORTH_A_LOOK, Range
from scblock.scoring.column_evidence import EQUAL, UNFILLED
from scblock.scoring.unlabelled import Unlabelled
from scblock.text.copies import all_row_pair_counts
from scblock.text.corpus import Corpus

LIKELY, SAMPLED_PAIRS = 0.0, 3_000
PARTNER_STEPS = (8, 32, 128)
SIZE_TOLERANCE, TRAIT_TOLERANCE = 1.5, 3.0
"""Shares may differ by these factors, since the scores with no labels are off by as much."""
SIGNIFICANCE = 0.01
LABELLED_WEIGHT = 0.3
"""Of a known match among the likely ones. Where nearly all matches are known, the rest are mostly none."""
FEWEST_TO_REWEIGH = 10
MOST_UNLABELLED = 0.15
"""The share of likely matches that may be of a kind with no label, before the figure is withheld."""
LOW_SCORE, UNSHOWN = -3.0, Range(0, 0.5, 2.5)
"""For each drawn match that scores so low, this many more share too little text to be shown at all."""


class Representation(NamedTuple):
    weights: Array
    """For each known match; 0 for one that does not judge."""
    doubted: Scored = NO_PAIRS
    """Likely matches of a kind that has no label, each with its share of all."""
    loss_weight: float = 0.0
    lost: Range = Range()
    withheld: str | None = None


def with_identical(corpus: Corpus, pool: Scored) -> Scored:
    return Scored.stack([corpus.left.copies.repeated(corpus.right.copies, IDENTICAL), pool])


def expected_matches(corpus: Corpus, items: Scored) -> Array:
    return sigmoid(items.score) * all_row_pair_counts(corpus.left.copies, corpus.right.copies, items)


def in_doubt(scores: Array) -> Array:
    """Flags the scores around the cut with no labels."""
    return (scores < LOW_SCORE) & (scores > 2 * LOW_SCORE)


def _loss_weight(scores: Array, shown_weights: Array, shown_scores: Array) -> float:
    """That of a match near the cut, but no more than all that the scores expect under it, as the answers bear out."""
    chances = sigmoid(shown_scores)
    expected = shown_weights * chances
    doubt = expected * in_doubt(shown_scores)
    if not doubt.any():
        return 0.0
    of_one = doubt @ shown_weights / doubt.sum()
    borne_out = ((scores < LOW_SCORE).sum() + 1) / (chances @ (shown_scores < LOW_SCORE) + 1)
    of_all = borne_out * expected @ (shown_scores < WORTH_A_LOOK)
    return float(of_one * of_all / (of_one + of_all))


def of_drawn(weights: Array, scores: Array, shown_weights: Array, shown_scores: Array) -> Representation:
    """Matches that were drawn with known chances need no comparison. All scores are with no labels."""
    low = float(weights @ (scores < LOW_SCORE) / weights.sum())
    lost = Range(*(low * own / (1 + low * own) for own in UNSHOWN))
    return Representation(
        weights, loss_weight=_loss_weight(scores[weights > 0], shown_weights, shown_scores), lost=lost
    )


def _cluster_sizes(corpus: Corpus, pool: Scored, known: Scored, others: Sequence[Scored]) -> list[Array]:
    """For each pair, the step that its records' expected partners reach. The last lies beyond all `known` matches."""
    rows = np.concatenate([side.copies.sizes for side in corpus.sides])
    matches = expected_matches(corpus, pool)
    of_node = sum(np.bincount(nodes, matches, corpus.size) for nodes in corpus.nodes_of(pool)[:2]) / rows
    partners = [(of_node[pairs.left] + of_node[pairs.right + corpus.offset]) / 2 for pairs in (known, *others)]
    # A few known matches may only look like a large cluster's records, and must not speak for it.
    largest = np.quantile(partners[0], 0.99)
    partners[0] = np.minimum(partners[0], largest)
    beyond = max(SIZE_TOLERANCE * largest, PARTNER_STEPS[0])
    return [np.where(own > beyond, len(PARTNER_STEPS) + 1, np.searchsorted(PARTNER_STEPS, own)) for own in partners]


def _traits(corpus: Corpus, beliefs: Beliefs, low_cosines: Array) -> Iterator[tuple[str, Array]]:
    """Each is what some matches are like, and which of the pairs are."""
    for field, levels in zip(corpus.fields, beliefs.levels.T, strict=False):
        yield f"lack {field.name!r}", levels == UNFILLED
        yield f"differ in {field.name!r}", (levels != UNFILLED) & (levels < EQUAL)
        yield f"have {field.name!r}", levels != UNFILLED
    for cosine in low_cosines:
        yield "are less alike than the known ones", beliefs.cosines < cosine - 1e-4


def _refusal(share: float, kind: str) -> str:
    return (
        f"About {share:.0%} of the likely matches {kind}, and hardly any known match does. So the known matches "
        "do not speak for the rest, and were only written. `scblock label` draws a fair sample."
    )


def _drawn_by(pairs: Scored, weights: Array) -> Scored:
    if not weights.sum():
        return NO_PAIRS
    places = np.searchsorted(np.cumsum(weights), (np.arange(SAMPLED_PAIRS) + 0.5) * weights.sum() / SAMPLED_PAIRS)
    return pairs.take(places)


def _compared(scorer: Unlabelled, pool: Scored, matches: Scored, entities: Array) -> Representation:
    """By filled and equal columns, by similarity, and by cluster size. `pool` is scored with no labels."""
    from scipy.special import bdtr

    corpus, weights = scorer.search.corpus, np.ones(matches.size)
    pool, usable = with_identical(corpus, pool), (matches.left >= 0) & (matches.right >= 0)
    unlabelled = expected_matches(corpus, pool) * np.where(pool.among(matches), LABELLED_WEIGHT, 1)
    likely = _drawn_by(pool, unlabelled * (pool.score > LIKELY))
    count = len(np.unique(entities))
    rest = float(unlabelled @ (pool.score > LIKELY))
    if not likely.size or not usable.any() or rest < FEWEST_TO_REWEIGH:
        return Representation(weights)
    own, doubted = np.ones(usable.sum()), np.zeros(likely.size, bool)
    ours, theirs = (scorer.opening(scorer.first.with_similarity(pairs)) for pairs in (matches.take(usable), likely))
    low_cosines = np.quantile(theirs.cosines, (0.5, 0.2))
    for (kind, labelled), (_, others) in zip(
        *(_traits(corpus, each, low_cosines) for each in (ours, theirs)), strict=True
    ):
        share, wanted = own @ labelled / own.sum(), others.mean()
        if bdtr(round(share * count), count, wanted / TRAIT_TOLERANCE) > SIGNIFICANCE:
            continue
        if len(np.unique(entities[usable][labelled])) >= FEWEST_TO_REWEIGH:
            own *= np.where(labelled, wanted / share, (1 - wanted) / (1 - share))
        elif wanted > MOST_UNLABELLED:
            return Representation(weights, withheld=_refusal(wanted, kind))
        else:
            doubted |= others

    sizes, likely_sizes, pool_sizes = _cluster_sizes(corpus, pool, matches.take(usable), [likely, pool])
    steps = len(PARTNER_STEPS) + 2
    shares = np.bincount(sizes, own, steps) / own.sum()
    wanted = np.bincount(pool_sizes, unlabelled, steps) / unlabelled.sum()
    if (missing := wanted @ (shares == 0)) > MOST_UNLABELLED:
        kind = f"lie in {'larger' if wanted[sizes.max() + 1 :].sum() > missing / 2 else 'smaller'} clusters"
        return Representation(weights, withheld=_refusal(missing, kind))
    ratios = np.maximum(wanted, 0.01) / np.maximum(shares, 1e-9)
    weights[usable] = own * (ratios / np.clip(ratios, 1 / SIZE_TOLERANCE, SIZE_TOLERANCE))[sizes]
    doubted |= shares[likely_sizes] == 0
    return Representation(weights, Scored.of(likely.left[doubted], likely.right[doubted], 1 / likely.size))


def representation_of(labels: Labels, scorer: Unlabelled, pool: Scored) -> Representation:
    """`pool` is scored with no labels."""
    corpus = scorer.search.corpus
    matches = corpus.items_of(labels.matches)
    if labels.draw_weights is None:
        return _compared(scorer, pool, matches, labels.entities)
    pool = with_identical(corpus, pool)
    shown = pool.scores_of(corpus.items_of(labels.drawn))
    return of_drawn(labels.draw_weights, pool.scores_of(matches), labels.drawn.score, shown)
