"""What a Triton kernel can do between the ranks of a node, under Triton-distributed's names."""

from typing import Any

import triton.language as tl
from triton.language.core import builtin

__all__ = ["barrier_all", "consume_token", "notify", "num_ranks", "rank", "symm_at", "wait"]


@builtin
def rank(axis: Any = -1, _semantic: Any = None) -> tl.tensor:
    """The number of this chip in its node."""
    return _call(_semantic, "rank", [_whole_node(axis, _semantic)], is_pure=True)


@builtin
def num_ranks(axis: Any = -1, _semantic: Any = None) -> tl.tensor:
    """How many chips the node has."""
    return _call(_semantic, "num_ranks", [_whole_node(axis, _semantic)], is_pure=True)


@builtin
def symm_at(ptr: Any, rank: Any, _semantic: Any = None) -> tl.tensor:
    """The same place as `ptr`, which is in symmetric memory, on that rank."""
    operands = [_one_pointer(ptr), _integer("the rank", rank, tl.int32, _semantic)]
    return _call(_semantic, "symm_at", operands, ptr.type, is_pure=True)


@builtin
def notify(
    ptr: Any,
    rank: Any,
    signal: Any = 1,
    sig_op: Any = "set",
    comm_scope: Any = "inter_node",
    _semantic: Any = None,
) -> None:
    """Once the program's earlier accesses have finished, sets that rank's `ptr`, or adds to it."""
    if (kind := _plain(sig_op)) not in ("set", "add"):
        raise ValueError(f"sig_op must be 'set' or 'add', not {kind!r}")
    value = _integer("the signal", signal, _signal_type(ptr), _semantic)
    _call(_semantic, kind, [ptr, value, _integer("the rank", rank, tl.int32, _semantic)])


@builtin
def wait(
    barrierPtrs: Any,
    numBarriers: Any,
    scope: Any = "sys",
    semantic: Any = "acquire",
    waitValue: Any = 1,
    _semantic: Any = None,
) -> tl.tensor:
    """Waits until each of so many signals, 64 bytes apart, equals the value. Returns a token."""
    value = _integer("waitValue", waitValue, _signal_type(barrierPtrs), _semantic)
    count = _integer("numBarriers", numBarriers, tl.int32, _semantic)
    return _call(_semantic, "wait", [barrierPtrs, value, count])


@builtin
def consume_token(value: Any, token: Any, _semantic: Any = None) -> Any:
    """Returns `value`. No access moves across a wait, so none has to be tied to its token."""
    _integer("the token", token, tl.int32, _semantic)
    return value


@builtin
def barrier_all(_semantic: Any = None) -> None:
    """Waits until every program of every rank has finished what comes before."""
    _call(_semantic, "barrier_all", [_semantic.to_tensor(0)])


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def _whole_node(axis: Any, semantic: Any) -> tl.tensor:
    if _plain(axis) not in (-1, 0):
        raise ValueError(f"a node has one axis, so there is none numbered {_plain(axis)}")
    return semantic.to_tensor(0)


def _one_pointer(ptr: Any) -> tl.tensor:
    if not isinstance(ptr, tl.tensor) or ptr.type.is_block() or not ptr.type.is_ptr():
        raise TypeError(f"this takes a single pointer, not {getattr(ptr, 'type', ptr)}")
    return ptr


def _signal_type(ptr: Any) -> tl.dtype:
    element = _one_pointer(ptr).type.element_ty
    if not element.is_int() or element.primitive_bitwidth < 32:
        raise TypeError(f"a signal is an integer of 32 or 64 bits, not {element}")
    return element


def _integer(name: str, value: Any, type: tl.dtype, semantic: Any) -> tl.tensor:
    scalar = semantic.to_tensor(_plain(value))
    if scalar.type.is_block() or not scalar.type.is_int():
        raise TypeError(f"{name} must be a single integer, not {scalar.type}")
    return semantic.cast(scalar, type)


def _call(
    semantic: Any,
    name: str,
    operands: list[tl.tensor],
    result: tl.dtype = tl.int32,
    is_pure: bool = False,
) -> tl.tensor:
    builder, handles = semantic.builder, [operand.handle for operand in operands]
    call = "", "", f"__tilenpu_ranks_{name}", handles, result.to_ir(builder), is_pure
    return tl.tensor(builder.create_extern_elementwise(*call), result)
