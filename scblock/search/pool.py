"""The pool: every pair of items that `auto` will score."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from scblock.arrays import Array, sample, sigmoid
from scblock.runtime import spare_memory, stage
from scblock.scored import Scored, best_partners, oriented
from scblock.search.dense import dense_neighbours
from scblock.search.key_index import KeyIndex, needs_keys
from scblock.search.sparse import SparseIndex
from scblock.text.corpus import Corpus
from scblock.text.grams import Bags

SMALL = 30_000
"""Asking records up to which a deeper pool costs nothing worth saving."""
DEPTH, SMALL_DEPTH, BACK_DEPTH = 10, 20, 3
DEEPEST = 160
MOST_DEEPENED = 5_000_000
"""Pairs up to which a pool is deepened unasked."""
STILL_MATCHING, DEEPER, DEEPER_POSTINGS = 0.05, 4, 8_000
CLEAR_LEAD, STRIKING_LEAD = 1.25, 2.0
"""A best partner's similarity over the runner-up's."""
PROBES = 5_000
CHEAP_BACK_SEARCH = 100_000
"""Records of the larger table up to which all of them ask too."""
AFFORDABLE_BACK_SEARCH = 500_000
"""Up to which they ask where the known matches call for it."""
CHEAP_PAIRS, SHARD_SAVING, BYTES_PER_GAINED_PAIR = 2_000_000, 10, 1_000


class Reach(NamedTuple):
    depth: int = 0
    both_ask: bool = False


def usual_depth(asking: int) -> int:
    return SMALL_DEPTH if asking <= SMALL else DEPTH


def pair_budget(corpus: Corpus) -> int:
    """Pairs that the pool may gain in one step, unasked."""
    in_any_case = CHEAP_PAIRS // (SHARD_SAVING if corpus.is_shard else 1)
    return max(min(in_any_case, spare_memory() // BYTES_PER_GAINED_PAIR), 2 * corpus.size)


def back_depth(depth: int, asking: int, held: int) -> int:
    return depth if held <= 2 * asking else BACK_DEPTH


class PoolSearch:
    """The smaller table asks. The larger one asks too, unless that would add nothing."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self.asking, self.held = corpus.askers(corpus.left_is_smaller)
        self.spans = self.held.spans(self.asking.groups)
        self.back_spans = self.asking.spans(self.held.groups)

    def _index_of(self, held: Bags, queries: Bags) -> SparseIndex:
        """A shard is searched as the whole tables would be."""
        corpus = self.corpus
        times_larger = corpus.weighting.records / max(corpus.size, 1) if corpus.is_shard else 1
        return KeyIndex.of(held, queries) if needs_keys(self.spans, times_larger**2) else SparseIndex(held)

    @cached_property
    def index(self) -> SparseIndex:
        return self._index_of(self.held.bags, self.asking.bags)

    @cached_property
    def back_index(self) -> SparseIndex:
        return self._index_of(self.asking.bags, self.held.bags)

    def release(self) -> None:
        """The indexes are as large as the bags, and are built again if they are needed."""
        vars(self).pop("index", None)
        vars(self).pop("back_index", None)

    def _depth_for(self, matches: Scored, depth: int) -> int:
        """Double the depth while that finds enough of the matches."""
        matches = matches.take(sample(matches.size, 1_000, np.random.default_rng(0)))
        anchors = np.unique(matches.left)
        near, rank = self.index.neighbours(self.asking.bags, anchors, self.spans, DEEPEST, 20_000).ranked()
        ranks = rank[near.among(matches)]
        while 2 * depth <= DEEPEST and 2 * depth * len(self.asking) <= MOST_DEEPENED:
            if ((ranks > depth) & (ranks <= 2 * depth)).sum() <= max(1, 0.004 * matches.size):
                break
            depth *= 2
        return depth

    def _back_finds_matches(self, matches: Scored, forward: Scored) -> bool:
        missed = matches.take(~matches.among(forward)).swapped()
        enough = max(2, 0.005 * matches.size)
        if missed.size <= enough or len(self.held) > AFFORDABLE_BACK_SEARCH:
            return False
        back = self.back_index.neighbours(self.held.bags, np.unique(missed.left), self.back_spans, BACK_DEPTH, 4_000)
        return bool(missed.among(back).sum() > enough)

    @cached_property
    def _probed(self) -> Scored:
        """The neighbours of a sample of the larger table."""
        probes = sample(len(self.held), PROBES, np.random.default_rng(0))
        return self.back_index.neighbours(self.held.bags, probes, self.back_spans, BACK_DEPTH, 3_000)

    def usual_back_scores(self) -> Array:
        """How similar the first few neighbours of a record of the larger table tend to be."""
        back, rank = self._probed.ranked()
        return (np.bincount(rank, back.score, BACK_DEPTH + 1)[1:] / min(len(self.held), PROBES)).astype(np.float32)

    def _back_finds_partners(self, forward: Scored) -> bool:
        """Whether sampled records of the larger table have close, clear best partners that did not find them.

        Where many offers meet one catalogue, most are less close than a record's best, but their partner stands out.
        """
        back, rank = self._probed.ranked()
        runner_up = np.append(np.where(rank[1:] == 2, back.score[1:], 0), 0)[: len(rank)]
        usual_best = np.median(forward.best(1).score) if forward.size else 0
        clear = (rank == 1) & (back.score > CLEAR_LEAD * runner_up) & (back.score >= usual_best)
        striking = (rank == 1) & (back.score > STRIKING_LEAD * runner_up)
        missed = ~back.swapped().among(forward)
        return bool(
            (clear & missed).sum() > max(2, 0.02 * clear.sum()) or (striking & missed).sum() > (rank == 1).sum() / 4
        )

    @stage("sparse search")
    def deeper(self, pairs: Scored, cosines: Array, most: int) -> Scored:
        """More neighbours for each record whose least similar ones still look like matches. `pairs` have log odds."""
        corpus, depth = self.corpus, usual_depth(min(len(self.asking), len(self.held)))
        turned = pairs if corpus.dedupe or corpus.left_is_smaller else pairs.swapped()
        searches = [
            (
                self.index,
                self.asking,
                self.spans,
                Scored.stack([turned, turned.swapped()]) if corpus.dedupe else turned,
                depth,
            )
        ]
        if not corpus.dedupe:
            back = back_depth(depth, len(self.asking), len(self.held))
            searches.append((self.back_index, self.held, self.back_spans, turned.swapped(), back))
        parts = []
        for index, asking, spans, own, reached in searches:
            places = Scored(own.left, np.arange(own.size, dtype=np.int32), np.resize(cosines, own.size))
            deepest = best_partners([places], len(asking), reached, 0).rows[:, -max(reached // 4, 1) :]
            chances = np.append(sigmoid(own.score), 0)[deepest].mean(axis=1)
            is_deep_already = np.bincount(own.left, minlength=len(asking)) >= DEEPER * reached
            wanting = np.flatnonzero((chances > STILL_MATCHING) & ~is_deep_already)
            wanting = np.sort(wanting[np.argsort(-chances[wanting])[: most // (DEEPER * reached)]])
            parts.append(index.neighbours(asking.bags, wanting, spans, DEEPER * reached, DEEPER_POSTINGS))
        return oriented([parts[0], *(part.swapped() for part in parts[1:])], corpus.dedupe, corpus.left_is_smaller)

    @stage("sparse search")
    def pool(self, least: Reach, matches: Scored | None = None, deepen: bool = False) -> tuple[Scored, Reach]:
        """Known `matches`, as pairs of items, may call for a wider reach than the `least`."""
        depth = max(least.depth, usual_depth(min(len(self.asking), len(self.held))))
        if matches is not None:
            matches = matches if self.corpus.left_is_smaller else matches.swapped()
            depth = self._depth_for(matches, depth) if deepen else depth
        forward = self.index.nearest(self.asking.bags, self.spans, depth)
        both_ask = not self.corpus.dedupe and (
            least.both_ask
            or len(self.held) <= max(CHEAP_BACK_SEARCH, 2 * len(self.asking))
            or self._back_finds_partners(forward)
            or (matches is not None and self._back_finds_matches(matches, forward))
        )
        parts = [forward]
        if both_ask:
            deepest = back_depth(depth, len(self.asking), len(self.held))
            parts.append(self.back_index.nearest(self.held.bags, self.back_spans, deepest).swapped())
        return oriented(parts, self.corpus.dedupe, self.corpus.left_is_smaller), Reach(depth, both_ask)


@stage("dense search")
def dense_pool(corpus: Corpus, vectors: Array, depth: int) -> Scored:
    asking, held = corpus.askers(corpus.left_is_smaller)
    ours = corpus.of_side(asking, vectors)
    theirs = corpus.of_side(held, vectors)
    parts = [dense_neighbours(ours, theirs, held.spans(asking.groups), depth, corpus.dedupe)]
    if not corpus.dedupe and len(held) <= 2 * len(asking):
        parts.append(dense_neighbours(theirs, ours, asking.spans(held.groups), depth, False).swapped())
    return oriented(parts, corpus.dedupe, corpus.left_is_smaller)
