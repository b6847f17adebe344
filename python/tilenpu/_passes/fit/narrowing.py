"""Makes ops compute a part of their tiles."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tilenpu._analysis.axes import SLICES, Axis, Dimension, Role, dimensions
from tilenpu._ir import (
    before,
    clone,
    element_type,
    is_splat,
    name_of,
    producer,
    shaped,
    splat,
    splat_scalar,
)
from tilenpu._ir.arith import Expr, Index, add, index_expr, index_value, known, mul, sub
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


@dataclass(frozen=True)
class Window:
    """`size` consecutive parts of an axis that is cut into `total`."""

    start: Index
    size: int
    total: int

    def start_on(self, axis: Axis) -> Index:
        return mul(self.start, axis.size // self.total)

    def shape_of(self, axis: Axis) -> list[int]:
        shape = shape_of(axis.value)
        shape[axis.number] = self.size * (axis.size // self.total)
        return shape

    def type_of(self, axis: Axis) -> ir.Type:
        return shaped(self.shape_of(axis), element_type(axis.value))

    def mirrored(self) -> Window:
        return replace(self, start=sub(self.total - self.size, self.start))


def narrow(found: Sequence[Dimension], window: Window) -> None:
    """Has ops define only the window along these dimensions. Operands are the caller's care."""
    types = {axis.value: window.type_of(axis) for each in found for axis in each.outputs}
    for each in found:
        with before(each.op):
            _move_to_window(each, window)
    for value, type in types.items():
        value.set_type(type)


def _move_to_window(dimension: Dimension, window: Window) -> None:
    op = dimension.op
    if isinstance(op, tile.ArangeOp):
        start = index_expr(window.start_on(dimension.outputs[0])).cast("index_cast", "i32")
        op.start = (Expr(op.start) + start).value
    elif name_of(op) in SLICES:
        [axis], sizes = dimension.outputs, list(op.attributes["static_sizes"])
        sizes[axis.number] = window.shape_of(axis)[axis.number]
        op.attributes["static_sizes"] = ir.DenseI64ArrayAttr.get(sizes)
    elif isinstance(op, tile.HistogramOp) and dimension.outputs:
        values = Expr(op.source)
        values = values.cast("extsi", "i32") if values.width < 32 else values
        start = index_expr(window.start_on(dimension.outputs[0])).cast("index_cast", values.element)
        op.source = (values - Expr(splat(start.value, shape_of(op.source)))).value
    elif isinstance(op, tile.AccessOp):
        axis = Axis(op.tile, dimension.axes[0].number)
        _advance(op, axis.number, window.start_on(axis))


def _advance(op: tile.AccessOp, axis: int, start: Index) -> None:
    op.offset = index_value(add(known(op.offset), mul(start, known(op.strides[axis]))))
    for bounds in filter(None, map(op.operand_indices, ("lower", "upper"))):
        op.operands[bounds[axis]] = index_value(sub(known(op.operands[bounds[axis]]), start))


class Part(NamedTuple):
    """The window of a tile along an axis, counted from the far end if `mirrored`."""

    axis: Axis
    mirrored: bool = False


class Step(NamedTuple):
    """How to get a part: by running `dimension`'s op on other parts, or else as a slice."""

    part: Part
    dimension: Dimension | None

    @property
    def needs(self) -> list[Part]:
        if self.dimension is None:
            return []
        mirrored = self.part.mirrored != (self.dimension.role is Role.MIRRORED)
        return [Part(axis, mirrored) for axis in self.dimension.input_axes]


def recipe(axes: Sequence[Axis], recompute: Callable[[ir.Value], bool]) -> list[Step]:
    """The steps that give the parts along these axes, each after those that it needs."""
    steps: dict[Part, Step] = {}
    pending: list[Part | Step] = [Part(axis) for axis in reversed(axes)]
    while pending:
        item = pending.pop()
        if isinstance(item, Step):
            steps[item.part] = item
        elif item not in steps:
            step = Step(item, _definition(item.axis) if recompute(item.axis.value) else None)
            pending += [step, *reversed(step.needs)]
    return list(steps.values())


def _definition(axis: Axis) -> Dimension:
    return next(each for each in dimensions(producer(axis.value)) if axis in each.outputs)


def compute_parts(steps: Iterable[Step], window: Window) -> dict[Part, ir.Value]:
    """Builds a recipe at the insertion point."""
    parts: dict[Part, ir.Value] = {}
    for step in steps:
        axis, dimension = step.part.axis, step.dimension
        own = window.mirrored() if step.part.mirrored else window
        if is_splat(axis.value):
            parts[step.part] = splat(splat_scalar(axis.value), own.shape_of(axis))
        elif dimension is None:
            parts[step.part] = extract_window(axis, own)
        else:
            copy = narrowed_copy(dimension, own, [parts[part] for part in step.needs])
            parts[step.part] = copy.results[ir.OpResult(axis.value).result_number]
    return parts


def narrowed_copy(dimension: Dimension, window: Window, inputs: Sequence[ir.Value]) -> ir.OpView:
    """Builds the op, which is not a loop or a branch, again for one window of its inputs."""
    copy = clone(dimension.op, {})
    outputs = tuple(
        Axis(copy.results[ir.OpResult(value).result_number], k) for value, k in dimension.outputs
    )
    narrow([replace(dimension, op=copy, outputs=outputs)], window)
    for (use, _), value in zip(dimension.inputs, inputs, strict=True):
        copy.operands[use.position] = value
    return copy


def counterpart(dimension: Dimension, copy: ir.OpView) -> Dimension:
    """The same dimension in a copy of its op."""
    ends = [(each.inputs, each.outputs) for each in dimensions(dimension.op)]
    return dimensions(copy)[ends.index((dimension.inputs, dimension.outputs))]


def narrow_together(
    found: Sequence[Dimension], window: Window, recompute: Callable[[ir.Value], bool]
) -> None:
    """Narrows ops in place. Of each tile that they read and none of them defines, takes a part."""
    defined = {axis for each in found for axis in each.outputs}
    parts = []
    for each in found:
        for (use, _), axis in zip(each.inputs, each.input_axes, strict=True):
            if axis not in defined:
                with before(use.op):
                    parts.append(
                        (use, compute_parts(recipe([axis], recompute), window)[Part(axis)])
                    )
    narrow(found, window)
    for use, part in parts:
        use.op.operands[use.position] = part


def extract_window(axis: Axis, window: Window) -> ir.Value:
    return _slice_op("tensor.extract_slice", [axis.value], window.type_of(axis), axis, window)


def insert_window(part: ir.Value, axis: Axis, window: Window) -> ir.Value:
    return _slice_op("tensor.insert_slice", [part, axis.value], axis.value.type, axis, window)


def _slice_op(
    name: str, tiles: list[ir.Value], result: ir.Type, axis: Axis, window: Window
) -> ir.Value:
    sizes = window.shape_of(axis)
    offsets = [0] * len(sizes)
    offsets[axis.number] = ir.ShapedType.get_dynamic_size()
    attributes = {
        "static_offsets": ir.DenseI64ArrayAttr.get(offsets),
        "static_sizes": ir.DenseI64ArrayAttr.get(sizes),
        "static_strides": ir.DenseI64ArrayAttr.get([1] * len(sizes)),
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get([1] * len(tiles) + [1, 0, 0]),
    }
    operands = [*tiles, index_value(window.start_on(axis))]
    return ir.Operation.create(name, [result], operands, attributes).result
