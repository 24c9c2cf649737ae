"""Pairs of row numbers with scores: what every stage passes to the next."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from scblock.arrays import Array, Float, Int, distinct, find, kernel, lookup, pair_keys
from scblock.prefetch import AHEAD, prefetch
from scblock.runtime import in_chunks

PAIRS_AT_ONCE = 50_000
"""So many fit the processor's cache."""


class Scored(NamedTuple):
    """Pairs of rows. In deduplication the left row is never the higher one."""

    left: Array
    right: Array
    score: Array

    @property
    def size(self) -> int:
        return len(self.left)

    @property
    def keys(self) -> Array:
        return pair_keys(self.left, self.right)

    def take(self, which: Array | slice) -> Scored:
        return Scored(self.left[which], self.right[which], self.score[which])

    def with_score(self, score: Array) -> Scored:
        return Scored(self.left, self.right, score)

    def among(self, other: Scored) -> Array:
        """For each pair, whether `other` has it too."""
        theirs = distinct(other.keys)
        return np.concatenate(self.in_pieces(lambda own: find(theirs, own.keys) >= 0))

    def in_pieces[Result](self, work: Callable[[Scored], Result], least: int = PAIRS_AT_ONCE) -> list[Result]:
        """On every thread, and with small arrays in between. The `least` pairs are worth a thread."""
        return in_chunks(lambda a, b: work(self.take(slice(a, b))), self.size, PAIRS_AT_ONCE, least)

    def scores_of(self, wanted: Scored) -> Array:
        """Minus infinity for a pair that is not here."""
        return lookup(self.keys, self.score, wanted.keys, -np.inf)

    def renumbered(self, numbers: Sequence[Array]) -> Scored:
        """`numbers` has each row's new one, for one table or for two."""
        return Scored.of(numbers[0][self.left], numbers[-1][self.right], self.score)

    def swapped(self) -> Scored:
        return Scored(self.right, self.left, self.score)

    def ordered(self) -> Scored:
        return Scored(np.minimum(self.left, self.right), np.maximum(self.left, self.right), self.score)

    def ranked(self) -> tuple[Scored, Array]:
        """Sorted by left row, best first, and each pair's place from 1 among its left row's pairs."""
        pairs, starts = _grouped(self)
        ranks = np.empty(self.size, np.int32)

        def work(first: int, last: int) -> None:
            own = slice(*starts[np.searchsorted(starts, (first, last))])
            pairs.score[own] += 0  # minus zero becomes zero
            _rank(pairs.take(own), Scored(*map(np.empty_like, pairs.take(own))), ranks[own])

        in_chunks(work, self.size, PAIRS_AT_ONCE, PAIRS_AT_ONCE)
        return pairs, ranks

    def best(self, k: int) -> Scored:
        """The k best pairs of each left row."""
        pairs, rank = self.ranked()
        return pairs.take(rank <= k)

    @staticmethod
    def of(left: Array, right: Array, score: Array | float) -> Scored:
        scores = np.full(len(left), score, np.float32)
        return Scored(np.ascontiguousarray(left, np.int32), np.ascontiguousarray(right, np.int32), scores)

    @staticmethod
    def from_neighbours(asking: Array, found: Array, scores: Array) -> Scored:
        real = found >= 0
        return Scored(np.repeat(asking.astype(np.int32), real.sum(axis=1)), found[real], scores[real])

    @staticmethod
    def stack(parts: list[Scored]) -> Scored:
        return Scored(*(np.concatenate(arrays) for arrays in zip(NO_PAIRS, *parts, strict=True)))


NO_PAIRS = Scored.of(np.empty(0), np.empty(0), 0.0)
DIGIT_BITS = 11
DIGITS = 1 << DIGIT_BITS


@kernel
def _group(pairs: Scored, starts: Array, out: Scored) -> None:
    for row in pairs.left:
        starts[row] += 1
    for row in range(1, len(starts)):
        starts[row] += starts[row - 1]
    for pair in range(len(pairs.left) - 1, -1, -1):
        coming = starts[pairs.left[max(pair - AHEAD, 0)]] - 1
        prefetch(out.right, coming)
        prefetch(out.score, coming)
        starts[pairs.left[pair]] -= 1
        place = starts[pairs.left[pair]]
        out.right[place], out.score[place] = pairs.right[pair], pairs.score[pair]
    for row in range(len(starts) - 1):
        for place in range(starts[row], starts[row + 1]):
            out.left[place] = row


def _grouped(pairs: Scored) -> tuple[Scored, Array]:
    """Sorted by left row and otherwise as they stood, and where each row's pairs start."""
    pairs = Scored(*(np.ascontiguousarray(own, like.dtype) for own, like in zip(pairs, NO_PAIRS, strict=True)))
    out, starts = Scored(*map(np.empty_like, pairs)), np.zeros(pairs.left.max(initial=0) + 2, np.int64)
    _group(pairs, starts, out)
    return out, starts


@kernel
def _rank(pairs: Scored, spare: Scored, ranks: Array) -> None:
    """Of grouped pairs: a radix sort by three digits of the falling score, and then by the left row."""
    if not len(ranks):
        return
    lowest, rows = pairs.left[0], pairs.left[-1] - pairs.left[0] + 1
    starts = np.empty(max(DIGITS, rows) + 1, np.int64)
    for turn in range(4):
        bits, size = pairs.score.view(np.int32), DIGITS if turn < 3 else rows
        starts[: size + 1] = 0
        for pair in range(len(ranks)):  # the ranks hold the keys meanwhile
            own = np.int64(bits[pair])
            falling = 0x7FFFFFFF - (own ^ ((own >> 31) & 0x7FFFFFFF))
            ranks[pair] = (falling >> (turn * DIGIT_BITS)) & (DIGITS - 1) if turn < 3 else pairs.left[pair] - lowest
            starts[ranks[pair] + 1] += 1
        for key in range(size):
            starts[key + 1] += starts[key]
        for pair in range(len(ranks)):
            place = starts[ranks[pair]]
            starts[ranks[pair]] += 1
            spare.left[place], spare.right[place] = pairs.left[pair], pairs.right[pair]
            spare.score[place] = pairs.score[pair]
        pairs, spare = spare, pairs
    for pair in range(len(ranks)):
        ranks[pair] = ranks[pair - 1] + 1 if pair and pairs.left[pair] == pairs.left[pair - 1] else 1


@kernel
def _merge(pairs: Scored, place_of: Array) -> int:
    """Of grouped pairs, in place."""
    size = first = 0
    for pair in range(len(pairs.left)):
        left, right, score = pairs.left[pair], pairs.right[pair], pairs.score[pair]
        first = size if left != pairs.left[first] else first
        if place_of[right] >= first:
            pairs.score[place_of[right]] = max(score, pairs.score[place_of[right]])
        else:
            place_of[right] = size
            pairs.left[size], pairs.right[size], pairs.score[size] = left, right, score
            size += 1
    return size


def merge(parts: list[Scored]) -> Scored:
    """Each pair once, with its highest score, grouped by left row."""
    pairs, _ = _grouped(parts[0] if len(parts) == 1 else Scored.stack(parts))
    return pairs.take(slice(_merge(pairs, np.full(pairs.right.max(initial=0) + 1, -1))))


def oriented(asked: list[Scored], dedupe: bool, left_asks: bool) -> Scored:
    """Each pair once, from parts that have the asking record on the left."""
    return merge([part.ordered() if dedupe else part if left_asks else part.swapped() for part in asked])


class Partners(NamedTuple):
    """Each record's best partners, best first; -1 pads."""

    rows: Array
    scores: Array


@kernel
def offer(best_rows: Array, best_scores: Array, row: Int, score: Float) -> None:
    """Put a score that beats the last into a list sorted from high to low."""
    place = len(best_rows) - 1
    while place > 0 and best_scores[place - 1] < score:
        best_rows[place], best_scores[place] = best_rows[place - 1], best_scores[place - 1]
        place -= 1
    best_rows[place], best_scores[place] = row, score


@kernel
def collect(pairs: Scored, partners: Partners) -> None:
    for pair in range(len(pairs.left)):
        row, coming = pairs.left[pair], pairs.left[min(pair + AHEAD, len(pairs.left) - 1)]
        prefetch(partners.scores, coming)
        prefetch(partners.rows, coming)
        if pairs.score[pair] > partners.scores[row, -1]:
            offer(partners.rows[row], partners.scores[row], np.int64(pairs.right[pair]), pairs.score[pair])


def best_partners(parts: list[Scored], size: int, depth: int, floor: float) -> Partners:
    """The best right rows of each left row, among scores above `floor`."""
    partners = Partners(np.full((size, depth), -1, np.int32), np.full((size, depth), floor, np.float32))
    for pairs in parts:
        collect(pairs, partners)
    return partners


def partners_by_node(pairs: Scored, offset: int, size: int, depth: int, floor: float) -> Partners:
    """For left and right items alike. A right item's node is its number plus `offset`."""
    nodes = pairs._replace(right=pairs.right + np.int32(offset))
    return best_partners([nodes, nodes.swapped()], size, depth, floor)


def best_of_all(parts: list[Scored], depth: int) -> list[Scored]:
    """Of the same records' searches in several places, each record's `depth` best in all."""
    if len(parts) == 1:
        return parts
    pairs = Scored.stack(parts)
    ends = np.cumsum([len(part.left) for part in parts])
    places = np.sort(pairs._replace(right=np.arange(len(pairs.left))).best(depth).right)
    return [pairs.take(own) for own in np.split(places, np.searchsorted(places, ends[:-1]))]
