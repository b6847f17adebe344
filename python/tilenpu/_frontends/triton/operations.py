"""Translates the ops that compute values. Among them a pointer is its address."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from tilenpu import _ir
from tilenpu._frontends.triton import floats
from tilenpu._frontends.triton.analysis import stored_type
from tilenpu._frontends.triton.translator import Translator
from tilenpu._ir.arith import Expr
from tilenpu._support.errors import CompileError, UnsupportedError
from tilenpu_dialects import tile, tt
from tilenpu_dialects.base.types import element_of
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of
from tilenpu_dialects.tt.libdevice import OPS_BY_SYMBOL

GRID_BARRIER = "__tilenpu_grid_barrier"
"""The external function through which a kernel asks for `tile.grid_barrier`."""
WORKSPACE = "__tilenpu_workspace"
"""The one whose result, cast to a pointer, is a `tile.workspace` of so many elements."""

Rule = Callable[..., "ir.Value | Sequence[ir.Value]"]
"""Builds an op's results from the op and its translated operands."""


def translate(translator: Translator, op: ir.OpView) -> Sequence[ir.Value]:
    name = _ir.name_of(op)
    operands = list(map(translator.value, op.operands))
    if name in _REGION_RULES:
        return _REGION_RULES[name](translator, op, operands)
    if name in _RULES:
        built = _RULES[name](op, *operands)
        return [built] if isinstance(built, ir.Value) else built
    if name.startswith(("arith.", "math.", "tensor.", "tile.")) and not len(op.regions):
        return _ir.recreate(op, operands, list(map(_data_type, op.results)))
    raise UnsupportedError.at(op, f"'{name}' cannot be converted to the tile dialect")


def _data_type(value: ir.Value) -> ir.Type:
    return _ir.with_element(value, "i64") if tt.is_pointer(value.type) else value.type


def _same_as(name: str) -> Rule:
    return lambda op, *operands: _ir.build(name, operands, op.result.type)


def _exact_division(op: ir.OpView, *operands: ir.Value) -> ir.Value:
    return _ir.build("arith.divf", operands, op.result.type, **{_ir.EXACT: ir.UnitAttr.get()})


def _nothing(op: ir.OpView, *operands: ir.Value) -> Sequence[ir.Value]:
    return ()


def _keeping_splats(rearrange: Callable[[ir.Value, Sequence[int]], ir.Value]) -> Rule:
    def rule(op: ir.OpView, source: ir.Value) -> ir.Value:
        if _ir.is_splat(source):
            return _ir.splat(_ir.splat_scalar(source), shape_of(op.result))
        return rearrange(source, shape_of(op.result))

    return rule


def _bitcast(op: tt.BitcastOp, source: ir.Value) -> ir.Value:
    return Expr(source).cast("bitcast", element_of(_data_type(op.result))).value


def _clamp(op: tt.ClampFOp, x: ir.Value, low: ir.Value, high: ir.Value) -> ir.Value:
    kind = "imumf" if op.propagate_nan is tt.PropagateNan.ALL else "numf"
    raised = Expr(x).apply(f"arith.max{kind}", Expr(low))
    return raised.apply(f"arith.min{kind}", Expr(high)).value


def _call_external(op: tt.ExternElementwiseOp, *operands: ir.Value) -> ir.Value:
    if op.symbol == GRID_BARRIER:
        tile.GridBarrierOp()
        return operands[0]
    if op.symbol == WORKSPACE:
        return operands[0]
    if op.symbol not in OPS_BY_SYMBOL:
        raise UnsupportedError.at(op, f"the external function '{op.symbol}' is not available")
    if any(operand.type != op.result.type for operand in operands):
        raise CompileError.at(op, f"'{op.symbol}' takes operands of its result's type")
    return _ir.build(OPS_BY_SYMBOL[op.symbol], operands, op.result.type)


def _refuse_assembly(op: tt.InlineAsmOp, *operands: ir.Value) -> Sequence[ir.Value]:
    message = (
        "inline assembly (tl.inline_asm_elementwise) is PTX or AMDGCN, which an NPU cannot run"
    )
    raise UnsupportedError.at(op, message)


def _concatenate(op: tt.CatOp, first: ir.Value, second: ir.Value) -> ir.Value:
    rows = tile.TransposeOp(tile.JoinOp(first, second).result, permutation=[1, 0]).result
    return _ir.reshape(rows, shape_of(op.result))


def _histogram(op: tt.HistogramOp, source: ir.Value, mask: ir.Value | None = None) -> ir.Value:
    return tile.HistogramOp(source, mask, result=op.result.type).result


def _gather(op: tt.GatherOp, source: ir.Value, indices: ir.Value) -> ir.Value:
    """Triton takes short indices as unsigned, and `tile.gather` as signed."""
    if shape_of(source)[op.axis] > 1 << Expr(indices).width - 1:
        indices = Expr(indices).cast("extui", "i32").value
    return tile.GatherOp(source, indices, axis=op.axis).result


def _print(op: tt.PrintOp, *values: ir.Value) -> Sequence[ir.Value]:
    unsigned = tuple(position for position, signed in enumerate(op.is_signed) if not signed)
    unsigned = tuple(position for position in unsigned if not Expr(values[position]).is_float)
    tile.PrintOp(values, prefix=op.prefix, hex=op.hex, unsigned=unsigned)
    return ()


def _to_address(op: ir.OpView, address: ir.Value) -> ir.Value:
    return Expr(address).cast("extsi", "i64").value


def _move_address(op: tt.AddPtrOp, address: ir.Value, offset: ir.Value) -> ir.Value:
    size = stored_type(op.result.type).width // 8
    return (Expr(address) + Expr(offset).cast("extsi", "i64") * size).value


_RULES: dict[str, Rule] = {
    "llvm.intr.assume": _nothing,
    "tt.addptr": _move_address,
    "tt.approx_divf": _same_as("arith.divf"),
    "tt.assert": lambda op, condition: tile.AssertOp(condition, message=op.message).results,
    "tt.bitcast": _bitcast,
    "tt.broadcast": _keeping_splats(_ir.broadcast),
    "tt.cat": _concatenate,
    "tt.clampf": _clamp,
    "tt.dot": lambda op, a, b, c: tile.DotOp(a, b, c).result,
    "tt.dot_scaled": floats.scaled_dot,
    "tt.elementwise_inline_asm": _refuse_assembly,
    "tt.expand_dims": _keeping_splats(_ir.reshape),
    "tt.extern_elementwise": _call_external,
    "tt.fp_to_fp": floats.convert,
    "tt.gather": _gather,
    "tt.get_num_programs": lambda op: tile.NumProgramsOp(axis=op.axis.value).result,
    "tt.get_program_id": lambda op: tile.ProgramIdOp(axis=op.axis.value).result,
    # Launches never overlap.
    "tt.grid_dependency_launch_dependents": _nothing,
    "tt.grid_dependency_wait": _nothing,
    "tt.histogram": _histogram,
    "tt.int_to_ptr": _to_address,
    "tt.join": lambda op, first, second: tile.JoinOp(first, second).result,
    "tt.make_range": lambda op: (
        tile.ArangeOp(_ir.constant(op.start, "i32"), result=op.result.type).result
    ),
    "tt.mulhiui": lambda op, x, y: Expr(x).multiply_high(Expr(y)).value,
    "tt.precise_divf": _exact_division,
    "tt.precise_sqrt": _same_as("math.sqrt"),
    "tt.print": _print,
    "tt.ptr_to_int": _to_address,
    "tt.reshape": _keeping_splats(_ir.reshape),
    "tt.splat": lambda op, scalar: _ir.splat(scalar, shape_of(op.result)),
    "tt.split": lambda op, pairs: tile.SplitOp(pairs).results,
    "tt.trans": lambda op, source: tile.TransposeOp(source, permutation=op.order).result,
    "tt.unsplat": lambda op, source: _ir.only_element(source),
    "ttg.barrier": lambda op: tile.BarrierOp().results,
    "ub.poison": lambda op: _ir.constant(0, _data_type(op.result)),
}


def _fill(translator: Translator, old: ir.OpView, new: tile.RegionOp) -> list[ir.Value]:
    if any(tt.is_pointer(source.type) for source in old.srcs):
        message = f"'{old.name}' cannot take pointers; cast them to integers"
        raise UnsupportedError.at(old, message)
    translator.translate_region(old.body.blocks[0], new.body, tile.YieldOp)
    return new.outputs


def _reduce(translator: Translator, op: tt.ReduceOp, inputs: list[ir.Value]) -> list[ir.Value]:
    outputs = _fill(translator, op, tile.ReduceOp(inputs, axis=op.axis))
    shape = shape_of(op.outputs[0])
    return [_ir.reshape(out, shape) if shape else _ir.only_element(out) for out in outputs]


def _scan(translator: Translator, op: tt.ScanOp, inputs: list[ir.Value]) -> list[ir.Value]:
    return _fill(translator, op, tile.ScanOp(inputs, axis=op.axis, reverse=op.reverse))


def _map(translator: Translator, op: tt.MapElementwiseOp, inputs: list[ir.Value]) -> list[ir.Value]:
    pack = op.pack
    if pack.bit_count() != 1:
        raise UnsupportedError.at(op, f"map_elementwise needs a power of two as pack, not {pack}")
    lanes = [lane for source in inputs for lane in _deal(source, pack)]
    types = [_ir.with_element(lanes[0], _ir.element_type(out)) for out in op.outputs]
    results = [type for type in types for _ in range(pack)]
    outputs = _fill(translator, op, tile.MapOp(lanes, outputs=results))
    packs = [outputs[start : start + pack] for start in range(0, len(outputs), pack)]
    return [_ir.reshape(_interleave(lanes), shape_of(inputs[0])) for lanes in packs]


def _deal(source: ir.Value, count: int) -> list[ir.Value]:
    """`count` tiles, which take turns at receiving an element."""
    if count == 1:
        return [source]
    halves = tile.SplitOp(_ir.reshape(source, [prod(shape_of(source)) // 2, 2])).results
    even, odd = (_deal(half, count // 2) for half in halves)
    return [lane for pair in zip(even, odd, strict=True) for lane in pair]


def _interleave(lanes: list[ir.Value]) -> ir.Value:
    if len(lanes) == 1:
        return lanes[0]
    return tile.JoinOp(_interleave(lanes[::2]), _interleave(lanes[1::2])).result


_REGION_RULES: dict[str, Callable[[Translator, Any, list[ir.Value]], list[ir.Value]]] = {
    "tt.map_elementwise": _map,
    "tt.reduce": _reduce,
    "tt.scan": _scan,
}
