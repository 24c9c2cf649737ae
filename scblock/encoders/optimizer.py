"""A torch module with its optimizer."""

from collections.abc import Callable
from typing import Any

import torch

from scblock.arrays import Array
from scblock.encoders.base import Loss, Vectors

WEIGHT_DECAY = 0.01
LARGEST_GRADIENT = 1.0


class Weights:
    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module
        self.parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in self.parameters if (p.ndim > 1) == decays], "weight_decay": WEIGHT_DECAY * decays}
            for decays in (True, False)
        ]
        self.optimizer = torch.optim.AdamW(groups, fused=all(p.device.type != "mps" for p in self.parameters))

    def step(self, rate: float) -> None:
        for parameter in self.parameters:
            if parameter.grad is not None and parameter.grad.is_sparse:
                parameter.grad = parameter.grad.to_dense()
        torch.nn.utils.clip_grad_norm_(self.parameters, LARGEST_GRADIENT)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.step()
        self.optimizer.zero_grad()

    def snapshot(self) -> dict[str, Array]:
        tensors = {f"weights/{name}": tensor for name, tensor in self.module.state_dict().items()}
        for number, memory in self.optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{name}": tensor for name, tensor in memory.items()}
        return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}

    def resume(self, snapshot: dict[str, Array]) -> None:
        parts: dict[str, dict[str, torch.Tensor]] = {}
        for key, array in snapshot.items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = torch.from_numpy(array)
        self.module.load_state_dict(parts.pop("weights"))
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": {int(n): p for n, p in parts.items()}})


class Head(Weights):
    """Layers between an encoder and its loss. They learn at a steady rate, and are thrown away."""

    def loss(self, compute: Callable[[torch.Tensor], Any], rate: float) -> Callable[[Vectors], Loss]:
        """`compute` gets the vectors on the head's device. Each call of the result also updates the head."""

        def step_head(vectors: Vectors) -> Loss:
            inputs = torch.as_tensor(vectors).requires_grad_()
            value = compute(inputs.to(self.parameters[0].device))
            value.backward()
            self.step(rate)
            return value.item(), inputs.grad if torch.is_tensor(vectors) else inputs.grad.numpy()

        return step_head
