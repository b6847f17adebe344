"""Questions about a `linalg.generic`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

from tilenpu._frontends.graph.expressions import ZERO, Polynomial
from tilenpu._ir import blocks_of, element_type, is_elementwise, is_used, name_of, producer, users
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

WIDENINGS = ("arith.extf", "arith.extsi")
_EXTREMES = ("arith.maximumf", "arith.minimumf", "arith.maxsi", "arith.minsi")
WIDEST_NARROW_PRODUCT = 384
_LARGE = 1 << 13
_IN_TILED_BODIES = (
    *("arith.constant", "cf.assert", "linalg.index", "linalg.yield"),
    *("tensor.dim", "tensor.extract"),
)


def loop_of(expression: ir.AffineExpr) -> int | None:
    """The loop that a result of an indexing map is, if it is just that."""
    return expression.position if isinstance(expression, ir.AffineDimExpr) else None


def is_shaped(value: ir.Value) -> bool:
    return isinstance(value.type, ir.ShapedType)


class Generic:
    def __init__(self, op: ir.OpView) -> None:
        self.op = op
        self.operands: list[ir.Value] = list(op.operands)
        self.input_count: int = op.attributes["operandSegmentSizes"][0]
        self.loop_count = len(op.attributes["iterator_types"])
        self.maps = [list(map.value.results) for map in op.attributes["indexing_maps"]]
        [self.body] = blocks_of(op)
        self.arguments: list[ir.Value] = list(self.body.arguments)
        *self.steps, self.end = self.body.operations
        self.yielded: list[ir.Value] = list(self.end.operands)

    @property
    def outputs(self) -> list[ir.Value]:
        return self.operands[self.input_count :]

    def loops_of(self, operand: int) -> list[int]:
        """The loops that index an operand directly."""
        return [loop for loop in map(loop_of, self.maps[operand]) if loop is not None]

    def is_one_to_one(self, operand: int) -> bool:
        """Whether different loops index the operand's axes, those of size 1 aside."""
        loops = self.loops_of(operand)
        return len(set(loops)) == len(loops) and all(
            loop_of(expression) is not None
            or (size == 1 and isinstance(expression, ir.AffineConstantExpr))
            for expression, size in zip(
                self.maps[operand], shape_of(self.operands[operand]), strict=True
            )
        )

    def repeats(self, operand: int) -> bool:
        """Whether a loop of the output, longer than 1, does not move through the operand."""
        axes = zip(self.maps[self.input_count], shape_of(self.outputs[0]), strict=True)
        return any(size != 1 and loop_of(each) not in self.loops_of(operand) for each, size in axes)

    @cached_property
    def reduced(self) -> list[int]:
        """The loops that return to the same element of the output."""
        kept = self.loops_of(self.input_count)
        return [loop for loop in range(self.loop_count) if loop not in kept]

    @cached_property
    def can_tile(self) -> bool:
        """Whether each output element is a straight-line function of its own coordinates."""
        outputs = range(self.input_count, len(self.operands))
        return (
            len({frozenset(self.loops_of(output)) for output in outputs}) == 1
            and all(map(self.is_one_to_one, outputs))
            and all(
                name_of(op) in _IN_TILED_BODIES or (is_elementwise(op) and len(op.results) == 1)
                for op in self.steps
            )
        )

    @property
    def only_moves(self) -> bool:
        """Whether it fills, copies, broadcasts or transposes."""
        return self.can_tile and not self.steps and not self.reduced

    @property
    def is_dynamic_broadcast(self) -> bool:
        """Whether it reads a tensor at its own indices, or at 0 along axes that may have size 1."""
        names = {name_of(op) for op in self.steps}
        is_plain = names <= {"linalg.index", "arith.cmpi", "arith.select", "tensor.extract"}
        return is_plain and not self.input_count and not self.reduced and len(self.gathered) == 1

    @cached_property
    def is_contraction(self) -> bool:
        """Whether it sums the products of two inputs that are indexed differently."""
        names = [name_of(op) for op in self.steps if name_of(op) not in WIDENINGS]
        return (
            names in (["arith.mulf", "arith.addf"], ["arith.muli", "arith.addi"])
            and bool(self.reduced)
            and self.input_count == 2
            and self.maps[0] != self.maps[1]
        )

    @property
    def is_narrow_integer_product(self) -> bool:
        """Whether it multiplies bytes by a matrix whose columns all fit one tile."""
        if not self.is_contraction or str(element_type(self.operands[0])) != "i8":
            return False
        *outer, columns = self.loops_of(self.input_count) or [-1]
        return (
            self.loops_of(1) == [*self.reduced, columns]
            and self.loops_of(0) == [*outer, *self.reduced]
            and all(map(self.is_one_to_one, (0, 1)))
            and len(self.reduced) == 1
            and 1 < shape_of(self.operands[1])[-1] <= WIDEST_NARROW_PRODUCT
        )

    @cached_property
    def summary(self) -> str | None:
        """The combiner, if it finds an extreme of a whole large tensor that has other readers."""
        if self.input_count != 1 or len(self.op.results) != 1 or len(self.steps) != 1:
            return None
        source, (combiner, term) = self.operands[0], self.combination(0) or ("", None)
        shape = shape_of(source)
        is_large = min(shape, default=0) < 0 or math.prod(shape) >= _LARGE
        is_whole = self.can_tile and len(self.reduced) == self.loop_count == len(self.loops_of(0))
        if not (combiner in _EXTREMES and is_large and is_whole and self.is_one_to_one(0)):
            return None
        readers = [op for op in users(source) if name_of(op) != "tensor.dim"]
        is_plain = term == self.arguments[0] and source.type.element_type.width in (16, 32)
        return combiner if is_plain and len(readers) > 1 else None

    def loops_at(self, output: int, point: Sequence[Polynomial]) -> list[Polynomial]:
        """The first iteration that reaches an element of an output."""
        loops = dict(zip(map(loop_of, self.maps[self.input_count + output]), point, strict=True))
        return [loops.get(loop, ZERO) for loop in range(self.loop_count)]

    def beside(self, output: int, point: Sequence[Polynomial], other: int) -> list[Polynomial]:
        """The element of another output that the same iterations reach."""
        loops = self.loops_at(output, point)
        return [
            ZERO if k is None else loops[k]
            for k in map(loop_of, self.maps[self.input_count + other])
        ]

    def reads(self, operand: int) -> bool:
        return is_used(self.arguments[operand])

    @property
    def gathered(self) -> list[ir.Value]:
        """The tensors that the body indexes by itself."""
        return [op.operands[0] for op in self.steps if name_of(op) == "tensor.extract"]

    def needed_for(self, values: Iterable[ir.Value]) -> set[ir.Value]:
        """The values, and those that the body computes them from."""
        needed = set(values)
        for op in reversed(self.steps):
            if needed.intersection(op.results):
                needed.update(op.operands)
        return needed

    def combination(self, result: int) -> tuple[str, ir.Value] | None:
        """The op and the other operand, if a result is `op(what it was, something else)`."""
        accumulators = self.arguments[self.input_count :]
        op = producer(self.yielded[result])
        if op is None or len(op.operands) != 2:
            return None
        for accumulator, other in (op.operands, reversed(op.operands)):
            if accumulator == accumulators[result] and self.needed_for([other]).isdisjoint(
                accumulators
            ):
                return name_of(op), other
        return None
