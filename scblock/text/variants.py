"""What means the same however it is written: a script's variant letters and digits, and placeholders for nothing."""

import sys
import unicodedata
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, Array, mask
from scblock.text.traits import NOT_LATIN, TINY, matching, rewrite

MISSING = ("null", "none", "nan", "n/a", "na", "#n/a", "<na>", "nat", "nil", "\\n", "-", "--", "?")
PLACEHOLDER_PATTERN = (
    r"^(0|9{5,}|1{7,}|x{2,}|12345678?9?0?|na|un(known|available|specified|defined)|unk|missing|tb[acd]|pending|various"
    r"|other|no(t(available|applicable|provided|known|set|given)|ne|data|value|name|email|phone)?|doesnotapply"
    r"|test|dummy|placeholder|anonymous|redacted|deleted|nicht\w+|unbekannt)$"
)
"""Values that identify nothing, in lower case, without spaces or punctuation. Unlike `MISSING`, they are compared."""
NAMES_TOO = ("null", "nan", "na", "nat", "nil")
COMMON_SHARE, COMMON_COUNT = 0.02, 5
"""Of a column's cells. No such name is that common."""
PLACEHOLDERS, NOTHING = pa.array(MISSING, TEXT), pa.scalar("", TEXT)
SAME_LETTERS = {
    "یېۍےى": "ي",
    "کڪ": "ك",
    "ةۀہھە": "ه",
    "أإآٱ": "ا",
    "٫": ".",
    "٬": ",",
    "−": "-",
    "ヶ": "け",
    "ヵ": "か",
}
VARIANTS = r"[^\P{Nd}0-9]|[\p{Arabic}\p{Katakana}٫٬−]"
CASES = (r"^\p{Lu}.*\p{Ll}", r"^\P{Ll}*\p{Lu}\P{Ll}*$", r"^\P{Lu}*\p{Ll}\P{Lu}*$")
"""Capitalized, upper and lower."""


@cache
def _usual_letters() -> dict[int, str]:
    digits = {
        code: str(unicodedata.decimal(chr(code)))
        for code in range(128, min(sys.maxunicode, 0x20000))
        if chr(code).isdecimal()
    }
    hiragana = {code: chr(code - 0x60) for code in range(ord("ァ"), ord("ヴ") + 1)}
    return digits | hiragana | {ord(letter): usual for letters, usual in SAME_LETTERS.items() for letter in letters}


def with_usual_letters(values: pa.Array, traits: Array) -> pa.Array:
    """Digits of any script as 0 to 9, Persian and Urdu letters as Arabic ones, and katakana as hiragana."""

    def folded(part: pa.Array) -> pa.Array:
        return pa.array(
            [text.translate(_usual_letters()) for text in pc.utf8_normalize(part, "NFKC").to_pylist()], TEXT
        )

    return rewrite(values, matching(values, VARIANTS, traits & NOT_LATIN > 0), folded)


def _names_among(words: pa.Array, others: pa.Array, cells: int) -> list[str]:
    """Nan and Null are people too, where they are written as the column's other words are, and are not common."""
    usual = [0] if not len(others) else [n for n, case in enumerate(CASES) if matching(others, case).mean() >= 0.5]
    names = []
    for word, count in (own.values() for own in pc.value_counts(words).to_pylist()):
        is_rare = count < max(COMMON_COUNT, COMMON_SHARE * cells)
        if (
            is_rare
            and word.lower() in NAMES_TOO
            and word in [(word.title(), word.upper(), word.lower())[n] for n in usual]
        ):
            names.append(word)
    return names


def without_placeholders(values: pa.Array, traits: Array) -> pa.Array:
    """N/A and the like become empty."""
    missing = traits & TINY > 0
    if not missing.any():
        return values
    words = pc.ascii_trim_whitespace(values.filter(missing))
    missing[missing] = is_placeholder = mask(pc.is_in(pc.ascii_lower(words), PLACEHOLDERS))
    if not missing.any():
        return values
    words = words.filter(is_placeholder)
    filled = np.flatnonzero(~missing & mask(pc.not_equal(values, NOTHING)))
    others = values.take(filled[:: len(filled) // 500 + 1])
    others = (
        others.filter(~matching(others, r"^\PL*$|\d"))
        if matching(others, r"\d").sum() * 2 <= len(others)
        else pa.array(["0"], TEXT)
    )
    missing[missing] = ~mask(pc.is_in(words, pa.array(_names_among(words, others, len(values)), TEXT)))
    return pc.if_else(missing, NOTHING, values)
