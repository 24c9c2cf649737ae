"""A pretrained model is read as its own files specify, and a saved scblock model keeps its vectors."""

import gzip
import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageOps
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Router, StaticEmbedding, Transformer

import scblock
from scblock.arrays import unit
from scblock.encoders.devices import choose_device
from scblock.encoders.images import ImageEncoder
from scblock.encoders.opening import open_encoder, restore_encoder
from scblock.encoders.routes import DOCUMENT, QUERY
from scblock.encoders.towers import Towers
from scblock.encoders.transformer import StaticEncoder
from scblock.runtime import running
from scblock.settings import Training

CPU = Training(device="cpu")
TEXTS = ["red fan", "a much longer oak lamp", "rug"]
TABLE = [{"name": text} for text in TEXTS]
PROMPTS = {"query": "find: ", "document": "the product is: "}
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def build_route(source, seed):
    torch.manual_seed(seed)
    module = Transformer(source)
    torch.nn.init.normal_(module.auto_model.get_input_embeddings().weight)
    return [module, Pooling(32)]


def build_model(kind, source):
    options = {"device": "cpu", "prompts": dict(PROMPTS)}
    if kind == "include_prompt":
        return SentenceTransformer(modules=[Transformer(source), Pooling(32, include_prompt=False)], **options)
    if kind == "truncate_dim":
        return SentenceTransformer(source, truncate_dim=8, **options)
    if kind == "router":
        router = Router.for_query_document(build_route(source, 1), build_route(source, 2))
        return SentenceTransformer(modules=[router], **options)
    router = Router.for_query_document([Dense(32, 16)], [Dense(32, 16)])
    return SentenceTransformer(modules=[*build_route(source, 1), router], **options)


@pytest.mark.parametrize("kind", ["include_prompt", "truncate_dim", "router", "routed_head"])
def test_vectors_equal_those_of_sentence_transformers(kind, tiny_transformer, tmp_path):
    model = build_model(kind, tiny_transformer)
    model.save(str(tmp_path / "source"), create_model_card=False)
    encoder = open_encoder(tmp_path / "source", CPU, markers=False)
    restored = restore_encoder(json.loads(json.dumps(encoder.state(tmp_path))), tmp_path, CPU)
    for role, encode in ((QUERY, model.encode_query), (DOCUMENT, model.encode_document)):
        expected = encode(TEXTS, normalize_embeddings=True)
        np.testing.assert_allclose(encoder.encode_texts(TEXTS, role), expected, atol=1e-5)
        np.testing.assert_allclose(restored.encode_texts(TEXTS, role), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["include_prompt", "truncate_dim", "routed_head"])
def test_a_state_with_no_tasks_keeps_its_vectors(kind, tiny_transformer, tmp_path):
    model = build_model(kind, tiny_transformer).eval()
    model.save(str(tmp_path / "encoder"), create_model_card=False)
    tokens = model[0].tokenizer([PROMPTS["query"] + text for text in TEXTS], padding=True, return_tensors="pt")
    expected = unit(model(dict(tokens))["sentence_embedding"].detach().numpy())
    state = {"kind": "transformer", "markers": False, "prompts": list(PROMPTS.values())}
    encoder = restore_encoder(state, tmp_path, CPU)
    saved_again = restore_encoder(encoder.state(tmp_path / "again"), tmp_path / "again", CPU)
    np.testing.assert_allclose(encoder.encode_texts(TEXTS), expected, atol=1e-5)
    np.testing.assert_allclose(saved_again.encode_texts(TEXTS), expected, atol=1e-5)


def test_a_router_saved_as_a_static_model_stays_static(tiny_transformer, tmp_path):
    state = StaticEncoder(build_model("router", tiny_transformer)).state(tmp_path)
    assert isinstance(restore_encoder(state, tmp_path, CPU), StaticEncoder)


def test_retrieval_trains_both_routes(small, tiny_transformer, tmp_path):
    build_model("router", tiny_transformer).save(str(tmp_path / "source"), create_model_card=False)
    options = {"encoder": tmp_path / "source", "k": 1, "epochs": 1, "learning_rate": 1e-3, "max_tokens": 32}
    scblock.Blocker("dssm", **options).fit(small.left, small.right, small.train).save(tmp_path / "model")
    before, after = (
        SentenceTransformer(str(path), device="cpu") for path in (tmp_path / "source", tmp_path / "model" / "encoder")
    )
    assert not np.allclose(before.encode_query(TEXTS), after.encode_query(TEXTS), atol=1e-4)
    assert not np.allclose(before.encode_document(TEXTS), after.encode_document(TEXTS), atol=1e-4)


def test_a_router_with_a_static_route_is_not_trained(tiny_transformer, tmp_path):
    static = StaticEmbedding(transformers.AutoTokenizer.from_pretrained(tiny_transformer), embedding_dim=32)
    router = Router.for_query_document([static], build_route(tiny_transformer, 1))
    SentenceTransformer(modules=[router]).save(str(tmp_path), create_model_card=False)
    pairs = scblock.block(TABLE, TABLE, method="scblock", encoder=tmp_path, k=1)
    assert sorted(pairs) == [(0, 0), (1, 1), (2, 2)] and "not trained" in " ".join(pairs.summary["notes"])


def save_vision_model(kind, directory):
    torch.manual_seed(0)
    sizes = TINY | {"image_size": 32, "patch_size": 8}
    if kind == "siglip":
        model = transformers.SiglipModel(transformers.SiglipConfig(text_config=TINY, vision_config=sizes)).eval()
    else:
        model = transformers.ViTModel(transformers.ViTConfig(**sizes)).eval()
    model.save_pretrained(directory)
    return model.requires_grad_(False)


def save_noise_image(path, channel_count=3):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(32, 32, channel_count), dtype=np.uint8))
    image.save(path)
    return image


@pytest.mark.parametrize("kind", ["vit", "siglip"])
def test_images_follow_the_processor_and_the_pooling(kind, tmp_path):
    model, image = save_vision_model(kind, tmp_path / "source"), save_noise_image(tmp_path / "image.png")
    options = {"size": {"height": 32, "width": 32}, "image_mean": [0.1, 0.5, 0.9], "image_std": [0.2, 0.4, 0.8]}
    transformers.ViTImageProcessorPil(**options).save_pretrained(tmp_path / "source")
    pixels = (np.asarray(image) / 255 - options["image_mean"]) / options["image_std"]
    pixels = torch.tensor(pixels).float().permute(2, 0, 1)[None]
    expected = model.vision_model(pixels).pooler_output if kind == "siglip" else model(pixels).last_hidden_state[:, 0]
    towers = Towers(open_encoder("ngram", CPU), ImageEncoder(str(tmp_path / "source"), "cpu"), 0)
    for encoder in (towers.images, restore_encoder(towers.state(tmp_path), tmp_path, CPU).images):
        np.testing.assert_allclose(encoder.encode_files([tmp_path / "image.png"]), unit(expected.numpy()), atol=1e-5)


@pytest.mark.parametrize(("mode", "options"), [("RGBA", {}), ("LA", {}), ("P", {"transparency": 0})])
def test_transparent_pixels_are_white(mode, options, tmp_path):
    save_vision_model("siglip", tmp_path)
    Image.new(mode, (32, 32)).save(tmp_path / "transparent.png", **options)
    for color in ("white", "black"):
        Image.new("RGB", (32, 32), color).save(tmp_path / f"{color}.png")
    paths = [tmp_path / f"{name}.png" for name in ("transparent", "white", "black")]
    transparent, white, black = ImageEncoder(str(tmp_path), "cpu").encode_files(paths)
    assert np.allclose(transparent, white, atol=1e-5) and not np.allclose(transparent, black, atol=1e-2)


def test_an_image_state_of_version_1_keeps_its_vectors(tmp_path):
    model, image = save_vision_model("siglip", tmp_path / "source"), save_noise_image(tmp_path / "image.png", 4)
    pixels = np.asarray(ImageOps.fit(image.convert("RGB"), (32, 32))) / 255
    pixels = torch.tensor((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float().permute(2, 0, 1)[None]
    expected = unit(model.vision_model(pixels).last_hidden_state[:, 0].numpy())
    state = Towers(open_encoder("ngram", CPU), ImageEncoder(str(tmp_path / "source"), "cpu"), 0).state(tmp_path)
    towers = restore_encoder(state | {"images": True}, tmp_path, CPU)
    saved_again = restore_encoder(towers.state(tmp_path / "again"), tmp_path / "again", CPU)
    for encoder in (towers.images, saved_again.images):
        np.testing.assert_allclose(encoder.encode_files([tmp_path / "image.png"]), expected, atol=1e-5)


def test_a_gpu_that_torch_has_no_kernels_for_is_not_used(monkeypatch):
    def fail_to_launch(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nSearch for it.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail_to_launch)
    with running() as run:
        assert choose_device(None).type == run.device == "cpu"
        assert "no kernel image" in str(run.notes[0])
    with pytest.raises(scblock.ScblockError, match="no kernel image.*--device cpu"):
        choose_device("cuda")


def test_int8_reports_the_deprecation_warning_of_torch(tiny_transformer):
    pairs = scblock.block(TABLE, TABLE, method="scblock", encoder=tiny_transformer, int8=True, device="cpu", k=1)
    assert any("--int8" in note and "deprecated" in note for note in pairs.summary["notes"])


@pytest.fixture(scope="module")
def fasttext_bytes(tmp_path_factory):
    from gensim.models.fasttext import FastText, save_facebook_model

    path = tmp_path_factory.mktemp("fasttext") / "vectors.bin"
    model = FastText([text.split() for text in TEXTS], vector_size=8, min_count=1, bucket=50, workers=1)
    save_facebook_model(model, str(path))
    return path.read_bytes()


def embed_with_vectors(path, content):
    path.write_bytes(content)
    return scblock.Blocker("word-vectors", vectors=path, k=1).fit(TABLE).embed(TABLE)[1]


def test_a_compressed_fasttext_file_gives_the_same_vectors(fasttext_bytes, tmp_path):
    expected = embed_with_vectors(tmp_path / "vectors.bin", fasttext_bytes)
    assert np.array_equal(embed_with_vectors(tmp_path / "vectors.bin.gz", gzip.compress(fasttext_bytes)), expected)


@pytest.mark.parametrize("name", ["vectors.bin", "vectors.bin.gz"])
@pytest.mark.parametrize("size", [40, 105, 1_000], ids=["header", "vocabulary", "matrix"])
def test_a_truncated_fasttext_file_is_refused(name, size, fasttext_bytes, tmp_path):
    content = gzip.compress(fasttext_bytes) if name.endswith(".gz") else fasttext_bytes
    with pytest.raises(scblock.ScblockError, match="truncated"):
        embed_with_vectors(tmp_path / name, content[:size])
