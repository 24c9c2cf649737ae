"""Words that only one record has. A typo keeps most of a word's trigrams, and another model or colour keeps few."""

from scblock.arrays import Array, Int, kernel
from scblock.scoring.linear import record_of
from scblock.text.grams import HAS_DIGIT, KINDS, WHOLE_WORD, Bags

WORD_TALLY = record_of("words", "rarest_word", "codes", "near_codes", "misspelled", "shared_codes")
"""One record's side of a pair, summed by rarity. A code is a word with a digit."""
WORD_FEATURES = (
    *(f"{side}_{name}" for side in ("least", "most") for name in ("foreign_words", "foreign_codes", "near_codes")),
    "rarest_foreign_word",
    "misspelled_words",
    "shared_codes",
)


@kernel
def tally_words(
    bags: Bags, row: Int, other: Array, idf: Array, top: float, other_mass: Array, in_both: Array, out: Array
) -> None:
    """`other` has the other record's grams. A word stands after its first trigram, so the row is read backwards."""
    words = rarest_word = codes = near_codes = misspelled = shared_codes = 0.0
    hits = trigrams = is_shared = 0.0
    entry, first = bags.starts[row + 1] - 1, bags.starts[row]
    while entry >= first:
        gram, tag = bags.grams[entry], bags.tags[entry]
        entry -= 1
        if not tag & WHOLE_WORD:
            hits, trigrams = hits + (other[gram] > 0), trigrams + 1
            continue
        is_shared = 1.0 if other[gram] > 0 else is_shared
        if entry >= first:
            if bags.tags[entry] & WHOLE_WORD:  # the same word, joined to the one before it
                continue
            hits, trigrams = hits + (other[bags.grams[entry]] > 0), trigrams + 1
            entry -= 1
        column, rarity = min(tag // KINDS, len(in_both) - 1), idf[gram] / top
        found = max(is_shared, hits / max(trigrams, 1))
        could_be_there = other_mass[column] > 0 or not in_both[column]
        foreign, near = could_be_there * rarity * (1 - found) ** 2, could_be_there * rarity * 4 * found * (1 - found)
        if tag & HAS_DIGIT:
            codes, near_codes, shared_codes = codes + foreign, near_codes + near, shared_codes + is_shared * rarity
        else:
            words, rarest_word, misspelled = words + foreign, max(rarest_word, foreign), misspelled + near
        hits = trigrams = is_shared = 0.0
    out["words"], out["rarest_word"] = words / (words + 1), rarest_word
    out["codes"], out["near_codes"] = codes / (codes + 0.5), near_codes / (near_codes + 0.5)
    out["misspelled"], out["shared_codes"] = misspelled / (misspelled + 1), shared_codes / (shared_codes + 1)


@kernel
def describe_words(a: Array, b: Array, out: Array) -> None:
    out["least_foreign_words"], out["most_foreign_words"] = min(a["words"], b["words"]), max(a["words"], b["words"])
    out["least_foreign_codes"], out["most_foreign_codes"] = min(a["codes"], b["codes"]), max(a["codes"], b["codes"])
    out["least_near_codes"] = min(a["near_codes"], b["near_codes"])
    out["most_near_codes"] = max(a["near_codes"], b["near_codes"])
    out["rarest_foreign_word"] = min(a["rarest_word"], b["rarest_word"])
    out["misspelled_words"] = min(a["misspelled"], b["misspelled"])
    out["shared_codes"] = min(a["shared_codes"], b["shared_codes"])
