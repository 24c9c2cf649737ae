import subprocess
import sys
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
import torch

import scblock
from scblock.encoders import transformer
from scblock.encoders.base import Batch
from scblock.encoders.chunking import plan_chunks
from scblock.encoders.ngram import NgramEncoder
from scblock.encoders.opening import open_encoder
from scblock.labels.known import read_labels
from scblock.methods.nearest import held_out_matches
from scblock.settings import Reading, Training
from scblock.tables.fields import choose_fields
from scblock.tables.table import read_tables
from scblock.text.corpus import Corpus
from scblock.text.records import Layout
from scblock.training import loop
from scblock.training.examples import Examples
from scblock.training.losses import supervised_contrastive
from scblock.training.samplers import source_aware_anchors


def corpus_of(left, right):
    tables = read_tables(left, right, Reading())
    return Corpus.of(tables, Layout(choose_fields(*tables))), tables


def test_serialization_keeps_markers_of_missing_values():
    frame = pd.DataFrame({"id": [1, 2], "name": "Fan", "price": [None, 3], "description": "x" * 300})
    corpus, _ = corpus_of(frame, frame)
    assert corpus.texts(np.array([0])) == [
        f"[COL] name [VAL] Fan [COL] price [VAL]  [COL] description [VAL] {'x' * 100}"
    ]


def test_entities_are_components_and_batches_keep_to_one_tables_unmatched(small):
    corpus, tables = corpus_of(small.left, small.right)
    labels = read_labels([("a0", "b0"), ("a1", "b0"), ("a1", "b5"), ("a2", "b2")], tables)
    examples = Examples.of(corpus, labels)
    assert len(set(examples.entity[[0, 1, 100, 105]])) == 1 and len(set(examples.entity)) == 250 - 4
    batches = source_aware_anchors(examples, corpus.offset, 32, None, np.random.default_rng(0))
    assert set(np.concatenate(batches)) == set(range(250))
    assert all(len({node < 100 for node in batch if not examples.matched[node]}) == 1 for batch in batches)


def test_validation_entities_never_train(small):
    _, tables = corpus_of(small.left, small.right)
    valid = read_labels([("a0", "b0")], tables)
    labels = read_labels([("a0", "b1"), *((f"a{n}", f"b{n}") for n in range(2, 9))], tables) + valid
    training = labels.without(held_out_matches(labels, valid, labels.entities, 0))
    assert sorted(training.matches.left) == list(range(2, 9))


DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
NODES = np.arange(24)
PAIRED_BATCH = Batch(NODES, lambda vectors: supervised_contrastive(vectors, NODES % 12, NODES))


def pop_gradients(encoder):
    gradients = torch.cat([p.grad.to_dense().ravel() for p in encoder.module.parameters() if p.grad is not None])
    encoder.module.zero_grad()
    return gradients


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dropout", [0.0, 0.3])
@pytest.mark.parametrize("retained_count", [0, 2])
def test_cached_gradients_equal_plain_ones(small, tiny_transformer, monkeypatch, device, dropout, retained_count):
    corpus, _ = corpus_of(small.left, small.right)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)  # the reference is float32
    monkeypatch.setitem(transformer.MAX_CHUNK_TOKENS, device, 300)
    encoder = open_encoder(tiny_transformer, Training(device=device), dropout=dropout)
    encoder.start(corpus, NODES)
    if dropout:
        expected_loss = encoder.backward(corpus, PAIRED_BATCH, np.random.default_rng(0))
    else:
        tokens = encoder.tokenizer(corpus.texts(NODES), padding=True, return_tensors="pt").to(device)
        vectors = torch.nn.functional.normalize(encoder.model(dict(tokens))["sentence_embedding"]).cpu()
        logits = (vectors @ vectors.T / 0.07).masked_fill(torch.eye(24, dtype=bool), -1e9)
        loss = torch.nn.functional.cross_entropy(logits, (torch.arange(24) + 12) % 24)
        loss.backward()
        expected_loss = loss.item()
    expected = pop_gradients(encoder)

    chunks, passes = encoder.chunks(corpus, PAIRED_BATCH, None), []
    monkeypatch.setattr(encoder, "chunks", lambda *_: chunks)
    capacity = sum(inputs["input_ids"].numel() for _, inputs in chunks[::-1][:retained_count])
    monkeypatch.setattr(encoder, "estimate_token_capacity", lambda: capacity)
    encoder.network.get_input_embeddings().register_forward_pre_hook(lambda *_: passes.append(1))
    assert encoder.backward(corpus, PAIRED_BATCH, np.random.default_rng(0)) == pytest.approx(expected_loss, rel=1e-4)
    assert len(passes) == 2 * len(chunks) - retained_count > len(chunks)
    assert expected.abs().max() > 1e-3
    torch.testing.assert_close(pop_gradients(encoder), expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("free_bytes", "passes_per_chunk"), [(1 << 30, 1), (1 << 10, 2)])
def test_free_memory_decides_on_gradient_caching(small, tiny_transformer, monkeypatch, free_bytes, passes_per_chunk):
    corpus, _ = corpus_of(small.left, small.right)
    monkeypatch.setattr(transformer, "get_free_memory", lambda device: free_bytes)
    encoder, passes = open_encoder(tiny_transformer, Training(device="cpu")), []
    encoder.network.get_input_embeddings().register_forward_pre_hook(lambda *_: passes.append(1))
    encoder.backward(corpus, PAIRED_BATCH, np.random.default_rng(0))
    assert len(passes) == passes_per_chunk * len(encoder.chunks(corpus, PAIRED_BATCH, None))


@pytest.mark.parametrize("seed", range(5))
def test_chunks_minimize_padding_and_respect_max_tokens(seed):
    lengths = np.random.default_rng(seed).integers(1, 60, size=9)

    def compute_cost(groups):
        return sum(len(group) * max(group) + 20 for group in groups)

    ordered = sorted(lengths)
    splits = ([0, *cuts, 9] for cut_count in range(9) for cuts in combinations(range(1, 9), cut_count))
    expected = min(compute_cost(ordered[start:end] for start, end in pairwise(split)) for split in splits)
    assert compute_cost(lengths[chunk] for chunk in plan_chunks(lengths, 10_000, 20)) == expected
    chunks = plan_chunks(lengths, 40, 20)
    assert sorted(np.concatenate(chunks)) == list(range(9))
    assert all(len(chunk) == 1 or len(chunk) * lengths[chunk].max() <= 40 for chunk in chunks)


def test_training_tokenizes_each_text_once(small, tiny_transformer, monkeypatch):
    corpus, _ = corpus_of(small.left, small.right)
    encoder, tokenized = open_encoder(tiny_transformer, Training()), []
    tokenize = type(encoder.tokenizer).__call__

    def record_call(tokenizer, texts, *arguments, **options):
        tokenized.extend(texts)
        return tokenize(tokenizer, texts, *arguments, **options)

    monkeypatch.setattr(type(encoder.tokenizer), "__call__", record_call)
    for nodes in (NODES // 2, NODES):
        encoder.backward(corpus, PAIRED_BATCH._replace(nodes=nodes), np.random.default_rng(0))
    assert sorted(tokenized) == sorted(set(corpus.texts(NODES)))


def test_the_ngram_encoder_trains_without_torch(small):
    code = (
        "import sys, scblock\n"
        "pairs = scblock.block(*sys.argv[1:], method='scblock', encoder='ngram', k=1)\n"
        "print('training' in pairs.summary['stage_seconds'], 'torch' in sys.modules)"
    )
    command = [sys.executable, "-c", code, *small.files, small.folder / "train.csv"]
    assert subprocess.run(command, capture_output=True, check=True).stdout.split() == [b"True", b"False"]


def test_a_transformer_learns_and_loads_without_its_source(small, tiny_transformer, tmp_path):
    options = {"method": "scblock", "encoder": tiny_transformer, "k": 3, "batch_size": 32, "learning_rate": 3e-3}
    before = scblock.block(small.left, small.right, small.train, epochs=0, **options)
    blocker = scblock.Blocker(epochs=8, **options).fit(small.left, small.right, small.train)
    after = blocker.block(small.left, small.right)
    assert scblock.evaluate(after, small.train).recall > scblock.evaluate(before, small.train).recall + 0.2
    blocker.save(tmp_path / "model")
    assert not any(tiny_transformer.encode() in file.read_bytes() for file in (tmp_path / "model").rglob("*.json"))
    assert set(scblock.block(small.left, small.right, model=tmp_path / "model")) == set(after)
    loaded = (scblock.Blocker.load(tmp_path / "model", int8=on, device="cpu") for on in (False, True))
    full, rounded = (own.embed(small.left)[1] for own in loaded)
    assert (full * rounded).sum(axis=1).min() > 0.98 and not np.array_equal(full, rounded)


@pytest.mark.parametrize("method", ["simclr", "barlow-twins", "sbert", "simcse", "simbert", "dssm"])
def test_other_objectives_move_a_transformer(method, small, tiny_transformer):
    options = {"method": method, "encoder": tiny_transformer, "k": 2, "learning_rate": 1e-3, "max_tokens": 48}
    still, moved = (
        scblock.Blocker(epochs=epochs, **options).fit(small.left, small.right, small.train).embed(small.left)[1]
        for epochs in (0, 1)
    )
    assert np.allclose(np.linalg.norm(moved, axis=1), 1, atol=1e-4)
    assert not np.allclose(still, moved)


@pytest.mark.parametrize("kind", ["ngram", "transformer"])
def test_interrupted_training_resumes_to_the_same_result(kind, small, tiny_transformer, tmp_path, monkeypatch):
    owner = NgramEncoder if kind == "ngram" else transformer.TransformerEncoder
    encoder = "ngram" if kind == "ngram" else tiny_transformer
    learn, steps = owner.learn, []

    def block(stop_at=None, **more):
        def counted(*arguments):
            if len(steps) == stop_at:
                raise KeyboardInterrupt
            steps.append(1)
            return learn(*arguments)

        steps.clear()
        monkeypatch.setattr(owner, "learn", counted)
        options = {"method": "scblock", "encoder": encoder, "k": 3, "epochs": 2, "batch_size": 64}
        return scblock.block(small.left, small.right, small.train, **options, **more).to_pandas()

    unbroken, total = block(), len(steps)
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(KeyboardInterrupt):
        block(3, checkpoint=tmp_path)
    assert block(checkpoint=tmp_path).equals(unbroken) and len(steps) == total - 3


def test_unseen_grams_count_after_training(sample):
    blocker = scblock.Blocker("scblock", encoder="ngram", k=1).fit(sample.left, sample.right, sample.train)
    left = pd.DataFrame({"id": ["x", "y"], "title": ["Чайник Ёлочка", "电热水壶"], "brand": "", "price": ""})
    right = left.assign(id=["p", "q"], title=["新电热水壶", "чайник елочка 2"])
    assert set(blocker.block(left, right)) == {("x", "q"), ("y", "p")}


def test_k_is_the_smallest_that_reaches_the_target(sample):
    pairs = scblock.block(*sample.files, valid=sample.matches, method="bm25", recall=0.97)
    k = pairs.to_pandas()["rank"].max()
    recalls = [scblock.evaluate(pairs.cut(k=own), sample.matches).recall for own in (k - 1, k)]
    assert recalls[0] < 0.97 <= recalls[1] == pairs.estimated_recall and pairs.target_reached
    missed = scblock.block(*sample.files, valid=sample.matches, method="bm25", max_k=1)
    assert missed.target_reached is False and "not reached" in " ".join(missed.summary["notes"])


def test_own_encoder_object(small):
    class Letters:
        def encode(self, texts):
            return [[text.count(letter) for letter in "abcdefghijklmnopqrstuvwxyz0123456789"] for text in texts]

    pairs = scblock.block(small.left, small.left, method="scblock", encoder=Letters(), k=1)
    assert all(a == b for a, b in pairs) and len(pairs) == 100
