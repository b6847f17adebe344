"""The 910B has no 8-bit floats: they are kept as bytes, and converted with integer arithmetic."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tilenpu._ir import (
    blocks_of,
    constant,
    constant_of,
    element_type,
    is_elementwise,
    name_of,
    recreate,
    rewrite,
    walk,
    with_element,
)
from tilenpu._ir.arith import Expr
from tilenpu._passes.buffer_instructions import rounding_of
from tilenpu._passes.legalize.movement import reinterpreted
from tilenpu_dialects import hivm
from tilenpu_dialects.base.types import spelled
from tilenpu_dialects.mlir import ir

_SIGN = 0x80


@dataclass(frozen=True)
class _Format:
    mantissa: int
    bias: int
    largest: int
    """The bits of the largest finite number. Above come infinity, if there is room, and NaN."""
    unsigned_zero: bool = False
    """NaN takes the place of negative zero."""

    @property
    def shift(self) -> int:
        return 23 - self.mantissa

    @property
    def maximum(self) -> float:
        exponent, fraction = divmod(self.largest, 2**self.mantissa)
        return math.ldexp(1 + fraction / 2**self.mantissa, exponent - self.bias)


_FORMATS = {
    "f8E4M3FN": _Format(3, 7, 0x7E),
    "f8E5M2": _Format(2, 15, 0x7B),
    "f8E4M3FNUZ": _Format(3, 8, 0x7F, unsigned_zero=True),
    "f8E5M2FNUZ": _Format(2, 16, 0x7F, unsigned_zero=True),
    "f8E4M3B11FNUZ": _Format(3, 11, 0x7F, unsigned_zero=True),
}


def store_as_bytes(kernel: ir.OpView) -> None:
    """Afterwards only the kernel's signature mentions fp8."""
    entry = blocks_of(kernel)[0]
    values = [*entry.arguments, *(result for op in walk(kernel) for result in op.results)]
    if not any(map(_format_of, values)):
        return
    rewrite(kernel, _through_f32)
    for op in walk(kernel):
        for value in (*op.results, *(value for b in blocks_of(op) for value in b.arguments)):
            if _format_of(value) and not _is_for_the_cube(value):
                value.set_type(_as_bytes(value))
    with ir.InsertionPoint.at_block_begin(entry), kernel.location:
        for base in entry.arguments:
            if _format_of(base) and isinstance(base.type, ir.MemRefType):
                view = reinterpreted(base, "i8")
                base.replace_all_uses_except(view, view.owner.operation)


def _format_of(value: ir.Value) -> _Format | None:
    return _FORMATS.get(spelled(element_type(value)))


def _is_for_the_cube(value: ir.Value) -> bool:
    type = value.type
    return isinstance(type, ir.MemRefType) and hivm.space_of(type) is hivm.AddressSpace.L1


def _as_bytes(value: ir.Value) -> ir.Type:
    type = value.type
    if isinstance(type, ir.MemRefType):
        return ir.MemRefType.get(type.shape, ir.Type.parse("i8"), type.layout, type.memory_space)
    return with_element(value, "i8")


def _through_f32(op: ir.OpView) -> ir.Value | None:
    name = name_of(op)
    if name == "arith.constant" and _format_of(op.result):
        number = constant_of(op.result)
        assert number is not None, "frontends make only uniform fp8 constants"
        exact = Expr(constant(number, with_element(op.result, "f32")))
        return exact.cast("truncf", element_type(op.result)).value
    if not is_elementwise(op) or name in ("arith.bitcast", "arith.select"):
        return None
    if not any(map(_format_of, (*op.operands, *op.results))):
        return None
    operands = [_decoded(Expr(value)) for value in op.operands]
    format, element = _format_of(op.result), element_type(op.result)
    if name in ("arith.extf", "arith.truncf"):
        wide = _resized(operands[0], "f32" if format else element)
    else:
        type = with_element(op.result, "f32") if format else op.result.type
        wide = Expr(recreate(op, [operand.value for operand in operands], [type])[0])
    if format is None:
        return wide.value
    toward_zero = name == "arith.truncf" and rounding_of(op) is hivm.RoundMode.TRUNC
    return _encoded(wide, format, toward_zero).cast("bitcast", element).value


def _resized(x: Expr, element: ir.Type | str) -> Expr:
    is_wider = element_type(x.value).width < ir.Type.parse(str(element)).width
    return x.cast("extf" if is_wider else "truncf", element)


def _decoded(x: Expr) -> Expr:
    """An fp8 value as f32; any other as it is."""
    if (format := _format_of(x.value)) is None:
        return x
    bits = x.cast("bitcast", "i8").cast("extui", "i32")
    size = bits & (_SIGN - 1)
    placed = (size << format.shift) | ((bits & _SIGN) << 24)
    number = placed.cast("bitcast", "f32") * 2.0 ** (127 - format.bias)
    if format.unsigned_zero:
        return bits.differs(_SIGN).select(number, math.nan)
    return (size > format.largest).select((placed | 0x7F800000).cast("bitcast", "f32"), number)


def _encoded(x: Expr, format: _Format, toward_zero: bool) -> Expr:
    """The bits of an f32 value. Too large a number saturates, as it does in Triton on a GPU."""
    size = x.apply("math.absf").minimum(format.maximum)
    bits = size.cast("bitcast", "i32") - ((127 - format.bias) << 23)
    steps = size * 2.0 ** (format.bias - 1 + format.mantissa)
    if not toward_zero:
        bits += ((bits >> format.shift) & 1) + (2 ** (format.shift - 1) - 1)
        steps = steps.apply("math.roundeven")
    is_subnormal = size < 2.0 ** (1 - format.bias)
    magnitude = is_subnormal.select(steps.cast("fptosi", "i32"), bits >> format.shift)
    signed = magnitude | ((x.cast("bitcast", "i32") >> 24) & _SIGN)
    if format.unsigned_zero:
        signed = magnitude.differs(0).select(signed, 0)
    nan = _SIGN if format.unsigned_zero else _SIGN - 1
    return x.equals(x).select(signed, nan).cast("trunci", "i8")
