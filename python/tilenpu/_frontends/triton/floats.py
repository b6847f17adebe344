"""Narrow floats: conversions, and products of tiles in microscaling formats."""

from __future__ import annotations

from tilenpu import _ir
from tilenpu._ir.arith import Expr
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import tile, tt
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_LARGEST = {"f8E4M3FN": 448, "f8E4M3FNUZ": 240, "f8E5M2": 57344, "f8E5M2FNUZ": 57344}
_TOWARD_ZERO = 3  # in arith's RoundingMode
_BYTE_FORMATS = {tt.ScaledFormat.E4M3: "f8E4M3FN", tt.ScaledFormat.E5M2: "f8E5M2"}


def convert(op: tt.FpToFpOp, source: ir.Value) -> ir.Value:
    """As on a GPU, a value too large for an 8-bit float becomes the largest one."""
    value, target = Expr(source), _ir.element_type(op.result)
    if source.type == op.result.type or value.width < target.width:
        return value.cast("extf", target).value
    if value.width < 32:
        value = value.cast("extf", "f32")
    if largest := _LARGEST.get(str(target)):
        value = value.maximum(-largest).minimum(largest)
    result = value.cast("truncf", target).value
    if op.rounding is tt.Rounding.RTZ:
        mode = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), _TOWARD_ZERO)
        result.owner.attributes["roundingmode"] = mode
    return result


def scaled_dot(
    op: tt.DotScaledOp, a: ir.Value, b: ir.Value, c: ir.Value, *scales: ir.Value
) -> ir.Value:
    """Scales both sides in f32, and multiplies them as 16-bit floats, as Triton specifies."""
    element = "f16" if tt.ScaledFormat.FP16 in (op.a_format, op.b_format) else "bf16"
    a_scale, b_scale = op.a_scale and scales[0], op.b_scale and scales[-1]
    sides = zip((a, b), (op.a_format, op.b_format), op.packed_axes, (a_scale, b_scale), strict=True)
    factors = []
    for k_axis, (source, format, packed_axis, scale) in zip((-1, -2), sides, strict=True):
        if scale is None and Expr(source).element == element:
            factors.append(source)
            continue
        value = _decode(op, Expr(source), format, packed_axis)
        if scale is not None:
            value *= Expr(_spread(_decode_scale(Expr(scale)).value, shape_of(value.value), k_axis))
        factors.append(value.cast("truncf", element).value)
    return tile.DotOp(*factors, c).result


def _decode(op: ir.OpView, source: Expr, format: tt.ScaledFormat, packed_axis: int | None) -> Expr:
    if packed_axis is not None:
        return _decode_e2m1(source, packed_axis)
    if not source.is_float:
        if format not in _BYTE_FORMATS:
            raise UnsupportedError.at(op, f"cannot decode {format.name.lower()} from integers")
        source = source.cast("bitcast", _BYTE_FORMATS[format])
    return source.cast("extf", "f32")


def _decode_e2m1(pairs: Expr, axis: int) -> Expr:
    """Its bits, put at the bottom of an f16's exponent, give the value over 2^14."""
    bits = pairs.cast("extui", "i16")
    low, high = (
        ((nibble & 7) << 9 | (nibble & 8) << 12).cast("bitcast", "f16").value
        for nibble in (bits, bits >> 4)
    )
    joined, shape = tile.JoinOp(low, high).result, shape_of(low)
    if axis == -2:
        joined = _swap_last_axes(joined)
    shape[axis] *= 2
    return Expr(_ir.reshape(joined, shape)).cast("extf", "f32") * 2.0**14


def _decode_scale(scale: Expr) -> Expr:
    if scale.is_float:
        return scale.cast("extf", "f32")
    exponent = scale.cast("extui", "i32")
    # The top bit of the mantissa makes 0 into 2^-127, and 255 into NaN.
    is_extreme = exponent.equals(0) | exponent.equals(255)
    return (exponent << 23 | is_extreme.select(exponent.like(1 << 22), 0)).cast("bitcast", "f32")


def _spread(scales: ir.Value, shape: list[int], k_axis: int) -> ir.Value:
    """Each element's scale, from one for each group along K."""
    sizes = shape_of(scales)
    scales = _ir.reshape(scales, [1] * (len(shape) - len(sizes)) + sizes)
    if k_axis == -2:
        scales = _swap_last_axes(scales)
    sizes, axis = shape_of(scales), len(shape) + k_axis
    groups = _ir.reshape(scales, [*sizes[: axis + 1], 1, *sizes[axis + 1 :]])
    grouped = [*shape[:axis], sizes[axis], shape[axis] // sizes[axis], *shape[axis + 1 :]]
    return _ir.reshape(_ir.broadcast(groups, grouped), shape)


def _swap_last_axes(value: ir.Value) -> ir.Value:
    *outer, second, last = range(len(shape_of(value)))
    return tile.TransposeOp(value, permutation=[*outer, last, second]).result
