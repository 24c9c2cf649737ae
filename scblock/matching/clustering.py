"""From pairs with chances to entities, by greedy average linkage. One wrong pair cannot weld two of them."""

from typing import NamedTuple

import numpy as np

from scblock.arrays import Array, Int, kernel, starts_of
from scblock.scored import NO_PAIRS, Scored, merge

MUST, NEVER = 2.0, -1e30
"""In the place of a chance."""
FAINT, SURE = 0.01, 0.98
"""A pair that is sure joins even two records of a table that is nearly free of duplicates."""
OF_COHESION = 0.6
"""Of the mean chance within the looser of two entities, what the pairs between them must reach as well."""


class Records(NamedTuple):
    """By node: the rows of one table, or of two in turn."""

    weights: Array
    """On the left and on the right. In one table a record stands on both sides."""
    sources: Array
    """A bit for its table, if that is free of duplicates."""
    named: Array
    """Its cluster in each list of labelled ones, or -1."""


class Ties(NamedTuple):
    starts: Array
    others: Array
    chances: Array


@kernel
def _summed(ties: Ties, small: Int, large: Int, entity: Array, following: Array, weights: Array) -> float:
    total, node = 0.0, small
    while node >= 0:
        for tie in range(ties.starts[node], ties.starts[node + 1]):
            other, chance = ties.others[tie], ties.chances[tie]
            if entity[other] == large:
                total += chance if chance < 0 else min(chance, 1) * weights[node] * weights[other]
        node = following[node]
    return total


@kernel
def _link(pairs: Scored, ties: Ties, records: Records, least: float, entity: Array) -> None:
    """Each entity is a linked list from its first node, which holds its totals."""
    size, named = len(entity), records.named.copy()
    weights, totals, sources = (
        np.maximum(records.weights[:, 0], records.weights[:, 1]),
        records.weights.copy(),
        records.sources.copy(),
    )
    following, last, sizes = np.full(size, -1), np.arange(size), np.ones(size, np.int64)
    inside, possible_inside = np.zeros(size), np.full(size, 1e-9)
    refused_by, refused_at = np.full(size, -1), np.zeros(size, np.int64)
    for pair in range(len(pairs.left)):
        a, b = pairs.left[pair], pairs.right[pair]
        small, large = (entity[a], entity[b]) if sizes[entity[a]] < sizes[entity[b]] else (entity[b], entity[a])
        if small == large or (refused_by[small] == large and refused_at[small] == sizes[small] + sizes[large]):
            continue
        must, is_named_apart = pairs.score[pair] == MUST, False
        for own in range(named.shape[1]):
            is_named_apart |= min(named[small, own], named[large, own]) >= 0 and named[small, own] != named[large, own]
        if is_named_apart:
            continue
        if sources[small] & sources[large] and pairs.score[pair] < SURE and records.sources[a] != records.sources[b]:
            continue
        possible = totals[small, 0] * totals[large, 1] + totals[small, 1] * totals[large, 0]
        summed = _summed(ties, small, large, entity, following, weights)
        cohesion = min(inside[small] / possible_inside[small], inside[large] / possible_inside[large])
        if summed < (0 if must else max(least, OF_COHESION * cohesion) * possible):
            refused_by[small], refused_at[small] = large, sizes[small] + sizes[large]
            continue
        node = small
        while node >= 0:
            entity[node], node = large, following[node]
        following[last[large]], last[large] = small, last[small]
        sizes[large] += sizes[small]
        inside[large] += inside[small] + summed
        possible_inside[large] += possible_inside[small] + possible
        sources[large] |= sources[small]
        for own in range(named.shape[1]):
            named[large, own] = max(named[large, own], named[small, own])
        totals[large, 0] += totals[small, 0]
        totals[large, 1] += totals[small, 1]


def entities_of(
    chances: Scored, records: Records, least: float, must: Scored = NO_PAIRS, never: Scored = NO_PAIRS
) -> Array:
    """A number for each node, rising with first use. Two entities join where their pairs' mean chance is `least`.

    Pairs that `must` share an entity do, unless that would join a pair that `never` does.
    """
    chances = merge([chances.take(chances.score > min(FAINT, least / 2)), Scored.of(must.left, must.right, MUST)])
    every = Scored.stack([chances, Scored.of(never.left, never.right, NEVER)])
    every = Scored.stack([every, every.swapped()])
    every = every.take(np.argsort(every.left, kind="stable"))
    size = len(records.sources)
    ties = Ties(starts_of(np.bincount(every.left, minlength=size)), every.right, every.score)
    likely, entity = chances.take(chances.score >= least), np.arange(size)
    both_sides = records.weights.all(axis=1).any()
    _link(likely.take(np.argsort(-likely.score, kind="stable")), ties, records, least / (1 + both_sides), entity)
    _, first, own = np.unique(entity, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[own]


@kernel
def _take_free(left: Array, right: Array, taken: Array, kept: Array) -> None:
    for pair in range(len(kept)):
        if not taken[left[pair]] and not taken[right[pair]]:
            kept[pair] = taken[left[pair]] = taken[right[pair]] = True


def one_partner_each(matches: Scored, offset: int, size: int) -> Scored:
    """Best pairs first."""
    matches, kept = matches.take(np.argsort(-matches.score, kind="stable")), np.zeros(len(matches.left), bool)
    _take_free(matches.left, matches.right + offset, np.zeros(size, bool), kept)
    return matches.take(kept)
