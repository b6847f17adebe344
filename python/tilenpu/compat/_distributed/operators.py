"""The `c10d` operators, under their names there, on `tilenpu.ops` and tensors of the host."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from tilenpu import ops
from tilenpu._simulator.node.members import current_member
from tilenpu._support.errors import ArgumentError, UnsupportedError
from tilenpu.compat._distributed.groups import Group
from tilenpu.compat._distributed.works import Receive

__all__ = [
    "_allgather_base_",
    "_reduce_scatter_base_",
    "allgather_",
    "allgather_coalesced_",
    "allgather_into_tensor_coalesced_",
    "allreduce_",
    "allreduce_coalesced_",
    "alltoall_",
    "alltoall_base_",
    "barrier",
    "broadcast_",
    "gather_",
    "recv_",
    "recv_any_source_",
    "reduce_",
    "reduce_scatter_",
    "reduce_scatter_tensor_coalesced_",
    "scatter_",
    "send",
]

_OPS = ("sum", "avg", "prod", "min", "max", "band", "bor", "bxor")
"""In the order of `ReduceOp`."""

_Tensors = list[Tensor]


def allreduce_(group: Group, tensors: _Tensors, op: Any) -> None:
    x = _only(tensors)
    group.agree(_call("all_reduce", x))
    ops.all_reduce(x, _name_of(op), group.ranks)


def allreduce_coalesced_(group: Group, tensors: _Tensors, op: Any) -> None:
    for x in tensors:
        allreduce_(group, [x], op)


def reduce_(group: Group, tensors: _Tensors, op: Any, root: int) -> None:
    x = _only(tensors)
    group.agree(_call("reduce", x))
    ops.reduce(x, root, _name_of(op), group.ranks)


def broadcast_(group: Group, tensors: _Tensors, root: int) -> None:
    x = _only(tensors)
    group.agree(_call("broadcast", x))
    ops.broadcast(x, root, group.ranks)


def _allgather_base_(group: Group, out: Tensor, x: Tensor) -> None:
    group.agree(_call("all_gather", x))
    ops.all_gather(out, x, group.ranks)


def allgather_into_tensor_coalesced_(group: Group, outs: _Tensors, tensors: _Tensors) -> None:
    for out, x in zip(outs, tensors, strict=True):
        _allgather_base_(group, out, x)


def allgather_(group: Group, lists: list[_Tensors], tensors: _Tensors) -> None:
    outs, x = _only(lists), _only(tensors)
    _require_parts(group, "all_gather", outs, x)
    if _are_even(outs):
        _allgather_base_(group, whole := x.new_empty(sum(_sizes(outs))), x)
        _spread(whole, outs)
    else:
        group.agree(f"all_gather({_sizes(outs)} {_type_of(x)})")
        _exchange(group, outs, [x] * len(outs))


def allgather_coalesced_(group: Group, lists: list[_Tensors], tensors: _Tensors) -> None:
    for x, *outs in zip(tensors, *lists, strict=True):
        allgather_(group, [outs], [x])


def _reduce_scatter_base_(group: Group, out: Tensor, x: Tensor, op: Any) -> None:
    group.agree(_call("reduce_scatter", x))
    ops.reduce_scatter(out, x, _name_of(op), group.ranks)


def reduce_scatter_tensor_coalesced_(
    group: Group, outs: _Tensors, tensors: _Tensors, op: Any
) -> None:
    for out, x in zip(outs, tensors, strict=True):
        _reduce_scatter_base_(group, out, x, op)


def reduce_scatter_(group: Group, outs: _Tensors, lists: list[_Tensors], op: Any) -> None:
    out, parts = _only(outs), _only(lists)
    _require_parts(group, "reduce_scatter", parts, out)
    whole = _joined(parts)
    if _are_even(parts):
        _reduce_scatter_base_(group, out, whole, op)
        return
    group.agree(f"reduce_scatter({_sizes(parts)} {_type_of(out)})")
    for root, part in enumerate(copies := whole.split(_sizes(parts))):
        ops.reduce(part, root, _name_of(op), group.ranks)
    _spread(copies[group.me], [out])


def alltoall_base_(
    group: Group, out: Tensor, x: Tensor, out_splits: list[int], in_splits: list[int]
) -> None:
    group.agree(f"all_to_all({_type_of(x)})")
    ops.all_to_all(out, x, out_splits, in_splits, group.ranks)


def alltoall_(group: Group, outs: _Tensors, parts: _Tensors) -> None:
    for each in (outs, parts):
        _require_parts(group, "all_to_all", each)
    group.agree(f"all_to_all({_type_of(parts[0])})")
    _exchange(group, outs, parts)


def gather_(group: Group, lists: list[_Tensors], tensors: _Tensors, root: int) -> None:
    x = _only(tensors)
    outs, parts = _with_root(group, "gather", lists, x, root)
    _exchange(group, outs, parts)


def scatter_(group: Group, tensors: _Tensors, lists: list[_Tensors], root: int) -> None:
    out = _only(tensors)
    parts, outs = _with_root(group, "scatter", lists, out, root)
    _exchange(group, outs, parts)


def barrier(group: Group, token: Tensor) -> None:
    current_member("barrier").barrier(group.ranks, group.label("barrier()"))


def send(group: Group, tensors: _Tensors, peer: int, tag: int) -> None:
    ops.send(_only(tensors), peer, group.ranks, group.label(tag))


def recv_(group: Group, tensors: _Tensors, peer: int, tag: int) -> Receive:
    _require_rank(group, "recv", peer)
    return Receive(group, _only(tensors), peer, tag)


def recv_any_source_(group: Group, tensors: _Tensors, tag: int) -> Receive:
    return Receive(group, _only(tensors), None, tag)


def _with_root(
    group: Group, name: str, lists: list[_Tensors], own: Tensor, root: int
) -> tuple[_Tensors, _Tensors]:
    """The root's list, and a list with `own` at the root's place. All else is empty."""
    _require_rank(group, name, root)
    nothing = [own.new_empty(0)] * len(group.ranks)
    of_root = _only(lists) if group.me == root else nothing
    _require_parts(group, name, of_root, own if group.me == root else None)
    group.agree(f"{name}({own.numel()} {_type_of(own)}, root={root})")
    return of_root, [*nothing[:root], own, *nothing[root + 1 :]]


def _exchange(group: Group, outs: _Tensors, parts: _Tensors) -> None:
    whole = outs[0].new_empty(sum(_sizes(outs)))
    ops.all_to_all(whole, _joined(parts), _sizes(outs), _sizes(parts), group.ranks)
    _spread(whole, outs)


def _joined(parts: _Tensors) -> Tensor:
    return torch.cat([part.reshape(-1) for part in parts])


def _spread(whole: Tensor, outs: _Tensors) -> None:
    for out, part in zip(outs, whole.split(_sizes(outs)), strict=True):
        out.copy_(part.view(out.shape))


def _sizes(tensors: _Tensors) -> list[int]:
    return [each.numel() for each in tensors]


def _are_even(tensors: _Tensors) -> bool:
    return len(set(_sizes(tensors))) == 1


def _require_rank(group: Group, name: str, rank: int) -> None:
    if not 0 <= rank < len(group.ranks):
        raise ArgumentError(f"{name}: a group of {len(group.ranks)} has no rank {rank}")


def _require_parts(group: Group, name: str, parts: _Tensors, own: Tensor | None = None) -> None:
    """There is one for each rank, and this rank's is like `own`."""
    if len(parts) != len(group.ranks):
        raise ArgumentError(f"{name} has {len(parts)} tensors for {len(group.ranks)} ranks")
    if len(types := {_type_of(each) for each in (*parts, own) if each is not None}) > 1:
        raise ArgumentError(f"{name} has tensors of several types: {', '.join(sorted(types))}")
    if own is not None and own.numel() != (listed := parts[group.me].numel()):
        raise ArgumentError(f"{name} has {own.numel()} elements, but {listed} in its list")


def _only(values: Sequence[Any]) -> Any:
    if len(values) != 1:
        raise ArgumentError(f"hccl takes one tensor or list for a rank, not {len(values)}")
    return values[0]


def _call(name: str, x: Tensor) -> str:
    return f"{name}({x.numel()} {_type_of(x)})"


def _type_of(x: Tensor) -> str:
    return str(x.dtype).removeprefix("torch.")


def _name_of(op: Any) -> str:
    if op.op() >= len(_OPS):
        raise UnsupportedError(f"hccl lacks ReduceOp.{dist.ReduceOp.RedOpType(op.op()).name}")
    return _OPS[int(op.op())]
