"""Turns the reductions of linalg into `tile.reduce` and `tile.dot`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tilenpu import _ir
from tilenpu._frontends.linalg import lifting
from tilenpu._frontends.linalg.generic import Generic, as_result, as_scalar, require_static
from tilenpu._ir.arith import Expr
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

Combine = Callable[[list[ir.Value], list[ir.Value]], list[ir.Value]]
"""Builds what the values so far and the next elements make, on scalars or on tiles."""

# The associative ops, each with its neutral element for a given width.
NEUTRAL: dict[str, Callable[[int], float]] = {
    **dict.fromkeys(("addf", "addi", "ori", "xori", "maxui"), lambda _: 0),
    **dict.fromkeys(("mulf", "muli"), lambda _: 1),
    **dict.fromkeys(("andi", "minui"), lambda _: -1),
    **dict.fromkeys(("maximumf", "maxnumf"), lambda _: -math.inf),
    **dict.fromkeys(("minimumf", "minnumf"), lambda _: math.inf),
    "maxsi": lambda width: -(1 << width - 1),
    "minsi": lambda width: (1 << width - 1) - 1,
}
_TESTS = ("cmpf", "cmpi", "andi", "ori")


def _mnemonic(op: ir.OpView | None) -> str:
    return _ir.name_of(op).removeprefix("arith.")


def is_undefined(value: ir.Value) -> bool:
    op = _ir.producer(value)
    is_fresh = _ir.name_of(op) in ("tensor.empty", "bufferization.alloc_tensor")
    return is_fresh and not any(map(_ir.is_tile, value.owner.operands))


def _adds_nothing(initial: ir.Value, combiner: str) -> bool:
    if is_undefined(initial):
        return True
    op = _ir.producer(initial)
    is_wrapped = _ir.name_of(op) == "tensor.from_elements" and not initial.type.rank
    number = _ir.constant_of(initial.owner.operands[0] if is_wrapped else initial)
    if number is None or combiner not in NEUTRAL:
        return False
    width = Expr(initial).width
    neutral = NEUTRAL[combiner](width)
    return number == neutral if Expr(initial).is_float else (number - neutral) % (1 << width) == 0


def fill_combiner(op: tile.CombineOp, combine: Combine) -> list[ir.Value]:
    """Gives a new reduction or scan its region, and returns its results."""
    elements = list(map(_ir.element_type, op.inputs))
    block = _ir.append_block(op.body, elements * 2)
    arguments = list(block.arguments)
    with ir.InsertionPoint(block):
        tile.YieldOp(combine(arguments[: len(elements)], arguments[len(elements) :]))
    return list(op.outputs)


def applying(name: str) -> Combine:
    """The combiner that is one `arith` op."""

    def combine(so_far: list[ir.Value], elements: list[ir.Value]) -> list[ir.Value]:
        a, b = lifting.together(*so_far, *elements)
        return [a.apply(f"arith.{name}", b).value]

    return combine


def _reduce(tiles: list[ir.Value], axes: Sequence[int], combine: Combine) -> list[ir.Value]:
    """Combines along some axes, which stay with size 1. Neighbouring axes take one reduction."""
    shape, axes = shape_of(tiles[0]), sorted(axes)
    while axes:
        last = first = axes.pop()
        while axes and axes[-1] == first - 1:
            first = axes.pop()
        merged = [*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]]
        reduction = tile.ReduceOp([_ir.reshape(each, merged) for each in tiles], axis=first)
        shape[first : last + 1] = [1] * (last + 1 - first)
        tiles = [_ir.reshape(each, shape) for each in fill_combiner(reduction, combine)]
    return tiles


def _replaying(
    ops: Sequence[ir.OpView],
    accumulators: Sequence[ir.Value],
    elements: Sequence[ir.Value],
    results: Sequence[ir.Value],
) -> Combine:
    def combine(so_far: list[ir.Value], next_elements: list[ir.Value]) -> list[ir.Value]:
        lifted = dict(zip((*accumulators, *elements), (*so_far, *next_elements), strict=True))
        lifting.lift(ops, lifted)
        return [lifted.get(result, result) for result in results]

    return combine


def lower_reduce(op: ir.OpView) -> list[ir.Value] | None:
    """The `linalg.reduce` that Triton-Ascend makes of a combiner, which Triton takes to be
    associative. It has no initial values, or else, for argmax and argmin, only placeholders."""
    count = len(op.results)
    inputs, initial = list(op.operands[:count]), list(op.operands[count:])
    if not count or not ("reduce_mode" in op.attributes or all(map(is_undefined, initial))):
        return None
    if list(map(_ir.element_type, inputs)) != list(map(_ir.element_type, initial)):
        return None
    require_static(op)
    block = op.regions[0].blocks[0]
    *body, end = block.operations
    combine = _replaying(body, block.arguments[:count], block.arguments[count:], end.operands)
    reduced = _reduce(inputs, list(op.attributes["dimensions"]), combine)
    return [as_result(each, like.type) for each, like in zip(reduced, initial, strict=True)]


class Reduction:
    """A generic's body, as the ops that make elements and those that accumulate them."""

    def __init__(self, generic: Generic) -> None:
        self._generic = generic
        self._accumulators = generic.arguments[generic.first_output :]
        self._running = set(self._accumulators)
        self._making: list[ir.OpView] = []
        self._combining: list[ir.OpView] = []
        for op in generic.body:
            used = [value for each in (op, *_ir.walk(op)) for value in each.operands]
            combines = not self._running.isdisjoint(used)
            (self._combining if combines else self._making).append(op)
            self._running.update(op.results if combines else ())

    def lower(self) -> list[ir.Value] | None:
        """The results, or None if the accumulation is not known to be associative."""
        generic = self._generic
        elements = list(map(self._element_of, generic.yielded, self._accumulators))
        if any(element is None for element in elements):
            return None
        names = [_mnemonic(_ir.producer(value)) for value in generic.yielded]
        if len(self._combining) == len(names) and all(name in NEUTRAL for name in names):
            if (product := _contraction(generic, names, elements[0])) is not None:
                return [product]
            lifted = generic.lift(self._making, generic.first_output)
            return [
                self._accumulate([output], [lifted.get(element, element)], applying(name), name)[0]
                for output, element, name in zip(generic.outputs, elements, names, strict=True)
            ]
        if not self._only_chooses(elements):
            return None
        lifted = generic.lift(self._making, generic.first_output)
        combine = _replaying(self._combining, self._accumulators, elements, generic.yielded)
        return self._accumulate(generic.outputs, [lifted.get(e, e) for e in elements], combine)

    def _element_of(self, result: ir.Value, accumulator: ir.Value) -> ir.Value | None:
        """What the op that makes a result merges into the accumulator."""
        op = _ir.producer(result)
        if op is None or _mnemonic(op) not in (*NEUTRAL, "select") or lifting.is_index(result):
            return None
        a, b = op.operands[len(op.operands) - 2 :]
        element = b if a == accumulator else a
        return element if accumulator in (a, b) and element not in self._running else None

    def _only_chooses(self, elements: list[ir.Value]) -> bool:
        """Whether it keeps the better of two candidates, as argmax does."""
        if len(set(elements)) < len(elements):
            return False
        known = {*self._running, *elements}
        rivals = [{a, b} for a, b in zip(self._accumulators, elements, strict=True)]
        for op in self._combining:
            name, operands = _mnemonic(op), set(op.operands)
            compares = name.startswith(("cmp", "max", "min"))
            is_logic = name in _TESTS and str(op.result.type) == "i1"
            allowed = operands in rivals if compares else is_logic or name == "select"
            if not (allowed and operands <= known):
                return False
        return True

    def _accumulate(
        self, outputs: Sequence[int], elements: list[ir.Value], combine: Combine, name: str = ""
    ) -> list[ir.Value]:
        generic = self._generic
        tiles = [lifting.spread(element, generic.shape) for element in elements]
        values = _reduce(tiles, list(map(generic.loops.index, generic.reduced)), combine)
        if not all(_adds_nothing(generic.operands[output], name) for output in outputs):
            if len(generic.reduced) == len(generic.loops):
                values = list(map(as_scalar, values))
            values = combine(list(map(generic.read, outputs)), values)
        return list(map(generic.result, outputs, values))


def _factor(generic: Generic, value: ir.Value) -> int | None:
    """The input that a value is, perhaps widened."""
    if _mnemonic(_ir.producer(value)) in ("extf", "extsi"):
        value = value.owner.operands[0]
    inputs = generic.arguments[: generic.first_output]
    return inputs.index(value) if value in inputs and Expr(value).width > 1 else None


def _contraction(generic: Generic, combiners: list[str], element: ir.Value) -> ir.Value | None:
    """A sum of products of two inputs that have rows and columns of their own, as a dot."""
    if (*combiners, _mnemonic(_ir.producer(element))) not in (("addf", "mulf"), ("addi", "muli")):
        return None
    a, b = (_factor(generic, value) for value in element.owner.operands)
    if a is None or b is None or generic.arguments[a].type != generic.arguments[b].type:
        return None
    (output,) = generic.outputs
    left, right, out = map(generic.loops_of, (a, b, output))
    if not left or not right or not out or not set(generic.reduced) <= set(left) & set(right):
        return None
    if out[-1] not in right:  # so that the product needs no transposition
        a, b, left, right = b, a, right, left
    batch = [loop for loop in out if loop in left and loop in right]
    rows, columns = ([loop for loop in out if loop not in other] for other in (right, left))
    if not rows or not columns or set(rows) & set(columns):
        return None
    depth = [loop for loop in left if loop in generic.reduced]

    def matrices(operand: int, loops: list[int], *groups: list[int]) -> ir.Value:
        value = generic.arranged(generic.operands[operand], loops, sum(groups, batch))
        sizes = [math.prod(generic.sizes[loop] for loop in group) for group in (batch, *groups)]
        return _ir.reshape(value, sizes if sizes[0] > 1 else sizes[1:])

    lhs, rhs = matrices(a, left, rows, depth), matrices(b, right, depth, columns)
    product = tile.DotOp(lhs, rhs, matrices(output, out, rows, columns)).result
    product = generic.arranged(product, [*batch, *rows, *columns], out)
    return as_result(product, generic.operands[output].type)
