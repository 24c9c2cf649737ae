"""Bridges between scripts: Latin letters for the others, and a spelling by sound for all."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, joined
from scblock.tables.fields import Field
from scblock.tables.table import Table
from scblock.text.grams import tidy
from scblock.text.traits import NOT_LATIN, rewrite, traits_of

NONE, LATIN, BESIDE, INSTEAD = "none", "latin", "sounds beside", "sounds instead"
"""A field's bridge: nothing; Latin letters beside the others; or sounds too, beside the own letters or instead."""
SAMPLED_CELLS = 500
WELL_MIXED = 0.2
SOUNDS = (
    (r"\b[aeiouy]|\bh[aeiou]", "a"),
    ("ph", "p"),
    ("x", "ks"),
    ("sch|sh|zh|tch|tz|ts|cz|sz|c[eiy]|z", "s"),
    ("ck|kh|ch|[cq]", "k"),
    ("dj|j", "g"),
    ("f", "p"),
    (r"\B[aeiouy]+|[hvw]", ""),
    *((f"{letter}{{2,}}", letter) for letter in "bdgklmnprst"),
)
"""Consonants alone, with like sounds merged: what scripts without vowels keep of a name."""


def _script(text: str) -> str | None:
    letters = [letter for letter in text[:60] if letter.isalpha()]
    names = Counter(unicodedata.name(letter, "").partition(" ")[0] for letter in letters if letter > "ɏ")
    if 2 * names.total() <= len(letters):
        return "LATIN" if letters else None
    name = names.most_common(1)[0][0]
    return "CJK" if name in ("HIRAGANA", "KATAKANA", "HALFWIDTH") else "LATIN" if name == "FULLWIDTH" else name


def _scripts(table: Table, names: Sequence[str | None]) -> Counter[str]:
    rows = np.linspace(0, len(table) - 1, min(len(table), SAMPLED_CELLS)).astype(np.int64)
    cells = (text for name in names if name for text in table.column(name).take(rows).to_pylist())
    return Counter(filter(None, map(_script, cells)))


def bridges_for(fields: Sequence[Field], tables: Sequence[Table]) -> list[str]:
    """A column that only one table has is set against the other table's own columns."""
    bridges = []
    for field in fields:
        ours, theirs = (
            _scripts(tables[-side], [field[side]] if field[side] else [own[side] for own in fields if not all(own)])
            for side in (0, 1)
        )
        both = ours + theirs
        if ours and theirs and ours.most_common(1)[0][0] != theirs.most_common(1)[0][0]:
            bridges.append(INSTEAD)
        elif both and both.most_common(1)[0][1] <= (1 - WELL_MIXED) * both.total():
            bridges.append(BESIDE if both["CJK"] else INSTEAD)  # Latin letters lose most of a character
        else:
            bridges.append(LATIN if not both or both["LATIN"] >= 0.01 * both.total() else NONE)
    return bridges


def _in_latin(words: pa.Array) -> pa.Array:
    """anyascii reads Hebrew bet as v. In names it is mostly b."""
    from anyascii import anyascii

    return tidy(
        pa.array([anyascii(text.replace("ב", "b")).lower().replace("`", "") for text in words.to_pylist()], TEXT)
    )


def _by_sound(latin: pa.Array) -> pa.Array:
    for pattern, sound in SOUNDS:
        latin = pc.replace_substring_regex(latin, pattern, sound)
    return latin


def bridged(words: pa.Array, bridge: str) -> pa.Array:
    """`words` are tidy, and so is the result."""
    if bridge == NONE:
        return words
    foreign = traits_of(words) & NOT_LATIN > 0
    own = (
        words if bridge == INSTEAD else rewrite(words, foreign, lambda part: tidy(joined([part, _in_latin(part)], " ")))
    )
    if bridge == LATIN:
        return own
    latin = rewrite(words, foreign, _in_latin)
    return tidy(joined([latin if bridge == INSTEAD else own, _by_sound(latin)], " "))
