"""Vector ops that fill a tile or rearrange its elements."""

from __future__ import annotations

from typing import ClassVar

from tilenpu_dialects.base import (
    Attr,
    Operand,
    Operands,
    OptionalOperand,
    Results,
    attrs,
    require,
    types,
)
from tilenpu_dialects.hivm import scratch, shapes
from tilenpu_dialects.hivm.attributes import (
    AddressSpace,
    CoreType,
    DeinterleaveMode,
    Pipe,
    space_of,
)
from tilenpu_dialects.hivm.base import (
    ARITHMETIC,
    INS,
    NUMBERS,
    OUTS,
    RESULTS,
    STORABLE,
    TEMP_BUFFER,
    optional,
    require_count,
    require_element_type,
    require_one_element_type,
)
from tilenpu_dialects.hivm.elementwise import is_tile
from tilenpu_dialects.hivm.granules import round_up
from tilenpu_dialects.hivm.vector import VectorOp
from tilenpu_dialects.mlir import ir

_GATHERED = ("i16", "ui16", "i32", "ui32", "f16", "bf16", "f32")


class VBrcOp(VectorOp, name="hir.vbrc"):
    """Fills a tile with a scalar, or repeats a tile along its axes of size 1. Filling L1 is the
    work of the cube core's MTE2.

    hivm.hir.vbrc ins(%a : memref<4x1xf32>) outs(%d : memref<4x64xf32>) broadcast_dims = [1]
    """

    src = Operand(types.SHAPED | types.SCALAR)
    dst = Operand(types.SHAPED)
    temp_buffer = OptionalOperand(types.MEMREF)
    broadcast_dims = Attr(attrs.I64_ARRAY, ())

    format = f"attr-dict {INS} {OUTS} {TEMP_BUFFER} {optional('broadcast_dims')} {RESULTS}"
    element_types = STORABLE
    spaces: ClassVar = {"dst": (AddressSpace.UB, AddressSpace.L1)}

    @property
    def core_type(self) -> CoreType:
        return CoreType.CUBE if space_of(self.dst.type) is AddressSpace.L1 else CoreType.VECTOR

    @property
    def pipe(self) -> Pipe:
        return Pipe.MTE2 if self.core_type is CoreType.CUBE else Pipe.V

    def verify_operands(self) -> None:
        require_one_element_type(self.src, self.dst)
        if not is_tile(self.src):
            require(not self.broadcast_dims, "takes no 'broadcast_dims' with a scalar")
            return
        require(self.core_type is CoreType.VECTOR, "can fill cbuf only with a scalar")
        require(self.broadcast_dims, "needs 'broadcast_dims' to repeat a tile")
        shape = shapes.shape_of(self.dst)
        shapes.require_axes("broadcast_dims", self.broadcast_dims, len(shape))
        shapes.require_shape("src", self.src, shapes.with_sizes(shape, self.broadcast_dims, 1))

    def scratch_type(self) -> ir.MemRefType | None:
        sizes = [scratch.for_broadcast(self.src, self.dst, axis) for axis in self.broadcast_dims]
        return scratch.buffer(max((n for n in sizes if n is not None), default=None), self.dst)


class VArangeOp(VectorOp, name="hir.varange"):
    """Writes `offset` plus the sum of each index times its stride.

    hivm.hir.varange offset[%c0] strides[%c1] outs(%d : memref<64xi32>)
    """

    dst = Operand(types.SHAPED)
    offset = OptionalOperand(types.INDEX)
    strides = Operands(types.INDEX)

    format = f"attr-dict (`offset` `[` $offset^ `]`)? `strides` `[` $strides `]` {OUTS} {RESULTS}"
    element_types = ARITHMETIC
    typed_field = "dst"

    @property
    def holds_scalar_unit(self) -> bool:
        return True

    def verify_operands(self) -> None:
        require(self.dst.type.rank, "needs an axis")
        require_count("strides", self.strides, self.dst.type.rank)


class VTransposeOp(VectorOp, name="hir.vtranspose"):
    """Swaps two axes: axis i of `dst` is axis `permutation[i]` of `src`.

    hivm.hir.vtranspose ins(%a : memref<32x8xf32>) outs(%d : memref<8x32xf32>) permutation = [1, 0]
    """

    src = Operand(types.SHAPED)
    dst = Operand(types.SHAPED)
    temp_buffer = OptionalOperand(types.MEMREF)
    permutation = Attr(attrs.I64_ARRAY, ())
    disable_align = Attr(attrs.BOOL, False)

    format = f"""attr-dict {INS} {OUTS} {TEMP_BUFFER} {optional("permutation")}
        {optional("disable_align")} {RESULTS}"""
    element_types = STORABLE[1:]

    def verify_operands(self) -> None:
        require_one_element_type(self.src, self.dst)
        shape = shapes.shape_of(self.src)
        shapes.require_permutation("permutation", self.permutation, len(shape))
        moved = sum(axis != source for axis, source in enumerate(self.permutation))
        # The vendor's compiler splits a permutation of four axes in two.
        require(moved == 2 or (moved and len(shape) == 4), "must swap exactly two axes")
        shapes.require_shape("dst", self.dst, [shape[axis] for axis in self.permutation])

    def scratch_type(self) -> ir.MemRefType | None:
        moves_last = self.permutation[-1] != len(self.permutation) - 1
        # 64-bit elements pass through two staging areas of 2 KiB.
        needed = moves_last and scratch.width(self.src) == 64
        return scratch.buffer(512 if needed else None, self.src)


class VFlipOp(VectorOp, name="hir.vflip"):
    """Reverses one axis.

    hivm.hir.vflip ins(%a : memref<4x64xf32>) outs(%d : memref<4x64xf32>) flip_axis = 1
    """

    src = Operand(types.SHAPED)
    dst = Operand(types.SHAPED)
    flip_axis = Attr(attrs.I64)

    format = f"attr-dict {INS} {OUTS} `flip_axis` `=` $flip_axis {RESULTS}"
    element_types = NUMBERS

    def verify_operands(self) -> None:
        require_one_element_type(self.src, self.dst)
        shapes.require_shape("dst", self.dst, shapes.shape_of(self.src))
        shapes.require_axes("flip_axis", [self.flip_axis], self.src.type.rank)


def _verify_channels(field: str, whole: ir.Value, parts: list[ir.Value], channels: int) -> None:
    """`whole` has `channels` elements along its last axis for each one of a part."""
    require_one_element_type(whole, *parts)
    require(whole.type.rank and channels > 0, "needs an axis, and at least one channel")
    *outer, last = shapes.shape_of(whole)
    require((last or 0) % channels == 0, f"cannot divide {last} elements among {channels} channels")
    for part in parts:
        shapes.require_shape(field, part, [*outer, last and last // channels])


class VInterleaveOp(VectorOp, name="hir.vinterleave"):
    """Takes an element from each input in turn, along the last axis.

    hivm.hir.vinterleave ins(%a, %b : memref<8xf32>, memref<8xf32>) outs(%d : memref<16xf32>)
        interleave_channel_nums = 2
    """

    src = Operands(types.SHAPED)
    dst = Operand(types.SHAPED)
    temp_buffer = OptionalOperand(types.MEMREF)
    interleave_channel_nums = Attr(attrs.I64, 2)

    format = f"""attr-dict {INS} {OUTS} `interleave_channel_nums` `=` $interleave_channel_nums
        {TEMP_BUFFER} {RESULTS}"""
    element_types = (*_GATHERED, "i64", "ui64")

    def verify_operands(self) -> None:
        require_count("src", self.src, self.interleave_channel_nums)
        _verify_channels("src", self.dst, self.src, self.interleave_channel_nums)

    def scratch_type(self) -> ir.MemRefType | None:
        row, block = scratch.last_size(self.src[0]), scratch.per_block(self.dst)
        spread = round_up(row, scratch.SPREAD_ELEMENTS) * block
        return scratch.buffer(spread + round_up(2 * row, block), self.dst)


class VDeinterleaveOp(VectorOp, name="hir.vdeinterleave"):
    """Deals the elements of the last axis out to `channel_num` channels, and keeps one or all.

    hivm.hir.vdeinterleave ins(%a : memref<16xf32>) outs(%d : memref<8xf32>)
        index_mode = <CHANNEL_0>
    """

    src = Operand(types.SHAPED)
    dst = Operands(types.SHAPED)
    channel_num = Attr(attrs.I64, 2)
    index_mode = Attr(attrs.keyword_enum(DeinterleaveMode), DeinterleaveMode.ALL_CHANNELS)

    format = f"attr-dict {INS} {OUTS} {optional('channel_num')} {optional('index_mode')} {RESULTS}"
    element_types = ("i8", *_GATHERED, "i64", "ui64")

    @property
    def channels_in_view(self) -> int:
        """The vendor also packs a strided view that skips the other channels by itself."""
        stride = (shapes.strides_of(self.src.type) or [1])[-1] or 1
        is_first = self.index_mode is DeinterleaveMode.CHANNEL_0
        is_skipping = is_first and self.channel_num > 2 and stride % self.channel_num == 0
        return 1 if is_skipping else self.channel_num

    def verify_operands(self) -> None:
        keeps_all = self.index_mode is DeinterleaveMode.ALL_CHANNELS
        require_count("dst", self.dst, self.channel_num if keeps_all else 1)
        _verify_channels("dst", self.src, self.dst, self.channels_in_view)
        has_second = self.channel_num > 1
        require(has_second or self.index_mode is not DeinterleaveMode.CHANNEL_1, "has no channel 1")


class VGatherOp(VectorOp, name="hir.vgather"):
    """Picks along `gather_axis`, by default the last: `dst[..., i] = src[..., indices[..., i]]`.

    hivm.hir.vgather ins(%a : memref<64xf32>) indices(%i : memref<8xi32>) outs(%d : memref<8xf32>)
    """

    src = Operand(types.SHAPED)
    indices = Operand(types.SHAPED)
    dst = Operand(types.SHAPED)
    temp_buffer = OptionalOperand(types.MEMREF)
    gather_axis = Attr(attrs.I64, -1)

    format = f"""attr-dict {INS} `indices` `(` $indices `:` type($indices) `)` {OUTS} {TEMP_BUFFER}
        (`gather_axis` `=` $gather_axis^)? {RESULTS}"""
    element_types = _GATHERED

    def verify_operands(self) -> None:
        require_one_element_type(self.src, self.dst)
        require_element_type("indices", self.indices, ("i32",))
        shape = shapes.shape_of(self.dst)
        shapes.require_shape("indices", self.indices, shape)
        axis = len(shape) - 1 if self.gather_axis == -1 else self.gather_axis
        shapes.require_axes("gather_axis", [axis], len(shape))
        shapes.require_shape("src", self.src, [*shape[:axis], None, *shape[axis + 1 :]])

    def scratch_type(self) -> ir.MemRefType | None:
        return scratch.buffer(scratch.capacity(self.indices), self.indices)


class VGatherMaskOp(VectorOp, name="hir.vgathermask"):
    """Packs the elements whose mask bit is set at the start of the first output, and writes how
    many there are to the second.

    hivm.hir.vgathermask ins(%a : memref<64xf32>) mask(%m : memref<64xi1>)
        outs(%d, %count : memref<64xf32>, memref<1xi64>)
    """

    src = Operand(types.SHAPED)
    mask = Operand(types.SHAPED)
    dst = Operands(types.SHAPED, mixed=3)
    result_tensors = Results(types.TENSOR, mixed=2)

    format = f"attr-dict {INS} `mask` `(` $mask `:` type($mask) `)` {OUTS} {RESULTS}"
    element_types = _GATHERED

    def verify_operands(self) -> None:
        require_count("dst", self.dst, 2)
        packed, count = self.dst
        require_one_element_type(self.src, packed)
        require_element_type("mask", self.mask, ("i1",))
        require_element_type("the count", count, ("i32", "i64"))
        shapes.require_rank("src", self.src, 1)
        shapes.require_shape("mask", self.mask, shapes.shape_of(self.src))
        shapes.require_shape("dst", packed, shapes.shape_of(self.src))
        shapes.require_shape("the count", count, [1])


class VConcatOp(VectorOp, name="hir.vconcat"):
    """Puts the inputs one after another along an axis.

    hivm.hir.vconcat dim(0) ins(%a, %b : memref<8xf32>, memref<16xf32>) outs(%d : memref<24xf32>)
    """

    src = Operands(types.SHAPED)
    dst = Operand(types.SHAPED)
    dim = Attr(attrs.I64)

    format = f"`dim` `(` $dim `)` attr-dict {INS} {OUTS} {RESULTS}"

    def verify_operands(self) -> None:
        require(self.src, "needs an input")
        require_one_element_type(*self.src, self.dst)
        shape = shapes.shape_of(self.dst)
        shapes.require_axes("dim", [self.dim], len(shape))
        for source in self.src:
            shapes.require_shape("src", source, shapes.with_sizes(shape, [self.dim], None))
        total = shapes.total([shapes.shape_of(source)[self.dim] for source in self.src])
        shapes.require_shape("dst", self.dst, shapes.with_sizes(shape, [self.dim], total))


class VPadOp(VectorOp, name="hir.vpad"):
    """Surrounds a tile with `pad_value`: so many elements before and after it on each axis.

    hivm.hir.vpad ins(%a : memref<8xf32>) outs(%d : memref<16xf32>) low[%n] high[3]
        pad_value %zero : f32
    """

    src = Operand(types.SHAPED)
    dst = Operand(types.SHAPED)
    pad_value = Operand(types.SCALAR)
    low = Operands(types.INDEX)
    high = Operands(types.INDEX)
    static_low = Attr(attrs.I64_ARRAY)
    static_high = Attr(attrs.I64_ARRAY)

    format = f"""attr-dict {INS} {OUTS} `low` `` custom<DynamicIndexList>($low, $static_low)
        `high` `` custom<DynamicIndexList>($high, $static_high)
        `pad_value` $pad_value `:` type($pad_value) {RESULTS}"""

    def verify_operands(self) -> None:
        require_one_element_type(self.src, self.dst, self.pad_value)
        columns = [shapes.shape_of(self.src)]
        for field, static in (("low", self.static_low), ("high", self.static_high)):
            amounts = shapes.from_static(static)
            require(len(amounts) == self.src.type.rank, f"needs an amount an axis in '{field}'")
            require(all((amount or 0) >= 0 for amount in amounts), "cannot pad by less than 0")
            require_count(field, self.values_of(field), amounts.count(None))
            columns.append(amounts)
        padded = [shapes.total(sizes) for sizes in zip(*columns, strict=True)]
        shapes.require_shape("dst", self.dst, padded)
