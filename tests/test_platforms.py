"""Other machines and other models. A platform that is not here is patched in, so only the decision is tested."""

import os
import subprocess
import sys

import numpy as np
import psutil
import pyarrow as pa
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer

import scblock
from scblock import runtime
from scblock.encoders import neural, transformer
from scblock.encoders.base import Batch
from scblock.encoders.images import ImageEncoder
from scblock.encoders.opening import open_encoder
from scblock.search import dense
from scblock.settings import Training

TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def test_kernels_run_with_nowhere_to_cache_them():
    code = (
        "from numba.core import caching\n"
        "caching._CacheLocator.ensure_cache_path = lambda _: open('/no such folder/cache', 'w')\n"
        "import numpy\nfrom scblock.groups import components\nfrom scblock.scored import Scored\n"
        "print(components(Scored.of(numpy.array([0]), numpy.array([2]), 1.0), 3))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, env=os.environ).stdout == b"[0 1 0]\n"


def run_kernel_module(directory, result, prelude=""):
    """In a new process, return the output of a kernel that adds `result` to 0."""
    source = f"from scblock.arrays import kernel\nRESULT = {result}\n@kernel\ndef add(x):\n    return x + RESULT\n"
    (directory / "module.py").write_text(source)
    code = f"import sys\nsys.path.append({str(directory)!r})\nimport module, numba\n{prelude}\nprint(module.add(0))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "cache")}
    return subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, env=environment, check=True).stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs RLIMIT_FSIZE")
def test_a_failed_write_or_a_damaged_file_in_the_kernel_cache_is_a_cache_miss(tmp_path):
    assert run_kernel_module(tmp_path, 1) == b"1\n"
    # The index file fits this limit, and the data file does not.
    file_size_limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (3_000, 3_000))"
    assert run_kernel_module(tmp_path, 2, file_size_limit) == b"2\n"
    assert run_kernel_module(tmp_path, 2) == b"2\n"
    (index_file,) = tmp_path.rglob("*.nbi")
    index_file.write_bytes(b"")
    assert run_kernel_module(tmp_path, 2) == b"2\n"
    assert index_file.stat().st_size > 0


@pytest.fixture
def fake_cgroups(tmp_path, monkeypatch):
    """Returns a function that writes /proc/self/cgroup and the cgroup files of a machine with 64 cores."""

    def write_cgroups(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(runtime, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(runtime, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(runtime, "_read_cpu_quotas", runtime._read_cpu_quotas.__wrapped__)
    monkeypatch.setattr(runtime, "machine_memory", runtime.machine_memory.__wrapped__)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    return write_cgroups


CGROUP_LAYOUTS = {
    "Docker, v2": ("0::/", {"memory.max": 10**9, "cpu.max": "250000 100000"}),
    "Docker, v1": (
        "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
        {"memory/memory.limit_in_bytes": 10**9, "cpu/cpu.cfs_quota_us": 300_000, "cpu/cpu.cfs_period_us": 100_000},
    ),
    "Slurm, v2": (
        "0::/slurm/job_7/step_0",
        {
            "slurm/memory.max": 2 * 10**9,
            "slurm/cpu.max": "800000 100000",
            "slurm/job_7/memory.max": 10**9,
            "slurm/job_7/cpu.max": "150000 50000",
            "slurm/job_7/step_0/memory.max": "max",
            "slurm/job_7/step_0/cpu.max": "max 100000",
            "slurm/job_8/memory.max": 10**6,
        },
    ),
    "Slurm, v1": (
        "4:memory:/slurm/job_7/step_0\n2:cpuacct,cpu:/slurm/job_7\n1:name=systemd:/\n0::/",
        {
            "memory/memory.limit_in_bytes": 2**63 - 4096,
            "memory/slurm/job_7/memory.limit_in_bytes": 10**9,
            "cpuacct,cpu/cpu.cfs_quota_us": -1,
            "cpuacct,cpu/cpu.cfs_period_us": 100_000,
            "cpuacct,cpu/slurm/job_7/cpu.cfs_quota_us": 201_000,
            "cpuacct,cpu/slurm/job_7/cpu.cfs_period_us": 100_000,
        },
    ),
    "systemd, v2": ("0::/a.scope", {"a.scope/memory.high": 10**9, "a.scope/memory.low": 1, "cpu.max": "3000 1000"}),
}


@pytest.mark.parametrize("layout", CGROUP_LAYOUTS)
def test_the_default_limits_are_the_lowest_of_the_cgroup_and_its_ancestors(fake_cgroups, layout):
    fake_cgroups(*CGROUP_LAYOUTS[layout])
    with runtime.running() as run:
        assert (run.memory, run.threads, pa.cpu_count()) == (10**9, 3, 3)


def test_without_cgroups_the_machine_is_the_limit(fake_cgroups):
    with runtime.running() as run:
        assert (run.memory, run.threads) == (psutil.virtual_memory().total, 64)


@pytest.mark.parametrize(
    ("variable", "threads", "expected"), [("1", None, 1), ("3,1", None, 3), ("1", 2, 2), ("", None, 4), ("0", None, 4)]
)
def test_torch_and_faiss_follow_omp_num_threads_unless_threads_is_given(variable, threads, expected, monkeypatch):
    monkeypatch.setattr(runtime, "usable_cores", lambda: 4)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    with runtime.running(threads):
        assert runtime.load_torch().get_num_threads() == runtime.load_faiss().omp_get_max_threads() == expected


def test_a_mac_searches_without_faiss(small, monkeypatch):
    options = {"method": "scblock", "encoder": "ngram", "k": 3}
    with_faiss = scblock.block(*small.files, **options)
    monkeypatch.setattr(dense, "sys", type("sys", (), {"platform": "darwin", "modules": sys.modules}))
    monkeypatch.delattr(dense, "load_faiss")
    assert set(scblock.block(*small.files, **options)) == set(with_faiss)


@pytest.mark.parametrize(
    ("device", "kernel_error", "used"), [(None, None, ["cuda"]), (None, "no kernel image", []), ("cpu", None, [])]
)
def test_dense_search_follows_the_device(small, device, kernel_error, used, monkeypatch):
    devices = []

    def search(queries, vectors, depth, device):
        devices.append(device)
        return dense.exact_with_numpy(queries, vectors, depth)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(dense, "find_kernel_error", lambda device: kernel_error)
    monkeypatch.setattr(dense, "exact_with_torch", search)
    scblock.block(*small.files, method="scblock", encoder="ngram", device=device)
    assert devices == used


def test_an_old_gpu_gets_no_emulated_bfloat16(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation)
    assert neural.mixed_precision(torch.device("cuda")).device == "cpu"


def test_mps_never_runs_dropout_without_gradients(small, tiny_transformer, monkeypatch):
    corpus = scblock.block(*small.files).retrieved.corpus
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    encoder = open_encoder(tiny_transformer, Training())
    chunks, modes = encoder.chunks(corpus, Batch(np.arange(60), None), None), []
    encoder.network.get_input_embeddings().register_forward_pre_hook(lambda *_: modes.append(torch.is_grad_enabled()))
    monkeypatch.setattr(encoder, "chunks", lambda *_: chunks)
    monkeypatch.setattr(encoder, "device", torch.device("mps"))
    monkeypatch.setattr(transformer, "KEPT_ACTIVATIONS", 0)
    encoder.backward(corpus, Batch(np.arange(60), lambda vectors: (0.0, vectors)), np.random.default_rng(0))
    assert len(modes) == 2 * len(chunks) > 2 and all(modes)


def test_int8_picks_an_engine(small, tiny_transformer, monkeypatch):
    engines = type("engines", (), {"engine": "none", "supported_engines": ["none", torch.backends.quantized.engine]})
    monkeypatch.setattr(torch.backends, "quantized", engines)
    pairs = scblock.block(*small.files, method="scblock", encoder=tiny_transformer, int8=True, device="cpu", k=1)
    assert len(pairs) == 100
    assert engines.engine != "none"


@pytest.mark.parametrize(("folder", "prompts"), [("e5-small-v2", {}), ("other", {"query": "query: "})])
def test_a_model_gets_its_prompt_also_once_it_is_saved(folder, prompts, tiny_transformer, tmp_path):
    model, table = SentenceTransformer(tiny_transformer, prompts=prompts), [{"name": "red fan"}, {"name": "rug"}]
    model.save(str(tmp_path / folder))
    scblock.Blocker("simbert", encoder=tmp_path / folder).fit(table).save(tmp_path / "model")
    wanted = model.encode(["query: red fan", "query: rug"], normalize_embeddings=True)
    loaded = scblock.Blocker.load(tmp_path / "model", device="cpu")  # a GPU rounds to 16 bits
    np.testing.assert_allclose(loaded.embed(table)[1], wanted, atol=1e-5)


def test_a_static_model_is_an_encoder(small, tiny_transformer, tmp_path):
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    vectors = StaticEmbedding(transformers.AutoTokenizer.from_pretrained(tiny_transformer), embedding_dim=64)
    SentenceTransformer(modules=[vectors]).save(str(tmp_path / "static"))
    scblock.Blocker("scblock", encoder=tmp_path / "static", k=1).fit(small.left, small.left).save(tmp_path / "model")
    assert all(a == b for a, b in scblock.block(small.left, small.left, model=tmp_path / "model"))
    with pytest.raises(scblock.ScblockError, match="needs a transformer"):
        scblock.match(*small.files, train=small.train, matcher="ditto", encoder=tmp_path / "static")


def test_clip_reads_pictures_and_a_text_model_is_refused(tiny_transformer, tmp_path):
    config = transformers.CLIPConfig(text_config=TINY, vision_config=TINY | {"image_size": 32, "patch_size": 8})
    transformers.CLIPModel(config).save_pretrained(tmp_path)
    assert ImageEncoder(str(tmp_path), "cpu").width == 16
    with pytest.raises(scblock.ScblockError, match="cannot read pictures"):
        ImageEncoder(tiny_transformer, "cpu")


def test_generation_on_deberta_is_refused(small, tiny_transformer, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_transformer)
    tokenizer.save_pretrained(tmp_path)
    transformers.DebertaV2Model(transformers.DebertaV2Config(vocab_size=len(tokenizer), **TINY)).save_pretrained(
        tmp_path
    )
    with pytest.raises(scblock.ScblockError, match="--generate needs"):
        scblock.block(*small.files, small.train, method="simbert", encoder=tmp_path, generate=True)
