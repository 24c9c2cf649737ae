"""The matches that a model was given. They are always written, on the same records."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from scblock.arrays import Array, equal_pairs, joined, text_or_blank
from scblock.groups import components, pair_counts, pairs_within
from scblock.runtime import note
from scblock.scored import NO_PAIRS, Scored, merge
from scblock.text.corpus import Corpus
from scblock.text.grams import CELL_END, tidy
from scblock.text.hashes import row_hashes, text_hashes
from scblock.text.spelling import respell

IMPLIED = 5.0
"""Log odds."""
MOST_IMPLIED = 50
"""Pairs for each known match of an entity."""


def allowed_matches(corpus: Corpus, rows: Scored) -> Scored:
    allowed = corpus.in_one_group(rows)
    if not allowed.all():
        note(f"--within forbids {(~allowed).sum():,} of the known matches. They are not written, and count as missed.")
    return rows.take(allowed)


def implied_matches(corpus: Corpus, known: Scored) -> Scored:
    """Items that known matches connect are one entity, unless a few links hold a great many together."""
    ties = corpus.searchable_items_of(known)
    if not ties.size:
        return NO_PAIRS
    entities = corpus.by_side(components(corpus.nodes_of(ties), corpus.size))
    links = np.bincount(entities[0][ties.left], minlength=corpus.size)
    return pairs_within(entities, IMPLIED, (links > 0) & (pair_counts(entities, corpus.size) <= MOST_IMPLIED * links))


def _places(wanted: Array, own: Array) -> tuple[Array, Array]:
    return equal_pairs(wanted & np.iinfo(np.int64).max, own & np.iinfo(np.int64).max)


class KnownMatches(NamedTuple):
    """A record's fingerprint is a hash of its id and its cells, so a model holds no record's text."""

    fingerprints: Array = np.empty((0, 2), np.int64)
    either_way: bool = False
    """In one table, either record may stand on the left."""
    loosely: bool = False
    """Format 1 hashed the loose spelling, and not the cells as they are written."""

    @staticmethod
    def of(corpus: Corpus, rows: Scored) -> KnownMatches:
        ours, theirs = (KnownMatches().fingerprints_of(corpus, side) for side in (0, 1))
        return KnownMatches(np.column_stack([ours[rows.left], theirs[rows.right]]), corpus.dedupe)

    def fingerprints_of(self, corpus: Corpus, side: int) -> Array:
        table = corpus.sides[-side].table
        columns = corpus.sides[-side].columns[: len(corpus.layout.required)]
        cells = [text_or_blank(table.column(name) if name else None, len(table)) for name in columns or [None]]
        if not self.loosely:
            return row_hashes([text_hashes(pc.utf8_lower(own), single_spaced=True) for own in (table.ids, *cells)])
        texts = tidy(joined([respell(own) for own in cells], chr(CELL_END)))
        return text_hashes(table.ids) * 31 + text_hashes(texts) * (np.asarray(pc.binary_length(texts)) >= len(cells))

    def partners_of(self, corpus: Corpus) -> tuple[Array, Array]:
        """Left rows, and the fingerprint of a record that each is known to match."""
        pairs = np.vstack([self.fingerprints, self.fingerprints[:, ::-1]]) if self.either_way else self.fingerprints
        matches, rows = _places(pairs[:, 0], self.fingerprints_of(corpus, 0))
        return rows, pairs[matches, 1]

    def rows_in(self, corpus: Corpus) -> Scored:
        if not len(self.fingerprints):
            return NO_PAIRS
        left, partners = self.partners_of(corpus)
        matches, right = _places(partners, self.fingerprints_of(corpus, 1))
        rows = Scored.of(left[matches], right, 1.0)
        return allowed_matches(corpus, merge([rows.ordered()]) if corpus.dedupe else rows)
