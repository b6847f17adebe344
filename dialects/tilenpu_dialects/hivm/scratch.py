"""How much scratch memory the vendor's 910B library needs for a vector op.

The figures are facts about that library; a test compares them with its own compiler's.
"""

from __future__ import annotations

import math

from tilenpu_dialects.base import require, types
from tilenpu_dialects.hivm.attributes import AddressSpace, ReduceKind
from tilenpu_dialects.hivm.granules import BLOCK_BITS, round_up
from tilenpu_dialects.hivm.shapes import shape_of, strides_of
from tilenpu_dialects.mlir import ir

BLOCKS_PER_REPEAT = 8
# The instruction that spreads each element over a block takes this many at once.
SPREAD_ELEMENTS = 8
# The sorting network takes this many elements at once.
SORT_ELEMENTS = 32

_VIEWS = frozenset(
    {
        "memref.cast",
        "memref.collapse_shape",
        "memref.expand_shape",
        "memref.reinterpret_cast",
        "memref.subview",
        "memref.view",
        "memref_ext.collapse_unit_axes",
        "hivm.hir.bitcast",
    }
)


class UnboundedSizeError(ValueError):
    """The scratch size depends on a size that has no bound before run time."""


def buffer(elements: int | None, element: ir.Value | ir.Type) -> ir.MemRefType | None:
    """A scratch buffer of so many elements of a type, or of a value's element type."""
    if elements is None:
        return None
    require(elements < 2**63, "needs more scratch space than can be addressed")
    element_type = types.element_of(getattr(element, "type", element))
    return ir.MemRefType.get([elements], element_type, memory_space=AddressSpace.UB.attribute)


def width(value: ir.Value) -> int:
    element = types.element_of(value.type)
    is_sized = isinstance(element, ir.IntegerType | ir.FloatType)
    require(is_sized, f"needs buffers of integers or floats, not of {element}")
    return int(element.width)


def per_block(value: ir.Value) -> int:
    return BLOCK_BITS // width(value)


def capacity(tile: ir.Value) -> int:
    """How many elements a tile spans. A view of dynamic size may span all that it is a view of."""
    source = tile
    while not source.type.has_static_shape:
        if not isinstance(source, ir.OpResult) or source.owner.operation.name not in _VIEWS:
            raise UnboundedSizeError(f"the size of {tile.type} has no static bound")
        source = source.owner.operands[0]
    shape = source.type.shape
    spans = [
        n * (step or 0)
        for n, step in zip(shape, strides_of(source.type) or (), strict=False)
        if n > 1
    ]
    return int(max([math.prod(shape), *spans])) * width(source) // width(tile)


def last_size(tile: ir.Value) -> int:
    """The size of the last axis, or a bound on it."""
    return size if (size := shape_of(tile)[-1]) is not None else capacity(tile)


def for_spreading(source: ir.Value, destination: ir.Value) -> int:
    """An input that is broadcast along the last axis is first spread over one block a row."""
    shape = shape_of(source)
    if not shape or shape[-1] != 1 or shape_of(destination)[-1] == 1:
        return 0
    rows = shape[-2] if len(shape) > 1 else 1
    if rows is None:
        return capacity(destination)
    return per_block(source) * (1 if rows == 1 else round_up(rows, SPREAD_ELEMENTS))


def for_broadcast(source: ir.Value, destination: ir.Value, axis: int) -> int | None:
    shape, block = shape_of(destination), per_block(destination)
    if len(shape) == 1 or 0 < axis < len(shape) - 1:
        return None
    strides = strides_of(destination.type) or [shape[-1], 1]
    aligned = strides[-2] is not None and strides[-2] % block == 0
    if axis == 0 and aligned:
        return None
    if axis > 0 and all(size == 1 for size in shape_of(source)):
        return None
    if not destination.type.has_static_shape:
        return capacity(destination) if axis == 0 else max(2 * capacity(destination), 8 * block)
    first, *rest = destination.type.shape
    if axis == 0:
        return int(first * round_up(math.prod(rest[-2:]), block))
    rows, columns = (int(size) for size in destination.type.shape[-2:])
    if width(destination) == 64:
        return 0 if aligned else rows * round_up(columns, block)
    padded = round_up(rows, SPREAD_ELEMENTS)
    if not aligned:
        return padded * round_up(columns, block)
    if rows == padded and columns == block:
        return 0
    # Bits are spread as 16-bit floats.
    return (padded + 2) * block + 16 * padded if width(destination) == 1 else padded * block


def for_reduction(source: ir.Value, kind: ReduceKind, axis: int, whole_blocks: bool) -> int | None:
    """The vendor's library folds short rows in whole blocks, which its compiler overlooks."""
    block = BLOCK_BITS // max(width(source), 8)
    is_last = axis == source.type.rank - 1
    if kind.has_index:
        return block if is_last else _for_index_across_rows(source, block)
    if not is_last:
        return capacity(source) + (block if kind is ReduceKind.XOR else 0)
    is_float = isinstance(source.type.element_type, ir.FloatType)
    copies = 3 if kind is ReduceKind.XOR else 2
    if not source.type.has_static_shape:
        return capacity(source) * (1 if is_float else copies)
    length = int(source.type.shape[-1])
    rows = int(math.prod(source.type.shape[-3:-1]))
    repeat = block * BLOCKS_PER_REPEAT
    if not is_float or kind is ReduceKind.PROD:
        if length > repeat:
            return rows * (repeat * (copies - 1) + block)
        padded = rows * round_up(length, block) if whole_blocks else 0
        return copies * max(capacity(source), padded)
    if axis == 0 and kind in (ReduceKind.MAX, ReduceKind.MIN):
        return repeat if length > repeat else None
    # Floats are folded in halves until one repeat is left.
    if length > 2 * repeat or (length < block and length % 2 == 0):
        return capacity(source) // 2
    return rows * repeat if length > repeat else None


def _for_index_across_rows(source: ir.Value, block: int) -> int:
    """The current indices as i32, a mask of bits, and one block."""
    if not source.type.has_static_shape:
        return round_up(3 * capacity(source) // 2, block)
    count = int(math.prod(source.type.shape))
    indices = round_up(4 * count, block * BLOCKS_PER_REPEAT) * 8 // width(source)
    return indices + round_up(count, 8 * block) // 8 + block


def for_sort(source: ir.Value, descending: bool, with_index: bool) -> int:
    length = last_size(source)
    # Two arrays of 8-byte records, the indices unless they are an output, and the negated input.
    copies = (128 + (0 if with_index else 32)) // width(source) + (0 if descending else 1)
    return copies * round_up(length if length > 1 else 0, SORT_ELEMENTS)


def for_power(source: ir.Value) -> int:
    count, block = capacity(source), per_block(source)
    repeat = block * BLOCKS_PER_REPEAT
    masks = 2 * round_up(count, BLOCK_BITS) // width(source)
    reduction = round_up(3 * count // 2, block) if count <= repeat else repeat + block
    return 2 * count + block + masks + reduction
