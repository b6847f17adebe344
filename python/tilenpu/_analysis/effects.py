"""What any op does to memory. Every analysis of memory starts here.

Ops that are defined in Python declare their effects. The bindings cannot ask MLIR's own ops, so
those are listed. An op that nobody knows reads and writes everything.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from tilenpu._ir import is_memref, name_of, producer, walk
from tilenpu_dialects import hivm
from tilenpu_dialects.base import Effect, Op
from tilenpu_dialects.mlir import ir

Effects: TypeAlias = Sequence[tuple[Effect, "ir.Value | None"]]

_READ, _WRITE = Effect.READ, Effect.WRITE
_UPDATE = (_READ, _WRITE)
_VIEWS = ("cast", "collapse_shape", "expand_shape", "memory_space_cast", "reinterpret_cast")
_QUERIES = ("dim", "extract_aligned_pointer_as_index", "extract_strided_metadata", "rank")
_WITHOUT_EFFECTS = {
    *("arith", "builtin", "index", "math", "scf", "tensor", "ub"),
    *("cf.br", "cf.cond_br", "cf.switch", "func.func", "func.return"),
    *("llvm.getelementptr", "llvm.inttoptr", "llvm.mlir.constant", "llvm.ptrtoint"),
    *(f"memref.{name}" for name in (*_VIEWS, *_QUERIES, "subview", "transpose", "view")),
    *("memref.assume_alignment", "memref.atomic_yield", "memref.dealloc"),
    *("memref.get_global", "memref.global"),
}
"""Dialects and ops."""
_ON_EACH_MEMREF = {
    **dict.fromkeys(("memref.load", "bufferization.to_tensor"), (_READ,)),
    "memref.store": (_WRITE,),
    **dict.fromkeys(("affine", "bufferization", "linalg", "vector", "memref.copy"), _UPDATE),
}
_ATOMICS = ("memref.atomic_rmw", "memref.generic_atomic_rmw")


def effects_of(op: ir.OpView) -> Effects:
    """Each effect of the op itself, with its memref, or with None if it has no particular one."""
    found = list(op.effects()) if isinstance(op, Op) else _of_upstream(op)
    # Whatever may touch any memory also touches what it is given, even if that is private.
    vague = [effect for effect, memref in found if memref is None and effect in _UPDATE]
    return [*found, *_on_each_memref(op, vague)] if vague else found


def _of_upstream(op: ir.OpView) -> Effects:
    name = name_of(op)
    dialect = name.partition(".")[0]
    if dialect in _WITHOUT_EFFECTS or name in _WITHOUT_EFFECTS:
        return ()
    if name in ("cf.assert", "vector.print"):
        return [(Effect.STATE, None)]
    if effects := _ON_EACH_MEMREF.get(name) or _ON_EACH_MEMREF.get(dialect):
        return _on_each_memref(op, effects)
    if name in _ATOMICS:
        return [*_on_each_memref(op, _UPDATE), (Effect.FENCE, None)]
    if name in ("memref.alloc", "memref.alloca"):
        return [(Effect.ALLOCATE, op.result)]
    return [(_READ, None), (_WRITE, None)]


def _on_each_memref(op: ir.OpView, effects: Sequence[Effect]) -> Effects:
    return [(effect, memref) for memref in filter(is_memref, op.operands) for effect in effects]


class Access(NamedTuple):
    """One use of memory by an op."""

    op: ir.OpView
    memref: ir.Value | None
    """None stands for any memory, as for a barrier between cores or a call."""
    reads: bool
    writes: bool


def accesses(op: ir.OpView) -> list[Access]:
    """What the op, and those nested in it, read and write. Tensors are values, not memory."""
    return [access for each in (op.opview, *walk(op)) for access in own_accesses(each)]


def own_accesses(op: ir.OpView) -> list[Access]:
    return [
        Access(op, memref, reads=effect is not _WRITE, writes=effect is not _READ)
        for effect, memref in effects_of(op)
        if effect in (_READ, _WRITE, Effect.FENCE)
    ]


def is_ordered_in_time(op: ir.OpView) -> bool:
    """Whether the op has an effect that no memref stands for, such as a flag or a print."""
    return any(memref is None for _, memref in effects_of(op))


def is_allocated(root: ir.Value) -> bool:
    """Whether the function itself reserves the bytes, unlike those of an argument or a pointer."""
    if (op := producer(root)) is None:
        return False
    if isinstance(op, hivm.PointerCastOp) and hivm.space_of(root.type) is hivm.AddressSpace.GM:
        return False
    return any(effect is Effect.ALLOCATE for effect, _ in effects_of(op))
