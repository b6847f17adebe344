"""Runs one ATen op on the simulator, as a graph of its own."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from tilenpu._adapters.torch.inductor import selections, staged
from tilenpu._adapters.torch.inductor.fused import CannotTrace, fused, on_fakes
from tilenpu._adapters.torch.signatures import written_by
from tilenpu._support.errors import UnsupportedError

aten = torch.ops.aten
_DEPENDS_ON_DATA = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def run(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Gives NotImplemented if the device has no kernel for the op, or the arguments are wrong."""
    leaves = tree_leaves((args, kwargs))
    if any(map(_is_beyond_graphs, leaves)):
        return NotImplemented
    if op in selections.RULES and (found := staged.run(op, args, kwargs)) is not NotImplemented:
        return found
    if op is aten.equal.default and args[0].shape == args[1].shape:
        return bool(fused(_are_equal, *args))
    if _DEPENDS_ON_DATA & set(op.tags) and op is not aten.index.Tensor:
        return NotImplemented
    overload, outputs = _overload_for(op, args), tree_leaves(written_by(op, args, kwargs))
    try:
        if any(each.is_out for each in op._schema.arguments):
            results = tree_leaves(on_fakes(overload, *args, **kwargs))
            for output, result in zip(outputs, results, strict=False):
                output.resize_(result.shape)
        args, kwargs = tree_map_only(torch.Tensor, partial(_apart_from, outputs), (args, kwargs))
        return fused(overload, *args, **kwargs)
    except (CannotTrace, UnsupportedError):
        return NotImplemented


def _are_equal(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a == b).all()


def _is_beyond_graphs(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return bool(value.is_conj() or value.is_neg() or value.layout != torch.strided)
    return isinstance(value, torch._C.Generator)


def _overload_for(op: Any, args: Sequence[Any]) -> Any:
    """torch unwraps a scalar that stood for a tensor, and then another overload may suit."""
    pairs = zip(op._schema.arguments, args, strict=False)
    given = (value for each, value in pairs if isinstance(each.type, torch.TensorType))
    return op.overloadpacket if any(isinstance(x, int | float) for x in given) else op


def _apart_from(outputs: Sequence[Any], x: torch.Tensor) -> Any:
    """A copy, if a kernel might otherwise read what it has written."""
    written = [each for each in outputs if each is not None]
    if any(x is each for each in written) or not x.numel():
        return x
    storages = {each.untyped_storage().data_ptr() for each in written}
    return fused(torch.clone, x) if x.untyped_storage().data_ptr() in storages else x
