"""Builds the buffers, and the views of them, that instructions work on."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from tilenpu._arith import Index, index_value
from tilenpu._ir import build, element_type, shaped
from tilenpu_dialects import hivm, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

BLOCK_BYTES = 32
"""Vector instructions and DMA address on-chip memory in blocks of this size."""


def block_elements(element: ir.Type) -> int:
    return BLOCK_BYTES * 8 // int(element.width)


def fills_blocks(elements: int, element: ir.Type) -> bool:
    """Whether a dense row of this length ends where the next may start."""
    return elements % block_elements(element) == 0


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def empty(shape: Sequence[int], element: ir.Type | str) -> ir.Value:
    return build("tensor.empty", [], shaped(shape, element))


def allocate(
    shape: Sequence[int], element: ir.Type, space: hivm.AddressSpace = hivm.AddressSpace.UB
) -> ir.Value:
    type = ir.MemRefType.get(list(shape), element, memory_space=space.attribute)
    return build("memref.alloc", [], type, operandSegmentSizes=ir.DenseI32ArrayAttr.get([0, 0]))


def as_tile(buffer: ir.Value) -> ir.Value:
    """The contents of a buffer that is not written again."""
    unit = ir.UnitAttr.get()
    type = shaped(shape_of(buffer), element_type(buffer))
    return build("bufferization.to_tensor", [buffer], type, restrict=unit, writable=unit)


def as_buffer(value: ir.Value) -> ir.Value:
    """A tile's buffer, to be read."""
    space = hivm.AddressSpace.UB.attribute
    type = ir.MemRefType.get(shape_of(value), element_type(value), memory_space=space)
    return build("bufferization.to_buffer", [value], type, read_only=ir.UnitAttr.get())


def _static(indices: Sequence[Index]) -> list[int]:
    dynamic = ir.ShapedType.get_dynamic_size()
    return [index if isinstance(index, int) else dynamic for index in indices]


def _view(
    name: str, source: ir.Value, lists: Sequence[Sequence[Index]], layout: Sequence[Index]
) -> ir.Value:
    """A `memref` op with lists of offsets, sizes and strides. `layout` is offset, then strides."""
    dynamic = [[index for index in each if not isinstance(index, int)] for each in lists]
    offset, *strides = _static(layout)
    type = ir.MemRefType.get(
        _static(lists[1]),
        element_type(source),
        ir.StridedLayoutAttr.get(offset, strides),
        source.type.memory_space,
    )
    attributes = {
        f"static_{kind}": ir.DenseI64ArrayAttr.get(_static(each))
        for kind, each in zip(("offsets", "sizes", "strides"), lists, strict=True)
    }
    segments = ir.DenseI32ArrayAttr.get([1, *map(len, dynamic)])
    operands = [source, *itertools.chain(*dynamic)]
    return build(name, operands, type, operandSegmentSizes=segments, **attributes)


def strided_view(
    base: ir.Value, offset: Index, sizes: Sequence[Index], strides: Sequence[Index]
) -> ir.Value:
    def spelled(index: Index, least: int) -> Index:
        """The vendor's memref types have no negative offset, and no stride below one."""
        return index_value(index) if isinstance(index, int) and index < least else index

    offset, strides = spelled(offset, 0), [spelled(stride, 1) for stride in strides]
    return _view("memref.reinterpret_cast", base, ([offset], sizes, strides), [offset, *strides])


def dense_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def window(buffer: ir.Value, offsets: Sequence[Index], sizes: Sequence[Index]) -> ir.Value:
    """Part of a dense buffer."""
    shape = shape_of(buffer)
    if _static(sizes) == shape:
        return buffer
    strides = dense_strides(shape)
    moving = [offset for offset in offsets if not isinstance(offset, int)]
    start = moving[0] if moving else sum(map(math.prod, zip(offsets, strides, strict=True)))
    return _view("memref.subview", buffer, (offsets, sizes, [1] * len(shape)), [start, *strides])


def _all_axes(rank: int) -> ir.Attribute:
    return ir.Attribute.parse(str([list(range(rank))]))


def flat_view(buffer: ir.Value) -> ir.Value:
    shape, type = shape_of(buffer), buffer.type
    if len(shape) == 1:
        return buffer
    flat = ir.MemRefType.get([math.prod(shape)], type.element_type, memory_space=type.memory_space)
    return build("memref.collapse_shape", [buffer], flat, reassociation=_all_axes(len(shape)))


def lower_reshape(op: tile.ReshapeOp) -> ir.Value:
    """Tiles are dense, so that any reshape is a view: to one axis, and from there."""
    value, shape = op.source, shape_of(op.result)
    if (rank := len(shape_of(value))) > 1:
        flat = shaped([math.prod(shape)], element_type(value))
        value = build("tensor.collapse_shape", [value], flat, reassociation=_all_axes(rank))
    if len(shape) == 1:
        return value
    return build(
        "tensor.expand_shape",
        [value],
        op.result.type,
        reassociation=_all_axes(len(shape)),
        static_output_shape=ir.DenseI64ArrayAttr.get(shape),
    )
