"""The folds of the `tile` dialect, which MLIR's canonicalizer cannot know."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tilenpu.builders import (
    broadcast,
    index_value,
    only_element,
    recreate,
    reshape,
    shaped,
    splat,
    splat_scalar,
    sub,
)
from tilenpu.dialects import ir, tile
from tilenpu.passes import (
    Pass,
    constant_of,
    element_type,
    erase_dead_ops,
    is_elementwise,
    is_splat,
    is_tile,
    name_of,
    option,
    producer,
    rewrite,
    run_passes,
    shape_of,
)

_CARRIED = ("i1", "f64")
"""Legalisation moves these in other types, which must stay so."""


@dataclass(frozen=True)
class Simplify(Pass, name="tile-simplify"):
    """Computes on as few elements as possible, and drops shape ops that change nothing.

    Expects: `tile` kernels.
    Guarantees: arithmetic on uniform tiles is scalar, arithmetic on broadcast tiles comes before
    the broadcast, and no op is dead.
    """

    optional = True

    masks: bool = option(
        True, "compare before broadcasting, which leaves broadcasts of masks and f64"
    )

    def run(self, module: ir.Operation) -> None:
        rewrite(module, self._simplify)
        erase_dead_ops(module)
        run_passes(module, "cse")

    def _simplify(self, op: ir.OpView) -> ir.Value | list[ir.Value] | None:
        if not is_elementwise(op):
            found = (rule(op) for rule in _SHAPE_RULES.get(name_of(op), ()))
            return next((value for value in found if value is not None), None)
        scalar = _scalar_from_splats(op)
        if scalar is not None or (not self.masks and str(element_type(op.results[0])) in _CARRIED):
            return scalar
        return _narrow_from_broadcasts(op)


def _scalar_from_splats(op: ir.OpView) -> ir.Value | None:
    tiles = [operand for operand in op.operands if is_tile(operand)]
    if not tiles or len(op.results) != 1 or not all(map(is_splat, tiles)):
        return None
    scalars = [splat_scalar(value) if is_tile(value) else value for value in op.operands]
    [scalar] = recreate(op, scalars, [element_type(op.result)])
    return splat(scalar, shape_of(op.result))


def _narrow_from_broadcasts(op: ir.OpView) -> ir.Value | None:
    varying = [value for value in op.operands if is_tile(value) and not is_splat(value)]
    producers = [producer(value) for value in varying]
    sources = [each.source for each in producers if isinstance(each, tile.BroadcastOp)]
    if not sources or len(sources) != len(varying) or len(op.results) != 1:
        return None
    shape = [max(sizes) for sizes in zip(*map(shape_of, sources), strict=True)]
    if shape == shape_of(op.result):
        return None

    def narrowed(value: ir.Value) -> ir.Value:
        if is_splat(value):
            return splat(splat_scalar(value), shape)
        return broadcast(sources[varying.index(value)], shape) if is_tile(value) else value

    operands = [narrowed(value) for value in op.operands]
    [result] = recreate(op, operands, [shaped(shape, element_type(op.result))])
    return broadcast(result, shape_of(op.result))


def _rearranged_splat(op: ir.OpView) -> ir.Value | None:
    return splat(splat_scalar(op.source), shape_of(op.result)) if is_splat(op.source) else None


def _merged(op: tile.BroadcastOp | tile.ReshapeOp) -> ir.Value | None:
    """Two broadcasts in a row are one, and so are two reshapes."""
    if isinstance(earlier := producer(op.source), type(op)):
        build = broadcast if isinstance(op, tile.BroadcastOp) else reshape
        return build(earlier.source, shape_of(op.result))
    return op.source if op.source.type == op.result.type else None


def _reshaped_before_broadcast(op: tile.ReshapeOp) -> ir.Value | None:
    """Dropping axes of size 1 first lets an instruction repeat the source as it reads."""
    shape, repeated = shape_of(op.result), producer(op.source)
    if not isinstance(repeated, tile.BroadcastOp):
        return None
    kept = [k for k, size in enumerate(shape_of(op.source)) if size > 1]
    if [shape_of(op.source)[k] for k in kept] != shape:
        return None
    return broadcast(reshape(repeated.source, [shape_of(repeated.source)[k] for k in kept]), shape)


def _transpose_of_unit_axes(op: tile.TransposeOp) -> ir.Value | None:
    shape = shape_of(op.source)
    moved = [axis for axis in op.permutation if shape[axis] > 1]
    return reshape(op.source, shape_of(op.result)) if moved == sorted(moved) else None


def _merged_transposes(op: tile.TransposeOp) -> ir.Value | None:
    if not isinstance(earlier := producer(op.source), tile.TransposeOp):
        return None
    order = [earlier.permutation[axis] for axis in op.permutation]
    return tile.TransposeOp(earlier.source, permutation=order).result


def _extracted_early(op: ir.OpView) -> ir.Value | None:
    source = op.operands[0]
    if is_splat(source):
        return splat_scalar(source)
    if isinstance(earlier := producer(source), tile.ReshapeOp) and set(shape_of(source)) == {1}:
        return only_element(earlier.source)
    return None


def _other_operand(value: ir.Value, name: str, known: ir.Value) -> ir.Value | None:
    op = producer(value)
    if op is None or name_of(op) != name or known not in (operands := list(op.operands)):
        return None
    return operands[1 - operands.index(known)]


def _is_narrow(index: ir.Value) -> bool:
    """Whether subtracting an offset from it cannot overflow."""
    is_cast = name_of(producer(index)) == "arith.index_cast"
    return index.owner.operands[0].type.width <= 32 if is_cast else constant_of(index) is not None


def _unclamped(bound: ir.Value, size: int) -> ir.Value:
    """`min(start + size, max(start, end)) - start` bounds a tile just as `end - start` does."""
    if (difference := producer(bound)) is None or name_of(difference) != "arith.subi":
        return bound
    least, start = difference.operands
    for whole in least.owner.operands if name_of(producer(least)) == "arith.minsi" else ():
        length = _other_operand(whole, "arith.addi", start)
        end = _other_operand(least, "arith.minsi", whole)
        if length is not None and end is not None and (constant_of(length) or 0) >= size:
            inner = _other_operand(end, "arith.maxsi", start)
            return index_value(
                sub(inner if inner is not None and _is_narrow(inner) else end, start)
            )
    return bound


def _without_clamps(op: tile.AccessOp) -> list[ir.Value] | None:
    upper = list(map(_unclamped, op.upper, shape_of(op.tile)))
    if upper == op.upper:
        return None
    results = {"result": op.result.type} if isinstance(op, tile.LoadOp) else {}
    return list(op.rebuild(upper=upper, **results).results)


_SHAPE_RULES: dict[str, list[Callable[[Any], ir.Value | list[ir.Value] | None]]] = {
    "tile.broadcast": [_rearranged_splat, _merged],
    "tile.reshape": [_rearranged_splat, _merged, _reshaped_before_broadcast],
    "tile.transpose": [_rearranged_splat, _transpose_of_unit_axes, _merged_transposes],
    "tile.flip": [_rearranged_splat],
    "tile.load": [_without_clamps],
    "tile.store": [_without_clamps],
    "tensor.extract": [_extracted_early],
}
