"""Finds a function's allocations, when each is live, and which can be the same bytes."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from tilenpu._analysis.aliases import ADDRESSED, Aliases, addresses_of, strip_reshapes
from tilenpu._analysis.control_flow import is_loop, slots_of
from tilenpu._analysis.layout import byte_size
from tilenpu._analysis.liveness import Interval, Timeline
from tilenpu._analysis.pipes import pipe_accesses, reusable_sources
from tilenpu._ir import constant_of, find, is_memref, name_of, producer
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import hivm, memref_ext
from tilenpu_dialects.mlir import ir

_DMA_PIPES = (hivm.Pipe.MTE2, hivm.Pipe.MTE3, hivm.Pipe.FIX)
_LIKELY_TRIPS = 8


@dataclass(eq=False)
class Buffer:
    """Allocations that take one address: each is written in place over the one before."""

    allocations: list[ir.OpView]
    loops: tuple[ir.OpView, ...]
    """Those around the allocations, outermost first."""
    life: Interval | None = None
    """None if it is never accessed."""
    last_user: ir.OpView | None = None
    movers: set[str] = field(default_factory=set)
    """The DMA pipes that fill or drain it."""
    computing: set[type[ir.OpView]] = field(default_factory=set)
    """The kinds of vector op that access it."""
    is_scalar_accessed: bool = False
    read_with: Counter[Buffer] = field(default_factory=Counter)
    """The other sources of its element-wise instructions, by a measure of their work."""

    @property
    def type(self) -> ir.MemRefType:
        return self.allocations[0].result.type

    @property
    def size(self) -> int:
        return byte_size(self.type)

    @property
    def space(self) -> hivm.AddressSpace | None:
        return hivm.space_of(self.type)

    def dies_at(self, time: int) -> bool:
        return self.life is not None and self.life.end == time

    def extend(self, life: Interval) -> None:
        self.life = life if self.life is None else self.life.hull(life)

    def absorb(self, later: Buffer) -> None:
        self.allocations += later.allocations
        self.movers |= later.movers
        self.computing |= later.computing
        self.is_scalar_accessed |= later.is_scalar_accessed
        self.last_user = later.last_user
        if later.life:
            self.extend(later.life)


def is_allocation(op: ir.OpView | None) -> bool:
    """Whether the op makes a buffer that has no address yet."""
    if isinstance(op, memref_ext.AllocWorkspaceOp):
        return not op.offset
    return name_of(op) in ("memref.alloc", "memref.alloca")


def find_buffers(function: ir.OpView, in_place: bool = False) -> dict[ir.Value, Buffer]:
    """A buffer for each allocation's result. With `in_place`, some results have the same."""
    timeline, aliases = Timeline(function), Aliases(function)
    buffers = {}
    for op, place in timeline.places.items():
        if is_allocation(op):
            buffers[op.result] = Buffer([op], place.loops)
        for memref, _, pipe in pipe_accesses(op):
            for root in filter(buffers.__contains__, aliases.roots(memref)):
                buffer = buffers[root]
                buffer.extend(timeline.needed(root, op, place.start))
                buffer.last_user = op
                buffer.is_scalar_accessed |= pipe is hivm.Pipe.S
                if pipe in _DMA_PIPES:
                    buffer.movers.add(pipe.name)
                elif pipe is hivm.Pipe.V:
                    buffer.computing.add(type(op))
    for op in timeline.places:
        if is_loop(op):
            _refuse_escapes(op, aliases, buffers)
    if in_place:
        _reuse_in_place(timeline, aliases, buffers)
        _pair_sources(timeline, aliases, buffers)
    return buffers


def _pair_sources(timeline: Timeline, aliases: Aliases, buffers: dict[ir.Value, Buffer]) -> None:
    for op, place in timeline.places.items():
        if isinstance(op, hivm.ElementwiseOp):
            rows = [v for v in op.src if is_memref(v) and v.type.shape[-1:] != [1]]
            roots = (root for row in rows for root in aliases.roots(row) if root in buffers)
            for a, b in pairwise(dict.fromkeys(buffers[root] for root in roots)):
                a.read_with[b] += max(a.size, b.size) * _LIKELY_TRIPS ** len(place.loops)


def _refuse_escapes(loop: ir.OpView, aliases: Aliases, buffers: dict[ir.Value, Buffer]) -> None:
    """One address cannot hold this iteration's allocation and the last one's."""
    for slot in slots_of(loop):
        for root in aliases.roots(slot.targets[0]):
            if root in buffers and loop in buffers[root].loops:
                message = "a buffer that is allocated in a loop cannot be yielded from it"
                raise UnsupportedError.at(root, f"{message}: carry a tensor, or copy it")


def reserved_bytes(function: ir.OpView) -> Counter[hivm.AddressSpace | None]:
    """How much of each memory lies below the end of a buffer that already has an address."""
    reserved: Counter[hivm.AddressSpace | None] = Counter()
    for op in find(function, *ADDRESSED):
        for address in map(constant_of, addresses_of(op)):
            if address is not None and (type := op.result.type).has_static_shape:
                reserved |= {hivm.space_of(type): int(address) + byte_size(type)}
    return reserved


def _reuse_in_place(timeline: Timeline, aliases: Aliases, buffers: dict[ir.Value, Buffer]) -> None:
    """Joins the buffer that an element-wise op is first to write with one it is last to read."""
    for op, place in timeline.places.items():
        for position, output in enumerate(op.outputs if isinstance(op, hivm.StructuredOp) else ()):
            sources = reusable_sources(op, position)
            target = buffers.get(strip_reshapes(output)) if sources else None
            if target is None or target.life is None or target.life.start != place.start:
                continue
            otherwise_used = {target} | {
                buffers.get(root)
                for operand in filter(is_memref, op.operands)
                if operand not in sources or not is_allocation(producer(strip_reshapes(operand)))
                for root in aliases.roots(operand)
            }
            for source in (buffers.get(strip_reshapes(memref)) for memref in sources):
                if source and source.dies_at(place.start) and source not in otherwise_used:
                    source.absorb(target)
                    buffers[target.allocations[0].result] = source
                    break
