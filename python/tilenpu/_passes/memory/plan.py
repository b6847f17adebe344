"""The pass that gives every buffer an address."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from tilenpu._analysis.layout import is_dense
from tilenpu._driver import Pass, option, remark
from tilenpu._hivm.functions import device_functions, function_name
from tilenpu._ir import before, blocks_of, constant, find, name_of, replace, users
from tilenpu._ir.room import could_need_less
from tilenpu._passes.memory import banks
from tilenpu._passes.memory.buffers import Buffer, find_buffers, reserved_bytes
from tilenpu._passes.memory.multi_buffer import marks_of, wants_two_copies
from tilenpu._passes.memory.placement import Request, apart_by_pipe, place
from tilenpu._passes.memory.workspace import declare_workspace
from tilenpu._support import budget as budgets
from tilenpu._support.diagnostics import trace_of
from tilenpu._support.errors import CompileError, UnsupportedError
from tilenpu._targets import target_of
from tilenpu_dialects import erase, hivm, memref_ext, outlined
from tilenpu_dialects.mlir import ir

_WORKSPACE_ALIGNMENT = 512


@dataclass(frozen=True)
class _Memory:
    name: str
    capacity: int | None
    alignment: int
    cache: int = 0
    has_bank_conflicts: bool = False


def _memories(function: ir.OpView) -> dict[hivm.AddressSpace, _Memory]:
    target = target_of(function)
    cache = target.simt.least_cache_size if target.simt and _calls_threads(function) else 0
    return {
        hivm.AddressSpace.UB: _Memory(
            "UB", target.ub_size - cache, target.ub_alignment, cache, target.registers is None
        ),
        hivm.AddressSpace.L1: _Memory("L1", target.l1_size, target.l1_alignment),
        hivm.AddressSpace.L0C: _Memory("L0C", target.l0c_size, target.l0c_alignment),
        hivm.AddressSpace.GM: _Memory("workspace", None, _WORKSPACE_ALIGNMENT),
    }


def _calls_threads(function: ir.OpView) -> bool:
    simt = set(map(function_name, filter(hivm.is_simt_function, blocks_of(function.parent)[0])))
    calls = find(function, outlined.CallOp)
    return bool(simt) and any(op.callee in simt for op in calls)


@dataclass(frozen=True)
class PlanMemory(Pass, name="hivm-plan-memory"):
    """Gives every allocation an address, sharing bytes between those never live together.

    Expects allocations of static shape with address spaces, and no tensors.
    Guarantees a `pointer_cast` for each one on the chip and an offset for each one in the
    workspace, with two addresses if it is marked `hivm.multi_buffer` and they fit; and a host
    function for the size of the workspace. A kernel that calls SIMT functions leaves the top of
    UB to their data cache. Raises OutOfMemoryError.
    """

    in_place: bool = option(True, "let element-wise ops overwrite an operand that dies there")

    def run(self, module: ir.Operation) -> None:
        for function in device_functions(module):
            plans = self._plan(function)
            budgets.record_budgets(function_name(function), [budget for _, budget in plans])
            for buffers, budget in plans:
                workspace = None if budget.capacity else declare_workspace(function, budget.peak)
                for buffer, entry in zip(buffers, budget.buffers, strict=True):
                    _assign(buffer, entry, workspace)

    def simplest(self) -> PlanMemory:
        return PlanMemory(in_place=False)

    def _plan(self, function: ir.OpView) -> list[tuple[list[Buffer], budgets.Budget]]:
        memories = _memories(function)
        buffers = find_buffers(function, self.in_place)
        for allocated in buffers:
            _check(allocated.owner.opview, memories)
        by_space = defaultdict(list)
        for buffer in dict.fromkeys(buffers.values()):
            by_space[buffer.space].append(buffer)
        reserved = reserved_bytes(function)
        return [
            (
                by_space[space],
                _fit(function, memory, by_space[space], reserved[space]),
            )
            for space, memory in memories.items()
            if space in by_space
        ]


def _check(op: ir.OpView, memories: dict[hivm.AddressSpace, _Memory]) -> None:
    if not is_dense(op.result.type):
        raise UnsupportedError.at(op, "a buffer needs a static shape and the default layout")
    in_workspace = isinstance(op, memref_ext.AllocWorkspaceOp)
    space = hivm.space_of(op.result.type)
    if space not in memories or in_workspace != (space is hivm.AddressSpace.GM):
        message = "memref.alloc must be in ub, cbuf or cc, and memref_ext.alloc_workspace in gm"
        raise CompileError.at(op, message)


def _fit(function: ir.OpView, memory: _Memory, buffers: list[Buffer], base: int) -> budgets.Budget:
    """Gives up double buffers until the rest fit, in outer loops first."""
    kernel = function_name(function)
    doubled = set(filter(wants_two_copies, buffers))
    halves = banks.choose_halves(buffers) if memory.has_bank_conflicts else {}

    def first_that_fits(layouts: Iterable[_Layout]) -> budgets.Budget:
        for layout in layouts:
            budget = _lay_out(kernel, memory, buffers, layout, base)
            if memory.capacity is None or budget.peak <= memory.capacity:
                break
        return budget

    budget = first_that_fits(_layouts(memory, doubled, halves))
    wanted, dropped = budget, []
    while memory.capacity is not None and budget.peak > memory.capacity:
        if not doubled:
            raise budgets.OutOfMemoryError(budget, memory.capacity)
        depth = min(len(buffer.loops) for buffer in doubled)
        dropped += [b for b in buffers if b in doubled and len(b.loops) == depth]
        doubled.difference_update(dropped)
        budget = first_that_fits(_layouts(memory, doubled, halves))
    if dropped and memory.capacity and could_need_less(function):
        raise budgets.OutOfMemoryError(wanted, memory.capacity)  # overlap is worth more
    if dropped:
        remark(
            max(dropped, key=lambda buffer: buffer.size).allocations[0],
            f"using single buffers, so transfers do not overlap computation here: double buffers "
            f"need {wanted.peak} bytes of {memory.name}, and there are {memory.capacity}",
        )
    return budget


class _Layout(NamedTuple):
    doubled: set[Buffer]
    halves: dict[Buffer, int]
    is_roomy: bool
    stores_in_turn: bool = False
    """Whether a roomy layout lets one stored buffer take the address of the one before."""


def _layouts(memory: _Memory, doubled: set[Buffer], halves: dict[Buffer, int]) -> Iterator[_Layout]:
    """From the fastest to the smallest."""
    if memory.name == "UB":
        yield _Layout(doubled, halves, is_roomy=True)
        # What one instruction converts is soon free again, so its transfer overlaps the others.
        worked_on = {buffer for buffer in doubled if not _is_staging(buffer)}
        if worked_on != doubled:
            yield _Layout(worked_on, halves, is_roomy=True)
        yield _Layout(doubled, halves, is_roomy=True, stores_in_turn=True)
    elif memory.name == "L0C" and len(depths := {len(each.loops) for each in doubled}) > 1:
        # Two copies are of no use to a buffer that shares them with those of an inner loop.
        yield _Layout(doubled, halves, is_roomy=True)
        yield _Layout({b for b in doubled if len(b.loops) == max(depths)}, halves, is_roomy=True)
    if halves:
        yield _Layout(doubled, halves, is_roomy=False)
    yield _Layout(doubled, {}, is_roomy=False)


def _is_staging(buffer: Buffer) -> bool:
    return len(buffer.allocations) == len(buffer.movers) == 1 and buffer.computing - {
        hivm.VBrcOp
    } == {hivm.VCastOp}


def _lay_out(
    kernel: str, memory: _Memory, buffers: list[Buffer], layout: _Layout, base: int
) -> budgets.Budget:
    period = 2 * banks.HALF
    alignments = [period if buffer in layout.halves else memory.alignment for buffer in buffers]
    entries = [
        _entry(buffer, alignment, 2)
        if buffer in layout.doubled
        else _entry(buffer, memory.alignment, 1)
        for buffer, alignment in zip(buffers, alignments, strict=True)
    ]
    shifts = [layout.halves.get(buffer, 0) * banks.HALF for buffer in buffers]
    base += -base % max(alignments)
    if memory.capacity is None:
        # Sharing workspace would make cores wait for each other, to save memory that is plentiful.
        offsets = list(accumulate((entry.total for entry in entries[:-1]), initial=0))
    else:
        requests = [
            Request(entry.total + shift, entry.start, entry.end, _arena(buffer), alignment)
            for buffer, entry, shift, alignment in zip(
                buffers, entries, shifts, alignments, strict=True
            )
        ]
        if layout.is_roomy:
            offsets = apart_by_pipe(requests, {"MTE3"} if layout.stores_in_turn else set())
        else:
            offsets = place(requests, memory.capacity - base)
    placed = (
        dataclasses.replace(entry, address=base + offset + shift)
        for entry, offset, shift in zip(entries, offsets, shifts, strict=True)
    )
    return budgets.Budget(kernel, memory.name, memory.capacity, tuple(placed), memory.cache)


def _arena(buffer: Buffer) -> frozenset[str]:
    """A scalar access that waited for an address to be free would hold up every pipe."""
    return frozenset(buffer.movers | ({"S"} if buffer.is_scalar_accessed else set()))


def _entry(buffer: Buffer, alignment: int, copies: int) -> budgets.Buffer:
    start, end = buffer.life or (0, 0)
    type = "x".join(map(str, (*buffer.type.shape, buffer.type.element_type)))
    ends = buffer.allocations[0], buffer.last_user
    source, last_use = (next(iter(trace_of(op)), None) for op in ends)
    padding = -buffer.size % alignment
    return budgets.Buffer(0, buffer.size, padding, copies, start, end, type, source, last_use)


def _assign(buffer: Buffer, entry: budgets.Buffer, workspace: ir.Value | None) -> None:
    addresses = [
        entry.address + copy * (entry.size + entry.padding) for copy in range(entry.copies)
    ]
    for op in buffer.allocations:
        for obsolete in marks_of(op) + [
            u for u in users(op.result) if name_of(u) == "memref.dealloc"
        ]:
            erase(obsolete)
        with before(op):
            if workspace is None:
                values = [constant(address, "i64") for address in addresses]
                placed = hivm.PointerCastOp(addrs=values, result=op.result.type)
            else:
                values = [constant(address, "index") for address in addresses]
                placed = memref_ext.AllocWorkspaceOp(
                    workspace_arg=workspace, offset=values, result=op.result.type
                )
        replace(op, placed.results)
