"""Where long random walks along the likely matches land. Those from one large cluster land alike."""

from dataclasses import dataclass

import numpy as np

from scblock.arrays import Array, kernel, starts_of
from scblock.groups import components, pair_counts, pairs_within
from scblock.prefetch import AHEAD, prefetch
from scblock.runtime import parallel_map, stage
from scblock.scored import Scored, partners_by_node
from scblock.search.similarity import dot_products
from scblock.text.corpus import Corpus

STRONGEST_TIES, WEAKEST_TIE = 10, 0.15
WIDTH, STEPS = 32, (4, 28)
"""A walk's distribution is held as its projection on so many random directions, after so many steps."""
LANE = 16
"""Directions that one thread walks: a cache line of them."""
SMALLEST_COMPONENT = 6
SAME_COMMUNITY, WORTH_SCORING = 0.9, 0.4
"""Cosines of the long walks."""


@kernel
def _step(ties: Scored, strengths: Array, here: Array, there: Array) -> None:
    """Along a tie, either way, or nowhere. `strengths` has each node's total."""
    for node in range(len(here)):
        for direction in range(LANE):
            there[node, direction] = here[node, direction]
    for tie in range(len(ties.left)):
        coming = ties.right[min(tie + AHEAD, len(ties.right) - 1)]
        prefetch(here, coming)
        prefetch(there, coming)
        a, b, strength = np.uint32(ties.left[tie]), np.uint32(ties.right[tie]), ties.score[tie]
        for direction in range(LANE):
            there[a, direction] += strength * here[b, direction]
        for direction in range(LANE):
            there[b, direction] += strength * here[a, direction]
    for node in range(len(here)):
        share = 1 / strengths[node]
        for direction in range(LANE):
            there[node, direction] *= share


def _landings(ties: Scored, size: int, steps: tuple[int, ...]) -> list[Array]:
    """After each of the `steps`. Node 0 has no ties, and stands for all that do not walk."""
    strengths = (1 + np.bincount(ties.left, ties.score, size) + np.bincount(ties.right, ties.score, size)).astype("f4")
    landings = {step: np.empty((size, WIDTH), np.float32) for step in steps}

    def walk(first: int) -> None:
        here = np.random.default_rng(first).random((size, LANE), np.float32) - np.float32(0.5)
        here[0] = 0
        there = np.empty_like(here)
        for step in range(1, steps[-1] + 1):
            _step(ties, strengths, here, there)
            here, there = there, here
            if step in landings:
                landings[step][:, first : first + LANE] = here

    parallel_map(walk, range(0, WIDTH, LANE))
    for own in landings.values():
        own /= np.sqrt(np.maximum(np.einsum("ij,ij->i", own, own), 1e-24))[:, None]
    return list(landings.values())


@dataclass(frozen=True)
class Walks:
    corpus: Corpus
    component: Array
    place: Array
    """Of each node in `landings`. Those of small components share the first row, which is zeros."""
    landings: list[Array]
    community: Array
    community_size: Array
    cohesion: Array
    """For each node, the mean strength of its community's ties."""

    @staticmethod
    @stage("scoring")
    def of(corpus: Corpus, ties: Scored, far: bool) -> Walks:
        """A tie's score is its strength, up to 1."""
        best = partners_by_node(ties, corpus.offset, corpus.size, STRONGEST_TIES, WEAKEST_TIE)
        ties = Scored.from_neighbours(np.arange(corpus.size), *best)
        strengths = (best.scores * (best.rows >= 0)).mean(axis=1)
        del best
        component = components(ties, corpus.size)
        walking = np.bincount(component, minlength=corpus.size)[component] >= SMALLEST_COMPONENT
        place = (starts_of(walking)[1:] * walking).astype(np.int32)
        size = int(walking.sum()) + 1
        ties = ties.take(walking[ties.left])
        steps = ties.renumbered([place])
        landings = _landings(steps, size, STEPS if far else STEPS[:1])
        community = components(ties.take(dot_products(landings[-1], landings[-1], steps) > SAME_COMMUNITY), corpus.size)
        sizes = np.bincount(community, minlength=corpus.size)[community]
        return Walks(
            corpus, component, place, landings, community, sizes, np.bincount(community, strengths)[community] / sizes
        )

    def _cosines(self, landings: Array, left: Array, right: Array) -> Array:
        """In a small component, every walk soon lands everywhere."""
        cosines = dot_products(landings, landings, Scored.of(self.place[left], self.place[right], 0.0))
        return np.where(self.place[left] > 0, cosines, 1) * (self.component[left] == self.component[right])

    def features(self, pairs: Scored) -> dict[str, Array]:
        left, right = pairs.left, pairs.right + self.corpus.offset
        cosines = [self._cosines(own, left, right) for own in self.landings]
        return {
            "short_walks": cosines[0],
            "long_walks": cosines[-1],
            "same_community": self.in_one_community(pairs),
        }

    def in_one_community(self, pairs: Scored) -> Array:
        return self.community[pairs.left] == self.community[pairs.right + self.corpus.offset]

    def community_features(self, pairs: Scored) -> dict[str, Array]:
        left, right = pairs.left, pairs.right + self.corpus.offset
        return {
            "community_size": np.log(np.minimum(self.community_size[left], self.community_size[right])) / 3,
            "community_cohesion": 2 * np.minimum(self.cohesion[left], self.cohesion[right]),
        }

    def pairs_in_one_community(self, most: int) -> Scored:
        """Of the smallest communities first, up to `most` pairs."""
        corpus = self.corpus
        communities = corpus.by_side(self.community)
        counts = pair_counts(communities, corpus.size) * (self.community_size >= SMALLEST_COMPONENT)
        order = np.argsort(counts, kind="stable")
        counts[order[np.cumsum(counts[order]) > most]] = 0
        pairs = pairs_within(communities, 0.0, counts > 0)
        return pairs.take(self._cosines(self.landings[-1], pairs.left, pairs.right + corpus.offset) > WORTH_SCORING)
