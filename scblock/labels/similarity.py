"""Text similarity of a sample of labelled pairs, before any model exists."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scblock.arrays import Array, sample
from scblock.scored import Scored
from scblock.tables.fields import Field, all_fields
from scblock.tables.table import Table
from scblock.text.corpus import Corpus
from scblock.text.records import Layout
from scblock.text.scripts import bridges_for
from scblock.text.tfidf import cosines
from scblock.text.traits import matching

MAX_SAMPLED_PAIRS = 300
MIN_Z_SCORE, MIN_COSINE_GAIN = 4.0, 0.1
MIN_WARNING_MATCHES, MIN_WARNING_GAIN = 3, 0.4
IMAGE_PATH = r"(?i)\.(jpe?g|png|webp|gif|bmp|tiff?)$"


def sample_pairs(pairs: Scored, tables: Sequence[Table]) -> Scored:
    """Sample from the pairs that name two different rows of the tables."""
    is_valid = (pairs.left >= 0) & (pairs.left < len(tables[0])) & (pairs.right >= 0) & (pairs.right < len(tables[-1]))
    indices = np.flatnonzero(is_valid & ((pairs.left != pairs.right) | (len(tables) == 2)))
    return pairs.take(indices[sample(len(indices), MAX_SAMPLED_PAIRS, np.random.default_rng(0))])


def _select_text(table: Table, rows: Array) -> Table:
    """File names of images are no evidence about what the images show."""
    selected = table.take(rows)
    paths = [name for name in table.cells.column_names if matching(selected.column(name), IMAGE_PATH).all()]
    return replace(selected, cells=selected.cells.drop_columns(paths))


def compute_cosines(pair_sets: Sequence[Scored], tables: Sequence[Table]) -> list[Array]:
    """Return the TF-IDF cosines of each set of row pairs. Only the rows that they name are normalized."""
    pairs = Scored.stack(list(pair_sets))
    values = np.zeros(pairs.size, np.float32)
    if pairs.size and all(table.cells.num_columns for table in tables):
        left_rows, right_rows = np.unique(pairs.left), np.unique(pairs.right)
        selected = [_select_text(tables[0], left_rows), _select_text(tables[-1], right_rows)]
        fields = all_fields(*selected) or [Field(None, None)]
        corpus = Corpus.of(selected, Layout(fields, bridges=bridges_for(fields, selected))).weighed()
        items = corpus.items_of(Scored.of(left_rows.searchsorted(pairs.left), right_rows.searchsorted(pairs.right), 0))
        has_text = corpus.searchable(items)
        values[has_text] = cosines(corpus.left.bags, corpus.right.bags, *items.take(has_text)[:2])
    return np.split(values, np.cumsum([pair_set.size for pair_set in pair_sets[:-1]], dtype=int))


def compute_z_score(first: Array, second: Array) -> float:
    """Return the permutation test's statistic for mean(first) > mean(second). It is at most sqrt(total size)."""
    if not len(first) or not len(second):
        return 0.0
    standard_error = np.append(first, second).std() * np.sqrt(1 / len(first) + 1 / len(second))
    return float((first.mean() - second.mean()) / max(standard_error, 1e-9))


def is_clearly_higher(first: Array, second: Array) -> bool:
    """Whether the cosines `first` exceed `second` significantly and by a wide margin. A handful never do."""
    return compute_z_score(first, second) > MIN_Z_SCORE and bool(first.mean() - second.mean() > MIN_COSINE_GAIN)


def is_suspiciously_higher(first: Array, second: Array) -> bool:
    """Whether the cosines `first` exceed `second` by enough for a warning, even if too few for significance."""
    has_enough_matches = min(len(first), len(second)) >= MIN_WARNING_MATCHES
    return has_enough_matches and bool(first.mean() - second.mean() > MIN_WARNING_GAIN)
