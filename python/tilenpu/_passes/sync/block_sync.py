"""The pass that orders the cube core and the vector cores of a mixed kernel."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tilenpu._analysis.arguments import argument_of
from tilenpu._analysis.cores import CoreSlice
from tilenpu._analysis.dependences import Lane
from tilenpu._analysis.pipes import CORES
from tilenpu._analysis.steps import Steps
from tilenpu._driver import AliasAware
from tilenpu._hivm.functions import mixed_functions
from tilenpu._hivm.meetings import is_barrier_of_ranks
from tilenpu._ir import walk
from tilenpu._passes.sync.emission import emit
from tilenpu._passes.sync.flag_ids import assign_counters
from tilenpu._passes.sync.solver import Barrier, Flag, Remedy, Rules, solve
from tilenpu._support.errors import CompileError
from tilenpu._targets import target_of
from tilenpu_dialects import hacc, hivm
from tilenpu_dialects.hivm import CoreType, Pipe
from tilenpu_dialects.mlir import ir

# The scalar pipe cannot set a cross-core flag, but any other starts after what it has done.
_FOR_SCALAR_PIPE = Pipe.MTE2
# What a `sync_block` uses if it names no id.
_SYNC_ALL_IDS = set(range(11, 15))


@dataclass(frozen=True)
class InjectBlockSync(AliasAware, name="hivm-inject-block-sync"):
    """Inserts the cross-core flags that order the cube's and the vector cores' accesses.

    Expects mixed kernels as one function each, with a planned workspace.
    Guarantees that accesses of different cores to the same buffer or argument are ordered unless
    they commute, and that no counter overflows or is left above zero.
    """

    def run(self, module: ir.Operation) -> None:
        for function in mixed_functions(module):
            self._synchronise(function)

    def _synchronise(self, function: ir.OpView) -> None:
        slices = {core.name: CoreSlice(function, core).ops for core in CORES}
        # With programs ordered too, each flag in a loop has an answer, which bounds its count.
        steps = Steps(
            function,
            lambda op: [core for core, ops in slices.items() if op in ops],
            order_programs=True,
        )
        rules = Rules(_issuer, _remedy, target_of(function).cross_core_wait_holds_core)
        solutions = solve(steps.root, rules, {})
        counters = _Counters(function)
        emit(steps, solutions, assign_counters(steps.root, solutions, counters.held_ids), counters)


def _issuer(lane: Lane) -> Lane:
    return Lane(lane.core, Pipe.S.name)


def _remedy(source: Lane, target: Lane) -> Remedy:
    return Remedy.NONE if source.core == target.core else Remedy.CORE_FLAG


class _Counters:
    """The cross-core flags that the function does not use yet."""

    def __init__(self, function: ir.OpView) -> None:
        self._function = function
        self._base = argument_of(function, hacc.ArgType.FFTS_BASE_ADDRESS)
        free = set(range(target_of(function).cross_core_flag_ids))
        for op in walk(function):
            if isinstance(op, hivm.CrossCoreFlagOp):
                free -= set(free) if op.static_flag_id is None else {op.static_flag_id}
            elif isinstance(op, hivm.SyncBlockOp):
                free -= _SYNC_ALL_IDS if op.flag_id is None else {op.flag_id}
            elif is_barrier_of_ranks(op):
                free -= _SYNC_ALL_IDS
        ids = sorted(free)
        self.held_ids = ids[: -len(CORES)]
        self._handshake = dict(zip(CORES, ids[-len(CORES) :], strict=False))

    def alternate(self, loop: ir.OpView, even: int, odd: int) -> int:
        return even

    def set(self, flag: Flag, id: int | ir.Value) -> None:
        self._signal(hivm.SyncBlockSetOp, flag.source, flag, id, ffts_base_addr=self._base)

    def wait(self, flag: Flag, id: int | ir.Value) -> None:
        self._signal(hivm.SyncBlockWaitOp, flag.target, flag, id)

    def set_and_wait(self, flag: Flag) -> None:
        """With an answer, so that the setter cannot run ahead and use the id again."""
        if len(self._handshake) < len(CORES):
            message = "the kernel's own cross-core flags leave none to order its cores with"
            raise CompileError.at(self._function, message)
        # Whole cores wait, as two pipes that waited on one id could take each other's signal.
        for source, target in ((flag.source, flag.target), (flag.target, flag.source)):
            half = Flag(source, _issuer(target), flag.consumer, flag.consumer)
            id = self._handshake[CoreType[source.core]]
            self.set(half, id)
            self.wait(half, id)

    def barrier(self, barrier: Barrier) -> None:
        raise AssertionError("the rules ask for no barrier between cores")

    def _signal(
        self, op: type[hivm.HIVMOp], lane: Lane, flag: Flag, id: int | ir.Value, **more: Any
    ) -> None:
        pipe = _FOR_SCALAR_PIPE if flag.source.pipe == Pipe.S.name else Pipe[flag.source.pipe]
        held = Pipe[flag.target.pipe]
        op(tcore_type=CoreType[lane.core], tpipe=pipe, pipe=held, static_flag_id=id, **more)
