"""The scorer's parts, each against a plain loop or a library."""

import itertools

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Indel
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from scblock.arrays import TEXT
from scblock.scored import Scored
from scblock.scoring.column_evidence import EQUAL, PARTLY_ALIKE, level_weights
from scblock.scoring.competition import _propagate
from scblock.scoring.features import _letters_in_order
from scblock.scoring.walks import components
from scblock.text.cells import short_cells

words = st.text("abc 1", min_size=1, max_size=32)


@given(words, words)
def test_letters_in_order(one, other):
    letters = short_cells(pa.array([one, other], TEXT), 1)
    found = _letters_in_order(letters[0, 0], letters[1, 0], np.zeros(256, np.uint64))
    assert found == pytest.approx(Indel.normalized_similarity(one, other))


@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), min_size=1, max_size=25))
def test_components(links):
    pairs = Scored.of(*np.array(links).T, 1.0)
    theirs = connected_components(coo_array((pairs.score, pairs[:2]), (20, 20)), directed=False)[1]
    assert components(pairs, 20).tolist() == [theirs.tolist().index(own) for own in theirs]


@given(st.integers(0, 10_000))
def test_competition_gives_the_exact_chances_on_a_tree(seed):
    rng = np.random.default_rng(seed)
    pairs = Scored.of(np.arange(1, 7), [rng.integers(node) for node in range(1, 7)], np.exp(rng.normal(size=6) * 2))
    totals, offers = np.zeros(7), np.zeros((6, 2))
    _propagate(pairs, totals, offers)
    ours = offers[:, 0] / (1 + totals[pairs.left])
    choices = np.array(list(itertools.product([False, True], repeat=6)))
    matchings = [own for own in choices if len({*pairs.left[own], *pairs.right[own]}) == 2 * own.sum()]
    weights = np.array([pairs.score[own].prod() for own in matchings])
    assert ours == pytest.approx(weights @ np.array(matchings) / weights.sum(), abs=1e-4)


def test_a_column_is_worth_what_it_tells():
    rng = np.random.default_rng(0)
    match = rng.random(50_000) < 0.2
    agrees = rng.random((50_000, 2)) < np.where(match[:, None], [0.9, 0.5], [0.1, 0.5])
    weights = level_weights(np.where(agrees, EQUAL, PARTLY_ALIKE).astype(np.uint8), match.astype(float))
    assert weights[:, [EQUAL, PARTLY_ALIKE]] == pytest.approx(np.log([[9, 1 / 9], [1, 1]]), abs=0.1)
