"""A bare `torch.compile` compiles for the simulated device if the tensors are on it."""

from typing import Any

import torch

from tilenpu._adapters.patches import patch


def install() -> None:
    stock = torch._TorchCompileInductorWrapper.__call__

    def compile(wrapper: Any, graph: Any, inputs: Any, **keywords: Any) -> Any:
        from tilenpu._adapters.torch import backend
        from tilenpu._adapters.torch.inductor.devices import has_device_tensors

        if has_device_tensors(graph):
            return backend(graph, inputs)
        return stock(wrapper, graph, inputs, **keywords)

    patch("torch:_TorchCompileInductorWrapper.__call__", compile)
