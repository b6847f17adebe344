"""Cuts the body of a loop into stages, at the places where data crosses between the cores."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from tilenpu._analysis.aliases import Aliases
from tilenpu._analysis.control_flow import inputs_of
from tilenpu._analysis.dependences import READ
from tilenpu._analysis.effects import accesses, is_ordered_in_time
from tilenpu._analysis.pipes import home_cores, pipe_accesses
from tilenpu._ir import blocks_of, is_memref, is_used, name_of, producer, walk
from tilenpu._ir.aliasing import arguments_may_alias
from tilenpu._passes.memory.buffers import is_allocation
from tilenpu._passes.scalar_access.elements import in_global_memory
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir

_MAX_STAGES = 8
"""More mean that a value circles between the cores from one iteration to the next."""


class _SerialError(Exception):
    """The loop has something that must stay in its iteration."""


@dataclass(eq=False)
class Work:
    """An op of the body that accesses memory. Any other op is repeated wherever it is needed."""

    op: ir.OpView
    core: hivm.CoreType
    reads: set[Hashable]
    writes: set[Hashable]
    after: set[Work] = field(default_factory=set)
    stage: int = 0
    is_early: bool = False
    """Whether it is a load that runs a stage ahead of the work on what it brings."""

    def gap_to(self, later: Work) -> int:
        return int(self.is_early or self.core is not later.core)


def stage_work(loop: ir.OpView, aliases: Aliases) -> list[Work] | None:
    """The body's work in its order, if some core would gain by running stages out of step."""
    try:
        body = _Body(loop, aliases)
        if len({each.core for each in body.work}) < 2:
            return None
        groups = body.inseparable()
        _mark_early_loads(body.work, groups)
        _place_early(body.work, groups)
    except _SerialError:
        return None
    _sink_sources(body.work, {each for group in groups for each in group})
    waits_for_itself = any(
        a.stage < b.stage
        for b in body.work
        for middle in b.after
        for a in _before_crossing(middle, b)
    )
    return body.work if waits_for_itself else None


def _mark_early_loads(work: list[Work], groups: list[list[Work]]) -> None:
    """Loops outlast the vector pipe's queue, so a load that is issued behind them starts late."""
    vector = [each for each in work if each.core is hivm.CoreType.VECTOR]
    if any(is_used(value) for each in work for value in each.op.results):
        return  # the parts of a stage cannot pass scalars to each other
    loads = [
        each
        for each in vector
        if {type(op) for op in (each.op, *walk(each.op)) if pipe_accesses(op)} == {hivm.LoadOp}
        and each.after
        and all(earlier.core is not each.core for earlier in each.after)
        and len(each.writes) == 1
        and any(each.writes & other.reads for other in vector)
        and not any(each in group for group in groups)
    ]
    filled = {place for each in loads for place in each.writes}
    if any(name_of(each.op) == "scf.for" and filled & each.reads for each in vector):
        for each in loads:
            each.is_early = True


def reads_only_global(op: ir.OpView) -> bool:
    return all(
        not each.writes and each.memref is not None and in_global_memory(each.memref)
        for each in accesses(op)
    )


def _before_crossing(middle: Work, last: Work) -> Iterator[Work]:
    """The work on `last`'s core that it waits for by way of the other core."""
    pending = [middle] if middle.core is not last.core else []
    seen: set[Work] = set()
    while pending:
        for earlier in pending.pop().after - seen:
            seen.add(earlier)
            if earlier.core is last.core:
                yield earlier
            else:
                pending.append(earlier)


class _Body:
    def __init__(self, loop: ir.OpView, aliases: Aliases) -> None:
        self._aliases, self._arguments_alias = aliases, arguments_may_alias(loop)
        block = blocks_of(loop)[0]
        *self._ops, self._end = block.operations
        if any(is_memref(value) and not in_global_memory(value) for value in block.arguments):
            raise _SerialError
        self._local = {op.result for op in walk(loop) if is_allocation(op)}
        self._written = {place for op in walk(loop) for place, writes in self._places(op) if writes}
        self.work = [work for op in self._ops if (work := self._as_work(op))]
        self._link()

    def inseparable(self) -> list[list[Work]]:
        """Work that shares a scalar, or memory that lasts from one iteration to the next."""
        sharing: defaultdict[Hashable, list[Work]] = defaultdict(list)
        for each in self.work:
            for place in ((each.reads | each.writes) & self._written) - self._local:
                sharing[place].append(each)
        groups = list(sharing.values())
        work_of = {each.op: each for each in self.work}
        sources: dict[ir.Value, set[Work]] = {}
        for op in self._ops:
            needed = set().union(*(sources.get(value, ()) for value in inputs_of(op)))
            if op in work_of:
                groups += [[work_of[op], *needed]] if needed else []
                needed = {work_of[op]}
            sources.update(dict.fromkeys(op.results, needed))
        if any(map(sources.get, self._end.operands)):
            raise _SerialError
        return groups

    def _places(self, op: ir.OpView) -> Iterator[tuple[Hashable, bool]]:
        for memref, mode, _ in pipe_accesses(op):
            for root in self._aliases.roots(memref):
                if isinstance(producer(root), hivm.PointerCastOp):
                    raise _SerialError
                is_argument = producer(root) is None and in_global_memory(root)
                yield "arguments" if is_argument and self._arguments_alias else root, mode != READ

    def _as_work(self, op: ir.OpView) -> Work | None:
        nested = [op, *walk(op)]
        if any(map(is_ordered_in_time, nested)):
            raise _SerialError
        places = [place for each in nested for place in self._places(each)]
        cores = {core for each in nested for core in home_cores(each)}
        if not cores and self._written.isdisjoint(place for place, _ in places):
            return None
        if len(cores) != 1:
            raise _SerialError
        reads, writes = ({place for place, w in places if w is kind} for kind in (False, True))
        return Work(op, cores.pop(), reads, writes)

    def _link(self) -> None:
        writer: dict[Hashable, Work] = {}
        readers: defaultdict[Hashable, list[Work]] = defaultdict(list)
        for each in self.work:
            each.after.update(writer[p] for p in each.reads | each.writes if p in writer)
            for place in each.writes:
                each.after.update(readers.pop(place, ()))
                writer[place] = each
            for place in each.reads - each.writes:
                readers[place].append(each)


def _place_early(work: list[Work], groups: list[list[Work]]) -> None:
    while True:
        before = [each.stage for each in work]
        for each in work:
            each.stage = max([each.stage, *(a.stage + a.gap_to(each) for a in each.after)])
        for group in groups:
            latest = max(each.stage for each in group)
            for each in group:
                each.stage = latest
        stages = [each.stage for each in work]
        if max(stages) >= _MAX_STAGES:
            raise _SerialError
        if stages == before:
            return


def _sink_sources(work: list[Work], fixed: set[Work]) -> None:
    """Delays what depends on no other stage until it is needed, so that it takes no more copies."""
    free: set[Work] = set()
    for each in work:
        if each not in fixed and each.after <= free and each.stage == 0:
            free.add(each)
    latest: dict[Work, int] = {}
    for each in reversed(work):
        if each in free:
            each.stage = latest.get(each, each.stage)
        for earlier in each.after:
            limit = each.stage - earlier.gap_to(each)
            latest[earlier] = min(latest.get(earlier, limit), limit)
