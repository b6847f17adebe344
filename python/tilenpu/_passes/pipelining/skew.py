"""The pass that runs each stage of a loop one iteration behind the stage before."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from tilenpu._analysis.aliases import ALTERNATES, Aliases
from tilenpu._analysis.control_flow import inputs_of, terminator
from tilenpu._driver import AliasAware, option
from tilenpu._hivm.functions import mixed_functions
from tilenpu._ir import OF_PROGRAM, PROGRAM_LOOP, before, blocks_of, clone, find, producer, replace
from tilenpu._ir.arith import Expr
from tilenpu._ir.control import branch, carrying_loop
from tilenpu._passes.memory.buffers import is_allocation
from tilenpu._passes.memory.multi_buffer import mark_copies, marks_of
from tilenpu._passes.pipelining.flatten import Flattener, is_flattenable, trips_of
from tilenpu._passes.pipelining.schedule import schedule, single_buffers
from tilenpu._passes.pipelining.stages import Work, stage_work
from tilenpu_dialects import annotation, erase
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
    If it is the only such loop of each program, the iterations of all programs become one loop.
    """

    optional = True

    programs: bool = option(True, "overlap the end of a program with the start of the next")

    def run(self, module: ir.Operation) -> None:
        for function in mixed_functions(module):
            aliases = Aliases(function)
            loops = find(function, "scf.for")
            # No two that qualify are nested: the outer one would hold an op with both cores.
            staged = [
                (loop, work)
                for loop in loops
                if PROGRAM_LOOP not in loop.attributes and (work := stage_work(loop, aliases))
            ]
            for loop, work in staged:
                may_flatten = self.programs and len(staged) == 1 and is_flattenable(loop)
                if not (may_flatten and self._skew_programs(function, loop, work, aliases)):
                    with before(loop):
                        replace(loop, _Skewer(loop, work).build())

    @staticmethod
    def _skew_programs(
        function: ir.OpView, inner: ir.OpView, work: list[Work], aliases: Aliases
    ) -> bool:
        """Unless their start and end would tie the loop's stages together."""
        outer = inner.operation.parent.opview
        earlier = set(outer.operation.block.operations)
        with before(outer):
            flattener = Flattener(inner, aliases)
            flat = flattener.build()
        whole = stage_work(flat, Aliases(function))
        if whole is None or _stages_of(whole) < _stages_of(work):
            for op in reversed(list(outer.operation.block.operations)):
                if op not in earlier:
                    erase(op)
            return False
        with before(flat):
            replace(flat, _Skewer(flat, whole, flattener.program).build())
        erase(outer)
        return True


def _only_fetches(work: Work) -> bool:
    """Whether it is an early load from the workspace, which is at no program's fault."""
    sources = (producer(place) if isinstance(place, ir.Value) else None for place in work.reads)
    return work.is_early and all(map(is_allocation, sources))


def _stages_of(work: list[Work]) -> int:
    return 1 + max(each.stage for each in work)


class _Skewer:
    """Each stage counts the iterations, and carries the loop's scalars, for itself."""

    def __init__(self, loop: ir.OpView, work: list[Work], program: int | None = None) -> None:
        """`program` says which carried value is a program's number, if iterations differ in it."""
        self._program = program
        self._loop, self._body, self._work = loop, blocks_of(loop)[0], work
        self._stages = _stages_of(work)
        self._end = terminator(self._body)
        self._rings: dict[ir.Value, list[ir.Value]] = {}

    def build(self) -> list[ir.Value]:
        self._hoist_buffers()
        parts = schedule(self._work)
        lower, upper, step, *initial = self._loop.operands
        trips = trips_of(lower, upper, step)

        def run_stages(time: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            results = [carried[stage :: self._stages] for stage in range(self._stages)]
            last_parts = {part[0].stage: part for part in parts}
            shared = {op.result: clone(op, {}).result for op in self._allocations_across(parts)}
            for part in parts:
                stage = part[0].stage
                own, is_last = carried[stage :: self._stages], part is last_parts[stage]
                results[stage] = self._run(part, Expr(time), trips, shared, own, is_last)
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
        single = single_buffers(self._work)
        for op in filter(is_allocation, self._body.operations):
            if (used := stages[op.result]) and (distance := max(used) - min(used)):
                # With one copy, the writer would have to wait for the reader in the same iteration.
                count = 1 if op.result in single and distance == 1 else max(distance, 2)
                copies = [clone(op, {}).result for _ in range(count)]
                for copy in copies:
                    mark_copies(copy, 1)
                self._rings[op.result] = copies

    def _run(
        self,
        part: list[Work],
        time: Expr,
        trips: Expr,
        shared: dict[ir.Value, ir.Value],
        carried: list[ir.Value],
        is_last: bool,
    ) -> list[ir.Value]:
        """The last part of a stage passes its scalars on."""
        stage = part[0].stage
        iteration, passed = time - stage, list(self._end.operands) if is_last else []

        def run() -> list[ir.Value]:
            lower, _, step = map(Expr, self._loop.operands[:3])
            index = lower + _as_type(iteration, lower.element) * step
            mapping = shared | dict(zip(self._body.arguments, [index.value, *carried], strict=True))
            if self._program is not None and not all(map(_only_fetches, part)):
                number = carried[self._program]
                annotation.MarkOp(number, attributes={OF_PROGRAM: ir.UnitAttr.get()})
            for op in self._with_inputs([each.op for each in part], passed):
                if is_allocation(op) and op.result in self._rings:
                    mapping[op.result] = _copy_for(self._rings[op.result], time, stage)
                elif not (is_allocation(op) and op.result in shared):
                    for each in (op, *(marks_of(op) if is_allocation(op) else ())):
                        clone(each, mapping)
            return [mapping.get(value, value) for value in passed]

        is_active = iteration.compare("ult", trips).value
        return branch(is_active, [v.type for v in passed], run, lambda: carried[: len(passed)])

    def _allocations_across(self, parts: list[list[Work]]) -> list[ir.OpView]:
        """Those that several parts of one stage use."""
        counts = Counter(
            place for part in parts for place in set().union(*(w.reads | w.writes for w in part))
        )
        allocations = filter(is_allocation, self._body.operations)
        return [op for op in allocations if counts[op.result] > 1 and op.result not in self._rings]

    def _with_inputs(self, ops: Iterable[ir.OpView], passed: list[ir.Value]) -> list[ir.OpView]:
        """With the ops of the body that compute their operands, in the body's order."""
        wanted, found = set(ops), []
        values = set(passed)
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
