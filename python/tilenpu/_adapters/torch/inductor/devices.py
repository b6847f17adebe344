"""A compatibility mode's tensors are in host memory, so Inductor can take them for the CPU's."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._pytree import tree_leaves, tree_map

from tilenpu._adapters.torch import shared_memory

_Call = Callable[[list[Any]], Sequence[Any]]
_CPU = torch.device("cpu")


def _is_on_device(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not value.is_cpu and not value.is_meta


def has_device_tensors(graph: fx.GraphModule) -> bool:
    values = (node.meta.get("val", node.meta.get("example_value")) for node in graph.graph.nodes)
    return any(map(_is_on_device, tree_leaves(list(values))))


def move_to_host(
    graph: fx.GraphModule, inputs: Sequence[Any]
) -> tuple[Sequence[Any], Callable[[_Call], _Call]]:
    """Changes the graph. Returns its new inputs, and what makes its code take the old ones."""
    if not has_device_tensors(graph):
        return inputs, lambda call: call
    results = graph.graph.output_node().args[0]
    values: list[Any] = [
        each.meta.get("val") if isinstance(each, fx.Node) else None for each in results
    ]
    returned = [each.device if _is_on_device(each) else None for each in values]
    for module in (each for each in graph.modules() if isinstance(each, fx.GraphModule)):
        for node in module.graph.nodes:
            node.args, node.kwargs = fx.node.map_aggregate((node.args, node.kwargs), _on_host)
            for key in {"val", "eager_input_vals"} & node.meta.keys():
                node.meta[key] = tree_map(_on_host, node.meta[key])
            if node.op == "get_attr" and _is_on_device(value := attrgetter(node.target)(module)):
                setattr(module, node.target, _on_host(value))
        module.recompile()

    def adapted(call: _Call) -> _Call:
        def run(arguments: list[Any]) -> list[Any]:
            with torch._C.DisableTorchFunction():
                views = list(map(_on_host, arguments))
                outer, shared_memory.current.is_in_graph = shared_memory.current.is_in_graph, True
                try:
                    pairs = zip(call(views), returned, strict=True)
                finally:
                    shared_memory.current.is_in_graph = outer
                return [
                    shared_memory.on_device(value, at.index) if at else value for value, at in pairs
                ]

        return run

    return list(map(_on_host, inputs)), adapted


def _on_host(value: Any) -> Any:
    if isinstance(value, torch.device) and value.type != "meta":
        return _CPU
    if not _is_on_device(value):
        return value
    if isinstance(value, FakeTensor):
        with (
            torch._subclasses.fake_tensor.in_kernel_invocation_manager(value.fake_mode),
            torch._C._DisableTorchDispatch(),
        ):
            return FakeTensor(value.fake_mode, value.detach(), _CPU)
    return shared_memory.host_view(value)
