"""What `triton.language.extra.libdevice` means on this backend.

A function is an op of the `math` dialect where there is one, and is otherwise written in Triton
in `formulas`, which is imported only for a kernel that uses it.
"""

import re
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import triton.language as tl
from triton.language.core import builtin

from tilenpu_dialects.tt.libdevice import FLOAT_FUNCTIONS, INTEGER_FUNCTIONS

_SYNONYMS = {
    "div_rn": "fdivide",
    "fast_dividef": "fdivide",
    "finitef": "isfinite",
    "fma_rn": "fma",
    "isfinited": "isfinite",
    "nearbyint": "rint",
    "rsqrt_rn": "rsqrt",
    "scalbn": "ldexp",
    "sqrt_rn": "sqrt",
    **{f"fast_{name}f": name for name in "cos exp exp10 log log10 log2 pow sin tan tanh".split()},  # noqa: SIM905
}
_TYPES = {
    "double": tl.float64,
    "float": tl.float32,
    "int": tl.int32,
    "ll": tl.int64,
    "longlong": tl.int64,
    "uint": tl.uint32,
    "ull": tl.uint64,
}
_ROUNDINGS = {"rn": "rint", "rz": "trunc", "rd": "floor", "ru": "ceil"}


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return _function(_SYNONYMS.get(name, name))


@cache
def _function(name: str) -> Any:
    if name in FLOAT_FUNCTIONS:
        return _builtin(name, partial(_call_on_floats, name))
    if name in INTEGER_FUNCTIONS:
        return _builtin(name, partial(_count_bits, name))
    if conversion := _conversion(name):
        return _builtin(name, conversion)
    from tilenpu._adapters.triton import formulas

    return getattr(formulas, name, None) or _builtin(name, partial(_refuse, name))


def _builtin(name: str, function: Callable[..., tl.tensor]) -> Any:
    def call(*args: Any, _semantic: Any = None) -> tl.tensor:
        return function(_semantic, *map(_semantic.to_tensor, args))

    call.__name__ = name
    return builtin(call)


def _call_on_floats(name: str, semantic: Any, *args: tl.tensor) -> tl.tensor:
    if not any(arg.dtype.is_floating() for arg in args):
        raise TypeError(f"libdevice.{name} needs a floating-point argument")
    common = reduce(lambda a, b: semantic.binary_op_type_checking_impl(a, b)[0], args)
    operands = [semantic.binary_op_type_checking_impl(arg, common)[0] for arg in args]
    return _call(f"__nv_{name}{'' if common.dtype.is_fp64() else 'f'}", semantic, operands)


def _count_bits(name: str, semantic: Any, tile: tl.tensor) -> tl.tensor:
    if not tile.dtype.is_int():
        raise TypeError(f"libdevice.{name} needs an integer argument")
    return semantic.cast(_call(f"__nv_{name}", semantic, [tile]), tl.int32)


def _call(symbol: str, semantic: Any, operands: list[tl.tensor]) -> tl.tensor:
    types = tuple(operand.dtype for operand in operands)
    return tl.core.extern_elementwise(
        "", "", operands, {types: (symbol, types[0])}, is_pure=True, _semantic=semantic
    )


def _conversion(name: str) -> Callable[[Any, tl.tensor], tl.tensor] | None:
    """The meaning of a name such as `float_as_int` or `float2int_rd`."""
    match = re.fullmatch(r"[a-z]+(?:_as_|2)([a-z]+)(?:_(r[nzdu]))?", name)
    if not match or match[1] not in _TYPES:
        return None
    dtype, rounding = _TYPES[match[1]], match[2]
    if rounding is None:
        return lambda semantic, tile: semantic.bitcast(tile, dtype)
    if dtype.is_int():
        to_whole = partial(_call_on_floats, _ROUNDINGS[rounding])
        return lambda semantic, tile: semantic.cast(to_whole(semantic, tile), dtype)
    return (lambda semantic, tile: semantic.cast(tile, dtype)) if rounding == "rn" else None


def _refuse(name: str, semantic: Any, *args: tl.tensor) -> tl.tensor:
    raise NotImplementedError(f"tilenpu does not implement libdevice.{name}")
