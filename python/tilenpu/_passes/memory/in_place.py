"""Finds the tensors that can be made where they are needed, so that nothing copies them there."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Set

from tilenpu._analysis.control_flow import Use, slots_of
from tilenpu._analysis.layout import slice_of
from tilenpu._analysis.liveness import Place
from tilenpu._analysis.pipes import reusable_sources
from tilenpu._ir import (
    before,
    clone,
    find,
    is_memref,
    is_tile,
    is_used,
    name_of,
    producer,
    users,
    walk,
)
from tilenpu_dialects import erase, hivm
from tilenpu_dialects.mlir import ir

RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape", "tensor.cast")


def _reshapes_behind(value: ir.Value) -> list[ir.Value]:
    """The value, and each one that it is a reshape of."""
    chain = [value]
    while name_of(op := producer(chain[-1])) in RESHAPES and op is not None:
        chain.append(op.operands[0])
    return chain


def repeat_fills(function: ir.OpView) -> None:
    """Gives each loop, and each insertion, a fill of its own to overwrite."""
    for op in find(function, "scf.for", "tensor.insert_slice"):
        if name_of(op) == "scf.for":
            overwritten = [slot.sources[0] for slot in slots_of(op)]
        else:
            overwritten = [Use(op, 1)]
        for use in (use for use in overwritten if is_tile(use.value)):
            chain = _reshapes_behind(use.value)
            fill = producer(chain[-1])
            if not isinstance(fill, hivm.VBrcOp) or isinstance(fill.src.type, ir.ShapedType):
                continue
            copies: dict[ir.Value, ir.Value] = {}
            with before(op):
                for value in reversed(chain):
                    clone(value.owner, copies)
            op.operands[use.position] = copies[chain[0]]
            for value in chain:
                if not is_used(value):
                    erase(value.owner)


def allocation_behind(op: ir.OpView, places: Mapping[ir.OpView, Place]) -> ir.OpView | None:
    """If the op makes a tensor of a buffer that is not used again, and a loop starts from it."""
    if name_of(op) != "bufferization.to_tensor" or "writable" not in op.attributes:
        return None
    allocation = producer(op.operands[0])
    if allocation is None or name_of(allocation) != "memref.alloc":
        return None
    if not any(name_of(user) == "scf.for" for user in _users_of_views(op.result)):
        return None
    others = [user for user in _users_of_views(allocation.result, is_memref) if user != op]
    is_done = all(
        places[user].end < places[op].start
        and not (user.regions or name_of(user).startswith(("bufferization.", "scf.")))
        for user in others
    )
    is_plain = hivm.space_of(allocation.result.type) is hivm.AddressSpace.UB
    is_beside = allocation.operation.block == op.operation.block
    return allocation if is_done and is_plain and is_beside else None


def _users_of_views(
    value: ir.Value, is_view: Callable[[ir.Value], bool] | None = None
) -> Iterator[ir.OpView]:
    for user in users(value):
        yield user
        for result in user.results:
            if is_view(result) if is_view else name_of(user) in RESHAPES:
                yield from _users_of_views(result, is_view)


def may_write_slice(
    insertion: ir.OpView,
    first: ir.OpView,
    places: Mapping[ir.OpView, Place],
    in_destination: Set[ir.Value],
) -> bool:
    """Whether the inserted slice may be overwritten from `first` on, an earlier op of its block."""
    slice = slice_of(insertion)
    start, block = places[first].start, insertion.operation.block
    if first.operation.block != block or not isinstance(first, hivm.ElementwiseOp):
        return False
    for value in insertion.operands[1:]:
        if (maker := producer(value)) is not None and places[maker].end > start:
            return False
    reusable = reusable_sources(first, 0)
    for value in in_destination & set(first.operands):
        part = producer(_reshapes_behind(value)[-1])
        if value not in reusable or part is None or name_of(part) != "tensor.extract_slice":
            return False
        if part.operands[0] != insertion.operands[1] or slice_of(part) != slice:
            return False
    between = (op for op in block.operations if start < places[op].start < places[insertion].start)
    read = (value for op in between for each in (op, *walk(op)) for value in each.operands)
    return in_destination.isdisjoint(read)
