"""Pairs that --always forces."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from scblock.arrays import Array, codes, count_equal_pairs, joined, place_in_run
from scblock.errors import ScblockError, quoted
from scblock.groups import pairs_within
from scblock.limits import BYTES_PER_CERTAIN_PAIR, check_pair_count
from scblock.runtime import note
from scblock.scored import NO_PAIRS, Scored, merge
from scblock.tables.headers import fold
from scblock.text.corpus import Corpus
from scblock.text.grams import KINDS, Bags
from scblock.text.keys import Notations, always_keys, infer_notations, key_columns, key_hashes
from scblock.text.tfidf import cosines

MOST_KEY_PAIRS = 50_000_000
MANY_RECORDS, RECORDS_COMPARED = 8, 30
ALIKE = 0.15
"""The mean cosine that records with one key must have, beyond that of any two."""


def _likeness(corpus: Corpus, name: str, nodes: Array, groups: Array) -> Array:
    """For each group of `nodes`, how much more alike they are than chance, in all columns but the key's."""
    names = {fold(column) for side, own in enumerate(corpus.tables) for column in key_columns(own, name, side)}
    is_key = [any(fold(column) in names for column in field if column) for field in corpus.fields]
    if all(is_key):
        return np.ones(groups.max() + 1)
    weighed = corpus.weighed()
    logs = np.append(np.where(is_key, -30, 0), np.zeros(KINDS))
    bags = weighed.weighting.with_log_weights(logs).weighed(Bags.stack([side.bags for side in weighed.sides]))
    chance = cosines(bags, bags, *np.random.default_rng(0).integers(corpus.size, size=(2, 1_000)))
    next_in_group = groups[1:] == groups[:-1]
    alike = cosines(bags, bags, nodes[:-1][next_in_group], nodes[1:][next_in_group])
    owners = groups[1:][next_in_group]
    means = np.bincount(owners, alike, groups.max() + 1) / np.maximum(
        np.bincount(owners, minlength=groups.max() + 1), 1
    )
    return means - min(np.quantile(chance, 0.25), ALIKE)


def forcing_keys(corpus: Corpus, name: str, notations: Notations) -> list[Array]:
    """For each table, a hash of each row's key. It is 0 where many unlike records share the value, or there is none."""
    keys = [
        key_hashes(always_keys(own.table, name, corpus.layout.within, side, notations))
        if len(own.table)
        else np.empty(0, np.int64)
        for side, own in enumerate(corpus.sides)
    ]
    nodes = np.concatenate(
        [
            np.where((items := own.copies.item_of_row) < 0, -1, items + first)
            for own, first in zip(corpus.sides, (0, corpus.offset), strict=False)
        ]
    )
    every = np.concatenate(keys)
    _, first, groups, sizes = np.unique(every, return_index=True, return_inverse=True, return_counts=True)
    rows = np.random.default_rng(0).permutation(
        np.flatnonzero((sizes[groups] >= MANY_RECORDS) & (every != 0) & (nodes >= 0))
    )
    if not len(rows):
        return keys
    rows = rows[np.argsort(groups[rows], kind="stable")]
    rows = rows[place_in_run(groups[rows]) < RECORDS_COMPARED]
    shared = np.unique(groups[rows])
    shared = shared[_likeness(corpus, name, nodes[rows], groups[rows])[shared] < ALIKE]
    if len(shared):
        written = pa.concat_arrays(
            [
                joined(list(map(own.column, key_columns(own, name, side))), " ")
                for side, own in enumerate(corpus.tables)
                if len(own)
            ]
        )
        values = written.take(first[shared[np.argsort(-sizes[shared])]])
        note(f"--always {name}: many unlike records share {quoted(values)}, so no pairs were forced on that.")
    return [np.where(np.isin(own, every[first[shared]]), 0, own) for own in keys]


def equal_key_pairs(corpus: Corpus, always: Sequence[str]) -> Scored:
    """Rows that agree on an --always column, and lie in one --within group."""
    parts = []
    for name in always:
        notations = infer_notations(dict(enumerate(corpus.tables)), [name, *corpus.layout.within])
        keys = codes(*(pa.array(own, mask=own == 0) for own in forcing_keys(corpus, name, notations)))
        if (count := count_equal_pairs(keys[0], keys[-1]) // (1 + corpus.dedupe)) > MOST_KEY_PAIRS:
            raise ScblockError(
                f"--always {name} would give about {count:,} pairs; the limit is {MOST_KEY_PAIRS:,}. "
                "Use a column that names one entity."
            )
        check_pair_count(count, f"--always {name}", BYTES_PER_CERTAIN_PAIR)
        parts.append(pairs_within(keys, 0.0))
        if not parts[-1].size:
            group = " of one --within group" if corpus.layout.within else ""
            note(f"--always {name} joined no records: no two{group} have the same key.")
    return merge(parts) if parts else NO_PAIRS
