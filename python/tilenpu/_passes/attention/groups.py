"""Builds the loop over groups of steps."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from tilenpu._analysis.axes import Axis
from tilenpu._analysis.control_flow import FOR_BOUNDS, inputs_of, needed_for
from tilenpu._builders.views import empty
from tilenpu._ir import (
    clone,
    constant,
    element_type,
    reshape,
    shaped,
    splat,
    splat_scalar,
)
from tilenpu._ir.arith import Expr, Index, index_expr, index_value, mul
from tilenpu._ir.control import carrying_loop
from tilenpu._ir.shapes import dense_strides, elements
from tilenpu._passes.attention.recurrence import (
    Maximum,
)
from tilenpu._passes.attention.roles import Roles
from tilenpu._passes.attention.row_chunks import SCORES
from tilenpu._passes.fit.narrowing import Window, extract_window, insert_window
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

STEPS = "tile.steps"
"""On a loop over the steps of a group: the most that there are."""

_Values: TypeAlias = dict[ir.Value, ir.Value]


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


class Groups:
    """Builds the loop over groups. Each sweep in it runs a part of the old body for each step."""

    def __init__(self, roles: Roles, steps: int) -> None:
        self._roles, self._found, self._steps = roles, roles.found, steps
        loop = roles.found.loop
        self._initial = dict(zip(roles.body.arguments[1:], loop.operands[FOR_BOUNDS:], strict=True))
        self._kept = [each for each in self._initial if each not in roles.found.counters]
        self._stacks: dict[ir.Value, _Stack] = {}

    def build(self) -> list[ir.Value]:
        lower, upper, step = (
            Expr(each).cast("index_cast", "index") for each in self._found.loop.operands[:3]
        )
        self._trips = ((upper - lower).maximum(0) + step - 1).apply("arith.divui", step)
        self._size = index_expr(self._steps)
        for scale in self._found.maximum.scales if self._found.maximum else ():
            number = Expr(splat_scalar(self._copy([scale], {})[0]))
            self._size = (number >= 0).select(self._size, 1)
        initial = [self._initial[each] for each in self._kept]
        results = carrying_loop(0, self._trips.value, initial, self._group, self._size.value)
        values = self._counters(self._trips) | dict(zip(self._kept, results, strict=True))
        return [values[each] for each in self._initial]

    def _counters(self, steps: Expr) -> _Values:
        """The loop's index and the integers that it carries, after so many steps."""
        loop, index = self._found.loop, self._roles.body.arguments[0]
        firsts = self._initial | {index: loop.operands[0]}
        values = {}
        for counter, step in (self._found.counters | {index: loop.operands[2]}).items():
            count = steps.cast("index_cast", element_type(step)).value
            grown = Expr(splat(count, shape_of(step))) * Expr(step)
            values[counter] = (Expr(firsts[counter]) + grown).value
        return values

    def _copy(self, values: Sequence[ir.Value], known: _Values) -> list[ir.Value]:
        """Builds the ops of the old body that give these values, beyond what is known."""
        unknown = (op for op in self._roles.ops if known.keys().isdisjoint(op.results))
        for op in needed_for(unknown, values):
            clone(op, known)
        return [known.get(value, value) for value in values]

    def _sweep(
        self,
        initial: Iterable[ir.Value],
        body: Callable[[ir.Value, _Values, list[ir.Value]], list[ir.Value]],
    ) -> list[ir.Value]:
        def run(step: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            most = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), self._steps)
            step.owner.owner.attributes[STEPS] = most
            return body(step, self._known | self._counters(self._first + Expr(step)), carried)

        return carrying_loop(0, self._count, list(initial), run)

    def _group(self, first: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
        roles, found = self._roles, self._found
        self._first, self._known = Expr(first), dict(zip(self._kept, carried, strict=True))
        self._count = (self._trips - self._first).minimum(self._size).maximum(1).value
        for value in (*roles.prepared, *roles.scores, *roles.weighted):
            self._stacks[value] = _Stack(value, self._steps)
        if roles.prepared:
            self._sweep([], functools.partial(self._store_all, roles.prepared, []))
        self._sweep([], functools.partial(self._store_all, roles.scores, roles.prepared))
        scores = {each: self._stacks[each].load_first(self._count) for each in roles.scores}
        if found.maximum:
            self._find_maximum(found.maximum, scores)
            self._copy([found.maximum.peak], self._known)
        self._add_weights(scores)
        self._add_products()
        following = dict(zip(self._initial, roles.end.operands, strict=True))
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

    def _find_maximum(self, maximum: Maximum, scores: _Values) -> None:
        """What the maximum is taken of replaces scores that nothing else needs."""
        roles, op = self._roles, maximum.reduction
        [final] = op.inputs
        later = [*roles.weighted, *(each.inputs[0] for each in roles.reductions)]
        ops = (each for each in roles.ops if {final, maximum.peak}.isdisjoint(each.results))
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
        roles = self._roles
        summed = [op.inputs[0] for op in roles.reductions]

        def body(step: ir.Value, known: _Values, carried: list[ir.Value]) -> list[ir.Value]:
            known |= {each: self._part(stack, step) for each, stack in scores.items()}
            following = []
            for old, kept in zip([*roles.weighted, *summed], carried, strict=True):
                [value] = self._copy([old], known)
                with old.location:
                    if kept.type == value.type:
                        following.append((Expr(kept) + Expr(value)).value)
                    else:
                        following.append(self._with_part(kept, step, value))
            return following

        stacks = [empty([self._steps, *shape_of(v)], element_type(v)) for v in roles.weighted]
        results = self._sweep([*stacks, *(constant(0, each.type) for each in summed)], body)
        for value, stack in zip(roles.weighted, results, strict=False):
            self._stacks[value].store_first(stack, self._count)
        for op, total in zip(roles.reductions, results[len(stacks) :], strict=True):
            self._known[op.result] = clone(op, {op.inputs[0]: total}).result

    def _add_products(self) -> None:
        roles = self._roles

        def body(step: ir.Value, known: _Values, totals: list[ir.Value]) -> list[ir.Value]:
            known |= {
                each: self._stacks[each].load(step) for each in roles.prepared + roles.weighted
            }
            results = []
            for product, total in zip(roles.products, totals, strict=True):
                factors = self._copy([product.term.lhs, product.term.rhs], known)
                with product.term.location:
                    results.append(tile.DotOp(*factors, total).result)
            return results

        starts, ends = [], []
        for each in roles.products:
            if roles.stays_on_cube(each):
                starts.append(self._known[each.slot.targets[0]])
                ends.append(each.slot.sources[1].value)
            else:
                starts.append(constant(0, each.term.result.type))
                ends.append(each.term.result)
        self._known.update(zip(ends, self._sweep(starts, body), strict=True))
