"""Lowers upstream arithmetic on tiles."""

from __future__ import annotations

from tilenpu._analysis.layout import fills_blocks
from tilenpu._builders.instructions import bitcast, on_elements
from tilenpu._builders.views import empty
from tilenpu._ir import (
    constant,
    element_type,
    is_splat,
    name_of,
    producer,
    recreate,
    reshape,
    splat_scalar,
    with_element,
)
from tilenpu._ir.shapes import elements, merge_axes
from tilenpu._passes import buffer_instructions
from tilenpu._passes.to_hivm import scalar_loops
from tilenpu._passes.units import VectorUnit
from tilenpu_dialects import hivm, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_MOST_AXES = 3
"""Of the library's element-wise routines."""
_UNSIGNED = ("arith.uitofp", "arith.fptoui")


def lower(unit: VectorUnit, op: ir.OpView) -> ir.Value | list[ir.Value]:
    operands, type = list(op.operands), op.results[0].type
    if instruction := buffer_instructions.instruction_for(op):
        return _arithmetic(op, instruction)
    if mode := buffer_instructions.comparison_for(op):
        return on_elements(hivm.VCmpOp, _with_scalars(operands, (1,)), type, compare_mode=mode)
    if buffer_instructions.is_conversion(op):
        wraps_to_bytes = name_of(op) == "arith.trunci" and type.element_type.width == 8
        if wraps_to_bytes and elements(op.result) % buffer_instructions.WRAPPED_BYTES:
            return _low_bytes(operands[0])
        is_unsigned = name_of(op) in _UNSIGNED and element_type(operands[0]).width > 1
        cast = {"cast": hivm.CastKind.UNSIGNED} if is_unsigned else {}
        rounding = buffer_instructions.rounding_of(op)
        return on_elements(hivm.VCastOp, operands, type, round_mode=rounding, **cast)
    if buffer_instructions.is_not(op):
        return on_elements(hivm.VNotOp, operands[:1], type)
    if name_of(op) == "arith.bitcast":
        return bitcast(operands[0], type.element_type)
    scalar_loops.explain(op, scalar_loops.missing_instruction(op))
    readers, scalars = (
        [scalar_loops.reader(unit, each) for each in operands],
        list(map(element_type, op.results)),
    )
    return scalar_loops.generate_all(
        unit,
        [result.type for result in op.results],
        lambda indices: recreate(op, [read(indices) for read in readers], scalars),
    )


def _low_bytes(value: ir.Value) -> ir.Value:
    """Extends the sign of each low byte, after which a saturating cast is exact."""

    def cast(source: ir.Value, element: str, mode: hivm.RoundMode) -> ir.Value:
        return on_elements(hivm.VCastOp, [source], with_element(source, element), round_mode=mode)

    if element_type(value).width > 16:
        value = cast(value, "i16", hivm.RoundMode.TRUNC_WITH_OVERFLOW)
    for shift in (hivm.VShLOp, hivm.VShROp):
        value = on_elements(shift, [value, constant(8, "i16")], value.type)
    return cast(cast(value, "f16", hivm.RoundMode.RINT), "i8", hivm.RoundMode.TRUNC)


def _with_scalars(operands: list[ir.Value], positions: tuple[int, ...]) -> list[ir.Value]:
    """Passes uniform tiles as scalars where that is allowed, keeping at least one tile."""
    chosen = [position for position in positions if is_splat(operands[position])]
    if len(chosen) == len(operands):
        chosen.pop(0)
    return [splat_scalar(value) if k in chosen else value for k, value in enumerate(operands)]


def _arithmetic(op: ir.OpView, instruction: buffer_instructions.Instruction) -> ir.Value:
    operands = list(op.operands)
    if instruction.commutes and is_splat(operands[0]):
        operands.reverse()
    if len(operands) == 2 and not any(map(is_splat, operands)):
        broadcasting = _broadcasting(instruction, operands, op.result.type)
        if broadcasting is not None:
            return broadcasting
    return on_elements(instruction.op, _with_scalars(operands, instruction.scalars), op.result.type)


def _broadcasting(
    instruction: buffer_instructions.Instruction, operands: list[ir.Value], type: ir.Type
) -> ir.Value | None:
    """An instruction can repeat an operand as it reads, which saves making the tile."""
    sources = [
        op.source if isinstance(op := producer(value), tile.BroadcastOp) else value
        for value in operands
    ]
    shape, *shapes = merge_axes(type.shape, *map(shape_of, sources))
    repeated = [axis for axis, size in enumerate(shape) if any(s[axis] < size for s in shapes)]
    if (
        not repeated
        or len(shape) > _MOST_AXES
        or list(map(max, *shapes)) != shape
        or str(type.element_type) not in buffer_instructions.NUMBERS
        or (len(shape) > 1 and not fills_blocks(shape[-1], type.element_type))
    ):
        return None
    op = instruction.op(
        src=[reshape(source, each) for source, each in zip(sources, shapes, strict=True)],
        dst=[empty(shape, type.element_type)],
        broadcast=repeated,
    )
    return reshape(op.results[0], type.shape)
