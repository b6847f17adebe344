"""The pass that takes several steps of an online softmax between two rescalings."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tilenpu._analysis.axes import Axis
from tilenpu._analysis.control_flow import FOR_BOUNDS, dependent_on, inputs_of, needed_for
from tilenpu._analysis.integers import symbolic
from tilenpu._builders.views import empty
from tilenpu._driver import Pass, option, remark, run_pipeline
from tilenpu._ir import (
    before,
    blocks_of,
    clone,
    constant,
    element_type,
    erase_dead_ops,
    kernels,
    name_of,
    producer,
    replace,
    reshape,
    rewrite,
    shaped,
    splat,
    splat_scalar,
    users,
    walk,
)
from tilenpu._ir.arith import Expr, Index, index_expr, index_value, mul
from tilenpu._ir.control import carrying_loop
from tilenpu._ir.room import MERGED_STEPS
from tilenpu._ir.shapes import dense_strides, elements, unpacked_bytes
from tilenpu._passes.attention.recurrence import (
    MAXIMA,
    NoRecurrenceError,
    Recurrence,
    recurrence_of,
)
from tilenpu._passes.attention.row_chunks import SCORES, chunks_of
from tilenpu._passes.cube import capabilities as cube
from tilenpu._passes.cube.place_dots import normalize_dots
from tilenpu._passes.fit.narrowing import Window, extract_window, insert_window
from tilenpu._passes.fit.spaces import is_loadable
from tilenpu._targets import target_of
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_MOST_STEPS = 16
_MOST_COLUMNS = 512
"""Of a group. More save little, and leave a short loop with no groups to overlap."""
_TEMPORARIES = 3
"""About how many tiles like a chunk of one step's scores are live at once."""

_Values: TypeAlias = dict[ir.Value, ir.Value]


@dataclass(frozen=True)
class MergeSteps(Pass, name="tile-merge-steps"):
    """Takes several steps of an online softmax between two rescalings of its sums.

    Expects: `tile` kernels whose dots are not yet placed.
    Guarantees: such a loop runs over groups of steps. For each, the cube makes all the scores, the
    vector cores find their maximum and then their exponentials, and the cube adds up all the
    products in its accumulator. Results differ only by rounding. A remark says what was merged, or
    why not. Nothing changes for a chip whose cores exchange tiles without global memory.
    """

    optional = True

    most: int = option(0, "the most steps in a group; 0 is as many as UB has room for")

    def run(self, module: ir.Operation) -> None:
        if self.most == 1 or target_of(module).has_direct_paths:
            return
        for kernel in kernels(module):
            if not any(map(cube.is_cube_dot, walk(kernel))):
                continue
            if loops := [op for op in walk(kernel) if _may_be_softmax(op)]:
                counts = [self._merge(loop) for loop in loops]
                erase_dead_ops(kernel)
                if max(counts) > 1:
                    kernel.attributes[MERGED_STEPS] = constant_attribute(max(counts))
                    run_pipeline(kernel, ["canonicalize,cse"])

    def _merge(self, loop: ir.OpView) -> int:
        rewrite(loop, normalize_dots)
        erase_dead_ops(loop)
        _separate_additions(loop)
        try:
            plan = _Plan(recurrence_of(loop))
        except NoRecurrenceError as refusal:
            remark(refusal.op, f"the steps of this softmax are not merged: {refusal.reason}")
            return 1
        steps = min(plan.fitting_steps(), self.most or _MOST_STEPS)
        if steps > 1:
            remark(loop, f"this softmax takes up to {steps} steps between two rescalings")
            with before(loop):
                replace(loop, _Groups(plan, steps).build())
        return steps


def constant_attribute(number: int) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), number)


def _may_be_softmax(op: ir.OpView) -> bool:
    if name_of(op) != "scf.for" or "unsignedCmp" in op.attributes:
        return False
    ops = list(blocks_of(op)[0].operations)
    maxima = (each for each in ops if isinstance(each, tile.ReduceOp) and each.combiner in MAXIMA)
    return sum(map(cube.is_cube_dot, ops)) > 1 and any(maxima)


def _separate_additions(loop: ir.OpView) -> None:
    for dot in list(filter(cube.is_cube_dot, blocks_of(loop)[0].operations)):
        if not (cube.is_zero(dot.acc) or cube.is_cube_dot(producer(dot.acc))):
            with before(dot):
                product = dot.rebuild(acc=constant(0, dot.acc.type)).result
                replace(dot, (Expr(dot.acc) + Expr(product)).value)


class _Plan:
    """Which core computes what. Raises NoRecurrenceError if tiles cross more often than usual."""

    def __init__(self, found: Recurrence) -> None:
        self.found, self.body = found, blocks_of(found.loop)[0]
        *self.ops, self.end = self.body.operations
        dots = [op for op in self.ops if isinstance(op, tile.DotOp)]
        self.products = [op for op in found.terms if op in dots]
        self.sums = [op for op in found.terms if op not in dots]
        self.scorers = [op for op in dots if op not in self.products]
        self.scores = [
            op.result for op in self.scorers if not all(each in dots for each in users(op.result))
        ]
        scored = dependent_on(self.ops, [*self.scores, found.peak])
        factors = dict.fromkeys(_untransposed(each) for op in dots for each in (op.lhs, op.rhs))
        by_step = dependent_on(self.ops, self.body.arguments)
        made = [each for each in factors if each in by_step and not is_loadable(each)]
        self.prepared = [each for each in made if each not in scored]
        """Factors that the vector cores make before there are scores."""
        self.weighted = [each for each in made if each in scored]
        for op in dots:
            factors_of = [_untransposed(each) for each in (op.lhs, op.rhs)]
            if not cube.is_cube_dot(op) or len(shape_of(op.result)) != 2:
                raise NoRecurrenceError(op, "this is no product of two matrices on the cube")
            if op in self.scorers and any(each in scored for each in factors_of):
                raise NoRecurrenceError(op, "this product needs the scores, and is not summed")
            if op in self.products and not cube.is_zero(op.acc):
                raise NoRecurrenceError(op, "this adds to another product")
        nested = (each for op in self.ops for each in walk(op))
        if not (self.scores and self.weighted) or any(isinstance(op, tile.DotOp) for op in nested):
            raise NoRecurrenceError(found.loop, "it does not go from products to products")
        for scale in found.scales:
            if scale in by_step:
                raise NoRecurrenceError(scale.owner, "the scale changes from step to step")

    def fitting_steps(self) -> int:
        found, target = self.found, target_of(self.found.loop)
        parts, scores = target.vector_cores_per_cube, found.maximum.inputs[0]
        share = parts * (chunks_of(*_share_of(scores, parts)) if found.maximum.axis == 1 else 1)
        # Each sum of products is in UB, and so is what a group adds to it.
        spare = target.ub_size - 2 * sum(unpacked_bytes(op.result) for op in self.products) // parts
        spare -= _TEMPORARIES * unpacked_bytes(scores) // share
        lower, upper, step = (symbolic(each, wraps=False) for each in found.loop.operands[:3])
        span = (upper - lower).number
        return min(
            spare * share // sum(map(unpacked_bytes, [*self.scores, *self.scores, *self.weighted])),
            _MOST_COLUMNS // shape_of(scores)[found.maximum.axis],
            math.ceil(span / step.number) if span is not None and step.number else _MOST_STEPS,
        )


def _share_of(scores: ir.Value, parts: int) -> tuple[int, int]:
    rows = shape_of(scores)[0]
    return max(rows // parts, 1), elements(scores) // rows


def _untransposed(value: ir.Value) -> ir.Value:
    while cube.swaps_rows_and_columns(op := producer(value)):
        value = op.source
    return value


class _Stack:
    """Room in the workspace for a value of each step of a group."""

    def __init__(self, value: ir.Value, steps: int) -> None:
        self._value, self._shape = value, [steps, *shape_of(value)]
        type = ir.MemRefType.get([math.prod(self._shape)], element_type(value))
        self._base = tile.WorkspaceOp(result=type).result

    def _place(self, step: Index) -> dict[str, Any]:
        offset = index_value(mul(step, elements(self._value)))
        strides = list(map(index_value, dense_strides(self._shape)[1:]))
        return {"base": self._base, "offset": offset, "strides": strides}

    def store(self, value: ir.Value, step: Index) -> None:
        with self._value.location:
            tile.StoreOp(value=value, **self._place(step))

    def load(self, step: Index) -> ir.Value:
        with self._value.location:
            return tile.LoadOp(result=self._value.type, **self._place(step)).result

    def _first(self, count: ir.Value) -> dict[str, Any]:
        strides = list(map(index_value, dense_strides(self._shape)))
        upper = [count, *map(index_value, self._shape[1:])]
        return {"base": self._base, "offset": index_value(0), "strides": strides, "upper": upper}

    def load_first(self, count: ir.Value) -> ir.Value:
        with self._value.location:
            type = shaped(self._shape, element_type(self._value))
            load = tile.LoadOp(result=type, **self._first(count))
        load.attributes[SCORES] = ir.UnitAttr.get()
        return load.result

    def store_first(self, values: ir.Value, count: ir.Value) -> None:
        with self._value.location:
            tile.StoreOp(value=values, **self._first(count))


class _Groups:
    """Builds the loop over groups. Each sweep in it runs a part of the old body for each step."""

    def __init__(self, plan: _Plan, steps: int) -> None:
        self._plan, self._found, self._steps = plan, plan.found, steps
        loop = plan.found.loop
        self._initial = dict(zip(plan.body.arguments[1:], loop.operands[FOR_BOUNDS:], strict=True))
        self._kept = [each for each in self._initial if each not in plan.found.counters]
        self._stacks: dict[ir.Value, _Stack] = {}

    def build(self) -> list[ir.Value]:
        lower, upper, step = (
            Expr(each).cast("index_cast", "index") for each in self._found.loop.operands[:3]
        )
        self._trips = ((upper - lower).maximum(0) + step - 1).apply("arith.divui", step)
        self._size = index_expr(self._steps)
        for scale in self._found.scales:
            number = Expr(splat_scalar(self._copy([scale], {})[0]))
            self._size = (number >= 0).select(self._size, 1)
        initial = [self._initial[each] for each in self._kept]
        results = carrying_loop(0, self._trips.value, initial, self._group, self._size.value)
        values = self._counters(self._trips) | dict(zip(self._kept, results, strict=True))
        return [values[each] for each in self._initial]

    def _counters(self, steps: Expr) -> _Values:
        """The loop's index and the integers that it carries, after so many steps."""
        loop, index = self._found.loop, self._plan.body.arguments[0]
        firsts = self._initial | {index: loop.operands[0]}
        values = {}
        for counter, step in (self._found.counters | {index: loop.operands[2]}).items():
            count = steps.cast("index_cast", element_type(step)).value
            grown = Expr(splat(count, shape_of(step))) * Expr(step)
            values[counter] = (Expr(firsts[counter]) + grown).value
        return values

    def _copy(self, values: Sequence[ir.Value], known: _Values) -> list[ir.Value]:
        """Builds the ops of the old body that give these values, beyond what is known."""
        unknown = (op for op in self._plan.ops if known.keys().isdisjoint(op.results))
        for op in needed_for(unknown, values):
            clone(op, known)
        return [known.get(value, value) for value in values]

    def _sweep(
        self,
        initial: Iterable[ir.Value],
        body: Callable[[ir.Value, _Values, list[ir.Value]], list[ir.Value]],
    ) -> list[ir.Value]:
        def run(step: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            return body(step, self._known | self._counters(self._first + Expr(step)), carried)

        return carrying_loop(0, self._count, list(initial), run)

    def _group(self, first: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
        plan, found = self._plan, self._found
        self._first, self._known = Expr(first), dict(zip(self._kept, carried, strict=True))
        self._count = (self._trips - self._first).minimum(self._size).value
        for value in (*plan.prepared, *plan.scores, *plan.weighted):
            self._stacks[value] = _Stack(value, self._steps)
        if plan.prepared:
            self._sweep([], functools.partial(self._store_all, plan.prepared, []))
        self._sweep([], functools.partial(self._store_all, plan.scores, plan.prepared))
        scores = {each: self._stacks[each].load_first(self._count) for each in plan.scores}
        self._find_maximum(scores)
        self._copy([found.peak], self._known)
        self._add_weights(scores)
        self._add_products()
        following = dict(zip(self._initial, plan.end.operands, strict=True))
        return self._copy([following[each] for each in self._kept], self._known)

    def _store_all(
        self,
        values: list[ir.Value],
        stored: list[ir.Value],
        step: ir.Value,
        known: _Values,
        _: object,
    ) -> list[ir.Value]:
        known |= {each: self._stacks[each].load(step) for each in stored}
        for value, copy in zip(values, self._copy(values, known), strict=True):
            self._stacks[value].store(copy, step)
        return []

    def _part(self, stack: ir.Value, step: ir.Value) -> ir.Value:
        part = extract_window(Axis(stack, 0), Window(step, 1, self._steps))
        return reshape(part, shape_of(stack)[1:])

    def _with_part(self, stack: ir.Value, step: ir.Value, value: ir.Value) -> ir.Value:
        part = reshape(value, [1, *shape_of(value)])
        return insert_window(part, Axis(stack, 0), Window(step, 1, self._steps))

    def _find_maximum(self, scores: _Values) -> None:
        """What the maximum is taken of replaces scores that nothing else needs."""
        plan, op = self._plan, self._found.maximum
        [final] = op.inputs
        later = [*plan.weighted, *(each.inputs[0] for each in plan.sums)]
        ops = (each for each in plan.ops if {final, self._found.peak}.isdisjoint(each.results))
        read = {value for each in needed_for(ops, later) for value in inputs_of(each)}
        spare = [each for each in scores if each not in read and each.type == final.type]
        replaced = spare[:1] if final in read and final not in scores else []

        def body(step: ir.Value, known: _Values, carried: list[ir.Value]) -> list[ir.Value]:
            stacks = scores | dict(zip(replaced, carried[1:], strict=True))
            known |= {each: self._part(stack, step) for each, stack in stacks.items()}
            [value] = self._copy([final], known)
            with op.location:
                higher = Expr(carried[0]).apply(str(op.combiner), Expr(value)).value
                return [higher, *(self._with_part(each, step, value) for each in carried[1:])]

        lowest = constant(math.nan if op.combiner == "arith.maxnumf" else -math.inf, final.type)
        highest, *updated = self._sweep([lowest, *map(scores.__getitem__, replaced)], body)
        for old, stack in zip(replaced, updated, strict=True):
            del scores[old]
            scores[final] = stack
        self._known[op.result] = clone(op, {final: highest}).result

    def _add_weights(self, scores: _Values) -> None:
        plan = self._plan
        summed = [op.inputs[0] for op in plan.sums]

        def body(step: ir.Value, known: _Values, carried: list[ir.Value]) -> list[ir.Value]:
            known |= {each: self._part(stack, step) for each, stack in scores.items()}
            following = []
            for old, kept in zip([*plan.weighted, *summed], carried, strict=True):
                [value] = self._copy([old], known)
                with old.location:
                    if kept.type == value.type:
                        following.append((Expr(kept) + Expr(value)).value)
                    else:
                        following.append(self._with_part(kept, step, value))
            return following

        stacks = [empty([self._steps, *shape_of(v)], element_type(v)) for v in plan.weighted]
        results = self._sweep([*stacks, *(constant(0, each.type) for each in summed)], body)
        for value, stack in zip(plan.weighted, results, strict=False):
            self._stacks[value].store_first(stack, self._count)
        for op, total in zip(plan.sums, results[len(stacks) :], strict=True):
            self._known[op.result] = clone(op, {op.inputs[0]: total}).result

    def _add_products(self) -> None:
        plan = self._plan

        def body(step: ir.Value, known: _Values, totals: list[ir.Value]) -> list[ir.Value]:
            known |= {each: self._stacks[each].load(step) for each in plan.prepared + plan.weighted}
            results = []
            for op, total in zip(plan.products, totals, strict=True):
                factors = self._copy([op.lhs, op.rhs], known)
                with op.location:
                    results.append(tile.DotOp(*factors, total).result)
            return results

        totals = self._sweep([constant(0, op.result.type) for op in plan.products], body)
        self._known |= {op.result: total for op, total in zip(plan.products, totals, strict=True)}
