"""Which columns of two tables hold the same kind of value, though their names differ."""

from collections.abc import Sequence

import numpy as np

from scblock.arrays import Array, unit
from scblock.runtime import note
from scblock.tables.fields import Field
from scblock.tables.table import Table
from scblock.text.grams import hash_grams, tidy
from scblock.text.scripts import bridged, bridges_for
from scblock.text.spelling import respell

SAMPLED_ROWS, BUCKETS = 2_000, 1 << 16
MOST_COLUMNS = 100
SAME_KIND, CLEAR_LEAD = 0.6, 1.05
"""Two columns must be this alike, as a share of how alike each one's halves are, and lead the runner-up."""


def _profiles(table: Table, name: str, bridge: str) -> Array:
    """The gram counts of two halves of a column, as unit vectors."""
    rows = np.linspace(0, len(table) - 1, min(len(table), SAMPLED_ROWS)).astype(np.int64)
    bags = hash_grams(bridged(tidy(respell(table.column(name).take(rows))), bridge))
    half = np.repeat(np.arange(len(rows)) % 2, np.diff(bags.starts))
    return unit(
        np.sqrt([np.bincount(bags.grams[half == own] % BUCKETS, minlength=BUCKETS) for own in (0, 1)], dtype=np.float32)
    )


def with_corresponding_columns(fields: Sequence[Field], left: Table, right: Table) -> list[Field]:
    """Columns that only one table has are joined in twos where their words and trigrams are alike."""
    bridges = dict(zip(fields, bridges_for(fields, [left, right]), strict=True))
    ours, theirs = ([field for field in fields if not field[1 - side]][:MOST_COLUMNS] for side in (0, 1))
    if not (ours and theirs and len(left) and len(right)):
        return list(fields)
    a, b = (
        np.stack([_profiles(table, str(field[side]), bridges[field]) for field in own])
        for side, (table, own) in enumerate([(left, ours), (right, theirs)])
    )
    own_a, own_b = (np.maximum((own[:, 0] * own[:, 1]).sum(axis=1), 0.05) for own in (a, b))
    likeness = a.mean(axis=1) @ b.mean(axis=1).T / np.sqrt(np.outer(own_a, own_b))
    joined: dict[Field, Field | None] = {}
    while (best := likeness.max()) > SAME_KIND:
        row, column = np.unravel_index(likeness.argmax(), likeness.shape)
        likeness[row, column] = 0
        if best > CLEAR_LEAD * max(likeness[row].max(), likeness[:, column].max()):
            joined |= {ours[row]: Field(ours[row].left, theirs[column].right), theirs[column]: None}
        likeness[row] = likeness[:, column] = 0
    if joined:
        names = ", ".join(field.name for field in joined.values() if field)
        note(f"By their values, these columns were taken to correspond: {names}. --columns overrides that.")
    return [own for field in fields if (own := joined.get(field, field))]
