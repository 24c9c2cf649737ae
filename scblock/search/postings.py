"""An inverted index, and the walk along its lists that finds a query's likely neighbours."""

from typing import NamedTuple

import numpy as np

from scblock.arrays import Array, Int, kernel, starts_of
from scblock.prefetch import AHEAD, prefetch
from scblock.runtime import current, parallel_map
from scblock.text.grams import Bags
from scblock.text.tfidf import gram_counts

LONGEST_ROUGH_LIST = 100_000


class Postings(NamedTuple):
    """For each gram, the rows that hold it, in order, and its weight in each."""

    starts: Array
    rows: Array
    weights: Array


@kernel
def _invert(bags: Bags, postings: Postings, unfilled: Array, low: int, high: int) -> None:
    """The lists of the grams from `low` to `high`, from their ends."""
    starts, grams, _, weights = bags
    for row in range(len(starts) - 2, -1, -1):
        for entry in range(starts[row + 1] - 1, starts[row] - 1, -1):
            gram, coming = grams[entry], max(low, min(grams[max(entry - AHEAD, 0)], high))
            prefetch(unfilled, coming)
            prefetch(postings.starts, coming)
            if low <= gram < high and unfilled[gram]:
                unfilled[gram] -= 1
                place = postings.starts[gram] + unfilled[gram]
                postings.rows[place], postings.weights[place] = row, weights[entry]


def invert(bags: Bags, counts: Array) -> Postings:
    """With a list for each gram whose count is not 0. The `counts` are used up."""
    starts = starts_of(counts)
    postings = Postings(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32))
    parts = min(current().threads, 4) if len(bags.grams) > 1_000_000 else 1
    limits = np.searchsorted(starts, np.arange(parts + 1) * starts[-1] // parts).tolist()
    parallel_map(lambda part: _invert(bags, postings, counts, limits[part], limits[part + 1]), range(parts))
    return postings


def rough_postings(bags: Bags, few_queries: Bags) -> Postings:
    """Only of the queries' grams, and not of the commonest."""
    counts = gram_counts(bags)
    return invert(bags, counts * ((gram_counts(few_queries) > 0) & (counts <= LONGEST_ROUGH_LIST)))


@kernel
def _first_at_least(rows: Array, low: int, high: int, row: Int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if rows[middle] < row:
            low = middle + 1
        else:
            high = middle
    return low


class Lists(NamedTuple):
    """For each gram of a query: its postings, its weight, and their number over what they say."""

    lows: Array
    highs: Array
    weights: Array
    costs: Array


@kernel
def find_lists(postings: Postings, grams: Array, span: Array, size: int, lists: Lists) -> None:
    for i in range(len(grams)):
        low, high = postings.starts[grams[i]], postings.starts[grams[i] + 1]
        if span[1] - span[0] < size:
            low = _first_at_least(postings.rows, low, high, np.int64(span[0]))
            high = _first_at_least(postings.rows, low, high, np.int64(span[1]))
        prefetch(postings.rows, low)
        prefetch(postings.weights, low)
        lists.lows[i], lists.highs[i] = low, high
        lists.costs[i] = (high - low) / (lists.weights[i] ** 2 + 1e-12)


@kernel
def walk(
    postings: Postings, lists: Lists, budget: int, most: int, depth: int, partial: Array, touched: Array
) -> tuple[int, bool]:
    """The cheapest lists first, in rounds of doubling cost. Returns the rows reached, and whether all were walked.

    The last list may pass the `budget`, but not the `most`, unless fewer than `depth` rows were reached.
    """
    lows, highs, weights, costs = lists
    total = spent = reached = 0
    for i in range(len(weights)):
        total += highs[i] - lows[i]
    done = np.float32(0)
    while spent < total and (spent < budget or reached <= depth):
        limit = np.float32(np.inf)
        for i in range(len(weights) if total > budget else 0):
            if done < costs[i] < limit:
                limit = costs[i]
        limit *= np.float32(2)
        for i in range(len(weights)):
            if done < costs[i] <= limit and spent + highs[i] - lows[i] > most and reached > depth:
                return reached, False
            if done < costs[i] <= limit and (spent < budget or reached <= depth):
                weight = weights[i]
                for entry in range(np.uint64(lows[i]), np.uint64(highs[i])):
                    row = np.uint32(postings.rows[entry])
                    before = partial[row]
                    touched[np.uint64(reached)] = row
                    reached += before == 0
                    partial[row] = before + weight * postings.weights[entry]
                spent += highs[i] - lows[i]
        done = limit
    return reached, spent == total


@kernel
def gather(partial: Array, touched: Array, reached: int, own: Int, wanted: int, scores: Array) -> int:
    """Clear `partial`, and keep the rows that may be among the `wanted` best. The query's `own` is not."""
    # The rarest lists came first, so few later rows beat the least of the first ones.
    floor, kept = np.float32(np.inf if reached > wanted else 0), np.uint64(0)
    for i in range(min(reached, wanted + 1)):
        floor = min(floor, partial[touched[i]])
    if own >= 0:
        partial[own] = 0
    floor = max(floor, np.float32(1e-30))
    for i in range(np.uint64(reached)):
        row = touched[i]
        touched[kept], scores[kept] = row, partial[row]
        kept += np.uint64(partial[row] >= floor)
        partial[row] = 0
    return int(np.int64(kept))


@kernel
def keep_best(rows: Array, scores: Array, size: int, wanted: int, histogram: Array) -> int:
    """Keep about the `wanted` best. A histogram finds their lowest score without sorting."""
    highest = np.float32(1e-20)
    for i in range(size):
        highest = max(highest, scores[i])
    level, scale = len(histogram) - 1, np.float32(len(histogram) - 2) / highest
    histogram[:] = 0
    for i in range(size):
        histogram[np.uint32(scores[i] * scale)] += 1
    room, kept = wanted, 0
    while level > 0 and histogram[level] < room:
        room -= histogram[level]
        level -= 1
    room += wanted // 2
    for i in range(size):
        own_level = np.int64(scores[i] * scale)
        rows[kept] = rows[i]
        kept += (own_level > level) | ((own_level == level) & (room > 0))
        room -= own_level == level
    return kept
