"""Weighted means of word vectors, from a file or trained on the tables."""

import logging
import os
import shutil
import struct
import tempfile
import zlib
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from scblock.arrays import Array, State, place_in_run, unit
from scblock.errors import ScblockError, import_extra
from scblock.runtime import stage
from scblock.settings import Training
from scblock.text.corpus import Corpus
from scblock.text.terms import inverse_frequency, saturated, term_counts
from scblock.text.words import words_of

WIDTH = 200
WORDS_TO_TRAIN_ON = 600_000
"""Small tables are read as often as it takes to reach this."""
MOST_FILE_WORDS = 200_000
"""Kept from a file, besides the tables' own words."""
SIF_SMOOTHING = 1e-3
TOP_WORDS = 20
FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
FASTTEXT_HEADER = struct.Struct("<8xi52xi")
"""The vector dimension and the vocabulary size."""


def _load_fasttext(gensim: Any, path: str) -> Any:
    """`path` must not be compressed: gensim reads the matrix from the raw file descriptor."""
    with open(path, "rb") as file:
        dimension, word_count = FASTTEXT_HEADER.unpack(file.read(FASTTEXT_HEADER.size))
    # gensim loops forever on a file that ends inside its vocabulary, so the minimum size is checked first.
    if os.path.getsize(path) < FASTTEXT_HEADER.size + 4 * dimension * word_count:
        raise EOFError(f"too short for {word_count:,} vectors of dimension {dimension}")
    return gensim.models.fasttext.load_facebook_vectors(path)


def _read_vectors(path: str | os.PathLike[str]) -> Any:
    gensim, absolute_path = import_extra("gensim", "word-vectors"), os.path.abspath(path)
    try:
        with open(path, "rb") as file:
            if file.read(4) == FASTTEXT_MAGIC:
                return _load_fasttext(gensim, absolute_path)
        with gensim.utils.open(absolute_path, "rb") as file:  # decompresses by file extension
            if file.read(4) == FASTTEXT_MAGIC:
                with tempfile.NamedTemporaryFile(delete_on_close=False) as decompressed:
                    decompressed.write(FASTTEXT_MAGIC)
                    shutil.copyfileobj(file, decompressed)
                    decompressed.close()
                    return _load_fasttext(gensim, decompressed.name)
        return gensim.models.KeyedVectors.load_word2vec_format(absolute_path, binary=".bin" in Path(path).suffixes)
    except (AssertionError, EOFError, struct.error, zlib.error) as error:
        raise ScblockError(f"The vector file {path} is truncated or corrupt: {error}. Download it again.") from error
    except (OSError, ValueError, NotImplementedError) as error:
        raise ScblockError(f"{path} cannot be read as fastText or word2vec vectors: {error}") from error


def _train_vectors(sentences: list[list[str]], seed: int) -> Any:
    logging.getLogger("gensim").setLevel(logging.ERROR)
    epochs = int(np.clip(WORDS_TO_TRAIN_ON // max(sum(map(len, sentences)), 1), 3, 10))
    # One worker: with more, gensim's result changes from run to run.
    trained = (
        import_extra("gensim.models", "word-vectors")
        .FastText(
            sentences or [["a"]],
            vector_size=WIDTH,
            sg=1,
            min_count=1,
            bucket=100_000,
            epochs=epochs,
            workers=1,
            seed=seed,
        )
        .wv
    )
    # From so little text they crowd into a few directions. Whitening spreads them out.
    centred = trained.vectors - trained.vectors.mean(axis=0)
    spread, directions = np.linalg.eigh(centred.T @ centred)
    trained.vectors = unit(centred @ directions / np.sqrt(spread + 1e-4 * spread.max() + 1e-20))
    return trained


class WordVectors:
    """`sif` weighs words as Arora et al. 2017 do. `bm25` takes a text's top words by their BM25 weight."""

    def __init__(self, state: State) -> None:
        self.saved = state
        self.number = {word: place for place, word in enumerate(state["words"])}
        self.width = state["vectors"].shape[1]

    @staticmethod
    @stage("word vectors")
    def of(corpus: Corpus, settings: Training, scheme: str) -> WordVectors:
        sentences = [words_of(text) for text in corpus.texts(np.arange(corpus.size), markers=False)]
        source = (
            _read_vectors(settings.vectors)
            if settings.vectors
            else _train_vectors([s for s in sentences if s], settings.seed)
        )
        words = [
            word for word in dict.fromkeys(chain(*sentences, source.index_to_key[:MOST_FILE_WORDS])) if word in source
        ]
        vectors = np.array([source[word] for word in words], np.float32).reshape(len(words), source.vector_size)
        encoder = WordVectors(
            {
                "kind": "word-vectors",
                "scheme": scheme,
                "words": words,
                "vectors": vectors,
                "weights": np.ones(len(words)),
            }
        )
        encoder = encoder._knowing(sentences)
        counts, words = encoder._counts(sentences), encoder.saved["words"]
        if scheme == "sif":
            shares = np.bincount(counts.grams, counts.weights, len(words)) / max(counts.weights.sum(), 1)
            weights = SIF_SMOOTHING / (SIF_SMOOTHING + shares)
        else:
            weights = inverse_frequency(np.bincount(counts.grams, minlength=len(words)), len(sentences))
        encoder.saved |= {
            "weights": weights.astype(np.float32),
            "length": float(counts.weights.sum()) / max(len(sentences), 1),
        }
        # All texts lean the same way, which says nothing about any of them.
        means = encoder._means(counts)
        encoder.saved["common"] = np.ascontiguousarray(np.linalg.eigh(means.T @ means)[1][:, -1])
        return encoder

    def _knowing(self, sentences: list[list[str]]) -> WordVectors:
        """A word with no vector gets a random one of its own, so that it still matches itself."""
        new = [word for word in dict.fromkeys(chain(*sentences)) if word not in self.number]
        if not new:
            return self
        saved, usual = self.saved, np.linalg.norm(self.saved["vectors"][:1_000], axis=1)
        noise = unit(
            np.array([np.random.default_rng(zlib.crc32(word.encode())).normal(size=self.width) for word in new])
        )
        noise = (noise * (np.median(usual) if len(usual) else 1)).astype(np.float32)
        weights = np.append(saved["weights"], np.full(len(new), saved["weights"].max(initial=1), np.float32))
        grown = {"words": saved["words"] + new, "vectors": np.vstack([saved["vectors"], noise]), "weights": weights}
        return WordVectors(saved | grown)

    def _counts(self, sentences: list[list[str]]) -> Any:
        known = [[self.number[word] for word in sentence] for sentence in sentences]
        owners = np.repeat(np.arange(len(known)), [len(words) for words in known])
        return term_counts(owners, np.fromiter(chain(*known), np.int64), len(known))

    def _means(self, counts: Any) -> Array:
        weights = self.saved["weights"][counts.grams]
        if self.saved["scheme"] == "sif":
            weights = weights * counts.weights
        else:
            weights = weights * saturated(counts, self.saved["length"])
            rows = np.repeat(np.arange(counts.rows), np.diff(counts.starts))
            weights[np.lexsort((-weights, rows))[place_in_run(rows) >= TOP_WORDS]] = 0
        matrix = scipy.sparse.csr_array((weights, counts.grams, counts.starts), (counts.rows, len(self.number)))
        return unit(matrix @ self.saved["vectors"]).astype(np.float32)

    def encode_texts(self, texts: list[str]) -> Array:
        sentences = [words_of(text) for text in texts]
        knowing = self._knowing(sentences)
        means, common = knowing._means(knowing._counts(sentences)), self.saved["common"]
        return unit(means - np.outer(means @ common, common))

    @stage("encoding")
    def encode(self, corpus: Corpus, nodes: Array) -> Array:
        return self.encode_texts(corpus.texts(nodes, markers=False))

    def state(self, folder: Path) -> State:
        return self.saved
