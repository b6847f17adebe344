"""`triton.language.extra.cann.libdevice`: stock libdevice on f16 and bf16 too, and a few more."""

import inspect
from functools import reduce
from typing import Any

import triton
import triton.language as tl
from triton.language.extra import libdevice as stock

from tilenpu.compat._tiles import Tiles, builtin


def widened(function: Any) -> Any:
    """The function, computing in f32 on narrower floats and rounding its result back."""

    @builtin
    def call(*args: Any, _semantic: Any = None, _generator: Any = None) -> tl.tensor:
        tiles = Tiles(_semantic)
        narrow = [arg.dtype for arg in args if isinstance(arg, tl.tensor) and _is_float(arg)]
        operands = [_semantic.to_tensor(arg) for arg in args]
        operands = [tiles.cast(arg, tl.float32) if _is_narrow(arg) else arg for arg in operands]
        result = _call(function, operands, _semantic, _generator)
        if not narrow or not _is_float(result):
            return result
        return tiles.cast(result, reduce(_wider, narrow))

    return call


def _is_float(tile: tl.tensor) -> bool:
    return bool(tile.dtype.is_floating())


def _is_narrow(tile: tl.tensor) -> bool:
    return _is_float(tile) and tile.dtype.primitive_bitwidth < 32


def _wider(left: tl.dtype, right: tl.dtype) -> tl.dtype:
    if left == right:
        return left
    return tl.float64 if tl.float64 in (left, right) else tl.float32


def _call(function: Any, operands: list[tl.tensor], semantic: Any, generator: Any) -> tl.tensor:
    if function.__module__ == stock.__name__:  # only a declaration: the backend has the function
        function = getattr(semantic.builder.module_map[stock.__name__], function.__name__)
    if isinstance(function, triton.KernelInterface):
        return generator.call_JitFunction(function, operands, {})
    if "_generator" in inspect.signature(function).parameters:
        return function(*operands, _semantic=semantic, _generator=generator)
    return function(*operands, _semantic=semantic)


@builtin
def _reciprocal(x: tl.tensor, _semantic: Any = None) -> tl.tensor:
    return _semantic.truediv(1.0, x)


@builtin
def _relu(x: tl.tensor, _semantic: Any = None) -> tl.tensor:
    return _semantic.maximum(x, Tiles(_semantic).cast(0, x.dtype), tl.PropagateNan.ALL)


@builtin
def _is_finite(x: tl.tensor, _semantic: Any = None) -> tl.tensor:
    return _semantic.less_than(tl.abs(x, _semantic=_semantic), _semantic.to_tensor(float("inf")))


FUNCTIONS = {
    name: widened(function)
    for name, function in {
        **dict(inspect.getmembers(stock, inspect.isfunction)),
        "fdiv": tl.fdiv,
        "finitef": _is_finite,
        "gamma": stock.tgamma,
        "isfinited": _is_finite,
        "reciprocal": _reciprocal,
        "relu": _relu,
        "umulhi": tl.umulhi,
    }.items()
}
