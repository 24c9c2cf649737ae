"""Faster transformer inference on a CPU: 8-bit weights, and one chunk on each core."""

import copy
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from scblock.arrays import Array, unit
from scblock.encoders.neural import Chunk
from scblock.errors import ScblockError
from scblock.runtime import load_torch, note, parallel_map


def quantized(encoder: Any) -> Callable[[list[Chunk]], Array]:
    engines = torch.backends.quantized
    if engines.engine == "none":  # as on Apple Silicon
        engines.engine = next((own for own in engines.supported_engines if own != "none"), "none")
    if engines.engine == "none":
        raise ScblockError("This build of torch has no 8-bit kernels. Leave --int8 out.")
    small = copy.copy(encoder)
    with warnings.catch_warnings(record=True, action="always") as caught:
        scheme = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
        small.model = torch.ao.quantization.quantize_dynamic(encoder.model.eval(), scheme)
    if caught:  # Python hides a library's DeprecationWarning by default
        summary = str(caught[0].message).partition("\n")[0].strip()
        note(f"--int8 uses a torch API that warns: {summary}")

    def embed(chunk: Chunk) -> Array:
        torch.set_num_threads(1)
        with torch.inference_mode():
            return small.embed(chunk[1]).numpy()

    def infer(chunks: list[Chunk]) -> Array:
        vectors = unit(np.concatenate(parallel_map(embed, chunks)))
        load_torch()
        return vectors[np.argsort(np.concatenate([indices for indices, _ in chunks]))]

    return infer
