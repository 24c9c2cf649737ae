"""The n-gram bag: a record's vector is the TF-IDF-weighted sum of its grams' vectors.

Every gram starts with a fixed random vector, so the untrained encoder is a random projection
of TF-IDF and a gram never seen in training still counts. Training moves the grams it sees.
"""

from pathlib import Path

import numpy as np

from scblock.arrays import Array, State, kernel, unit
from scblock.encoders.base import Batch
from scblock.runtime import in_chunks
from scblock.text.corpus import Corpus
from scblock.text.grams import GRAM_COUNT, Bags
from scblock.text.tfidf import gram_counts

WIDTH = 512
FIXED_VECTORS = 1 << 16
MOST_LEARNED = 40_000
DROPOUT = 0.2
SIGN_BIT = 1 << 20


def _noise() -> Array:
    """A gram's fixed vector is a window of this. Integer hashing, so that it is the same everywhere."""
    mixed = np.arange(1, FIXED_VECTORS + WIDTH + 1, dtype=np.uint64)
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(multiplier)
    return np.where(mixed >> np.uint64(63), 1, -1).astype(np.float32) / np.float32(WIDTH**0.5)


@kernel
def _dropped(salt: int, place: int, entry: int) -> bool | np.bool_:
    mixed = np.uint64(salt + place * 7919 + entry * 104729) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return salt != 0 and mixed >> np.uint64(54) < DROPOUT * 1024


@kernel
def _sum_vectors(
    bags: Bags, items: Array, places: Array, row_of: Array, table: Array, noise: Array, salt: int, out: Array
) -> None:
    for i in range(len(items)):
        vector = out[places[i]]
        for entry in range(bags.starts[items[i]], bags.starts[items[i] + 1]):
            if _dropped(salt, places[i], entry):
                continue
            gram, weight = bags.grams[entry], bags.weights[entry]
            if row_of[gram] >= 0:
                own = table[row_of[gram]]
            else:
                own = noise[gram % FIXED_VECTORS : gram % FIXED_VECTORS + WIDTH]
                weight = -weight if gram & SIGN_BIT else weight
            for d in range(WIDTH):
                vector[d] += weight * own[d]


@kernel
def _gather_slopes(
    bags: Bags,
    items: Array,
    places: Array,
    row_of: Array,
    salt: int,
    slopes: Array,
    low: int,
    high: int,
    out: Array,
    touched: Array,
) -> None:
    for i in range(len(items)):
        slope = slopes[places[i]]
        for entry in range(bags.starts[items[i]], bags.starts[items[i] + 1]):
            row = row_of[bags.grams[entry]]
            if low <= row < high and not _dropped(salt, places[i], entry):
                own, weight = out[row], bags.weights[entry]
                touched[row] = True
                for d in range(WIDTH):
                    own[d] += weight * slope[d]


@kernel
def _step(table: Array, slopes: Array, touched: Array, energy: Array, rate: float) -> None:
    """Adagrad with one accumulator a row: a rare gram learns as fast as a common one."""
    for row in range(len(table)):
        if touched[row]:
            own, slope, squares = table[row], slopes[row], np.float32(0)
            for d in range(WIDTH):
                squares += slope[d] * slope[d]
            energy[row] += squares
            step = np.float32(rate / np.sqrt(energy[row]))
            for d in range(WIDTH):
                own[d] -= step * slope[d]
                slope[d] = 0
            touched[row] = False


class NgramEncoder:
    """Reads the corpus's bags, which must have been weighed."""

    width = WIDTH
    device = "cpu"

    def __init__(self, state: State | None = None) -> None:
        self.noise = _noise()
        self._hold(state["grams"] if state else np.empty(0, np.int32))
        if state:
            self.table = state["table"].astype(np.float32).reshape(len(self.grams), WIDTH)

    def _hold(self, grams: Array) -> None:
        self.grams = grams.astype(np.int32)
        self.row_of = np.full(GRAM_COUNT, -1, np.int32)
        self.row_of[grams] = np.arange(len(grams))
        self.table = np.lib.stride_tricks.sliding_window_view(self.noise, WIDTH)[grams % FIXED_VECTORS]
        self.table[grams & SIGN_BIT > 0] *= -1

    def _sums(self, corpus: Corpus, nodes: Array, salt: int) -> Array:
        sums = np.zeros((len(nodes), WIDTH), np.float32)
        for side, places, items in corpus.split(nodes):

            def work(a: int, b: int, bags: Bags = side.bags, places: Array = places, items: Array = items) -> None:
                _sum_vectors(bags, items[a:b], places[a:b], self.row_of, self.table, self.noise, salt, sums)

            in_chunks(work, len(items), 20_000)
        return sums

    def encode(self, corpus: Corpus, nodes: Array) -> Array:
        return unit(self._sums(corpus, nodes, 0))

    def start(self, corpus: Corpus, nodes: Array) -> None:
        counts = np.zeros(GRAM_COUNT, np.int32)
        for side, _, items in corpus.split(nodes):
            counts += gram_counts(side.bags.take(items))
        grams = np.flatnonzero(counts > 1)
        self._hold(np.sort(grams[np.argsort(-counts[grams], kind="stable")[:MOST_LEARNED]]))
        self.slopes = np.zeros_like(self.table)
        self.touched = np.zeros(len(self.table), bool)
        self.energy = np.full(len(self.table), 1e-4, np.float32)

    def seconds_to_learn(self, corpus: Corpus, nodes: Array) -> float:
        return 0.0

    def learn(self, corpus: Corpus, batch: Batch, rate: float, rng: np.random.Generator) -> float:
        salt = int(rng.integers(1, 1 << 40))
        sums = self._sums(corpus, batch.nodes, salt)
        lengths = np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-3)
        vectors = sums / lengths
        loss, slopes = batch.loss(vectors)
        slopes = (slopes - vectors * (slopes * vectors).sum(axis=1, keepdims=True)) / lengths
        parts = list(corpus.split(batch.nodes))

        def work(low: int, high: int) -> None:
            for side, places, items in parts:
                _gather_slopes(
                    side.bags, items, places, self.row_of, salt, slopes, low, high, self.slopes, self.touched
                )
            _step(self.table[low:high], self.slopes[low:high], self.touched[low:high], self.energy[low:high], rate)

        in_chunks(work, len(self.table))
        return loss

    def snapshot(self) -> dict[str, Array]:
        return {"table": self.table.copy(), "energy": self.energy.copy()}

    def resume(self, snapshot: dict[str, Array]) -> None:
        self.table, self.energy = snapshot["table"], snapshot["energy"]

    def finish(self) -> None:
        del self.slopes, self.touched, self.energy
        self.table = self.table.astype(np.float16).astype(np.float32)  # as it will be stored

    def state(self, folder: Path) -> State:
        return {"kind": "ngram", "grams": self.grams, "table": self.table.astype(np.float16)}
