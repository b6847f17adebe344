"""fp8e4b15, which MLIR lacks: the top byte of an f16 whose exponent has only four bits."""

from functools import partial
from typing import Any

import triton.language as tl

_LARGEST = 0x3F00  # 1.75, as the bits of an f16
_DROPPED_BITS = 7


def convert_e4b15(tile: tl.tensor, dtype: tl.dtype, rounding: Any, _semantic: Any) -> tl.tensor:
    """Casts to or from fp8e4b15, by way of f16. Values that are too large saturate."""
    if tile.dtype.is_fp8e4b15():
        return _semantic.cast(_decode(tile, _semantic), dtype.scalar)
    truncates = rounding is not None and rounding.name == "RTZ"
    is_wider = tile.dtype.primitive_bitwidth > 16
    half = _semantic.cast(tile, tl.float16, "rtz" if is_wider else None)
    return _encode(half, truncates, _semantic)


def _decode(tile: tl.tensor, semantic: Any) -> tl.tensor:
    constant = partial(semantic.scalar_constant, dtype=tl.uint16)
    byte = semantic.cast(semantic.bitcast(tile, tl.uint8), tl.uint16)
    sign = semantic.shl(semantic.and_(byte, constant(0x80)), constant(8))
    magnitude = semantic.shl(semantic.and_(byte, constant(0x7F)), constant(_DROPPED_BITS))
    return semantic.bitcast(semantic.or_(sign, magnitude), tl.float16)


def _encode(half: tl.tensor, truncates: bool, semantic: Any) -> tl.tensor:
    constant = partial(semantic.scalar_constant, dtype=tl.uint16)
    bits = semantic.bitcast(half, tl.uint16)
    sign = semantic.and_(semantic.lshr(bits, constant(8)), constant(0x80))
    magnitude = semantic.and_(bits, constant(0x7FFF))
    magnitude = semantic.minimum(magnitude, constant(_LARGEST), tl.PropagateNan.NONE)
    if not truncates:
        magnitude = semantic.add(magnitude, constant(1 << _DROPPED_BITS - 1), False)
    byte = semantic.or_(sign, semantic.lshr(magnitude, constant(_DROPPED_BITS)))
    return semantic.bitcast(semantic.cast(byte, tl.uint8), tl.float8e4b15)
