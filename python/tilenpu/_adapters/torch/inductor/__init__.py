"""Has Inductor write Triton for a graph, and runs that on the simulator.

Inductor takes the tensors for the CPU's. We choose the blocks of its kernels and launch them, and
intercept each op that it leaves to a library.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor, fx
from torch._functorch import config as autograd_config
from torch._inductor.compile_fx import compile_fx, compile_fx_inner

from tilenpu._adapters.torch.inductor import codegen, devices, matrices
from tilenpu._adapters.torch.inductor.choices import CONFIG
from tilenpu._adapters.torch.inductor.decompositions import decompositions
from tilenpu._adapters.torch.inductor.external import ExternalCalls
from tilenpu._adapters.torch.settings import Settings
from tilenpu.ops._chains import chaining
from tilenpu.ops._launch import compiling_with, on_simulator

_LARGE_MODEL = 16 << 20
"""Bytes of inputs from which fewer launches are worth a longer compilation."""


def compile_graph(graph: fx.GraphModule, example_inputs: Sequence[Any], settings: Settings) -> Any:
    with codegen.ours(), on_simulator(), autograd_config.patch(enable_autograd_cache=False):
        inner = partial(_compile_aten, settings)
        return compile_fx(graph, example_inputs, inner, CONFIG, decompositions())


def _compile_aten(
    settings: Settings, graph: fx.GraphModule, inputs: Sequence[Any], **keywords: Any
) -> Any:
    """Of the forward pass, or later of the backward pass."""
    matrices.drop_unused_vectors(graph.graph)
    inputs, on_their_devices = devices.move_to_host(graph, inputs)
    with codegen.ours(), on_simulator():
        compiled = compile_fx_inner(graph, inputs, **keywords)
    call = getattr(compiled, "current_callable", None)
    if call is None:  # the graph does nothing
        return compiled

    sizes = (each.numel() * each.itemsize for each in inputs if isinstance(each, Tensor))
    is_large = sum(size for size in sizes if isinstance(size, int)) >= _LARGE_MODEL

    def run(arguments: list[Any]) -> Any:
        with (
            compiling_with(settings.keywords),
            on_simulator(),
            ExternalCalls(settings),
            chaining(is_large),
        ):
            return call(arguments)

    compiled.current_callable = on_their_devices(run)
    return compiled
