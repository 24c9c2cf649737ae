"""Any transformer that sentence-transformers can load."""

import time
from collections.abc import Callable, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch

from scblock.arrays import Array, State, sample, unit
from scblock.encoders.base import Batch
from scblock.encoders.chunking import pad_sequences, plan_chunks
from scblock.encoders.devices import choose_device, get_free_memory, uses_bfloat16
from scblock.encoders.neural import Chunk, NeuralEncoder
from scblock.encoders.routes import DOCUMENT, QUERY, get_input_module, get_tasks, is_transformer
from scblock.errors import ScblockError
from scblock.runtime import duration, say, stage
from scblock.settings import Training
from scblock.text.corpus import Corpus
from scblock.text.records import MARKERS

MAX_CHUNK_TOKENS = {"cpu": 1_536, "cuda": 65_536, "mps": 4_096}
"""A larger chunk is no faster. On CUDA, free memory may lower the limit."""
MIN_CUDA_CHUNK_TOKENS = 2_048
"""So that a model that is too large to train still encodes at a useful speed."""
CHUNK_OVERHEAD_TOKENS = {"cpu": 64, "cuda": 4_096, "mps": 512}
"""The fixed cost of a forward and backward pass, as a token count."""
KEPT_ACTIVATIONS = 35_000_000
"""The limit on tokens × layers × hidden size on MPS, about 2.5 GB. Other devices derive theirs from free memory."""
BFLOAT16_ACTIVATION_BYTES, FLOAT32_ACTIVATION_BYTES = 46, 72
"""Saved for the backward pass, for each token, layer and hidden unit."""
ATTENTION_WEIGHT_BYTES = 12
"""Saved for each layer, head and pair of tokens by the CPU's attention kernel."""
ACTIVATION_MEMORY_FRACTION = {"cpu": 0.5, "cuda": 0.8}
"""Of the free memory. The rest is left for temporary tensors, fragmentation and other processes."""
TOKENIZER_BATCH_SIZE = 50_000


def load_pretrained(load: Callable[[], Any], name: str) -> Any:
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        return load()
    except Exception as error:  # the hub client, tokenizers and safetensors each raise their own kinds
        raise ScblockError(
            f"The model {name!r} cannot be loaded: {(str(error).strip().splitlines() or [''])[0]} "
            "Give a name on the Hugging Face hub, or a model folder."
        ) from error


def add_markers(tokenizer: Any, network: Any, markers: Sequence[str]) -> None:
    """Make each one special token, which starts as the mean of the pieces that spelled it."""
    new = [marker for marker in markers if marker not in tokenizer.get_added_vocab()]
    pieces = [tokenizer.encode(marker, add_special_tokens=False) for marker in new]
    tokenizer.add_tokens(new, special_tokens=True)
    if len(tokenizer) > network.get_input_embeddings().num_embeddings:
        network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    with torch.no_grad():
        table = network.get_input_embeddings().weight
        for marker, own in zip(new, pieces, strict=True):
            table[tokenizer.convert_tokens_to_ids(marker)] = table[own].mean(dim=0)


@stage("loading the encoder")
def load_model(name: str, settings: Training) -> Any:
    from sentence_transformers import SentenceTransformer

    device = str(choose_device(settings.device))
    torch.manual_seed(settings.seed)
    return load_pretrained(lambda: SentenceTransformer(name, device=device).float(), name)


class StaticEncoder:
    """A model that averages fixed vectors of tokens. It is used as it is."""

    def __init__(self, model: Any) -> None:
        self.model = model

    @stage("encoding")
    def encode(self, corpus: Corpus, nodes: Array) -> Array:
        vectors = self.model.encode(
            ["", *corpus.texts(nodes, markers=False)], batch_size=1_024, show_progress_bar=False
        )
        return unit(np.nan_to_num(np.asarray(vectors[1:], np.float32)))

    def state(self, folder: Path) -> State:
        self.model.save(str(folder / "encoder"), create_model_card=False)
        return {"kind": "transformer", "markers": False}


class TransformerEncoder(NeuralEncoder):
    """`prompts` and `tasks` have an entry for each role. `tasks` defaults to the model's own."""

    @stage("loading the encoder")
    def __init__(
        self,
        model: Any,
        settings: Training,
        markers: bool = True,
        dropout: float | None = None,
        prompts: Sequence[str] = ("", ""),
        tasks: Sequence[str | None] | None = None,
    ) -> None:
        if not is_transformer(model):
            raise ScblockError("This needs a transformer, and --encoder names a model of fixed vectors.")
        self.device = choose_device(settings.device)
        self.markers = markers
        self.int8 = settings.int8
        self.module = self.model = model
        self.prompts = list(prompts)
        self.tasks = list(tasks or get_tasks(model))
        self.pooling = settings.pooling
        self.input_modules = [get_input_module(model, task) for task in self.tasks]
        self.tokenizer, self.network = self.input_modules[QUERY].tokenizer, self.input_modules[QUERY].auto_model
        self.max_tokens = min(settings.max_tokens, *(module.max_seq_length or 512 for module in self.input_modules))
        for module in self.input_modules:
            if markers:
                add_markers(module.tokenizer, module.auto_model, MARKERS)
            for layer in module.auto_model.modules():
                if dropout is not None and isinstance(layer, torch.nn.Dropout):
                    layer.p = dropout
        self.role_features = [self._get_role_features(role) for role in (QUERY, DOCUMENT)]
        self.token_cache: dict[tuple[int, str], Array] = {}
        self.max_chunk_tokens = MAX_CHUNK_TOKENS[self.device.type]
        if self.device.type == "cuda":
            # Chunks decide the dropout masks. A power of two keeps them equal across small changes in free memory.
            capacity = max(self.estimate_token_capacity() // 2, MIN_CUDA_CHUNK_TOKENS)
            self.max_chunk_tokens = min(self.max_chunk_tokens, 1 << (capacity.bit_length() - 1))
        with torch.no_grad():
            self.width = self.embed(self.text_chunks(["a"])[0][1]).shape[1]

    def _get_role_features(self, role: int) -> dict[str, Any]:
        """The features that the model's Router and Pooling modules read besides the tokens."""
        features = {"modality": "text", "task": self.tasks[role]}
        if prompt := self.prompts[role]:
            features["prompt_length"] = self.input_modules[role].preprocess(["a"], prompt=prompt).get("prompt_length")
        return {name: value for name, value in features.items() if value}

    def estimate_token_capacity(self) -> int:
        """The number of tokens whose activations fit in memory, beside the gradients and AdamW's two moments."""
        configs = [module.auto_model.config for module in self.input_modules]
        config = max(configs, key=lambda config: config.num_hidden_layers * config.hidden_size)
        if self.device.type == "mps":
            return KEPT_ACTIVATIONS // (config.num_hidden_layers * config.hidden_size)
        unit_bytes = BFLOAT16_ACTIVATION_BYTES if uses_bfloat16(self.device) else FLOAT32_ACTIVATION_BYTES
        layer_bytes = unit_bytes * config.hidden_size
        if self.device.type == "cpu":
            layer_bytes += ATTENTION_WEIGHT_BYTES * config.num_attention_heads * self.max_tokens
        free_bytes = get_free_memory(self.device) - 3 * sum(parameter.nbytes for parameter in self.model.parameters())
        activation_bytes = max(free_bytes, 0) * ACTIVATION_MEMORY_FRACTION[self.device.type]
        return int(activation_bytes / (config.num_hidden_layers * layer_bytes))

    def _get_pad_values(self, role: int) -> dict[str, int]:
        tokenizer = self.input_modules[role].tokenizer
        segments = {"token_type_ids": 0} if "token_type_ids" in tokenizer.model_input_names else {}
        return {"input_ids": tokenizer.pad_token_id or 0} | segments

    def _tokenize(self, texts: list[str], role: int, partners: list[str] | None = None) -> list[Array]:
        tokens = self.input_modules[role].tokenizer(
            [self.prompts[role] + text for text in texts],
            partners,
            truncation=True,
            max_length=self.max_tokens,
            return_attention_mask=False,
        )
        return [np.array(rows, np.int32) for rows in zip(*map(tokens.get, self._get_pad_values(role)), strict=True)]

    def _tokenize_cached(self, texts: list[str], role: int) -> list[Array]:
        if missing := [text for text in dict.fromkeys(texts) if (role, text) not in self.token_cache]:
            self.token_cache |= zip([(role, text) for text in missing], self._tokenize(missing, role), strict=True)
        return [self.token_cache[role, text] for text in texts]

    def _build_chunks(self, sequences: list[Array], role: int) -> list[Chunk]:
        lengths, chunks = np.array([sequence.shape[1] for sequence in sequences]), []
        for indices in plan_chunks(lengths, self.max_chunk_tokens, CHUNK_OVERHEAD_TOKENS[self.device.type]):
            arrays = pad_sequences([sequences[index] for index in indices], self._get_pad_values(role))
            tensors = {name: torch.from_numpy(array).to(self.device) for name, array in arrays.items()}
            chunks.append((indices, tensors | self.role_features[role]))
        return chunks

    def text_chunks(self, texts: list[str], partners: list[str] | None = None, role: int = QUERY) -> list[Chunk]:
        """With `partners`, each sequence is a pair of texts."""
        return self._build_chunks(self._tokenize(texts, role, partners), role)

    def _group_by_role(self, corpus: Corpus, nodes: Array) -> dict[int, Array]:
        """The indices into `nodes` of each role that occurs. Roles that the model reads alike form one group."""
        roles_differ = len(set(zip(self.prompts, self.tasks, strict=True))) > 1
        roles = np.where((nodes >= corpus.offset) & corpus.layout.shop & roles_differ, DOCUMENT, QUERY)
        return {role: np.flatnonzero(roles == role) for role in np.unique(roles).tolist()}

    def chunks(self, corpus: Corpus, batch: Batch, rng: np.random.Generator | None) -> list[Chunk]:
        texts = corpus.texts(batch.nodes, self.markers)
        views = batch.edit(texts, rng) if batch.edit and rng else texts
        tokenize = self._tokenize_cached if views is texts else self._tokenize  # edited texts rarely repeat
        return [
            (role_indices[indices], inputs)
            for role, role_indices in self._group_by_role(corpus, batch.nodes).items()
            for indices, inputs in self._build_chunks(tokenize([views[index] for index in role_indices], role), role)
        ]

    def embed(self, inputs: dict[str, Any]) -> torch.Tensor:
        if self.pooling is None:
            return self.model(dict(inputs))["sentence_embedding"][:, : self.model.truncate_dim]
        network = get_input_module(self.model, inputs.get("task")).auto_model
        tensors = {name: value for name, value in inputs.items() if torch.is_tensor(value)}
        layers = network(**tensors, output_hidden_states=True).hidden_states
        if self.pooling == "cls":
            return layers[-1][:, 0]
        tokens = layers[-1] if self.pooling == "mean" else layers[1] + layers[-1]
        mask = inputs["attention_mask"][..., None]
        return (tokens * mask).sum(dim=1) / mask.sum(dim=1)

    def count_recomputed_chunks(self, chunks: Sequence[Chunk]) -> int:
        if len(chunks) == 1:  # recomputing the only chunk saves no memory
            return 0
        suffix_tokens = np.cumsum([inputs["input_ids"].numel() for _, inputs in reversed(chunks)])
        return int((suffix_tokens > self.estimate_token_capacity()).sum())

    def start(self, corpus: Corpus, nodes: Array) -> None:
        super().start(corpus, nodes)
        for module in self.input_modules:
            # On a CPU, zero-filling a dense gradient of the whole vocabulary for each chunk is slow.
            module.auto_model.get_input_embeddings().sparse = self.device.type == "cpu"

    def finish(self) -> None:
        super().finish()
        self.token_cache.clear()

    def _seconds_to_encode(self, corpus: Corpus, nodes: Array) -> float:
        if self.device.type != "cpu" or len(nodes) < 200:
            return 0.0
        chunks = self.text_chunks(corpus.texts(nodes[sample(len(nodes), 24, np.random.default_rng(0))], self.markers))
        started = time.perf_counter()
        self.infer(chunks)
        return (time.perf_counter() - started) / 24 * len(nodes)

    def seconds_to_learn(self, corpus: Corpus, nodes: Array) -> float:
        return 3.5 * self._seconds_to_encode(corpus, nodes)

    @stage("encoding")
    def encode(self, corpus: Corpus, nodes: Array) -> Array:
        if len(nodes) > 3_000 and (seconds := self._seconds_to_encode(corpus, nodes)) > 60:
            say(
                f"Encoding will take about {duration(seconds)} on this CPU. "
                "--int8 is faster, and --encoder ngram far faster."
            )
        vectors = np.empty((len(nodes), self.width), np.float32)
        for role, indices in self._group_by_role(corpus, nodes).items():
            vectors[indices] = self.encode_texts(corpus.texts(nodes[indices], self.markers), role)
        return vectors

    def encode_texts(self, texts: list[str], role: int = QUERY) -> Array:
        """Each distinct text is encoded once."""
        indices = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        distinct = list(indices)
        infer: Callable[[list[Chunk]], Array] = self.infer
        if self.int8 and self.device.type == "cpu" and distinct:
            from scblock.encoders.int8 import quantized

            infer = quantized(self)
        parts = [
            infer(self.text_chunks(list(part), role=role))
            for part in batched(distinct, TOKENIZER_BATCH_SIZE, strict=False)
        ]
        return np.concatenate([np.empty((0, self.width), np.float32), *parts])[[indices[text] for text in texts]]

    def state(self, folder: Path) -> State:
        self.model.save(str(folder / "encoder"), create_model_card=False)
        return {"kind": "transformer", "markers": self.markers, "prompts": self.prompts, "tasks": self.tasks}
