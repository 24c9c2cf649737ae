"""Two spellings for each value. The loose one drops whatever varies between sources; the exact one keeps the value.

Known matches in models of format 1 are hashes of the loose spelling, so new rules come before or after it.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, Array, joined, mask
from scblock.tables.cells import as_text
from scblock.text.grams import CELL_END
from scblock.text.traits import (
    CHARACTERS_USED,
    DIGIT,
    LETTER,
    SEPARATOR,
    SHORT,
    WIDE,
    matching,
    replaced,
    rewrite,
    traits_of,
)
from scblock.text.variants import NOTHING, PLACEHOLDERS

PLAIN_LETTERS = {"ß": "ss", "ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i", "ς": "σ", "ى": "ي", "ة": "ه"}
# Hebrew and Arabic vowel signs, and invisible format characters. Indic signs are letters, and stay.
VOWEL_SIGNS = r"\x{591}-\x{5c7}\x{640}\x{64b}-\x{65f}\x{670}\x{fe00}-\x{fe0f}\p{Cf}"
MARKS = rf"[\x{{300}}-\x{{36f}}{VOWEL_SIGNS}]"
WIDE_PUNCTUATION = r"[^\x00-\x7f\p{L}\p{N}\p{M}\p{So}]|[®©°]"

MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_MONTH = rf"\d\d?|(?:{'|'.join(MONTHS)})[a-z]*"
_TIME = (
    r"(?:[ t,]+(?P<time>\d\d?:\d\d)(?P<seconds>:\d\d(?:\.\d+)?)?\s*(?P<half>[ap]m)?(?:z|(?P<zone>[+-]\d\d:?\d\d))?)?$"
)
DATES = (
    rf"^(?P<year>\d{{4}})[-/.年](?P<a>{_MONTH})[-/.月](?P<b>\d\d?)日?{_TIME}",
    rf"^(?P<a>{_MONTH})(?:st|nd|rd|th)?[-/. ]+(?P<b>{_MONTH})(?:st|nd|rd|th)?[-/., ]+(?P<year>\d\d|\d{{4}}){_TIME}",
    rf"^(?P<year>(?:1[5-9]|20)\d\d)(?P<a>0[1-9]|1[0-2])(?P<b>0[1-9]|[12]\d|3[01]){_TIME}",
)
NUMBER = r"^[-+$ ]*(\d+|\d{1,3}([,.' ]\d{3})+)([.,]\d+)?(e[-+]?\d\d?)?[ $%]*$"
STARTS_AS_NUMBER = rf"^([-+$ ]*\d|({'|'.join(MONTHS)})[a-z]*[-/. ]+\d)"
DECIMAL_COMMA = r"(,(\d\d?|\d{4,})(e.*)?$|\.\d{3},|^0,|\d{4},)"
DECIMAL_POINT = r"(\.(\d\d?|\d{4,})(e.*)?$|,\d{3}\.|^0\.|\d{4}\.)"


class Spelled(NamedTuple):
    loose: pa.Array
    exact: pa.Array


def _same_letters(values: pa.Array) -> pa.Array:
    """Accents stay."""
    values = pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(values, "NFKC")), f"[{VOWEL_SIGNS}]", "")
    for letters, plain in (("ς", "σ"), ("[‐-―]", "-"), ("[‘’]", "'"), ("[“”„]", '"')):
        values = pc.replace_substring_regex(values, letters, plain)
    return values


def _plain_letters(values: pa.Array) -> pa.Array:
    values = pc.utf8_lower(pc.utf8_normalize(pc.replace_substring(values, "™", " "), "NFKD"))
    values = pc.replace_substring_regex(values, MARKS, "")
    for letter, plain in PLAIN_LETTERS.items():
        values = pc.replace_substring(values, letter, plain)
    values = pc.replace_substring_regex(values, "[‐-―‘’]", "-")
    return pc.utf8_normalize(pc.replace_substring_regex(values, WIDE_PUNCTUATION, " "), "NFC")


def _month_or_day(values: pa.Array) -> Array:
    month = pc.index_in(pc.utf8_slice_codeunits(values, 0, 3), pa.array(MONTHS, TEXT))
    return np.asarray(pc.coalesce(pc.add(month, 1).cast(TEXT), values).cast(pa.int64()))


def _month_is_first(written: pa.Array, parts: pa.StructArray, a: Array, b: Array) -> Array:
    """A month's name or a day over 12 shows it. Other dates follow those, or else the custom of their separator."""
    if parts.type.field(0).name == "year":
        return np.ones(len(a), bool)
    first = matching(parts.field("a"), "^[a-z]") | (b > 12)
    second = matching(parts.field("b"), "^[a-z]") | (a > 12)
    votes = int((b > 12).sum()) - int((a > 12).sum())
    return np.where(first | second, first, votes > 0 if votes else matching(written, "/"))


def _exact_time(parts: pa.StructArray) -> pa.Array:
    """On the 24-hour clock. Midnight is no time."""
    clock = pc.replace_substring_regex(pc.replace_substring(parts.field("time"), ":", ""), "^$", "0")
    clock, half = np.asarray(clock.cast(pa.int64())), parts.field("half")
    clock = np.where(matching(half, "m"), clock % 1_200 + 1_200 * matching(half, "p"), clock)
    seconds = pc.replace_substring_regex(parts.field("seconds"), r"^(:00)?(\.0+)?$|\.0+$", "")
    zone = pc.replace_substring_regex(parts.field("zone"), r"^.00:?00$|:", "")
    return pc.replace_substring_regex(joined([pa.array(clock).cast(TEXT), seconds, zone], ""), "^0$", "")


def _one_date(written: pa.Array, pattern: str) -> Spelled:
    """Loosely, day and month go in order of size, so that finding 01/02/2024 needs no guess."""
    parts = pc.extract_regex(written, pattern)
    year = np.asarray(parts.field("year").cast(pa.int64()))
    year = np.where(year >= 100, year, year + np.where(year < 50, 2000, 1900))
    a = _month_or_day(parts.field("a"))
    b = _month_or_day(parts.field("b"))
    month = np.where(_month_is_first(written, parts, a, b), a, b)
    loose, exact = (pa.array(year * 10_000 + own * 100 + a + b - own).cast(TEXT) for own in (np.minimum(a, b), month))
    time = pc.replace_substring_regex(parts.field("time"), "^0?0:00$", "")
    return Spelled(pc.ascii_trim_whitespace(joined([loose, time], " ")), joined([exact, _exact_time(parts)], " "))


def _one_number(values: pa.Array) -> pa.Array:
    """The column as a whole shows its decimal mark. Where nothing does, 1,234 and 1.234 are equal."""
    values = pc.ascii_trim(values, "+-$% ")
    comma = matching(values, DECIMAL_COMMA)
    point = matching(values, DECIMAL_POINT)
    unclear = ~comma & ~point
    comma = (comma & ~point) | (unclear & (comma.sum() > point.sum()) & ~matching(values, ",.*,"))
    point = ~comma & (point | (unclear & point.any() & ~matching(values, r"\..*\.")))
    values = rewrite(values, ~point, lambda part: pc.replace_substring(part, ".", ""))
    values = rewrite(values, comma, lambda part: pc.replace_substring(part, ",", "."))
    values = pc.replace_substring_regex(values, "[,' ]", "")
    floating = matching(values, r"^\d+(\.\d+(e.*)?|e.*)$")
    return rewrite(values, floating, lambda part: as_text(part.cast(pa.float64())))


def _dates_and_numbers(loose: pa.Array, exact: pa.Array) -> Spelled:
    dated = mask(pc.greater(pc.binary_length(loose), 5))
    for pattern in DATES:
        if (found := matching(loose, pattern, dated)).any():
            dates = _one_date(loose.filter(found), pattern)
            loose = replaced(loose, found, dates.loose)
            exact = replaced(exact, found, dates.exact)
            dated = dated & ~found
    if (marked := matching(loose, NUMBER, ~mask(pc.ascii_is_decimal(loose)))).any():
        plain = _one_number(loose.filter(marked))
        written = exact.filter(marked)
        sign, unit = (pc.replace_substring_regex(written, own, "") for own in (r"\d.*|[^-]", r"[^\p{Sc}%]"))
        loose = replaced(loose, marked, plain)
        exact = replaced(exact, marked, joined([sign, plain, unit], ""))
    return Spelled(loose, exact)


def spell(values: pa.Array) -> Spelled:
    """Both are in lower case, with one form for numbers and one for dates."""
    traits = traits_of(values)
    values = pc.ascii_lower(
        rewrite(values, traits & SEPARATOR > 0, lambda part: pc.replace_substring(part, chr(CELL_END), " "))
    )
    exact = rewrite(values, traits & WIDE > 0, _same_letters)
    loose = pc.ascii_trim_whitespace(rewrite(values, traits & WIDE > 0, _plain_letters))
    numeric = matching(loose, STARTS_AS_NUMBER, traits_of(loose) & (SHORT | DIGIT) == SHORT | DIGIT)
    if not numeric.any():
        return Spelled(loose, exact)
    changed = _dates_and_numbers(loose.filter(numeric), exact.filter(numeric))
    return Spelled(replaced(loose, numeric, changed.loose), replaced(exact, numeric, changed.exact))


def normalize_text(values: pa.Array) -> pa.Array:
    """The loose spelling, where every placeholder such as N/A is empty."""
    loose = spell(values).loose
    return pc.if_else(pc.is_in(loose, PLACEHOLDERS), NOTHING, loose)


def respell(values: pa.Array) -> pa.Array:
    """A prefix of `normalize_text`, for format 1's hashes and for column profiles. It does not identify a long cell."""
    prefixes = normalize_text(pc.utf8_slice_codeunits(values, 0, 3 * CHARACTERS_USED))
    return pc.utf8_slice_codeunits(prefixes, 0, CHARACTERS_USED)


def numbers(respelled: pa.Array) -> Array:
    """NaN where a cell is not one number."""
    out = np.full(len(respelled), np.nan, np.float32)
    numeric = matching(respelled, r"^\d{1,18}(\.\d+)?$", traits_of(respelled) & (DIGIT | LETTER) == DIGIT)
    if numeric.any():
        out[numeric] = respelled.filter(numeric).cast(pa.float32())
    return out
