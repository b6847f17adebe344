"""Undoes what a model spells out for attention, but the kernel does for nothing."""

import math

import torch
from torch import fx
from torch.utils._python_dispatch import _disable_current_modes

from tilenpu._adapters.torch.inductor.nodes import RESHAPES, without_copy

aten = torch.ops.aten
_KEY, _VALUE, _MASK, _CAUSAL = range(1, 5)
_MOST_ELEMENTS = 1 << 24
"""Of a mask that is worked out while compiling."""


@_disable_current_modes()
def simplify_attention(graph: fx.Graph) -> None:
    masks: dict[fx.Node, torch.Tensor | None] = {}
    for node in graph.find_nodes(op="call_function", target=torch.ops.tilenpu.attention.default):
        key, value = (_before_repetition(node.args[k]) for k in (_KEY, _VALUE))
        if key and value and key.meta["val"].shape == value.meta["val"].shape:
            node.update_arg(_KEY, key)
            node.update_arg(_VALUE, value)
        with graph.inserting_before(node):
            for k in (_KEY, _VALUE):
                node.update_arg(k, without_copy(node.args[k]))
        if (mask := node.args[_MASK]) is not None:
            known = masks[mask] if mask in masks else masks.setdefault(mask, _constant(mask))
            sizes = node.args[0].meta["val"].shape[2], node.args[_KEY].meta["val"].shape[2]
            if known is not None and all(isinstance(size, int) for size in sizes):
                is_causal = (known == known.new_full(sizes, -math.inf).triu(1)).all()
                if is_causal or not known.any():
                    node.update_arg(_MASK, None)
                    node.update_arg(_CAUSAL, "start" if is_causal else node.args[_CAUSAL])
        node.meta.pop("eager_input_vals", None)


def _before_repetition(node: fx.Node) -> fx.Node | None:
    """The tensor whose heads it repeats, each several times in a row."""
    heads = node
    if heads.target not in RESHAPES:
        return None
    for expected in (aten.clone.default, aten.expand.default, aten.unsqueeze.default):
        if (heads := heads.args[0]).target is not expected:
            return None
    source, axis = heads.args
    before, after = source.meta["val"], node.meta["val"]
    if axis != 2 or before.dim() != 4 or before.stride(3) != 1:
        return None
    same = all(str(before.shape[k]) == str(after.shape[k]) for k in (0, 2, 3))
    spread = node.args[0].meta["val"]
    return (
        source
        if same and spread.dim() == 5 and str(spread.shape[1]) == str(before.shape[1])
        else None
    )


def _constant(node: fx.Node) -> torch.Tensor | None:
    """Its value, if that depends on no input."""
    needed, pending = {node}, [node]
    while pending:
        each = pending.pop()
        value = each.meta.get("val")
        if each.op != "call_function" or each.is_impure() or not isinstance(value, torch.Tensor):
            return None
        if not isinstance(count := value.numel(), int) or count > _MOST_ELEMENTS:
            return None
        if each.target.namespace not in ("aten", "prims") or "inductor" in each.target.name():
            return None
        pending += set(each.all_input_nodes) - needed
        needed.update(each.all_input_nodes)
    values: dict[fx.Node, torch.Tensor] = {}
    for each in sorted(needed):
        args, kwargs = fx.map_arg((each.args, each.kwargs), values.__getitem__)
        values[each] = each.target(*args, **kwargs)
    return values[node]
