"""Free text."""

import numpy as np
import pandas as pd
import pytest
import torch

import scblock
from scblock.encoders.opening import open_encoder
from scblock.settings import Training
from scblock.text.words import words_of
from scblock.training.sentences import DropoutViews, generation_loss


def test_chinese_is_cut_into_words():
    assert words_of("我们在北京大学学习 Python") == ["我们", "在", "北京大学", "学习", "python"]


def test_word_vectors_from_a_file(run):
    directions = {"猫": "1 0 0", "小猫": "1 .1 0", "汽车": "0 1 0", "轿车": ".1 1 0", "的": "0 0 9"}
    with open("vectors.vec", "w") as file:
        file.write("5 3\n" + "".join(f"{word} {vector}\n" for word, vector in directions.items()))
    pd.DataFrame({"id": list("abcde"), "text": ["猫的", "汽车的", "小猫的", "轿车的", ""]}).to_csv("t.csv", index=False)
    options = {"method": "word-vectors", "vectors": "vectors.vec"}
    assert set(scblock.block("t.csv", k=1, **options)) == {("a", "c"), ("b", "d")}
    for name in ("v.npy", "v.parquet"):
        run("embed", "t.csv", "--method", "word-vectors", "--vectors", "vectors.vec", "-o", name)
    assert np.linalg.norm(np.load("v.npy"), axis=1) == pytest.approx([1, 1, 1, 1, 0])
    assert np.array_equal(np.stack(pd.read_parquet("v.parquet").vector), np.load("v.npy"))


def test_a_tenth_of_words_are_swapped_and_protected_ones_never(tmp_path):
    (tmp_path / "synonyms").write_text("big, large\nbank shore\n")
    (tmp_path / "protected").write_text("bank\n")
    views = DropoutViews(None, None, None, Training(synonyms=tmp_path / "synonyms", protected=tmp_path / "protected"))
    (view,) = views.views(["big bank " * 50], np.random.default_rng(0))
    assert (view.count("large"), view.count("bank")) == (10, 50)


@pytest.mark.parametrize("pooling", ["cls", "mean", "first-last"])
def test_pooling_ignores_padding(pooling, tiny_transformer):
    encoder = open_encoder(tiny_transformer, Training(pooling=pooling, device="cpu"), markers=False)
    ours = encoder.encode_texts(["a fan", "a much longer text"])[0]
    layers = encoder.network(**encoder.tokenizer("a fan", return_tensors="pt"), output_hidden_states=True).hidden_states
    wanted = {"cls": layers[-1][0, 0], "mean": layers[-1][0].mean(0), "first-last": (layers[1] + layers[-1])[0].mean(0)}
    np.testing.assert_allclose(ours, (wanted[pooling] / wanted[pooling].norm()).detach(), atol=1e-5)


def test_generation_cannot_see_the_token_that_it_predicts(tiny_transformer):
    encoder, states = open_encoder(tiny_transformer, Training(device="cpu"), markers=False), []
    encoder.module.eval()
    encoder.network.register_forward_hook(lambda module, inputs, output: states.append(output.last_hidden_state[0]))
    for partner in ("x y z", "x y q"):
        assert generation_loss(encoder, ["a b"], [partner], np.random.default_rng(0)) > 0
    torch.testing.assert_close(states[0][:6], states[1][:6])
    assert not torch.allclose(states[0][6], states[1][6])


def test_generation_changes_what_simbert_learns(small, tiny_transformer):
    options = {"method": "simbert", "encoder": tiny_transformer, "k": 1, "learning_rate": 1e-3}
    plain, generating = (
        scblock.Blocker(generate=on, **options).fit(small.one, train=small.train).embed(small.left)[1]
        for on in (False, True)
    )
    assert not np.allclose(plain, generating)


def test_a_saved_model_matches_words_that_it_never_saw(small):
    blocker = scblock.Blocker("word-vectors", k=1, columns="title").fit(small.left)
    assert set(blocker.block([{"title": text} for text in ("下雪", "手机", "下雪 啊", "手机 吧")])) == {(0, 2), (1, 3)}
