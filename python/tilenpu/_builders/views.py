"""Builds the buffers, and the views of them, that instructions work on."""

from __future__ import annotations

from collections.abc import Sequence

from tilenpu._analysis.layout import encode
from tilenpu._builders import memrefs
from tilenpu._ir import broadcast, build, constant, element_type, reshape, shaped
from tilenpu._ir.arith import Index, index_value
from tilenpu_dialects import hivm, tile
from tilenpu_dialects.hivm.granules import BLOCK_BITS
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


def empty(shape: Sequence[int], element: ir.Type | str) -> ir.Value:
    return build("tensor.empty", [], shaped(shape, element))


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


def strided_view(
    base: ir.Value, offset: Index, sizes: Sequence[Index], strides: Sequence[Index]
) -> ir.Value:
    def spelled(index: Index, least: int) -> Index:
        """The vendor's memref types have no negative offset, and no stride below one."""
        return index_value(index) if isinstance(index, int) and index < least else index

    offset, strides = spelled(offset, 0), [spelled(stride, 1) for stride in strides]
    start, shape, steps = map(memrefs.static, ([offset], sizes, strides))
    layout = ir.StridedLayoutAttr.get(*encode(start), encode(steps))
    type = ir.MemRefType.get(encode(shape), element_type(base), layout, base.type.memory_space)
    return memrefs.sliced("memref.reinterpret_cast", base, type, [offset], sizes, strides)


def window(buffer: ir.Value, offsets: Sequence[Index], sizes: Sequence[Index]) -> ir.Value:
    """Part of a dense buffer."""
    if memrefs.static(sizes) == shape_of(buffer):
        return buffer
    return memrefs.subview(buffer, offsets, sizes, [1] * len(sizes), rank=len(sizes))


def part_of(value: ir.Value, starts: Sequence[Index], shape: Sequence[int]) -> ir.Value:
    type = shaped(shape, element_type(value))
    return memrefs.sliced("tensor.extract_slice", value, type, starts, shape, [1] * len(shape))


def indices_along(shape: Sequence[int], axis: int, start: ir.Value | None = None) -> ir.Value:
    """A tile of each element's index on one axis, counted from `start`."""
    first = constant(0, "i32") if start is None else start
    line = tile.ArangeOp(first, result=shaped([shape[axis]], "i32")).result
    return broadcast(reshape(line, [n if k == axis else 1 for k, n in enumerate(shape)]), shape)


def transposed(matrix: ir.Value) -> ir.Value:
    shape = shape_of(matrix)
    if 1 in shape:
        return reshape(matrix, shape[::-1])
    return tile.TransposeOp(matrix, permutation=[1, 0]).result


def repeat(matrix: ir.Value, axis: int, count: int) -> ir.Value:
    """With each row or column so many times. The vector unit repeats only whole blocks."""
    shape = shape_of(matrix)
    whole = [size * count if k == axis else size for k, size in enumerate(shape)]
    if shape[axis] == 1 or count == 1:
        return broadcast(matrix, whole)
    if axis == 1 and shape[0] > 1 and count * element_type(matrix).width < BLOCK_BITS:
        return transposed(repeat(transposed(matrix), 0, count))
    apart, repeated = ([*shape[: axis + 1], n, *shape[axis + 1 :]] for n in (1, count))
    return reshape(broadcast(reshape(matrix, apart), repeated), whole)


def flat_view(buffer: ir.Value) -> ir.Value:
    rank = buffer.type.rank
    return buffer if rank == 1 else memrefs.collapse(buffer, [range(rank)])
