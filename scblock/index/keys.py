"""What a stored index looks up by value: --within groups, --always keys and known matches, all as hashes."""

import numpy as np

from scblock.arrays import Array
from scblock.cutting.always import forcing_keys
from scblock.cutting.known import KnownMatches
from scblock.options import listed
from scblock.settings import Rules
from scblock.text.corpus import Corpus
from scblock.text.keys import Notations, always_keys, group_keys, key_hashes
from scblock.text.records import Records


def group_hashes(records: Records, rules: Rules, side: int, notations: Notations) -> Array | None:
    """For each item."""
    within = listed(rules.within)
    return key_hashes(group_keys(records.table, within, side, notations))[records.copies.first_rows] if within else None


def in_group(
    fingerprints: Array, records: Records, rows: Array, rules: Rules, side: int, notations: Notations
) -> Array:
    """A known match is found only inside one --within group."""
    within = listed(rules.within)
    return (
        fingerprints ^ key_hashes(group_keys(records.table, within, side, notations))[rows] if within else fingerprints
    )


def asked_keys(records: Records, rules: Rules, notations: Notations) -> dict[str, Array]:
    """For each --always column, each new row's key."""
    keys = (always_keys(records.table, name, listed(rules.within), 0, notations) for name in listed(rules.always))
    return {f"always_{number}": key_hashes(own) for number, own in enumerate(keys)}


def key_arrays(corpus: Corpus, rules: Rules, known: KnownMatches, notations: Notations) -> dict[str, Array]:
    """Of the held records, which are the right side of `corpus`."""
    held = corpus.right
    arrays: dict[str, Array] = {}
    if (groups := group_hashes(held, rules, 1, notations)) is not None:
        keys, first, sizes = np.unique(groups, return_index=True, return_counts=True)
        arrays |= {"group_keys": keys, "group_spans": np.vstack([np.column_stack([first, first + sizes]), [0, 0]])}
    by_row = {f"always_{n}": forcing_keys(corpus, name, notations)[-1] for n, name in enumerate(listed(rules.always))}
    if len(known.fingerprints):
        by_row["known"] = in_group(
            known.fingerprints_of(corpus, 1), held, np.arange(len(held.table)), rules, 1, notations
        )
    for name, keys in by_row.items():
        order = np.argsort(keys)
        arrays |= {f"{name}.keys": keys[order], f"{name}.rows": order}
    return arrays
