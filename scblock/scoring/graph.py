"""The graph of likely matches: near it by shared neighbours, and far by random walks."""

from typing import NamedTuple

import numpy as np

from scblock.arrays import Array
from scblock.scored import Scored, merge
from scblock.scoring.neighbourhoods import neighbourhoods_of, pairs_in_one_neighbourhood
from scblock.scoring.walks import Walks
from scblock.search.pool import pair_budget
from scblock.text.corpus import Corpus
from scblock.text.grams import Bags
from scblock.text.tfidf import cosines


class Graph(NamedTuple):
    """What the likely matches say of records that are not tied to each other."""

    corpus: Corpus
    neighbourhoods: Bags
    walks: Walks

    @staticmethod
    def of(corpus: Corpus, ties: Scored, far: bool = True) -> Graph:
        """Unless they go `far`, the long walks are the short ones."""
        walks = Walks.of(corpus, ties, far)  # first, since it needs the most room to work in
        return Graph(corpus, neighbourhoods_of(corpus, ties), walks)

    def near_pairs(self) -> Scored:
        return pairs_in_one_neighbourhood(self.corpus, self.neighbourhoods, pair_budget(self.corpus))

    def close_pairs(self) -> Scored:
        return merge([self.near_pairs(), self.walks.pairs_in_one_community(pair_budget(self.corpus))])

    def features(self, pairs: Scored) -> dict[str, Array]:
        shared = cosines(self.neighbourhoods, self.neighbourhoods, pairs.left, pairs.right + self.corpus.offset)
        return {"shared_neighbours": shared, "root_of_shared_neighbours": np.sqrt(shared)} | self.walks.features(pairs)
