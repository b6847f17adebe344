"""Compiles Dynamo's graphs through torch-mlir and linalg, for each chip and shape they meet."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.traceback import preserve_node_meta

from tilenpu._adapters.torch.placement import is_static, place
from tilenpu._adapters.torch.settings import Settings
from tilenpu._compile.options import Options
from tilenpu._importers.fx_decompositions import decompositions
from tilenpu._simulator import current_device


def compile_graph(graph: fx.GraphModule, example_inputs: Sequence[Any], settings: Settings) -> Any:
    def compiler(aten: fx.GraphModule, _: Sequence[Any]) -> _Compiled:
        return _Compiled(aten, settings.options, settings.host_fallback)

    backend = aot_autograd(fw_compiler=compiler, decompositions=decompositions())
    return backend(graph, example_inputs)


class _Compiled:
    """Compiles when called: only then are the chip and the sizes known."""

    def __init__(self, graph: fx.GraphModule, options: Options, host_fallback: bool) -> None:
        self._graph, self._options, self._host_fallback = graph, options, host_fallback
        self._placed: dict[Any, Callable[..., Any]] = {}
        self._boxed_call = True  # asks torch for the arguments as one list

    def __call__(self, inputs: list[Any]) -> Any:
        target = current_device().target
        key = (target, *map(_layout, inputs))
        with torch.no_grad():
            if key not in self._placed:
                graph = _specialized(self._graph, inputs)
                self._placed[key] = place(graph, target, self._options, self._host_fallback)
            return self._placed[key](*inputs)


def _layout(value: Any) -> Any:
    return (value.shape, value.stride()) if isinstance(value, torch.Tensor) else value


def _specialized(graph: fx.GraphModule, inputs: Sequence[Any]) -> fx.GraphModule:
    """The graph with the sizes and numbers of these inputs in place of symbols."""
    if all(map(is_static, graph.graph.find_nodes(op="placeholder"))):
        return graph

    def run(*traced: Any) -> Any:
        return fx.Interpreter(graph).run(*traced)

    with preserve_node_meta():  # which holds the user's lines
        return make_fx(run, tracing_mode="fake", _allow_non_fake_inputs=True)(*inputs)
