"""Tensor descriptors and block pointers: a strided array, accessed a block at a time."""

from collections.abc import Iterable
from math import prod

from tilenpu_dialects.base import Attr, Effect, Operand, Operands, Result, attrs, require, types
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tt.dialect import (
    BLOCK_POINTER,
    DESCRIPTOR,
    POINTER,
    TILE,
    Padding,
    PointerType,
    ReduceKind,
    TritonOp,
    pointee_like,
    shape_of,
)
from tilenpu_dialects.tt.memory import CACHE_HINTS, HintedOp


def _require_rank(block: ir.RankedTensorType, *lists: list[ir.Value]) -> None:
    require(all(len(values) == block.rank for values in lists), "needs a value for each axis")


class MakeTensorDescriptorOp(TritonOp, name="make_tensor_descriptor"):
    """Describes an array. Elements outside it read as `padding`, and are not written.

    %d = tt.make_tensor_descriptor %p, [%rows, %cols], [%pitch, %one]
        : !tt.ptr<f32>, !tt.tensordesc<8x8xf32>
    """

    base = Operand(POINTER)
    shape = Operands(types.I32)
    strides = Operands(types.I64)
    result = Result(DESCRIPTOR)
    padding = Attr(attrs.integer_enum(Padding), Padding.ZERO)
    format = (
        "$base `,` `[` $shape `]` `,` `[` $strides `]` attr-dict `:` type($base) `,` type($result)"
    )
    pure = True

    def verify_op(self) -> None:
        _require_rank(self.result.type.block, self.shape, self.strides)


class _BlockAccess(HintedOp):
    desc = Operand(DESCRIPTOR)

    def verify_block(self, indices: list[ir.Value], tile: ir.Value) -> None:
        block = self.desc.type.block
        _require_rank(block, indices)
        require(prod(block.shape) == prod(tile.type.shape), "must access a whole block")

    def verify_rows(self, rows: ir.Value, tile: ir.Value) -> None:
        block = self.desc.type.block
        require(block.rank == 2 and block.shape[0] == 1, "needs blocks of one row")
        require(shape_of(tile.type) == (*rows.type.shape, block.shape[1]), "needs a block a row")

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        return [(Effect.READ if len(self.results) else Effect.WRITE, self.desc)]


class DescriptorLoadOp(_BlockAccess, name="descriptor_load"):
    """Reads the block that starts at some indices.

    %x = tt.descriptor_load %d[%i, %j] : !tt.tensordesc<8x8xf32> -> tensor<8x8xf32>
    """

    indices = Operands(types.I32)
    result = Result(TILE)
    format = f"$desc `[` $indices `]` {CACHE_HINTS} attr-dict `:` type($desc) `->` type($result)"

    def verify_op(self) -> None:
        self.verify_block(self.indices, self.result)


class _BlockWrite(_BlockAccess):
    src = Operand(TILE)
    indices = Operands(types.I32)
    format = "$desc `[` $indices `]` `,` $src attr-dict `:` type($desc) `,` type($src)"

    def verify_op(self) -> None:
        self.verify_block(self.indices, self.src)


class DescriptorStoreOp(_BlockWrite, name="descriptor_store"):
    """Writes the block that starts at some indices.

    tt.descriptor_store %d[%i, %j], %x : !tt.tensordesc<8x8xf32>, tensor<8x8xf32>
    """


class DescriptorReduceOp(_BlockWrite, name="descriptor_reduce"):
    """Combines a tile into a block, atomically for each element.

    tt.descriptor_reduce add, %d[%i, %j], %x : !tt.tensordesc<8x8xf32>, tensor<8x8xf32>
    """

    kind = Attr(attrs.integer_enum(ReduceKind))
    format = f"$kind `,` {_BlockWrite.format}"

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        return [(Effect.READ, self.desc), (Effect.WRITE, self.desc)]


class DescriptorGatherOp(_BlockAccess, name="descriptor_gather"):
    """Reads a block from each of some rows.

    %x = tt.descriptor_gather %d[%rows, %j]
        : (!tt.tensordesc<1x8xf32>, tensor<4xi32>, i32) -> tensor<4x8xf32>
    """

    rows = Operand(TILE)
    column = Operand(types.I32)
    result = Result(TILE)
    format = "$desc `[` $rows `,` $column `]` attr-dict `:` functional-type(operands, results)"

    def verify_op(self) -> None:
        self.verify_rows(self.rows, self.result)


class DescriptorScatterOp(_BlockAccess, name="descriptor_scatter"):
    """Writes a block to each of some rows.

    tt.descriptor_scatter %d[%rows, %j], %x
        : !tt.tensordesc<1x8xf32>, tensor<4xi32>, i32, tensor<4x8xf32>
    """

    rows = Operand(TILE)
    column = Operand(types.I32)
    src = Operand(TILE)
    format = "$desc `[` $rows `,` $column `]` `,` $src attr-dict `:` type(operands)"

    def verify_op(self) -> None:
        self.verify_rows(self.rows, self.src)


def _base_of(block_pointer: ir.Type) -> ir.Type:
    return PointerType.get(types.element_of(pointee_like(block_pointer)))


class MakeTensorPtrOp(TritonOp, name="make_tensor_ptr"):
    """A block pointer of Triton 3.7: an array, and the indices at which a block starts.

    %b = tt.make_tensor_ptr %p, [%n], [%one], [%i] {order = array<i32: 0>} : !tt.ptr<tensor<8xf32>>
    """

    base = Operand(like="result", derive=_base_of)
    shape = Operands(types.I64)
    strides = Operands(types.I64)
    offsets = Operands(types.I32)
    result = Result(BLOCK_POINTER)
    format = (
        "$base `,` `[` $shape `]` `,` `[` $strides `]` `,` `[` $offsets `]`"
        " attr-dict `:` type($result)"
    )
    pure = True

    def verify_op(self) -> None:
        _require_rank(self.result.type.pointee, self.shape, self.strides, self.offsets)


class AdvanceOp(TritonOp, name="advance"):
    """Moves a block pointer along each axis.

    %next = tt.advance %b, [%step] : !tt.ptr<tensor<8xf32>>
    """

    ptr = Operand(BLOCK_POINTER)
    offsets = Operands(types.I32)
    result = Result(like="ptr")
    format = "$ptr `,` `[` $offsets `]` attr-dict `:` type($ptr)"
    pure = True

    def verify_op(self) -> None:
        _require_rank(self.ptr.type.pointee, self.offsets)
