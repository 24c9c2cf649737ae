"""Dates and numbers in keys, in the comparison's exact spelling. Codes that only resemble them are left as written."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import Array
from scblock.text.spelling import DATES, DECIMAL_COMMA, DECIMAL_POINT, MONTHS, NUMBER, spell
from scblock.text.traits import matching, replaced, rewrite

DAY, MONTH, YEAR = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:0?[1-9]|1[0-2])", r"(?:1[5-9]|20)\d\d"
SEPARATORS = {"/": rf"(?:{YEAR}|\d\d)", r"\.": rf"(?:{YEAR}|\d\d)", "-": YEAR}
"""With the years that may follow each: 10-11-12 is more often a code than a date."""
DEFAULT_NOTATION = np.array([-1, 1, 1, 0])
"""For each separator, 1 if the day is first and -1 if the month is. Last, 1 for a decimal comma and -1 for a point."""
NO_NOTATION = np.zeros_like(DEFAULT_NOTATION)
VALID_DATE = rf"^{YEAR}([-/.年]{MONTH}[-/.月]{DAY}日?|\d{{4}})($|[ t,])|{'|'.join(MONTHS)}"
WEEKDAY = rf"^(?:mon|tue|wed|thu|fri|sat|sun)(?:[a-z]*day)?[.,]* +(.*\d.*\b{YEAR}\b.*|{YEAR}-.*)$"
LOCAL_MIDNIGHT = r"(\d)[ t]00:00(?::00(?:\.0+)?)? ?(?:[+-]\d\d(?::?\d\d)?|utc|gmt)$"
"""Such a timestamp is the date, in any time zone."""
PLAIN_CODE = r"^\d+([.,]0+)?$|e|^\D*0\d|(\d\D*){16}"
"""Integers, exponents, leading zeros, and more digits than a float holds."""


def _get_date_pattern(first: str, second: str, separator: str) -> str:
    return rf"^({first}){separator}({second}){separator}({SEPARATORS[separator]})($|[ t,])"


def _find_numbers(values: pa.Array) -> Array:
    return matching(pc.replace_substring_regex(values, r"\p{Sc}", "$"), NUMBER)


def infer_notation(values: pa.Array) -> Array:
    """Return what the unambiguous `values` show, laid out as `DEFAULT_NOTATION`, with 0 where they show nothing."""
    values = values.filter(matching(values, r"\d[-/.,]\d"))
    numbers = pc.replace_substring_regex(values.filter(_find_numbers(values)), r"^\D+|\D+$", "")
    votes = [
        matching(values, _get_date_pattern(DAY, MONTH, separator)).sum()
        - matching(values, _get_date_pattern(MONTH, DAY, separator)).sum()
        for separator in SEPARATORS
    ]
    return np.sign([*votes, matching(numbers, DECIMAL_COMMA).sum() - matching(numbers, DECIMAL_POINT).sum()])


def _disambiguate(values: pa.Array, notation: Array) -> pa.Array:
    """Name the month of each numeric date, and rewrite 1.234 as 1234 or 1.2340, so that `spell` need not infer."""
    for separator, order in zip(SEPARATORS, notation, strict=False):
        for day_first in (order > 0, order < 0):
            pattern = _get_date_pattern(*((DAY, MONTH) if day_first else (MONTH, DAY)), separator)
            values = rewrite(values, matching(values, pattern), partial(_name_months, pattern, day_first))
    for mark, sign in ((",", 1), (".", -1)):
        replacement = r"\1.\2" + "0" + r"\3" if notation[-1] == sign else r"\1\2\3"
        pattern = rf"^([-+\p{{Sc}} ]*[1-9]\d{{0,2}})[{mark}](\d{{3}})([\p{{Sc}}% ]*)$"
        values = pc.replace_substring_regex(values, pattern, replacement)
    return values


def _name_months(pattern: str, day_first: bool, dates: pa.Array) -> pa.Array:
    dates = pc.replace_substring_regex(dates, pattern, r"\2 \1 \3\4" if day_first else r"\1 \2 \3\4")
    for number, month in enumerate(MONTHS, 1):
        dates = pc.replace_substring_regex(dates, f"^0?{number} ", f"{month} ")
    return dates


def normalize_key_values(values: pa.Array, fallback_notation: Array) -> pa.Array:
    """Respell the dates and numbers among the lower-case `values`. Marks that count become private-use letters.

    The column's own notation decides ambiguous values, then `fallback_notation`, then `DEFAULT_NOTATION`.
    """
    values = pc.replace_substring_regex(pc.replace_substring_regex(values, WEEKDAY, r"\1"), LOCAL_MIDNIGHT, r"\1")
    notation = infer_notation(values)
    for fallback in (fallback_notation, DEFAULT_NOTATION):
        notation = np.where(notation == 0, fallback, notation)
    explicit = _disambiguate(values, notation)
    is_date = np.any([matching(explicit, pattern, matching(explicit, VALID_DATE)) for pattern in DATES], axis=0)
    is_number = _find_numbers(explicit) & ~matching(explicit, PLAIN_CODE)
    values = pc.if_else(_find_numbers(explicit), explicit, values)
    dates = pc.ascii_trim_whitespace(spell(explicit.filter(is_date)).exact)
    dates = pc.replace_substring(pc.replace_substring_regex(dates, "[:.+]", "\ue001"), "-", "\ue000")
    numbers = pc.replace_substring(spell(explicit.filter(is_number)).exact, ".", "\ue001")
    return replaced(replaced(values, is_date, dates), is_number, numbers)
