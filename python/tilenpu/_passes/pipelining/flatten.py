"""Makes one loop of the programs' loop and the loop that each program has.

The stages of a skewed loop then overlap across programs too, where they would drain and refill.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tilenpu._analysis.aliases import Aliases, strip_reshapes
from tilenpu._analysis.control_flow import FOR_BOUNDS, inputs_of, needed_for, terminator
from tilenpu._analysis.layout import byte_size
from tilenpu._analysis.pipes import reusable_sources
from tilenpu._ir import (
    CARRIES_PROGRAM,
    NEVER_WAITS,
    PROGRAM_LOOP,
    blocks_of,
    clone,
    constant,
    constant_of,
    is_memref,
    is_used,
    producer,
    walk,
)
from tilenpu._ir.arith import Expr, index_value
from tilenpu._ir.control import branch, carrying_loop, when, while_loop
from tilenpu._passes.memory.buffers import is_allocation
from tilenpu._passes.memory.multi_buffer import mark_copies, marks_of
from tilenpu._passes.pipelining.stages import reads_only_global
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir

_Values = dict[ir.Value, ir.Value]
_SMALL = 1024
"""Bytes that are cheap to copy, so that the end of a program need not run in their stage."""


def trips_of(lower: ir.Value, upper: ir.Value, step: ir.Value) -> Expr:
    """As an index. The span may need every bit of its type, so it is unsigned."""
    span = Expr(upper).maximum(Expr(lower)) - Expr(lower)
    if (start := constant_of(lower)) is not None and start >= 0:
        trips = (span + Expr(step) - 1).apply("arith.divui", Expr(step))
    else:  # that sum could wrap
        trips = span.equals(0).select(span, (span - 1).apply("arith.divui", Expr(step)) + 1)
    return trips if trips.element == "index" else trips.cast("index_cast", "index")


def is_flattenable(inner: ir.OpView) -> bool:
    """Whether a program's loop holds it directly, and only memory passes from work to work."""
    outer = inner.operation.parent.opview
    if PROGRAM_LOOP not in outer.attributes or any(map(is_used, (*inner.results, *outer.results))):
        return False
    others = [op for op in blocks_of(outer)[0].operations if op != inner]
    passes_on = any(is_used(value) for op in others if _is_work(op) for value in op.results)
    carried = [*blocks_of(inner)[0].arguments, *blocks_of(outer)[0].arguments]
    return not passes_on and not any(map(is_memref, carried))


def _is_work(op: ir.OpView) -> bool:
    """Anything but arithmetic, views, allocations, and scalar loads from global memory."""
    if any(isinstance(each, hivm.StructuredOp) for each in (op, *walk(op))):
        return True
    return not (op.results and reads_only_global(op))


class Flattener:
    """Builds at the insertion point, and leaves the two loops as they are."""

    def __init__(self, inner: ir.OpView, aliases: Aliases) -> None:
        self._inner, self._outer, self._aliases = inner, inner.operation.parent.opview, aliases
        [self._block] = blocks_of(self._outer)
        *ops, end = self._block.operations
        self._passed = list(end.operands)
        marks = {mark for op in ops if is_allocation(op) for mark in marks_of(op)}
        self._pure = [op for op in ops if op != inner and not _is_work(op)]
        work = [op for op in ops if op not in marks and op not in self._pure]
        cut = work.index(inner)
        self._first, self._last = work[:cut], work[cut + 1 :]
        # Scalars are worked out once for each program, and views anew where they are used.
        self._views = [op for op in self._pure if any(map(is_memref, op.results))]
        used = {value for op in (*work, *self._views) for value in inputs_of(op)}
        scalars = [each for op in self._pure if op not in self._views for each in op.results]
        # So are constants, which some operands must be, such as the axis of a `memref.dim`.
        varying = (each for each in scalars if each in used and constant_of(each) is None)
        self._kept = [*self._block.arguments, *varying]

    @property
    def program(self) -> int:
        """Which of the values that the new loop carries is the program's number."""
        return int(CARRIES_PROGRAM in self._outer.attributes)

    def build(self) -> ir.OpView:
        total = self._count_and_run_empty_programs()
        lasting = {root: self._allocated(root.owner, {}) for root in self._lasting()}
        lower, _, _, *initial = self._outer.operands
        steps = blocks_of(self._inner)[0].arguments
        types = [value.type for value in (*self._kept, *steps)]
        nothing = [constant(0, type) for type in types]

        def step(_: ir.Value, state: list[ir.Value]) -> list[ir.Value]:
            return self._step(lasting | dict(zip([*self._kept, *steps], state, strict=True)))

        start = self._open([lower, *initial], nothing)
        loop: ir.OpView = carrying_loop(0, total, start, step)[0].owner.opview
        return loop

    def _computed(self, wanted: Iterable[ir.Value], values: _Values) -> list[ir.Value]:
        """Builds what `values` lacks of them."""
        wanted = list(wanted)
        unknown = [op for op in self._pure if any(each not in values for each in op.results)]
        for op in needed_for(unknown, (v for v in wanted if v not in values)):
            if is_allocation(op):
                self._allocated(op, values)
            else:
                clone(op, values)
        return [values.get(value, value) for value in wanted]

    @staticmethod
    def _allocated(op: ir.OpView, values: _Values) -> ir.Value:
        """With one copy, since a program uses it once."""
        mark_copies(buffer := clone(op, values).result, 1)
        return buffer

    def _at(self, turn: Sequence[ir.Value]) -> _Values:
        return dict(zip(self._block.arguments, turn, strict=True))

    def _trips(self, values: _Values) -> Expr:
        return trips_of(*self._computed(self._inner.operands[:FOR_BOUNDS], values))

    def _next_turn(self, values: _Values) -> list[ir.Value]:
        index = Expr(values[self._block.arguments[0]]) + Expr(self._outer.operands[2])
        return [index.value, *self._computed(self._passed, values)]

    def _count_and_run_empty_programs(self) -> ir.Value:
        """Returns the steps that all others take."""
        lower, upper, step, *initial = self._outer.operands

        def visit(index: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            *turn, total = carried
            for mark in filter(
                self._outer.attributes.__contains__, (PROGRAM_LOOP, CARRIES_PROGRAM)
            ):
                index.owner.owner.attributes[mark] = ir.UnitAttr.get()
            trips = self._trips(values := self._at([index, *turn]))
            passed = self._computed(self._passed, values)
            with when(trips.equals(0).value):
                for op in (*self._first, *self._last):
                    self._computed(inputs_of(op), values)
                    clone(op, values)
            return [*passed, (Expr(total) + trips).value]

        return carrying_loop(lower, upper, [*initial, index_value(0)], visit, step)[-1]

    def _open(self, turn: list[ir.Value], otherwise: list[ir.Value]) -> list[ir.Value]:
        """The state at the start of the first program with a step, from this turn on."""
        end = Expr(self._outer.operands[1])

        def is_empty(turn: list[ir.Value]) -> ir.Value:
            no = constant(0, "i1")
            test = lambda: [self._trips(self._at(turn)).equals(0).value]  # noqa: E731
            return branch((Expr(turn[0]) < end).value, [no.type], test, lambda: [no])[0]

        turn = while_loop(turn, is_empty, lambda each: self._next_turn(self._at(each)))
        turn[0].owner.attributes[NEVER_WAITS] = ir.UnitAttr.get()
        lower, _, _, *initial = self._inner.operands
        return branch(
            (Expr(turn[0]) < end).value,
            [value.type for value in otherwise],
            lambda: self._computed([*self._kept, lower, *initial], self._at(turn)),
            lambda: otherwise,
        )

    def _roots(self, ops: Iterable[ir.OpView]) -> set[ir.Value]:
        memrefs = (value for op in ops for value in inputs_of(op) if is_memref(value))
        return {root for memref in memrefs for root in self._aliases.roots(memref)}

    def _lasting(self) -> list[ir.Value]:
        """The program's buffers that hold something from one step to another."""
        roots = self._roots([self._inner]) | self._roots(self._first) & self._roots(self._last)
        return [op.result for op in self._pure if is_allocation(op) and op.result in roots]

    def _step(self, values: _Values) -> list[ir.Value]:
        [body] = blocks_of(self._inner)
        bounds = self._computed(self._inner.operands[:FOR_BOUNDS], values)
        (lower, upper, step), index = map(Expr, bounds), Expr(values[body.arguments[0]])
        is_last = (upper - index).compare("ule", step).value
        self._run_if(index.equals(lower).value, self._first, values)
        self._computed(inputs_of(self._inner), values)
        for op in list(body.operations)[:-1]:
            clone(op, values)
        self._run_last(is_last, self._with_snapshots(is_last, values))
        carried = (values.get(value, value) for value in terminator(body).operands)
        state = [*(values[value] for value in self._kept), (index + step).value, *carried]
        turn = self._at([values[value] for value in self._block.arguments])
        types = [value.type for value in state]
        return branch(
            is_last, types, lambda: self._open(self._next_turn(turn), state), lambda: state
        )

    def _run_if(self, condition: ir.Value, ops: list[ir.OpView], values: _Values) -> None:
        """Each op has a branch of its own, and so a stage of its own."""
        for op in ops:
            self._computed(inputs_of(op), values)
            with when(condition):
                clone(op, values)

    def _run_last(self, is_last: ir.Value, values: _Values) -> None:
        """The planner cannot tell that a lasting buffer is free after its last use here."""
        for k, op in enumerate(self._last):
            if (source := self._overwritable(op, self._last[k + 1 :])) and op.dst[0] not in values:
                [values[op.dst[0]]] = self._computed([source], values)
            self._run_if(is_last, [op], values)

    def _overwritable(self, op: ir.OpView, later: list[ir.OpView]) -> ir.Value | None:
        if not isinstance(op, hivm.ElementwiseOp) or not is_allocation(producer(op.dst[0])):
            return None
        for source in reusable_sources(op, 0):
            others = (v for v in op.inputs if is_memref(v) and v != source)
            needed = self._roots(later).union(*map(self._aliases.roots, others))
            is_free = strip_reshapes(source) in set(self._lasting()) - needed
            if is_free and source.type == op.dst[0].type:
                return source
        return None

    def _with_snapshots(self, is_last: ir.Value, values: _Values) -> _Values:
        views = {each for op in self._views if not is_allocation(op) for each in op.results}
        own = {old: new for old, new in values.items() if old not in views}
        for root in self._lasting():
            is_in_ub = hivm.space_of(root.type) is hivm.AddressSpace.UB
            if is_in_ub and byte_size(root.type) <= _SMALL and root in self._roots(self._last):
                self._allocated(root.owner, own)
                with when(is_last):
                    hivm.CopyOp(src=values[root], dst=own[root])
        return own
