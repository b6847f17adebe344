"""A `linalg.generic` on tiles, seen as arithmetic on its iteration space."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from tilenpu import _ir
from tilenpu._frontends.linalg import lifting
from tilenpu._frontends.linalg.lifting import Lifted
from tilenpu._frontends.triton.tiles import positions
from tilenpu._ir.arith import Expr, Index, index_value
from tilenpu._ir.control import carrying_loop
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_AFFINE_OPS = {
    ir.AffineAddExpr: "arith.addi",
    ir.AffineMulExpr: "arith.muli",
    ir.AffineFloorDivExpr: "arith.floordivsi",
    ir.AffineCeilDivExpr: "arith.ceildivsi",
}


def require_static(op: ir.OpView) -> None:
    for value in (*op.operands, *op.results):
        type = value.type
        is_tile = isinstance(type, ir.RankedTensorType) and min(type.shape, default=1) > 0
        if isinstance(type, ir.ShapedType) and not is_tile:
            message = f"'{_ir.name_of(op)}' needs static, non-empty tensors here, but has {type}"
            raise UnsupportedError.at(op, message)


def as_result(value: ir.Value, type: ir.RankedTensorType) -> ir.Value:
    """A scalar, or a tile with the right number of elements, as a tensor of any rank."""
    if type.rank:
        return (
            _ir.reshape(value, type.shape) if _ir.is_tile(value) else _ir.splat(value, type.shape)
        )
    return _ir.build("tensor.from_elements", [as_scalar(value)], type)


def as_scalar(value: ir.Value) -> ir.Value:
    """A scalar, or the one element of a tensor."""
    if _ir.name_of(_ir.producer(value)) in ("tensor.from_elements", "tensor.splat"):
        return value.owner.operands[0]
    return _ir.only_element(value) if _ir.is_tile(value) else value


class Generic:
    """Lifted values have an axis for each loop, in the order `self.loops`."""

    def __init__(self, op: ir.OpView) -> None:
        require_static(op)
        self.op = op
        self.operands = list(op.operands)
        self.maps = [list(each.value.results) for each in op.attributes["indexing_maps"]]
        self.first_output = len(self.operands) - len(op.results)
        self.outputs = range(self.first_output, len(self.operands))
        kinds = list(map(str, op.attributes["iterator_types"]))
        self.reduced = [loop for loop, kind in enumerate(kinds) if "reduction" in kind]
        self.sizes = {
            expression.position: size
            for operand, map in zip(self.operands, self.maps, strict=True)
            for expression, size in zip(map, shape_of(operand), strict=True)
            if isinstance(expression, ir.AffineDimExpr)
        }
        block = op.regions[0].blocks[0]
        self.arguments = list(block.arguments)
        *self.body, end = block.operations
        self.yielded = list(end.operands)

    def loops_of(self, operand: int) -> list[int] | None:
        """The loop along each axis, if each has its own. Axes of size 1 need not have one."""
        loops = []
        for expression, size in zip(
            self.maps[operand], shape_of(self.operands[operand]), strict=True
        ):
            if isinstance(expression, ir.AffineDimExpr) and expression.position not in loops:
                loops.append(expression.position)
            elif size > 1:
                return None
        return loops

    @cached_property
    def loops(self) -> list[int]:
        """As the largest operands have them, so that those need no transposition."""
        for operand in (*self.outputs, *range(self.first_output)):
            loops = self.loops_of(operand)
            if loops is not None and len(loops) == len(self.sizes):
                return loops
        return sorted(self.sizes)

    @property
    def shape(self) -> list[int]:
        return [self.sizes[loop] for loop in self.loops]

    @property
    def writes_each_element_once(self) -> bool:
        """Whether each point of the parallel loops has its own element of each output."""
        parallel = set(self.sizes) - set(self.reduced)
        return all(
            (loops := self.loops_of(output)) is not None and set(loops) == parallel
            for output in self.outputs
        )

    def arranged(self, value: ir.Value, loops: Sequence[int], order: Sequence[int]) -> ir.Value:
        """A tile with an axis for each of `loops`, with those axes in another order."""
        value = _ir.reshape(value, [self.sizes[loop] for loop in loops])
        return lifting.permuted(value, [loops.index(loop) for loop in order if loop in loops])

    def read(self, operand: int) -> ir.Value:
        """The operand's element at each point, lifted."""
        value, loops = self.operands[operand], self.loops_of(operand)
        if loops is None:
            point = {loop: self._position(loop) for loop in self.loops}
            return lifting.pick(value, [_evaluate(each, point) for each in self.maps[operand]])
        if not loops or _ir.is_splat(value):
            return _ir.splat_scalar(value) if _ir.is_splat(value) else as_scalar(value)
        narrow = [self.sizes[loop] if loop in loops else 1 for loop in self.loops]
        if [loop for loop in self.loops if loop in loops] != loops:
            value = self.arranged(value, loops, self.loops)
        return _ir.reshape(value, narrow)

    def result(self, output: int, value: ir.Value) -> ir.Value:
        """What an output is, given a lifted value that does not vary along reduced loops."""
        loops, type = self.loops_of(output), self.operands[output].type
        if loops and _ir.is_tile(value):
            full = [self.sizes[loop] if loop in loops else 1 for loop in self.loops]
            value = lifting.spread(value, full)
            if (present := [loop for loop in self.loops if loop in loops]) != loops:
                value = self.arranged(value, present, loops)
        return as_result(value, type)

    def lift(self, ops: Sequence[ir.OpView], arguments: int) -> Lifted:
        """Lifts ops of the body, which may use its first `arguments` arguments."""
        used = [k for k in range(arguments) if _ir.is_used(self.arguments[k])]
        lifted = {self.arguments[k]: self.read(k) for k in used}
        lifted |= {op.result: self._position(_loop_of(op)) for op in ops if _is_index(op)}
        lifting.lift([op for op in ops if not _is_index(op)], lifted)
        return lifted

    def _position(self, loop: int) -> ir.Value:
        return positions(self.shape, self.loops.index(loop))

    def in_parallel(self) -> list[ir.Value]:
        lifted = self.lift(self.body, len(self.arguments))
        return [
            self.result(output, lifted.get(value, value))
            for output, value in zip(self.outputs, self.yielded, strict=True)
        ]

    def in_scalar_loops(self) -> list[ir.Value]:
        """One point after another, which is right for any body and any maps."""

        def nest(point: list[ir.Value], outputs: list[ir.Value]) -> list[ir.Value]:
            if len(point) == len(self.sizes):
                return self._at_point(dict(enumerate(point)), outputs)
            size = self.sizes[len(point)]
            return carrying_loop(0, size, outputs, lambda k, now: nest([*point, k], now))

        initial = self.operands[self.first_output :]
        tiles = [each if each.type.rank else _ir.splat(as_scalar(each), [1]) for each in initial]
        results = zip(nest([], tiles), initial, strict=True)
        return [as_result(result, like.type) for result, like in results]

    def _at_point(self, point: dict[int, ir.Value], outputs: list[ir.Value]) -> list[ir.Value]:
        operands = [*self.operands[: self.first_output], *outputs]
        places = [
            [
                index_value(_evaluate(each, point))
                for each in map or [_zero()] * len(shape_of(value))
            ]
            for value, map in zip(operands, self.maps, strict=True)
        ]
        scalars = {
            argument: lifting.pick(operand, place) if _ir.is_tile(operand) else operand
            for argument, operand, place in zip(self.arguments, operands, places, strict=True)
        }
        for op in self.body:
            if _is_index(op):
                scalars[op.result] = point[_loop_of(op)]
            else:
                _ir.clone(op, scalars)
        updates = zip(self.yielded, outputs, places[self.first_output :], strict=True)
        return [
            _ir.build("tensor.insert", [scalars.get(value, value), output, *place], output.type)
            for value, output, place in updates
        ]


def _zero() -> ir.AffineExpr:
    return ir.AffineConstantExpr.get(0)


def _is_index(op: ir.OpView) -> bool:
    return _ir.name_of(op) == "linalg.index"


def _loop_of(index: ir.OpView) -> int:
    return int(index.attributes["dim"].value)


def _evaluate(expression: ir.AffineExpr, point: dict[int, ir.Value]) -> Index:
    """An affine expression of scalar or lifted indices."""
    if isinstance(expression, ir.AffineDimExpr):
        return point[expression.position]
    if isinstance(expression, ir.AffineConstantExpr):
        return int(expression.value)
    values = [index_value(_evaluate(side, point)) for side in (expression.lhs, expression.rhs)]
    is_lifted = any(map(_ir.is_tile, values))
    a, b = lifting.indices_together(*values) if is_lifted else map(Expr, values)
    if isinstance(expression, ir.AffineModExpr):
        return (a - a.apply("arith.floordivsi", b) * b).value
    return a.apply(_AFFINE_OPS[type(expression)], b).value
