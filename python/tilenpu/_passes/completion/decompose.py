"""The pass that expands atomics, locks and filling loads into ops that the chip has."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._builders.elements import atomic_element
from tilenpu._builders.memrefs import allocate, sizes_of, subview
from tilenpu._builders.views import as_buffer, as_tile
from tilenpu._driver import Pass, remark
from tilenpu._hivm.functions import device_functions
from tilenpu._ir import (
    before,
    build,
    element_type,
    find,
    is_tile,
    is_used,
    name_of,
    producer,
    replace,
)
from tilenpu._ir.arith import Expr, index_value
from tilenpu._ir.control import loop_nest, when
from tilenpu._passes.memory.locks import reserve_lock
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import erase, hivm, tile
from tilenpu_dialects.mlir import ir

_ATOMIC_STORES = (hivm.AtomicKind.ADD, hivm.AtomicKind.MAX, hivm.AtomicKind.MIN)


@dataclass(frozen=True)
class Decompose(Pass, name="hivm-decompose-op"):
    """Expands atomics, `create_sync_block_lock` and `init_out_buffer`.

    Expects HIVM on tensors or memrefs. Guarantees that none of these is left: an atomic becomes an
    atomic store if it can, and otherwise a loop of scalar atomics for `hivm-lock-atomics`.
    """

    def run(self, module: ir.Operation) -> None:
        for function in device_functions(module):
            for op in find(function, hivm.CreateSyncBlockLockOp, hivm.StructuredOp, hivm.AtomicOp):
                if isinstance(op, hivm.CreateSyncBlockLockOp):
                    _place_lock(function, op)
                elif isinstance(op, hivm.AtomicOp):
                    _expand_atomic(op)
                elif isinstance(op, hivm.LoadOp | hivm.ND2NZOp) and op.init_out_buffer:
                    _fill_first(op)


def _place_lock(function: ir.OpView, op: hivm.CreateSyncBlockLockOp) -> None:
    if op.result.type.shape != [1]:
        raise UnsupportedError.at(op, "a lock must be a memref<1xi64>")
    with before(op):
        replace(op, reserve_lock(function, 1, "i64"))


def _fill_first(op: hivm.LoadOp | hivm.ND2NZOp) -> None:
    if is_tile(op.dst):
        raise UnsupportedError.at(op, "'init_out_buffer' needs a memref to fill, not a tensor")
    whole = op.dst
    while name_of(producer(whole)) in ("memref.subview", "memref.cast"):
        whole = whole.owner.operands[0]
    with before(op):
        with when(op.init_condition):
            hivm.VBrcOp(src=op.pad_value, dst=whole)
        op.rebuild(init_out_buffer=False, init_condition=None)
    erase(op)


def _expand_atomic(op: hivm.AtomicOp) -> None:
    used = [result for result in op.results if is_used(result)]
    with before(op):
        target = _in_global_memory(op)
        if not used and _is_a_store(op):
            hivm.StoreOp(op.src, target, atomic_kind=op.atomic_kind)
        else:
            old = _buffer_like(op, element_type(target)) if used else None
            _update_elements(op, target, old)
            remark(op, f"'{name_of(op)}' runs as a scalar loop: no DMA does it")
            for result in used:
                result.replace_all_uses_with(_as_type_of(result, old))
    erase(op)


def _as_type_of(result: ir.Value, buffer: ir.Value) -> ir.Value:
    if is_tile(result):
        return as_tile(buffer)
    buffer.set_type(result.type)
    return buffer


def _is_a_store(op: hivm.AtomicOp) -> bool:
    return (
        isinstance(op, hivm.AtomicRMWOp)
        and op.atomic_kind in _ATOMIC_STORES
        and isinstance(op.src.type, ir.ShapedType)
        and element_type(op.dst).width < 64
    )


def _in_global_memory(op: hivm.AtomicOp) -> ir.Value:
    type = op.dst.type
    if not type.rank:
        raise UnsupportedError.at(op, f"'{name_of(op)}' needs a 'dst' of at least one axis")
    if not is_tile(op.dst):
        return op.dst
    if name_of(op.dst.owner.owner if producer(op.dst) is None else None) != "func.func":
        raise UnsupportedError.at(op, "a tensor that is updated atomically must be an argument")
    space = hivm.AddressSpace.GM.attribute
    memref = ir.MemRefType.get(type.shape, type.element_type, memory_space=space)
    return build("bufferization.to_buffer", [op.dst], memref)


def _buffer_like(op: hivm.AtomicOp, element: ir.Type) -> ir.Value:
    if not op.dst.type.has_static_shape:
        raise UnsupportedError.at(op, f"'{name_of(op)}' needs a static shape for a result or mask")
    return allocate(op.dst.type.shape, element)


def _update_elements(op: hivm.AtomicOp, target: ir.Value, old: ir.Value | None) -> None:
    *expected, new = map(_readable, op.sources)
    mask = _byte_mask(op) if isinstance(op, hivm.AtomicXchgOp) else None
    if isinstance(op, hivm.AtomicRMWOp):
        kind = tile.AtomicKind[op.atomic_kind.name]
    else:
        kind = tile.AtomicKind.CAS if expected else tile.AtomicKind.XCHG

    with loop_nest([(0, size) for size in sizes_of(target)]) as position:
        indices, ones = list(map(index_value, position)), [1] * len(position)

        def read(source: ir.Value) -> ir.Value:
            if not isinstance(source.type, ir.MemRefType):
                return source
            return build("memref.load", [source, *indices], element_type(source))

        with when(None if mask is None else Expr(read(mask)).differs(0).value):
            element = subview(target, position, ones, ones, 1)
            previous = atomic_element(kind, element, 0, read(new), next(map(read, expected), None))
            if old is not None:
                ir.Operation.create("memref.store", operands=[previous, old, *indices])


def _readable(value: ir.Value) -> ir.Value:
    return as_buffer(value) if is_tile(value) else value


def _byte_mask(op: hivm.AtomicXchgOp) -> ir.Value | None:
    """The scalar unit cannot address the bits of a mask."""
    if op.mask is None:
        return None
    mask = _readable(op.mask)
    if element_type(mask).width > 1:
        return mask
    unpacked = _buffer_like(op, ir.IntegerType.get_signless(8))
    hivm.VCastOp(src=[mask], dst=[unpacked])
    return unpacked
