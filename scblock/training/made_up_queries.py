"""Queries made from a catalogue's attributes, for where there is no log or a short one."""

import numpy as np

from scblock.arrays import Array
from scblock.text.records import Records
from scblock.text.spelling import numbers, respell

PER_PRODUCT = 8
MOST = 40_000
LARGEST_SHARE = 0.9
"""Of all training pairs, where there are real ones."""
SHORT_ATTRIBUTE = 3
"""Words. A brand, a colour or a category."""


def _chances(catalogue: Records, popularity: str | None) -> Array:
    weights = np.ones(len(catalogue))
    if popularity:
        sales = np.nan_to_num(numbers(respell(catalogue.table.column(popularity))))[catalogue.copies.first_rows]
        weights += np.sqrt(sales)  # the root leaves the long tail some queries
    return weights / weights.sum()


def made_up_queries(
    catalogue: Records, real_pairs: int, popularity: str | None, rng: np.random.Generator
) -> tuple[list[str], Array]:
    """Texts, and the item that each was made from.

    A text is a few words of the item's name, the early ones most often, at times with an attribute.
    """
    count = min(PER_PRODUCT * len(catalogue), MOST, int(real_pairs * LARGEST_SHARE / (1 - LARGEST_SHARE)) or MOST)
    items = rng.choice(len(catalogue), count, p=_chances(catalogue, popularity)) if count else np.empty(0, np.int64)
    texts = []
    for cells in zip(*(cell.to_pylist() for cell in catalogue.values(items).values()), strict=True):
        worded = [
            words
            for cell in cells
            if any(map(str.isalpha, cell)) and "://" not in cell and (words := cell.lower().split())
        ]
        longest: list[str] = max(worded, key=len, default=[])
        name = next((words for words in worded if len(words) > SHORT_ATTRIBUTE), longest)[:20]
        picked = np.argsort(rng.exponential(size=len(name)) * (2 + np.arange(len(name))))[: rng.integers(2, 7)]
        short = [words for words in worded if len(words) <= SHORT_ATTRIBUTE]
        attribute = short[rng.integers(len(short))] if short and rng.random() < 0.3 else []
        texts.append(" ".join(dict.fromkeys([*attribute, *(name[place] for place in np.sort(picked))])))
    return texts, items[: len(texts)]
