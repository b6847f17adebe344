"""Builds nodes of an ATen graph, with the facts that Inductor reads from them."""

from typing import Any

import torch
from torch import fx

from tilenpu.ops._checks import CUBE_TYPES

aten = torch.ops.aten
RESHAPES = (aten.view.default, aten.reshape.default, aten._unsafe_view.default)


def call(op: Any, like: fx.Node, *args: Any) -> fx.Node:
    """At the graph's insertion point, with the source line of `like`."""
    node = like.graph.call_function(op, args)
    node.meta.update(like.meta)
    node.meta.pop("eager_input_vals", None)
    values = fx.map_arg(args, lambda each: each.meta["val"])
    with torch._guards.detect_fake_mode(values):
        node.meta["val"] = op(*values)
    return node


def operands(node: object, op: object) -> list[fx.Node]:
    """Those that are nodes, if it is such an op without keywords."""
    if not isinstance(node, fx.Node) or node.target is not op or node.kwargs:
        return []
    return [each for each in node.args if isinstance(each, fx.Node)]


def sizes_of(node: fx.Node) -> list[str]:
    """As text, which compares symbolic sizes without a guard."""
    return [str(size) for size in node.meta["val"].shape]


def unconverted(node: fx.Node) -> fx.Node:
    """What it converts from one type of float to another, or else itself."""
    is_conversion = node.target is torch.ops.prims.convert_element_type.default
    types = (each.meta["val"].dtype for each in (node, *node.all_input_nodes))
    return node.args[0] if is_conversion and all(t in CUBE_TYPES for t in types) else node


def is_row(node: fx.Node, length: int) -> bool:
    """Whether it is an input with one dense axis of that length, such as a bias."""
    is_input = node.op == "placeholder" and isinstance(value := node.meta["val"], torch.Tensor)
    return is_input and sizes_of(node) == [str(length)] and str(value.stride()) == "(1,)"


def without_copy(node: fx.Node) -> fx.Node:
    """For an op that takes any strides but the last: the same view, of what was cloned."""
    views = []
    source = node
    while source.target in (*RESHAPES, aten.permute.default):
        views.append(source)
        source = source.args[0]
    if source.target is not aten.clone.default or source.args[0].target is not aten.slice.Tensor:
        return node
    source = source.args[0]
    for view in reversed(views):
        op = aten.reshape.default if view.target in RESHAPES else view.target
        source = call(op, view, source, *view.args[1:])
    step = source.meta["val"].stride()[-1:]
    return source if str(step) == "(1,)" else node
