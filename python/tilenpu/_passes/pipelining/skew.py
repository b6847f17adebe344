"""The pass that runs each stage of a loop one iteration behind the stage before."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from tilenpu._analysis.aliases import ALTERNATES, Aliases
from tilenpu._analysis.control_flow import inputs_of, terminator
from tilenpu._driver import AliasAware
from tilenpu._hivm.functions import mixed_functions
from tilenpu._ir import PROGRAM_LOOP, before, blocks_of, clone, name_of, replace, walk
from tilenpu._ir.arith import Expr
from tilenpu._ir.control import branch, carrying_loop
from tilenpu._passes.memory.buffers import is_allocation
from tilenpu._passes.memory.multi_buffer import mark_copies
from tilenpu._passes.pipelining.stages import Work, stage_work
from tilenpu_dialects.mlir import ir

SKEWED = "tilenpu.skewed"
"""Marks a loop that this pass has made."""


@dataclass(frozen=True)
class PipelineCores(AliasAware, name="hivm-pipeline-cores"):
    """Overlaps the cube and the vector cores in loops where each waits for the other.

    Expects mixed kernels as one function each, with allocations and no tensors.
    Guarantees that in such an `scf.for` the work after the nth crossing between the cores runs n
    iterations late, under a guard, and that a buffer which outlives its stage has a copy for each
    iteration in flight. A loop that carries a value through both cores is left as it is.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for function in mixed_functions(module):
            aliases = Aliases(function)
            loops = [op for op in walk(function) if name_of(op) == "scf.for"]
            # No two that qualify are nested: the outer one would hold an op with both cores.
            staged = [
                (loop, work)
                for loop in loops
                if PROGRAM_LOOP not in loop.attributes and (work := stage_work(loop, aliases))
            ]
            for loop, work in staged:
                with before(loop):
                    replace(loop, _Skewer(loop, work).build())


class _Skewer:
    """Each stage counts the iterations, and carries the loop's scalars, for itself."""

    def __init__(self, loop: ir.OpView, work: list[Work]) -> None:
        self._loop, self._body, self._work = loop, blocks_of(loop)[0], work
        self._stages = 1 + max(each.stage for each in work)
        self._end = terminator(self._body)
        self._rings: dict[ir.Value, list[ir.Value]] = {}

    def build(self) -> list[ir.Value]:
        self._hoist_buffers()
        lower, upper, step, *initial = self._loop.operands
        span = Expr(upper) - Expr(lower)
        trips = (span.maximum(0) + Expr(step) - 1).apply("arith.divui", Expr(step))
        trips = _as_type(trips, "index")

        def run_stages(time: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            # Last stage first: it frees the copies that the earlier ones are about to fill.
            results = {
                stage: self._run_stage(stage, Expr(time), trips, carried[stage :: self._stages])
                for stage in reversed(range(self._stages))
            }
            time.owner.owner.attributes[SKEWED] = ir.UnitAttr.get()
            return [results[s][i] for i in range(len(initial)) for s in range(self._stages)]

        end = (trips + (self._stages - 1)).value
        repeated = [value for value in initial for _ in range(self._stages)]
        return carrying_loop(0, end, repeated, run_stages)[:: self._stages]

    def _hoist_buffers(self) -> None:
        stages: defaultdict[object, list[int]] = defaultdict(list)
        for each in self._work:
            for place in each.reads | each.writes:
                stages[place].append(each.stage)
        for op in filter(is_allocation, self._body.operations):
            if (used := stages[op.result]) and (distance := max(used) - min(used)):
                # With one copy, the writer would have to wait for the reader in the same iteration.
                copies = [clone(op, {}).result for _ in range(max(distance, 2))]
                for copy in copies:
                    mark_copies(copy, 1)
                self._rings[op.result] = copies

    def _run_stage(
        self, stage: int, time: Expr, trips: Expr, carried: list[ir.Value]
    ) -> list[ir.Value]:
        iteration = time - stage

        def run() -> list[ir.Value]:
            lower, _, step = map(Expr, self._loop.operands[:3])
            index = lower + _as_type(iteration, lower.element) * step
            mapping = dict(zip(self._body.arguments, [index.value, *carried], strict=True))
            own = [each.op for each in self._work if each.stage == stage]
            for op in self._with_inputs([*own, self._end])[:-1]:
                if is_allocation(op) and op.result in self._rings:
                    mapping[op.result] = _copy_for(self._rings[op.result], time, stage)
                else:
                    clone(op, mapping)
            return [mapping.get(value, value) for value in self._end.operands]

        is_active = iteration.compare("ult", trips).value
        return branch(is_active, [value.type for value in carried], run, lambda: carried)

    def _with_inputs(self, ops: Iterable[ir.OpView]) -> list[ir.OpView]:
        """With the ops of the body that compute their operands, in the body's order."""
        wanted, found = set(ops), []
        values: set[ir.Value] = set()
        for op in reversed(list(self._body.operations)):
            if op in wanted or not values.isdisjoint(op.results):
                values.update(inputs_of(op))
                found.append(op)
        return found[::-1]


def _as_type(integer: Expr, element: str) -> Expr:
    return integer if integer.element == element else integer.cast("index_cast", element)


def _copy_for(copies: list[ir.Value], time: Expr, stage: int) -> ir.Value:
    """The copy of the iteration that a stage is in."""
    turn = time.apply("arith.remui", len(copies))
    chosen, *others = (Expr(copies[(k - stage) % len(copies)]) for k in range(len(copies)))
    for k, copy in enumerate(others, start=1):
        chosen = turn.equals(k).select(copy, chosen)
    if len(copies) == 2:
        chosen.value.owner.attributes[ALTERNATES] = ir.UnitAttr.get()
    return chosen.value
