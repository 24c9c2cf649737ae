"""What the two records of a pair share."""

from collections.abc import Sequence

import numpy as np

from scblock.arrays import Array, Int, kernel, zeros
from scblock.prefetch import prefetch
from scblock.scored import Scored
from scblock.scoring.foreign_words import WORD_FEATURES, WORD_TALLY, describe_words, tally_words
from scblock.scoring.linear import Block, Features, record_of
from scblock.tables.fields import Field
from scblock.text.grams import GRAM_COUNT, HAS_DIGIT, KINDS, WHOLE_WORD, Bags
from scblock.text.records import Compared
from scblock.text.tfidf import ROWS_AHEAD, Weighting, clear, fetch_coming, spread

OF_PAIR = record_of(
    "cosine",
    "least_covered",
    "most_covered",
    "least_covered_where_filled",
    "most_covered_where_filled",
    "shared_words",
    "rarest_shared_word",
    "rarest_shared_code",
    "words_in_conflict",
    "codes_in_conflict",
    "least_code_agreement",
    "most_code_agreement",
    "shorter_length",
    "loosely_equal_cells",
    "filled_in_both",
    "letters_in_order",
    "equal_cells",
    "unlike_cells",
    *WORD_FEATURES,
)
OF_COLUMN = record_of("filled", "least_agreement", "most_agreement", "close_numbers", "likeness", "equal_rarity")
CHANCE_IN_ORDER = 0.35
MOST_COLUMNS = 32
"""With features of their own. Further columns share the last one's."""
TALLY = record_of("cosine", "shared_words", "shared_word", "shared_code", "own_word", "own_code", "codes", "code_hits")
"""One record's side of a pair. A code is a word with a digit."""


@kernel
def _tally(bags: Bags, row: Int, other: Array, marks: Array, idf: Array, mass: Array, hits: Array, out: Array) -> None:
    """Sum one record's grams by column, and those of them that `other` holds. Mark the latter."""
    mass[:], hits[:] = 0, 0
    cosine = shared_words = shared_word = shared_code = own_word = own_code = codes = code_hits = np.float32(0)
    for entry in range(np.uint64(bags.starts[row]), np.uint64(bags.starts[row + 1])):
        gram, tag, weight = np.uint32(bags.grams[entry]), bags.tags[entry], bags.weights[entry]
        theirs = other[gram]
        marks[gram] = theirs
        cosine += weight * theirs
        shared, square = np.float32(theirs > 0), weight * weight
        column, code = min(tag // KINDS, MOST_COLUMNS - 1), np.float32(tag & HAS_DIGIT > 0)
        mass[column] += square
        hits[column] += square * shared
        codes += square * code
        code_hits += square * code * shared
        if tag & WHOLE_WORD:
            unshared = weight - weight * shared
            shared_words += idf[gram] * shared
            shared_word = max(shared_word, idf[gram] * shared)
            shared_code = max(shared_code, weight * shared * code)
            own_word, own_code = max(own_word, unshared), max(own_code, unshared * code)
    out["cosine"], out["codes"], out["code_hits"] = cosine, codes, code_hits
    out["shared_words"], out["shared_word"], out["shared_code"] = shared_words, shared_word, shared_code
    out["own_word"], out["own_code"] = own_word, own_code


@kernel
def _covered(mass: Array, hits: Array, other_mass: Array, in_both: Array) -> tuple[float, float]:
    """The share of a record that the other holds: of all of it, and of the columns that the other fills."""
    total, found, comparable = 1e-9, 0.0, 0.05
    for column in range(len(mass)):
        total += mass[column]
        found += hits[column]
        comparable += mass[column] if other_mass[column] > 0 or not in_both[column] else hits[column]
    return found / total, found / comparable


@kernel
def _describe_pair(
    ours: Array, theirs: Array, mass: Array, hits: Array, in_both: Array, top: float, out: Array
) -> None:
    a, a_filled = _covered(mass[0], hits[0], mass[1], in_both)
    b, b_filled = _covered(mass[1], hits[1], mass[0], in_both)
    out["cosine"] = theirs["cosine"]
    out["least_covered"], out["most_covered"] = min(a, b), max(a, b)
    out["least_covered_where_filled"] = min(a_filled, b_filled)
    out["most_covered_where_filled"] = max(a_filled, b_filled)
    shared = min(ours["shared_words"], theirs["shared_words"]) / top
    out["shared_words"] = shared / (shared + 2)
    out["rarest_shared_word"] = ours["shared_word"] / top
    out["rarest_shared_code"] = 4 * min(ours["shared_code"], theirs["shared_code"])
    out["words_in_conflict"] = 4 * min(ours["own_word"], theirs["own_word"])
    out["codes_in_conflict"] = 4 * min(ours["own_code"], theirs["own_code"])
    a = (ours["code_hits"] - 0.5 * ours["codes"]) / (ours["codes"] + 0.05)
    b = (theirs["code_hits"] - 0.5 * theirs["codes"]) / (theirs["codes"] + 0.05)
    out["least_code_agreement"], out["most_code_agreement"] = min(a, b), max(a, b)


@kernel
def _describe_columns(mass: Array, hits: Array, in_both: Array, ours: Array, theirs: Array, out: Array) -> None:
    for column in range(len(out)):
        a, b = hits[0, column] / (mass[0, column] + 1e-9), hits[1, column] / (mass[1, column] + 1e-9)
        both = mass[0, column] > 0 and mass[1, column] > 0
        known = both or (not in_both[column] and mass[0, column] + mass[1, column] > 0)
        own, x, y = out[column], ours[column], theirs[column]
        own["filled"] = known
        own["least_agreement"] = both * (min(a, b) - 0.5)
        own["most_agreement"] = known * (max(a, b) - 0.5)
        own["close_numbers"] = min(x, y) / max(x, y) - 0.7 if x > 0 and y > 0 else 0


@kernel
def _letters_in_order(ours: Array, theirs: Array, places: Array) -> float:
    """The longest common subsequence over the mean length, by Hyyrö's bit-parallel method."""
    length, other_length, unmatched = 0, 0, np.uint64(0xFFFFFFFFFFFFFFFF)
    while length < len(ours) and ours[length]:
        places[ours[length]] |= np.uint64(1) << np.uint64(length)
        length += 1
    while other_length < len(theirs) and theirs[other_length]:
        found = unmatched & places[theirs[other_length]]
        unmatched, other_length = (unmatched + found) | (unmatched - found), other_length + 1
    common = length
    for at in range(length):
        places[ours[at]] = 0
        common -= 1 if unmatched >> np.uint64(at) & np.uint64(1) else 0
    return 2 * common / (length + other_length)


@kernel
def _rarest_gram(bags: Bags, row: Int, idf: Array, out: Array) -> None:
    """By column. No value is more common than its rarest gram."""
    out[:] = 0
    for entry in range(bags.starts[row], bags.starts[row + 1]):
        column = min(bags.tags[entry] // KINDS, MOST_COLUMNS - 1)
        out[column] = max(out[column], idf[bags.grams[entry]])


@kernel
def _compare_cells(
    left: Compared,
    a: Int,
    right: Compared,
    b: Int,
    mass: Array,
    rarity: Array,
    places: Array,
    of_pair: Array,
    out: Array,
) -> None:
    """A short cell's likeness is by its letters, and a long one's by its grams. Unrelated cells have about 0."""
    filled = alike = equal = unlike = loosely_equal = 0.0
    total = 1e-9
    for column in range(len(out)):
        total += mass[0, column] + mass[1, column]
    for column in range(len(out)):
        own, weight = out[column], (mass[0, column] + mass[1, column]) / total
        own["likeness"] = own["equal_rarity"] = 0
        if mass[0, column] == 0 or mass[1, column] == 0:
            continue
        likeness = 0.5 + (own["least_agreement"] + own["most_agreement"]) / 2
        if left.values.loose[a, column] == right.values.loose[b, column]:
            likeness, own["equal_rarity"], equal = 1.0, rarity[column], equal + weight
            loosely_equal += left.values.exact[a, column] != right.values.exact[b, column]
        elif left.letters[a, column, 0] and right.letters[b, column, 0]:
            in_order = _letters_in_order(left.letters[a, column], right.letters[b, column], places)
            likeness = max(likeness, (in_order - CHANCE_IN_ORDER) / (1 - CHANCE_IN_ORDER))
        own["likeness"] = likeness - 0.5
        filled, alike, unlike = filled + weight, alike + weight * likeness, unlike + weight * (likeness < 0.25)
    of_pair["filled_in_both"], of_pair["letters_in_order"] = filled, alike / (filled + 0.01)
    of_pair["equal_cells"], of_pair["unlike_cells"], of_pair["loosely_equal_cells"] = equal, unlike, loosely_equal


@kernel
def _fetch_cells(compared: Compared, row: Int) -> None:
    prefetch(compared.bags.tags, compared.bags.starts[row])
    prefetch(compared.bags.tags, compared.bags.starts[row + 1] - 1)
    prefetch(compared.values.numbers, row)
    prefetch(compared.values.loose, row)
    prefetch(compared.letters, row)
    prefetch(compared.letters, row + 1)


@kernel
def _describe(
    left: Compared,
    right: Compared,
    pairs: Scored,
    idf: Array,
    top: float,
    in_both: Array,
    dense: Array,
    marks: Array,
    of_pair: Array,
    of_columns: Array,
) -> None:
    mass, hits = np.empty((2, len(in_both)), np.float32), np.empty((2, len(in_both)), np.float32)
    tallies, rarity, places = np.empty(2, TALLY), np.empty(len(in_both), np.float32), np.zeros(256, np.uint64)
    words = np.empty(2, WORD_TALLY)
    for pair in range(len(pairs.left)):
        a, b = np.int64(pairs.left[pair]), np.int64(pairs.right[pair])
        fetch_coming(right.bags, pairs.right, pair)
        _fetch_cells(right, np.int64(pairs.right[min(pair + ROWS_AHEAD, len(pairs.right) - 1)]))
        if pair == 0 or a != pairs.left[pair - 1]:
            spread(left.bags, a, dense)
            _rarest_gram(left.bags, a, idf, rarity)
            rarity /= top
        _tally(right.bags, b, dense, marks, idf, mass[1], hits[1], tallies[1])
        _tally(left.bags, a, marks, marks, idf, mass[0], hits[0], tallies[0])
        tally_words(right.bags, b, dense, idf, top, mass[0], in_both, words[1])
        tally_words(left.bags, a, marks, idf, top, mass[1], in_both, words[0])
        describe_words(words[0], words[1], of_pair[pair])
        clear(left.bags, a, marks)
        if pair + 1 == len(pairs.left) or a != pairs.left[pair + 1]:
            clear(left.bags, a, dense)
        _describe_pair(tallies[0], tallies[1], mass, hits, in_both, top, of_pair[pair])
        _describe_columns(mass, hits, in_both, left.values.numbers[a], right.values.numbers[b], of_columns[pair])
        shorter = min(left.bags.starts[a + 1] - left.bags.starts[a], right.bags.starts[b + 1] - right.bags.starts[b])
        of_pair[pair]["shorter_length"] = shorter / (shorter + 30)
        _compare_cells(left, a, right, b, mass, rarity, places, of_pair[pair], of_columns[pair])


def pair_features(
    left: Compared, right: Compared, fields: Sequence[Field], weighting: Weighting, pairs: Scored
) -> Features:
    """Those of the whole pair, and those of each column."""
    fields = fields[:MOST_COLUMNS]
    of_pair = np.empty(pairs.size, OF_PAIR)
    of_columns = np.empty((pairs.size, len(fields)), OF_COLUMN)
    in_both = np.array([all(field) for field in fields], bool)
    highest_idf = np.log1p(weighting.records + 1)
    with zeros(GRAM_COUNT) as dense, zeros(GRAM_COUNT) as marks:
        _describe(left, right, pairs, weighting.rarity, highest_idf, in_both, dense, marks, of_pair, of_columns)
    return [Block.of_records(of_pair), Block.of_records(of_columns, [f"{field.name}: " for field in fields])]
