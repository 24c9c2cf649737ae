"""BM25 as Elasticsearch scores it, on words or on character trigrams."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import Array, codes, ranges, starts_of
from scblock.runtime import track
from scblock.scored import Scored
from scblock.search.sparse import SparseIndex
from scblock.text.grams import GRAM_COUNT, Bags
from scblock.text.records import Records
from scblock.text.terms import K1, B, inverse_frequency, saturated, term_counts
from scblock.text.tfidf import cosines

IDEOGRAPH = r"([\p{Han}\p{Hiragana}])"
INSIDE_A_NUMBER = r"(\d)[.,](\d)"
Text = Callable[[Records, Array], pa.Array]
Tokens = tuple[Array, pa.Array]
"""The text that each token is from, and the tokens."""


def words(texts: pa.Array) -> Tokens:
    texts = pc.utf8_lower(texts)
    for _ in range(2):  # twice, since the matches in 1.2.3 overlap
        texts = pc.replace_substring_regex(texts, INSIDE_A_NUMBER, r"\1_\2")
    spaced = pc.replace_substring_regex(texts, r"[^\pL\pN\pM_]+", " ")
    lists = pc.ascii_split_whitespace(pc.replace_substring_regex(spaced, IDEOGRAPH, r" \1 "))
    tokens = pc.list_flatten(lists)
    real = pc.greater(pc.binary_length(tokens), 0)
    return np.asarray(pc.list_parent_indices(lists).filter(real)), tokens.filter(real)


def trigrams(texts: pa.Array) -> Tokens:
    """Case-sensitive and across spaces, as in the paper. Each is one number."""
    letters = np.frombuffer("".join(texts.to_pylist()).encode("utf-32-le"), np.uint32).astype(np.int64)
    lengths = np.asarray(pc.utf8_length(texts))
    counts = np.maximum(lengths - 2, 0)
    at = ranges(starts_of(lengths)[:-1], counts)
    return np.repeat(np.arange(len(texts)), counts), pa.array(
        letters[at] << 42 | letters[at + 1] << 21 | letters[at + 2]
    )


def tokens_of(records: Records, by_trigram: bool, text: Text = Records.serialized) -> Tokens:
    return (trigrams if by_trigram else words)(text(records, np.arange(len(records))))


def _counted(sides: list[Records], by_trigram: bool, text: Text) -> list[Bags]:
    sides = list(dict.fromkeys(sides))
    tokens = [tokens_of(side, by_trigram, text) for side in sides]
    terms = codes(*(values for _, values in tokens))
    return [term_counts(owners, own, len(side)) for side, (owners, _), own in zip(sides, tokens, terms, strict=True)]


def bm25_neighbours(asking: Records, held: Records, depth: int, by_trigram: bool) -> Scored:
    counted = _counted([held, asking], by_trigram, Records.serialized)
    documents, queries = counted[0], counted[-1]
    rarity = inverse_frequency(np.bincount(documents.grams, minlength=GRAM_COUNT), len(held))
    queries = queries._replace(weights=queries.weights * rarity[queries.grams])
    index = SparseIndex(documents._replace(weights=saturated(documents)))
    pairs = index.nearest(queries, held.spans(asking.groups), depth + (asking is held))
    return pairs.take(pairs.left != pairs.right) if asking is held else pairs


def reference_neighbours(asking: Records, held: Records, depth: int, by_trigram: bool) -> Scored:
    """By the rank-bm25 package: slow, and with the original inverse document frequency."""
    from rank_bm25 import BM25Okapi

    def token_lists(records: Records) -> list[list[object]]:
        owners, tokens = tokens_of(records, by_trigram)
        return pa.LargeListArray.from_arrays(starts_of(np.bincount(owners, minlength=len(records))), tokens).to_pylist()

    engine, parts = BM25Okapi(token_lists(held), k1=K1, b=B), []
    for item, (query, span) in enumerate(
        track(zip(token_lists(asking), held.spans(asking.groups), strict=True), len(asking))
    ):
        pairs = Scored.of(np.full(span[1] - span[0], item), np.arange(*span), engine.get_scores(query)[slice(*span)])
        parts.append((pairs.take(pairs.right != item) if asking is held else pairs).best(depth))
    return Scored.stack(parts)


def sharing_a_value(asking: Records, held: Records, pairs: Scored, by_trigram: bool) -> Scored:
    """All records share the markers and the column names, which is no reason to pair two."""
    counted = _counted([held, asking], by_trigram, Records.plain)
    return pairs.take(cosines(counted[-1], counted[0], pairs.left, pairs.right) > 0)
