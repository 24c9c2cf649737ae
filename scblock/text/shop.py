"""One spelling for what shoppers type: sizes, units, plurals and negations."""

import pyarrow as pa
import pyarrow.compute as pc

UNITS = {
    "in": "inches|inch|in",
    "ft": "feet|foot|ft",
    "cm": "centimet(?:er|re)s?|cm",
    "mm": "millimet(?:er|re)s?|mm",
    "m": "met(?:er|re)s?",
    "oz": "ounces?|oz",
    "lb": "pounds?|lbs?",
    "kg": "kilo(?:gram)?s?|kg",
    "g": "grams?|g",
    "ml": "millilit(?:er|re)s?|ml",
    "l": "lit(?:er|re)s?|l",
    "gal": "gallons?|gal",
    "qt": "quarts?|qt",
    "w": "watts?",
    "v": "volts?",
    "gb": "gigabytes?|gb",
    "tb": "terabytes?|tb",
    "mb": "megabytes?|mb",
    "pk": "packs?|pk",
    "pc": "pieces?|pcs?",
}
RULES = (
    (r"""(\d) ?(?:"|'')""", r"\1in "),
    (r"(\d)'(\s|$)", r"\1ft "),
    *((rf"(\d)[ -]?(?:{spellings})\b\.?", rf"\1{unit} ") for unit, spellings in UNITS.items()),
    (r"(\d\w*?) *x *(\d)", r"\1 x \2"),
    (r"\b([a-z]{2,}[^aeiou\W])ies\b", r"\1y"),
    (r"\b([a-z]+(?:ch|sh|ss|x))es\b", r"\1"),
    (r"\b([a-z]{2,}[^siu\W\d])s\b", r"\1"),
    # A negated word becomes a word of its own, so that "without sugar" does not find "sugar".
    (r"\b(?:without|non|no|not)[ -]+([a-z]+)", r"non\1"),
    (r"\b([a-z]+)[ -]free\b", r"non\1"),
)


def shop_spelling(respelled: pa.Array) -> pa.Array:
    for pattern, replacement in RULES:
        respelled = pc.replace_substring_regex(respelled, pattern, replacement)
    return respelled
