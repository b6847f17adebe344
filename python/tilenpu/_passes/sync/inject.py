"""The pass that orders the pipes of one core."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from tilenpu._analysis.control_flow import FOR_BOUNDS
from tilenpu._analysis.dependences import SCALAR_STORES, Lane, Step
from tilenpu._analysis.steps import Steps
from tilenpu._driver import AliasAware, option
from tilenpu._hivm.functions import core_type_of, device_functions
from tilenpu._hivm.levels import Level, update_level
from tilenpu._ir import RARE, after, before, blocks_of, constant, find
from tilenpu._ir.arith import Expr
from tilenpu._ir.control import when
from tilenpu._passes.memory.multi_buffer import is_odd_iteration
from tilenpu._passes.sync.continuation import continue_loops
from tilenpu._passes.sync.emission import emit
from tilenpu._passes.sync.flag_ids import assign_events, reserve_events
from tilenpu._passes.sync.solver import Barrier, Flag, Given, Remedy, Rules, Signal, Solution, solve
from tilenpu._support.errors import CompileError
from tilenpu._targets import Target, target_of
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm import Pipe
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class InjectSync(AliasAware, name="hivm-inject-sync"):
    """Inserts the flags and barriers that order dependent ops within a core.

    Expects planned addresses, and functions that run on one core.
    Guarantees that accesses to the same bytes are ordered on every path unless they commute, that
    each set has one wait, and that a kernel ends drained. Flags and barriers that are already
    there stay, and count. A branch marked `tilenpu.rare` drains all pipes at both its ends.
    """

    barrier_all: bool = option(False, "drain all pipes after every op instead, for debugging")

    def run(self, module: ir.Operation) -> None:
        for function in device_functions(module):
            if core_type_of(function) is hivm.FuncCoreType.MIX:
                raise CompileError.at(function, "run hivm-split-mix-kernel on a mixed kernel first")
            self._synchronise(function)
            _drain_at_end(function)
        update_level(module, Level.HIVM)

    def simplest(self) -> InjectSync:
        return InjectSync(barrier_all=True)

    def _synchronise(self, function: ir.OpView) -> None:
        core = core_type_of(function).name
        _seal_rare_branches(function)
        steps = Steps(function, lambda _: [core], is_one_core=True)
        if self.barrier_all:
            _drain_after_each(steps)
            return
        events = _Events(steps, target_of(function))
        scalar = _lane(core, Pipe.S)
        rules = Rules(lambda _: scalar, events.remedy)
        continued = continue_loops(steps.root)
        solutions = solve(steps.root, rules, _given(steps, core))
        reserved = reserve_events(continued, solutions, events.held_ids)
        ids = assign_events(steps.root, solutions, events.held_ids, reserved)
        emit(steps, solutions, ids, events, {key: continued[key[0]] for key in reserved})
        for body in continued:
            _order_after_odd_run(steps.owners[body], solutions[body], events)
        _flag_sealed_stores(steps, events, core)


class _Events:
    """The flags of a core that the function does not use yet."""

    def __init__(self, steps: Steps, target: Target) -> None:
        ids = range(target.event_ids)
        self._free: defaultdict[tuple[str, str], set[int]] = defaultdict(lambda: set(ids))
        # The cube's ops bring their own barrier.
        self._ordered = {Pipe.M, Pipe.V} if target.vector_pipe_is_ordered else {Pipe.M}
        for op in steps.ops.values():
            if isinstance(op, hivm.SetFlagOp | hivm.WaitFlagOp):
                free = self._free[op.set_pipe.name, op.wait_pipe.name]
                free -= set(free) if op.static_event_id is None else {op.static_event_id}

    def remedy(self, source: Lane, target: Lane) -> Remedy:
        # A store is an access of the scalar pipe too, which is ordered after all else.
        if target.pipe == SCALAR_STORES or (source.pipe, target.pipe) == (SCALAR_STORES, "S"):
            return Remedy.NONE
        source = _setter(source)
        if source == target:
            return Remedy.NONE if Pipe[source.pipe] in self._ordered else Remedy.BARRIER
        pair = {Pipe[source.pipe], Pipe[target.pipe]}
        on_cube = source.core == hivm.FuncCoreType.AIC.name
        has_no_flags = on_cube and (Pipe.S in pair or pair == {Pipe.M, Pipe.MTE3})
        if has_no_flags or not self._free[source.pipe, target.pipe]:
            return Remedy.DRAIN
        return Remedy.FLAG

    def held_ids(self, source: Lane, target: Lane) -> list[int]:
        """All but the last, which `set_and_wait` uses."""
        return sorted(self._free[_setter(source).pipe, target.pipe])[:-1]

    def alternate(self, loop: ir.OpView, even: int, odd: int) -> ir.Value:
        return is_odd_iteration(loop).select(Expr(constant(odd, "i64")), even).value

    def set(self, flag: Flag, id: int | ir.Value) -> None:
        _build(hivm.SetFlagOp, flag, id)

    def wait(self, flag: Flag, id: int | ir.Value) -> None:
        _build(hivm.WaitFlagOp, flag, id)

    def set_and_wait(self, flag: Flag) -> None:
        id = max(self._free[_setter(flag.source).pipe, flag.target.pipe])
        self.set(flag, id)
        self.wait(flag, id)

    def barrier(self, barrier: Barrier) -> None:
        hivm.PipeBarrierOp(pipe=Pipe[barrier.lane.pipe] if barrier.lane else Pipe.ALL)


def _lane(core: str, pipe: Pipe) -> Lane:
    return Lane(core, pipe.name)


def _setter(lane: Lane) -> Lane:
    return _lane(lane.core, Pipe.S) if lane.pipe == SCALAR_STORES else lane


def _build(op: type[hivm.SetFlagOp | hivm.WaitFlagOp], flag: Flag, id: int | ir.Value) -> None:
    static, dynamic = (id, None) if isinstance(id, int) else (None, id)
    source, target = Pipe[_setter(flag.source).pipe], Pipe[flag.target.pipe]
    op(dynamic, set_pipe=source, wait_pipe=target, static_event_id=static)


def _given(steps: Steps, core: str) -> Given:
    given: dict[Step, Barrier | Signal] = {}
    for step, op in steps.ops.items():
        if isinstance(op, hivm.PipeBarrierOp):
            given[step] = Barrier(None if op.pipe is Pipe.ALL else _lane(core, op.pipe))
        elif isinstance(op, hivm.SetFlagOp | hivm.WaitFlagOp) and op.static_event_id is not None:
            is_set = isinstance(op, hivm.SetFlagOp)
            event = op.set_pipe, op.wait_pipe, op.static_event_id
            lane = _lane(core, op.set_pipe if is_set else op.wait_pipe)
            follows_stores = is_set and op.set_pipe is Pipe.S
            given[step] = Signal(
                Lane(core, SCALAR_STORES) if follows_stores else lane, event, is_set
            )
    return given


def _order_after_odd_run(loop: ir.OpView, solution: Solution, events: _Events) -> None:
    """The next run then starts on the copies that this one has just used."""
    carried = {(flag.source, flag.target) for flag in solution.all_flags() if flag.distance}
    lower, upper, step = map(Expr, loop.operands[:FOR_BOUNDS])
    with after(loop):
        last = (upper - lower - 1).apply("arith.divui", step)
        with when((last & 1).equals(0).value):
            for source, target in sorted(carried | (solution.open_on_return or set())):
                if (remedy := events.remedy(source, target)) is Remedy.FLAG:
                    events.set_and_wait(Flag(source, target, 0, 0))
                elif remedy is not Remedy.NONE:
                    events.barrier(Barrier(target if remedy is Remedy.BARRIER else None))


def _seal_rare_branches(function: ir.OpView) -> None:
    for op in find(function, "scf.if"):
        if RARE in op.attributes:
            del op.attributes[RARE]
            for place in (0, -1):
                with before(blocks_of(op)[0].operations[place]):
                    hivm.PipeBarrierOp(pipe=Pipe.ALL)


def _flag_sealed_stores(steps: Steps, events: _Events, core: str) -> None:
    """The vendor's manual wants a flag after a scalar store to UB, and does not name barriers."""
    stores, vector = Lane(core, SCALAR_STORES), _lane(core, Pipe.V)
    for body in steps.root.inside_out():
        for k, step in reversed(list(enumerate(body.steps))) if body.is_sealed else ():
            if any(access.lane == stores for access in step.accesses):
                if events.remedy(stores, vector) is Remedy.FLAG:
                    with after(steps.ops[step]):
                        events.set_and_wait(Flag(stores, vector, k, k + 1))
                break


def _drain_after_each(steps: Steps) -> None:
    for step, op in steps.ops.items():
        if any(access.lane.pipe != Pipe.S.name for access in step.own):
            with after(op):
                hivm.PipeBarrierOp(pipe=Pipe.ALL)


def _drain_at_end(function: ir.OpView) -> None:
    *earlier, end = blocks_of(function)[0].operations
    if not any(isinstance(op, hivm.PipeBarrierOp) and op.pipe is Pipe.ALL for op in earlier[-1:]):
        with before(end):
            hivm.PipeBarrierOp(pipe=Pipe.ALL)
