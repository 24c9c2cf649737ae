"""The paper's matchers learn, and get their threshold, on the kind of candidates that they will judge."""

from typing import NamedTuple

import numpy as np

from scblock.arrays import Array, sample, sigmoid
from scblock.errors import ScblockError
from scblock.labels.known import Labels
from scblock.matching.classic import Judge, magellan, supcon
from scblock.runtime import stage
from scblock.scored import Scored
from scblock.settings import Training
from scblock.text.corpus import Corpus

UNLIKELY = 0.1
"""The default method's chance under which an unlabelled candidate serves as a non-match."""
NON_MATCHES_EACH, FEWEST_NON_MATCHES = 3, 200
TUNING_PAIRS = 3_000


class Tuned(NamedTuple):
    chances: Judge
    """For pairs of rows."""
    threshold: float
    f1: float | None
    """Only from pairs that were drawn with known chances, since no others speak for the whole output."""


def best_threshold(scores: Array, matches: Array, weights: Array | None = None) -> tuple[float, float]:
    """Midway in the gap where F1 is highest, and that F1. `matches` may be chances."""
    order = np.argsort(-scores)
    weights = np.ones(len(scores)) if weights is None else weights
    scores = scores[order]
    found = np.cumsum((matches * weights)[order])
    kept = np.cumsum(weights[order])
    lower = np.append(scores[1:], -np.inf)
    f1 = np.where(scores > lower, 2 * found / (kept + found[-1]), 0)
    best = int(np.argmax(f1))
    return float((scores[best] + lower[best]) / 2 if np.isfinite(lower[best]) else scores[best]), float(f1[best])


def _split(train: Labels, valid: Labels | None, seed: int) -> tuple[Labels, Scored]:
    if valid is not None:
        return Labels(train.pairs.take(~train.pairs.among(valid.pairs)), train.dedupe), valid.pairs
    kept = train.without(train.folds(4, seed) == 0)
    return kept, train.pairs.take(~train.pairs.among(kept.pairs))


def _judge(matcher: str, corpus: Corpus, labels: Labels, examples: Scored, settings: Training) -> Judge:
    if matcher in ("magellan", "supcon"):
        return (magellan if matcher == "magellan" else supcon)(corpus, labels, examples, settings)
    from scblock.matching.cross import cross_encoder

    return cross_encoder(corpus, labels, examples, settings, ditto=matcher == "ditto")


def _trained(matcher: str, corpus: Corpus, labels: Labels, settings: Training) -> Judge:
    examples = corpus.searchable_items_of(labels.pairs)
    if len(set(examples.score > 0)) < 2:
        raise ScblockError(
            f"--matcher {matcher} needs matches and non-matches to learn from, beside those that tune it. "
            "Label more pairs, or leave --matcher out."
        )
    with stage("training"):
        judge = _judge(matcher, corpus, labels, examples, settings)

    def chances(rows: Scored) -> Array:
        items = corpus.items_of(rows)
        out = np.zeros(rows.size, np.float32)
        usable = corpus.searchable(items)
        out[usable] = judge(items.take(usable))
        return out

    return chances


def _drawn_f1(scores: Array, held_out: Scored, drawn: Scored, threshold: float) -> float | None:
    weights = np.maximum(drawn.scores_of(held_out), 0)
    same = held_out.score > 0
    said = scores >= threshold
    return float(2 * weights @ (same & said) / (weights @ same + weights @ said)) if weights @ same else None


def tuned(
    matcher: str, corpus: Corpus, train: Labels, valid: Labels | None, candidates: Scored, settings: Training
) -> Tuned:
    """`candidates` have the default method's log odds. Those stand in where a pair has no label."""
    rng = np.random.default_rng(settings.seed)
    (known, held_out) = _split(train, valid, settings.seed)
    others = candidates.take(~candidates.among(Scored.stack([known.pairs, held_out])))
    others = others.with_score(sigmoid(others.score))
    unlikely = others.take(others.score < UNLIKELY)
    added = unlikely.take(sample(unlikely.size, max(NON_MATCHES_EACH * len(known), FEWEST_NON_MATCHES), rng))
    chances = _trained(matcher, corpus, known + Labels(added.with_score(0 * added.score), known.dedupe), settings)

    # The pairs that it learned from would flatter it. Their like are weighted up in their place.
    unseen = others.take(~others.among(added))
    tuning = unseen.take(sample(unseen.size, TUNING_PAIRS, rng))
    kinds = (tuning.score < UNLIKELY).astype(int)
    weights = (np.bincount(others.score < UNLIKELY, minlength=2) / np.maximum(np.bincount(kinds, minlength=2), 1))[
        kinds
    ]
    labelled_weight = candidates.among(Scored.stack([known.pairs, held_out])).sum() / max(
        held_out.among(candidates).sum(), 1
    )
    weights = np.append(weights, np.where(held_out.among(candidates), labelled_weight, 1))
    tuning = Scored.stack([tuning, held_out])
    scores = chances(tuning)
    threshold, _ = best_threshold(scores, tuning.score, weights)
    drawn = Scored.stack([own.drawn for own in (train, valid) if own])
    return Tuned(chances, threshold, _drawn_f1(scores[tuning.size - held_out.size :], held_out, drawn, threshold))
