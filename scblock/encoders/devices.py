"""Selection of the torch device, its numeric precision and its free memory."""

from typing import Any

import psutil
import torch
from torch.nn.attention import SDPBackend

from scblock.errors import ScblockError
from scblock.runtime import current, find_kernel_error, load_torch, note, spare_memory

ATTENTION_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""cuDNN's is omitted: it builds an execution plan for every new input shape, and chunk shapes rarely repeat."""


def choose_device(name: str | None) -> torch.device:
    """The device called `name`, or for None the first of CUDA, MPS and the CPU that can run a kernel."""
    load_torch()
    is_available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    available = [kind for kind in is_available if is_available[kind]]
    selected = name or available[0]
    if selected.partition(":")[0] not in available:
        raise ScblockError(f"The device {name!r} is not available. Available devices: {', '.join(available)}.")
    if error := find_kernel_error(selected):
        problem = f"torch {torch.__version__} cannot run on device={selected!r} ({error})."
        if name:
            raise ScblockError(f"{problem} Install a torch build for this device, or pass --device cpu.")
        note(f"{problem} The CPU is used. Install a torch build for this device to use it.")
        selected = current().device = "cpu"  # the dense search reads the run's device
    return torch.device(selected)


def uses_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def mixed_precision(device: torch.device) -> Any:
    """bfloat16 needs no loss scaling. A GPU without it computes in float32."""
    return torch.autocast("cuda", torch.bfloat16) if uses_bfloat16(device) else torch.autocast("cpu", enabled=False)


def get_free_memory(device: torch.device) -> int:
    """Bytes that this process may still allocate: on the GPU for CUDA, and otherwise in RAM within `memory`."""
    if device.type != "cuda":
        return min(psutil.virtual_memory().available, spare_memory())
    with torch.cuda.device(device):
        free, total = torch.cuda.mem_get_info()
        limit = min(free + torch.cuda.memory_reserved(), total * torch.cuda.get_per_process_memory_fraction())
        return int(limit - torch.cuda.memory_allocated())
