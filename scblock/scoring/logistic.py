"""Logistic regression where an unlabelled pair may be a match."""

from typing import NamedTuple

import numpy as np

from scblock.arrays import Array, sigmoid

STEPS, SMALLEST_GAIN = 25, 0.05
SHARE_PRIOR_STRENGTH = 3.0
"""Few labels cannot tell few matches from a small labelled share of many, so the prior weights settle that."""


class Sample(NamedTuple):
    features: Array
    labelled: Array
    """1 for a known match. In a stratum that is fully labelled, any chance."""
    weights: Array
    """How many pairs each row stands for."""
    strata: Array
    """Each has its own share of matches that carry a label. In stratum -1 all do."""
    folds: Array

    def take(self, which: Array) -> Sample:
        return Sample(*(array[which] for array in self))

    @staticmethod
    def stack(parts: list[Sample]) -> Sample:
        return Sample(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def fit_logistic(sample: Sample, prior: Array, strength: Array | float) -> tuple[Array, Array]:
    """Weights, and for each stratum the share of matches that carry a label.

    The chance of a label is that share times the chance of a match (Elkan and Noto 2008).
    `strength` draws each weight to `prior`, so that few labels change little.
    """
    features = sample.features.astype(np.float64)
    labelled = sample.labelled
    size = len(prior)
    in_stratum = sample.strata[:, None] == np.arange(sample.strata.max(initial=0) + 1)
    # The shares are fitted as their logits, after the weights.
    with_label, expected = ((sample.weights * own) @ in_stratum for own in (labelled, sigmoid(features @ prior)))
    shares = np.minimum((with_label + 0.5) / (expected + 1), 0.9)
    start = np.append(prior, np.log(shares / (1 - shares)))
    strengths = np.append(np.broadcast_to(strength, size), np.full(in_stratum.shape[1], SHARE_PRIOR_STRENGTH))

    def judge(values: Array) -> tuple[float, Array, Array]:
        match = sigmoid(features @ values[:size])
        share = np.append(sigmoid(values[size:]), 1)[sample.strata]
        chance = np.clip(share * match, 1e-300, 1 - 1e-12)
        cost = -sample.weights @ (labelled * np.log(chance) + (1 - labelled) * np.log1p(-chance))
        return cost + strengths @ (values - start) ** 2 / 2, match, share

    values = start.copy()
    cost, match, share = judge(values)
    slopes = np.empty((len(features), len(start)))
    for _ in range(STEPS):
        chance = np.minimum(share * match, 1 - 1e-12)
        np.multiply(features, 1 - match[:, None], out=slopes[:, :size])
        slopes[:, size:] = in_stratum * (1 - share[:, None])
        gradient = (sample.weights * (chance - labelled) / (1 - chance)) @ slopes + strengths * (values - start)
        slopes *= np.sqrt(sample.weights * chance / (1 - chance))[:, None]
        step = np.linalg.solve(slopes.T @ slopes + np.diag(strengths), gradient)
        for _ in range(12):
            if (tried := judge(values - step))[0] < cost:
                break
            step /= 2
        else:
            break
        gain, values = cost - tried[0], values - step
        cost, match, share = tried
        if gain < SMALLEST_GAIN:
            break
    return values[:size], sigmoid(values[size:])
