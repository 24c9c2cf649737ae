"""Term weights for long cells, in which a passage that many records share must not outweigh a record's other text."""

import numpy as np

from scblock.arrays import Array, kernel
from scblock.text.grams import HAS_DIGIT, WHOLE_WORD

LONG_CELL_GRAMS = 400
MAX_BAND_GRAMS = 16
"""The grams in one band of log2(document frequency) together weigh at most as much as this many."""
BAND_COUNT, MIN_IDF = 32, 0.01
CONTEXT_WORDS, MAX_WORD_GRAMS = 2, 12


@kernel
def _cap_isolated_words(idf: Array, tags: Array) -> None:
    """Cap the IDF of a word's grams at its neighbours' highest: a rare word in a common passage is probably a typo.

    Numbers and codes keep theirs. Entries are in text order, and a word's entry follows its first trigram.
    """
    word_indices = np.flatnonzero(tags & WHOLE_WORD)
    word_idf = idf[word_indices]
    for word in range(len(word_indices)):
        index, max_idf = int(word_indices[word]), 0.0
        for neighbour in range(max(word - CONTEXT_WORDS, 0), min(word + CONTEXT_WORDS + 1, len(word_idf))):
            max_idf = max(max_idf, word_idf[neighbour] * (neighbour != word))
        end = word_indices[word + 1] if word + 1 < len(word_idf) else len(idf)
        for entry in range(max(index - 1, 0), min(end, index + MAX_WORD_GRAMS)):
            if max_idf and not tags[entry] & HAS_DIGIT:
                idf[entry] = min(idf[entry], max_idf)


@kernel
def weigh_passages(weights: Array, tags: Array) -> float:
    """Turn one cell's smoothed IDF values into `weights`, in place, and return their squared norm.

    A passage's grams occur together, so its length is no evidence: they fall in one band, whose norm is capped.
    The smoothing is removed, so a passage that every record contains has almost no weight.
    """
    _cap_isolated_words(weights, tags)
    band_sizes, squared_norm = np.zeros(BAND_COUNT, np.float32), 0.0
    for entry in range(len(weights)):
        weights[entry] = max(np.log(np.expm1(weights[entry])), MIN_IDF)
        band_sizes[int(weights[entry] / np.log(2))] += 1
    for entry in range(len(weights)):
        weights[entry] *= min(MAX_BAND_GRAMS / band_sizes[int(weights[entry] / np.log(2))], 1) ** 0.5
        squared_norm += weights[entry] * weights[entry]
    return squared_norm
