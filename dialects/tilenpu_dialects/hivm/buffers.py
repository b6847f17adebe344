"""Ops that name memory, or view it differently, without touching it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

from tilenpu_dialects.base import (
    Attr,
    Effect,
    Operand,
    Operands,
    OptionalOperand,
    Result,
    attrs,
    require,
    types,
)
from tilenpu_dialects.hivm import shapes
from tilenpu_dialects.hivm.base import HIVMOp, require_count, require_one_element_type
from tilenpu_dialects.hivm.hints import DataLayoutAttr
from tilenpu_dialects.mlir import ir

_BITS = types.Constraint(
    "made of integers or floats",
    lambda type: (
        (types.SHAPED | types.SCALAR).accepts(type)
        and (types.INTEGER | types.FLOAT).accepts(types.element_of(type))
    ),
)


class PointerCastOp(HIVMOp, name="hir.pointer_cast"):
    """The buffer at a byte address of its memory. With several addresses, the iterations of the
    enclosing loop use them in turn.

    %0 = hivm.hir.pointer_cast(%address) : memref<64xf32, #hivm.address_space<ub>>
    """

    addrs = Operands(types.I64)
    dynamic_sizes = Operands(types.INDEX)
    result = Result(types.MEMREF)

    format = "`(` $addrs `)` (`[` $dynamic_sizes^ `]`)? attr-dict `:` type($result)"

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        return [(Effect.ALLOCATE, self.operation.result)]

    def verify_op(self) -> None:
        require(self.addrs, "needs an address")
        require_count("dynamic_sizes", self.dynamic_sizes, shapes.shape_of(self.result).count(None))


class BitcastOp(HIVMOp, name="hir.bitcast"):
    """The same bits, as elements of another type of the same width. A memref aliases its source.

    %1 = hivm.hir.bitcast %0 : memref<64xf32> -> memref<64xi32>
    """

    src = Operand(_BITS)
    result = Result(_BITS)

    format = "$src `:` type($src) `->` type($result) attr-dict"
    pure = True

    def verify_op(self) -> None:
        before, after = self.src.type, self.result.type
        old, new = types.element_of(before), types.element_of(after)
        require(old.width == new.width, f"cannot change the element width, from {old} to {new}")
        require(_container(before) == _container(after), "can change only the element type")


def _container(type: ir.Type) -> tuple[object, ...]:
    if isinstance(type, ir.MemRefType):
        return (type.shape, _strides(type), str(type.memory_space))
    return (type.shape,) if isinstance(type, ir.ShapedType) else ()


def _strides(type: ir.MemRefType) -> object:
    try:
        return type.get_strides_and_offset()
    except RuntimeError:  # an affine map that has none
        return str(type.layout)


_LAYOUT = dataclasses.replace(
    attrs.ANY,
    description="a #hivm.data_layout",
    accepts=lambda attribute: isinstance(attribute, DataLayoutAttr),
)


class ConvertLayoutOp(HIVMOp, name="hir.convert_layout"):
    """The same matrix, seen in another layout. It tells a compiler how to lay out the buffer.

    %1 = hivm.hir.convert_layout %0 output_shape [2, 2, 16, 16]
        {srcLayout = #hivm.data_layout<ND>, dstLayout = #hivm.data_layout<zN>}
        : (memref<32x32xf16>) -> memref<2x2x16x16xf16>
    """

    source = Operand(types.SHAPED)
    output_shape = Operands(types.INDEX)
    result = Result(types.SHAPED)
    static_output_shape = Attr(attrs.I64_ARRAY)
    src_layout = Attr(_LAYOUT, key="srcLayout")
    dst_layout = Attr(_LAYOUT, key="dstLayout")

    format = """$source `output_shape` custom<DynamicIndexList>($output_shape, $static_output_shape)
        attr-dict `:` `(` type($source) `)` `->` type($result)"""
    pure = True
    is_composite = True

    def verify_op(self) -> None:
        require_one_element_type(self.source, self.result)
        shape = shapes.from_static(self.static_output_shape)
        require_count("output_shape", self.output_shape, shape.count(None))
        shapes.require_shape("result", self.result, shape)


class CreateSyncBlockLockOp(HIVMOp, name="hir.create_sync_block_lock"):
    """A new lock for `sync_block_lock`, taken from the kernel's lock argument.

    %0 = hivm.hir.create_sync_block_lock from %locks : from memref<?xi8> to memref<1xi64>
    """

    lock_arg = OptionalOperand(types.MEMREF)
    result = Result(types.MEMREF)

    format = "(`from` $lock_arg^)? attr-dict `:` (`from` type($lock_arg)^ `to`)? type($result)"
    is_composite = True

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        return [(Effect.ALLOCATE, self.result)]
