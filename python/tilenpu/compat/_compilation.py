"""A bare `torch.compile` compiles for the simulated device if the tensors are on it."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from tilenpu._adapters.patches import patch

_Function = TypeVar("_Function", bound=Callable[..., Any])


def untraced(kernel: _Function) -> _Function:
    """Or else Dynamo compiles its Python, if an op runs between two graphs.

    `torch.compiler.disable` would import Dynamo, which takes seconds.
    """
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(kernel.__code__, frames._FrameExecStrategy(skip, skip))
    return kernel


def install() -> None:
    stock = torch._TorchCompileInductorWrapper.__call__

    def compile(wrapper: Any, graph: Any, inputs: Any, **keywords: Any) -> Any:
        from tilenpu._adapters.torch import backend
        from tilenpu._adapters.torch.inductor.devices import has_device_tensors

        if has_device_tensors(graph):
            return backend(graph, inputs)
        return stock(wrapper, graph, inputs, **keywords)

    patch("torch:_TorchCompileInductorWrapper.__call__", compile)
