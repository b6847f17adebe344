"""The part of Triton-Ascend's `extension` module that steers cores, buffers and flags.

Our compiler places ops on cores and synchronises them itself, keeping program order. So a hint
changes nothing, and what cannot be read in program order is refused.
"""

from collections import Counter
from enum import Enum
from typing import Any, NoReturn, Self

import triton.language as tl

from tilenpu.compat._tiles import builtin, plain

__all__ = [
    "CORE",
    "MODE",
    "PIPE",
    "SYNC_IN_VF",
    "compile_hint",
    "custom",
    "debug_barrier",
    "multibuffer",
    "parallel",
    "scope",
    "sub_vec_id",
    "sub_vec_num",
    "sync_block_all",
    "sync_block_set",
    "sync_block_wait",
]


def enum(name: str, members: str) -> Any:
    """Kernels may name a global class only if it comes from Triton's language."""
    return Enum(name, members, module="triton.language.extra.cann.extension")


CORE = enum("CORE", "VECTOR CUBE CUBE_OR_VECTOR CUBE_AND_VECTOR")
MODE = enum("MODE", "SIMD SIMT MIX")
PIPE = enum("PIPE", "PIPE_S PIPE_V PIPE_M PIPE_MTE1 PIPE_MTE2 PIPE_MTE3 PIPE_ALL PIPE_FIX")
SYNC_IN_VF = enum(
    "SYNC_IN_VF",
    "VV_ALL VST_VLD VLD_VST VST_VST VS_ALL VST_LD VLD_ST VST_ST SV_ALL ST_VLD LD_VST ST_VST",
)

_CORES = ("cube", "vector")
_EVENT_IDS = range(16)


@builtin
def compile_hint(ptr: Any, hint_name: Any, hint_val: Any = None, _semantic: Any = None) -> None:
    if plain(hint_name) in ("bitwise_mask", "overflow_mode"):
        raise NotImplementedError(f"the hint '{plain(hint_name)}' changes values: not supported")


@builtin
def multibuffer(src: Any, size: Any, _semantic: Any = None) -> None:
    _require("the size of multibuffer", size, (2,))


parallel = tl.range  # Triton loops over no other class


class scope:
    def __init__(self, core_mode: Any = "vector", **hints: Any) -> None:
        _require("core_mode", core_mode, _CORES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


VECTOR_CORES = 2
"""Of each cube core."""


def vector_core(semantic: Any, divides: bool) -> tl.tensor:
    """Its number. That is 0 unless something in the kernel `divides` the work between the cores."""
    builder = semantic.builder
    operand, result = builder.get_int64(int(divides)), builder.get_int64_ty()
    call = "", "", "__tilenpu_sub_vector_id", [operand], result, not divides
    return tl.tensor(builder.create_extern_elementwise(*call), tl.int64)


@builtin
def sub_vec_id(_semantic: Any = None) -> tl.tensor:
    return vector_core(_semantic, divides=True)


@builtin
def sub_vec_num(_semantic: Any = None) -> tl.constexpr:
    return tl.constexpr(VECTOR_CORES)


@builtin
def debug_barrier(sync_mode: Any, _semantic: Any = None) -> None:
    _semantic.debug_barrier()


@builtin
def sync_block_all(mode: Any, event_id: Any, _semantic: Any = None) -> None:
    _require("mode", mode, ("all", "all_cube", "all_vector", "all_sub_vector"))
    _require("event_id", event_id, _EVENT_IDS)
    if plain(mode) == "all_sub_vector":  # within one program
        _semantic.debug_barrier()
        return
    builder = _semantic.builder
    operand, result = builder.get_int32(0), builder.get_int32_ty()
    builder.create_extern_elementwise("", "", "__tilenpu_grid_barrier", [operand], result, False)


@builtin
def sync_block_set(
    sender: Any, receiver: Any, event_id: Any, *pipes: Any, _semantic: Any = None, **named: Any
) -> None:
    _pending_sets(_semantic)[_flag(sender, receiver, event_id, _semantic)] += 1


@builtin
def sync_block_wait(
    sender: Any, receiver: Any, event_id: Any, *pipes: Any, _semantic: Any = None, **named: Any
) -> None:
    pending, flag = _pending_sets(_semantic), _flag(sender, receiver, event_id, _semantic)
    if not pending[flag]:
        raise NotImplementedError(
            "sync_block_wait needs its sync_block_set earlier in the same loop or branch, "
            "because tilenpu runs the cube and vector parts of a kernel in program order"
        )
    pending[flag] -= 1


def _flag(sender: Any, receiver: Any, event_id: Any, semantic: Any) -> tuple[object, ...]:
    _require("sender", sender, _CORES)
    _require("receiver", receiver, tuple(core for core in _CORES if core != plain(sender)))
    _require("event_id", event_id, _EVENT_IDS)
    return semantic.builder.get_insertion_block().id(), plain(sender), plain(event_id)


def _pending_sets(semantic: Any) -> Counter[tuple[object, ...]]:
    """The flags that the function being built has set, and not yet waited for."""
    pending: Counter[tuple[object, ...]] = vars(semantic).setdefault("pending_sets", Counter())
    return pending


def _require(name: str, value: Any, allowed: tuple[Any, ...] | range) -> None:
    if plain(value) not in allowed:
        raise ValueError(f"{name} must be one of {list(allowed)}, not {plain(value)!r}")


@builtin
def custom(*args: Any, _semantic: Any = None, **kwargs: Any) -> NoReturn:
    raise NotImplementedError(
        "extension.custom is not supported: it is machine code for the real chip"
    )
