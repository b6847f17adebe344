"""The functions of `triton.language` that Triton-Ascend extends."""

import math
from typing import Any

import triton
import triton.language as tl

from tilenpu._adapters.patches import patch
from tilenpu.compat import _libdevice
from tilenpu.compat._block_pointers import BlockPointer, advance, make_block_ptr
from tilenpu.compat._tiles import builtin, plain

_stock_load, _stock_store, _stock_max = tl.load, tl.store, tl.max
_stock_range = tl.range.__init__

# Stock Triton takes only f32 and f64 for these.
_MATHS = "ceil cos div_rn erf exp exp2 floor log log2 rsqrt sin sqrt sqrt_rn"
_PADDING = {"": None, None: None, "zero": None, "nan": math.nan}


def install_accesses() -> None:
    """Loads and stores that take block pointers."""
    for function in (load, store, make_block_ptr, advance):
        _replace(function.__name__, function)


def install() -> None:
    install_accesses()
    _replace("max", max)
    for name in _MATHS.split():
        _replace(name, _libdevice.widened(getattr(tl.math, name)))
    patch("triton.language:range.__init__", _range)
    patch("triton.language:math.tanh", _libdevice.FUNCTIONS["tanh"])


def _replace(name: str, function: Any) -> None:
    patch(f"triton.language:{name}", function)
    for owner in ("core", "math", "tensor"):
        if hasattr(getattr(tl, owner), name):
            patch(f"triton.language:{owner}.{name}", function)


def _range(*args: Any, bind_sub_block: Any = False, **kwargs: Any) -> None:
    """Takes the hint of `extension.parallel`."""
    _stock_range(*args, **kwargs)


@builtin
def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: Any = "",
    cache_modifier: Any = "",
    eviction_policy: Any = "",
    volatile: Any = False,
    care_padding: Any = True,
    _semantic: Any = None,
) -> tl.tensor:
    """`care_padding=False` allows any value in masked lanes, so zero serves for it too."""
    if isinstance(pointer, BlockPointer):
        if plain(mask) is not None or plain(other) is not None:
            raise ValueError("a load from a block pointer takes no mask and no other")
        if plain(padding_option) not in _PADDING:
            raise ValueError(f"padding_option must be 'zero' or 'nan', not {plain(padding_option)}")
        pointer, mask = pointer.expand(boundary_check, _semantic)
        other = None if mask is None else _PADDING[plain(padding_option)]
    elif plain(boundary_check) or plain(padding_option):
        raise ValueError("boundary_check and padding_option are for block pointers")
    if plain(mask) is not None and plain(other) is None:
        other = _zero_behind(pointer)
    hints = {"cache_modifier": cache_modifier, "eviction_policy": eviction_policy}
    return _stock_load(pointer, mask, other, **hints, volatile=volatile, _semantic=_semantic)


def _zero_behind(pointer: Any) -> float | None:
    """Triton casts no integer to an 8-bit float. What is no pointer is for it to refuse."""
    if not (isinstance(pointer, tl.tensor) and pointer.dtype.is_ptr()):
        return None
    return 0.0 if pointer.dtype.element_ty.is_floating() else 0


@builtin
def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: Any = "",
    eviction_policy: Any = "",
    _semantic: Any = None,
) -> tl.tensor:
    if isinstance(pointer, BlockPointer):
        if plain(mask) is not None:
            raise ValueError("a store to a block pointer takes no mask")
        pointer, mask = pointer.expand(boundary_check, _semantic)
    elif plain(boundary_check):
        raise ValueError("boundary_check is for block pointers")
    hints = {"cache_modifier": cache_modifier, "eviction_policy": eviction_policy}
    return _stock_store(pointer, value, mask, **hints, _semantic=_semantic)


@triton.jit
def max(
    input: tl.tensor,
    axis: tl.constexpr = None,
    return_indices: tl.constexpr = False,
    return_indices_tie_break_left: tl.constexpr = True,
    keep_dims: tl.constexpr = False,
    propagate_nan: tl.constexpr = False,
) -> tl.tensor:
    if propagate_nan and not return_indices:
        return tl.reduce(input, axis, _maximum_or_nan, keep_dims)
    else:  # noqa: RET505  # Triton would compile what follows a `return`
        return _stock_max(input, axis, return_indices, return_indices_tie_break_left, keep_dims)


@triton.jit
def _maximum_or_nan(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    return tl.maximum(left, right, tl.PropagateNan.ALL)
