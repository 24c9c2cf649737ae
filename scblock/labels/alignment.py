"""Refuse labelled matches that name the wrong rows.

Low similarity alone is no reason, since synonyms and translations share no text. Other rows must fit clearly better.
"""

import numpy as np

from scblock.arrays import Array, sample
from scblock.errors import ScblockError
from scblock.labels.similarity import (
    MIN_WARNING_MATCHES,
    compute_cosines,
    compute_z_score,
    is_clearly_higher,
    is_suspiciously_higher,
    sample_pairs,
)
from scblock.runtime import note
from scblock.scored import Scored
from scblock.tables.table import Table

ID_HINT = "Check that the ids are the tables' own. Row numbers start at 0."
SHIFT_CAUSES = (
    f"both records are the rows {{}} the named ones. {ID_HINT}",
    f"the left record is the row {{}} the named one. {ID_HINT}",
    f"the right record is the row {{}} the named one. {ID_HINT}",
    "the right id is taken from the line {}. Realign the two id columns.",
)
MIN_SHIFTED_MATCHES, MIN_RANDOM_MATCHES = 10, 30
MAX_RANDOM_Z_SCORE = 3.0
QUERY_COUNT, MAX_SEARCHED_ROWS = 50, 50_000
BACKGROUND_RANK, MIN_NEIGHBOUR_MARGIN = 10, 0.3
"""A record has an evident partner if its highest cosine exceeds the one at this rank by this margin."""
MAX_ENTITY_FRACTION, MIN_NEAR_DUPLICATE_MARGIN = 0.1, 0.7
"""A large entity fills the top ranks, so a near-duplicate is also compared with the rank at this fraction."""
IDENTICAL_COSINE = 0.999


def _undo_shifts(pairs: Scored, step: int) -> list[Scored]:
    """Return `pairs`, which are in file order, moved by `step` in each way that `SHIFT_CAUSES` names."""
    left, right, grades = pairs
    sides = [(left + step, right + step), (left + step, right), (left, right + step), (left, np.roll(right, -step))]
    return [Scored(*rows, grades) for rows in sides]


def _sample_independent_matches(pairs: Scored) -> Array:
    """Return indices of matches with distinct left and distinct right rows, so that no record dominates the sample."""
    rng, indices = np.random.default_rng(0), np.flatnonzero(pairs.score >= 0.5)
    indices = rng.permutation(indices[sample(len(indices), MAX_SEARCHED_ROWS, rng)])
    for rows in pairs[:2]:
        indices = indices[np.sort(np.unique(rows[indices], return_index=True)[1])]
    return indices


def _has_evident_partners(matches: Scored, tables: list[Table]) -> bool:
    """Whether most labelled left records have rows in the right table that are far more similar than the others."""
    rng = np.random.default_rng(0)
    queries = matches.left[:QUERY_COUNT]
    rows = np.union1d(matches.right, sample(len(tables[-1]), MAX_SEARCHED_ROWS, rng))
    if len(rows) <= BACKGROUND_RANK:
        return False
    pairs = Scored.of(np.repeat(queries, len(rows)), np.tile(rows, len(queries)), 0)
    cosines: Array = compute_cosines([pairs], tables)[0] * ((pairs.left != pairs.right) | (len(tables) == 2))
    ranked = np.sort(cosines.reshape(len(queries), -1), axis=1)
    # Identical rows are excluded: a value that merely repeats can still have a synonym as its labelled match.
    near_duplicates = np.where(ranked < IDENTICAL_COSINE, ranked, 0).max(axis=1)
    background = np.quantile(ranked, 1 - MAX_ENTITY_FRACTION, axis=1)
    return bool(
        np.median(ranked[:, -1] - ranked[:, -BACKGROUND_RANK]) > MIN_NEIGHBOUR_MARGIN
        or np.median(near_duplicates - background) > MIN_NEAR_DUPLICATE_MARGIN
    )


def check_alignment(pairs: Scored, tables: list[Table], name: str) -> None:
    """Raise if the matches among `pairs`, which are rows in file order, are shifted or no more alike than random."""
    indices = _sample_independent_matches(pairs)
    if len(indices) < MIN_WARNING_MATCHES:
        return
    matches = pairs.take(indices)
    shuffled = matches._replace(right=np.roll(matches.right, 1))
    shifted = [moved.take(indices) for step in (1, -1) for moved in _undo_shifts(pairs, step)]
    given, baseline, *alternatives = compute_cosines(
        [sample_pairs(pair_set, tables) for pair_set in (matches, shuffled, *shifted)], tables
    )
    if not all(map(len, (given, baseline))):
        return
    finding = (
        f"{name}: the labelled matches have a mean similarity of {given.mean():.2f}, against {baseline.mean():.2f}"
    )
    best = max(range(len(alternatives)), key=lambda index: compute_z_score(alternatives[index], given))
    is_before, cause = divmod(best, len(SHIFT_CAUSES))
    corrected, opposite = alternatives[best], alternatives[best - len(SHIFT_CAUSES)]
    # In a sorted table both adjacent rows resemble a record. A shift helps in one direction only.
    is_shifted = len(indices) >= MIN_SHIFTED_MATCHES and all(
        is_clearly_higher(corrected, other) and 2 * other.mean() < corrected.mean() + baseline.mean()
        for other in (given, opposite)
    )
    if is_shifted or all(is_suspiciously_higher(corrected, other) for other in (given, opposite)):
        message = (
            f"{finding} for random pairs. They are probably shifted by one row, since it is {corrected.mean():.2f} if "
            + SHIFT_CAUSES[cause].format("before" if is_before else "after")
        )
        if is_shifted:
            raise ScblockError(message)
        note(message)
    is_like_random = len(indices) >= MIN_RANDOM_MATCHES and compute_z_score(given, baseline) < MAX_RANDOM_Z_SCORE
    if is_like_random and _has_evident_partners(matches, tables):
        raise ScblockError(
            f"{finding} for random pairs, and most of their records closely resemble some other row. The ids probably "
            "name the wrong rows: check for shifted or separately sorted id columns, for tables that were reordered "
            "after labelling, and --id-column. If the labels are correct, also label matches that share text."
        )
