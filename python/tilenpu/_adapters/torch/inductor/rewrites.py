"""Rewrites of an ATen graph that save launches."""

from collections import defaultdict
from typing import Any

import torch
from torch import fx
from torch._inductor.custom_graph_pass import CustomGraphPass

from tilenpu._adapters.torch.inductor.attention_operands import simplify_attention
from tilenpu._adapters.torch.inductor.nodes import call
from tilenpu._adapters.torch.inductor.rotations import use_library_rotations
from tilenpu.ops._checks import CUBE_TYPES

aten = torch.ops.aten
_MOST_WEIGHTS = 3


class Rewrites(CustomGraphPass):
    def __call__(self, graph: fx.Graph) -> None:
        _allocate_empty_results(graph)
        _join_products(graph)
        simplify_attention(graph)
        use_library_rotations(graph)
        graph.eliminate_dead_code()

    def uuid(self) -> str:
        return __name__


def _allocate_empty_results(graph: fx.Graph) -> None:
    """Nothing needs to compute them, and some of Inductor's lowerings would divide by zero."""
    for node in graph.nodes:
        value = node.meta.get("val")
        if node.op != "call_function" or not isinstance(value, torch.Tensor) or node.is_impure():
            continue
        if all(isinstance(n, int) for n in (*value.shape, *value.stride())) and 0 in value.shape:
            node.target, node.args = aten.empty_strided.default, (value.shape, value.stride())
            node.kwargs = {"dtype": value.dtype, "device": value.device}
            node.meta.pop("eager_input_vals", None)


def _join_products(graph: fx.Graph) -> None:
    """Makes one launch of the products of one input with several weights, as of q, k and v."""
    siblings: defaultdict[Any, list[fx.Node]] = defaultdict(list)
    for node in graph.find_nodes(op="call_function", target=aten.mm.default):
        a, b = node.args
        if _is_weight(b) and b.meta["val"].dtype in CUBE_TYPES:
            key = _unreshaped(a), str(a.meta["val"].shape), b.meta["val"].stride()
            siblings[key].append(node)
    for nodes in siblings.values():
        for start in range(0, len(nodes) - 1, _MOST_WEIGHTS):
            _join(graph, nodes[start : start + _MOST_WEIGHTS])


def _unreshaped(node: fx.Node) -> fx.Node:
    while node.target in (aten.view.default, aten.reshape.default):
        node = node.args[0]
    return node


def _is_weight(node: fx.Node) -> bool:
    source = node.args[0] if node.target is aten.permute.default else node
    sizes = (*node.meta["val"].shape, *node.meta["val"].stride())
    return source.op == "placeholder" and all(isinstance(size, int) and size for size in sizes)


def _join(graph: fx.Graph, nodes: list[fx.Node]) -> None:
    first, weights = nodes[0], [node.args[1] for node in nodes]

    with graph.inserting_before(first):
        weights = [each if each.op == "placeholder" else graph.node_copy(each) for each in weights]
        whole, start = (
            call(torch.ops.tilenpu.side_by_side.default, first, first.args[0], weights),
            0,
        )
        for node in nodes:
            end = start + node.meta["val"].shape[1]
            part = call(aten.slice.Tensor, node, whole, 1, start, end)
            # Inductor fuses the copy away, unless a view or a library needs the old layout.
            dense = graph.call_function(
                aten.clone.default, (part,), {"memory_format": torch.contiguous_format}
            )
            dense.meta.update(node.meta)
            node.replace_all_uses_with(dense)
            start = end
    for node in nodes:
        graph.erase_node(node)
