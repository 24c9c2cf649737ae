"""Which shards a record goes to. Matches share a rare word, so each of its rarest names one."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scblock.arrays import Array, distinct, kernel, pair_keys, split_keys
from scblock.runtime import in_chunks, stage
from scblock.text.grams import GRAM_BITS, WHOLE_WORD, Bags, hash_grams

COMMON_SHARE = 1 / 10
"""Of a shard's records. A word that more have is a key only together with the record's next one."""
AFTER_WORDS, NO_KEY = 1 << 32, (1 << 62) - 1
GRAM_MASK = (1 << GRAM_BITS) - 1
ROOM = 0.85
"""The share of a shard that the mean one fills."""


@kernel
def _find_keys(bags: Bags, counts: Array, common: int, keys: Array) -> None:
    """A record's rarest words, and then its rarest trigrams. With too few, the first stands again."""
    wanted = keys.shape[1]
    ranks = np.empty(wanted + 1, np.int64)
    for row in range(len(keys)):
        ranks[:] = NO_KEY
        for entry in range(bags.starts[row], bags.starts[row + 1]):
            gram, place = np.int64(bags.grams[entry]), wanted
            rank = (counts[gram] + AFTER_WORDS * (1 - (bags.tags[entry] & WHOLE_WORD))) << GRAM_BITS | gram
            is_new = counts[gram] > 0 and rank < ranks[wanted]
            for other in ranks:
                is_new &= other != rank
            while is_new and place and ranks[place - 1] > rank:
                ranks[place], place = ranks[place - 1], place - 1
            ranks[place] = rank if is_new else ranks[place]
        for place in range(wanted):
            own = place if ranks[place] < NO_KEY else 0
            gram, following = ranks[own] & GRAM_MASK, ranks[own + 1] & GRAM_MASK
            keys[row, place] = (gram + 1) << GRAM_BITS | following if counts[gram] > common else gram
        if ranks[0] == NO_KEY:  # it shares nothing with any record but its copies
            keys[row] = bags.grams[bags.starts[row + 1] - 1] if bags.starts[row + 1] > bags.starts[row] else 0


def shard_of(keys: Array, shards: int) -> Array:
    return ((keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(33)).astype(np.int32) % shards


class Routing(NamedTuple):
    counts: Array
    """Of each gram in all the tables; 0 for one that cannot join two records."""
    keys: int
    shards: int
    shard_size: int
    overlap: float = 1.0
    """In how many shards a hard match tends to be: half as many as a usual one."""

    @staticmethod
    def of(counts: Array, keys: int, records: int, shard_size: int) -> Routing:
        """With the fewest shards that hold the records, if their keys fall at random."""
        shards = 1
        while records * (1 - (1 - 1 / shards) ** keys) > ROOM * shard_size:
            shards += 1 + shards // 20
        return Routing(counts, keys, shards, shard_size)

    @stage("routing")
    def shards_of(self, texts: pa.Array) -> Array:
        """For each text, `keys` shards, some of them the same."""

        def work(first: int, last: int) -> Array:
            keys = np.empty((last - first, self.keys), np.int64)
            _find_keys(hash_grams(texts[first:last]), self.counts, int(COMMON_SHARE * self.shard_size), keys)
            return shard_of(keys, self.shards)

        return np.concatenate(in_chunks(work, len(texts)))


def members_of(shards: Array, count: int) -> list[Array]:
    """For each shard the places, in order, of the rows of `shards` that name it."""

    def work(first: int, last: int) -> list[Array]:
        own, places = split_keys(distinct(pair_keys(shards[first:last], np.arange(first, last)[:, None]).ravel()))
        return np.split(places, np.searchsorted(own, np.arange(1, count)))

    return [np.concatenate(parts) for parts in zip(*in_chunks(work, len(shards), 200_000, 200_000), strict=True)]
