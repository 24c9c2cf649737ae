"""A table's cells in both spellings: the loose one that finds pairs, and the exact one that tells values apart."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import Array, joined, kernel, text_buffers
from scblock.runtime import in_chunks, stage
from scblock.text.figures import Figures, figures_of
from scblock.text.grams import CELL_END, tidy
from scblock.text.hashes import row_hashes, text_hashes
from scblock.text.shop import shop_spelling
from scblock.text.spelling import Spelled, numbers, spell
from scblock.text.traits import DIGIT_GROUPS, LETTER, matching, replaced, traits_of
from scblock.text.variants import with_usual_letters, without_placeholders

ROWS_AT_ONCE = 100_000
"""So many cells of a column together show its decimal mark, its order of day and month, and its placeholders."""
ALL_GROUPS = r"^(\+?\(?\d+\)?([ /-]{1,3}\(?\d{1,8}\)?){1,7}|\d{2,3}(\.\d\d){3,4}|\d{3}\.\d{3}\.\d{4})$"
SOME_GROUPS = r"(?P<groups>\d+\)?(?: \d[\d-]*)+)"
FEWEST_DIGITS, FEWEST_DIGITS_IN_TEXT, MOST_DIGITS = 5, 7, 22
SHORT_CELL = 32
"""Bytes, up to which two cells are compared letter by letter."""


class Values(NamedTuple):
    """For each record, by column."""

    numbers: Array
    """NaN where a cell is not one number."""
    loose: Array
    """Hashes; 0 for an empty cell."""
    exact: Array


class Cells(NamedTuple):
    words: list[pa.Array]
    """By column, in the loose spelling."""
    values: Values
    figures: Figures
    identity: Array
    """For each row, a hash of all its exact values."""


def _digits(values: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(values, r"\D", "")


def _with_groups_joined(spelled: Spelled) -> Spelled:
    """A cell of digit groups is one number. Groups in a text may be several, so they stay beside it."""
    (loose, exact), traits = spelled, traits_of(spelled.loose)
    grouped = traits & DIGIT_GROUPS > 0
    if not grouped.any():
        return spelled
    whole = matching(loose, ALL_GROUPS, grouped & (traits & LETTER == 0))
    sizes = np.asarray(pc.binary_length(digits := _digits(loose.filter(whole))))
    spaced = matching(loose.filter(whole), " ")
    whole[whole] = fits = (sizes >= np.where(spaced, FEWEST_DIGITS, FEWEST_DIGITS_IN_TEXT)) & (sizes <= MOST_DIGITS)
    loose, exact = (replaced(own, whole, digits.filter(fits)) for own in (loose, exact))
    inside = grouped & ~whole & (traits & LETTER > 0)
    digits = _digits(pc.struct_field(pc.extract_regex(loose.filter(inside), SOME_GROUPS), "groups").fill_null(""))
    sizes = np.asarray(pc.binary_length(digits))
    inside[inside] = fits = (sizes >= FEWEST_DIGITS_IN_TEXT) & (sizes <= MOST_DIGITS)
    return Spelled(replaced(loose, inside, joined([loose.filter(inside), digits.filter(fits)], " ")), exact)


def _spell_column(values: pa.Array) -> Spelled:
    traits = traits_of(values)
    return _with_groups_joined(spell(with_usual_letters(without_placeholders(values, traits), traits)))


def _spell_rows(columns: list[pa.Array], shop: bool) -> Cells:
    spelled = list(map(_spell_column, columns))
    words = [tidy(shop_spelling(own.loose) if shop else own.loose) for own in spelled]
    exact = [text_hashes(own.exact, single_spaced=True) for own in spelled]
    loose = [(text_hashes(own) >> 24 | 1) * (np.diff(text_buffers(own)[0]) > 0) for own in words]
    values = Values(
        np.column_stack([numbers(own.loose) for own in spelled]),
        np.column_stack(loose).astype(np.uint32),
        (np.column_stack(exact) >> 24).astype(np.uint32),
    )
    figures = figures_of(joined([own.exact for own in spelled], chr(CELL_END)))
    return Cells(words, values, figures, row_hashes(exact))


@stage("normalizing")
def spell_cells(columns: Sequence[pa.Array], shop: bool) -> Cells:
    """`shop` also spells sizes and plurals one way."""
    size = len(columns[0])
    parts = in_chunks(lambda a, b: _spell_rows([own[a:b] for own in columns], shop), size, ROWS_AT_ONCE, ROWS_AT_ONCE)
    if len(parts) == 1:
        return parts[0]
    words, values, figures, identity = zip(*parts, strict=True)
    return Cells(
        [pa.concat_arrays(own) for own in zip(*words, strict=True)],
        Values(*map(np.concatenate, zip(*values, strict=True))),
        Figures.stack(list(figures)),
        np.concatenate(identity),
    )


@kernel
def _copy_short(starts: Array, data: Array, out: Array) -> None:
    for item in range(len(out)):
        first = starts[item]
        for column in range(out.shape[1]):
            last = first
            while last < starts[item + 1] and data[last] != CELL_END:
                last += 1
            for at in range(first, last if last - first <= SHORT_CELL else first):
                out[item, column, at - first] = data[at]
            first = last + 1


def short_cells(texts: pa.Array, columns: int) -> Array:
    out = np.zeros((len(texts), columns, SHORT_CELL), np.uint8)
    _copy_short(*text_buffers(texts), out)
    return out
