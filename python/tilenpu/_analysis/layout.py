"""Where the elements of a memref lie: strides, contiguity and alignment."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

from tilenpu._analysis.aliases import strip_reshapes
from tilenpu._analysis.integers import symbolic
from tilenpu._ir import element_type, name_of, producer
from tilenpu._ir.arith import Index, is_number
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects.hivm.granules import BLOCK_BITS
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.syntax import show
from tilenpu_dialects.tile import shape_of

Extent: TypeAlias = int | None
"""None is only known at run time."""

_DYNAMIC = ir.ShapedType.get_dynamic_size()
_INDEX_BITS = 64


def times(a: Extent, b: Extent) -> Extent:
    if a == 0 or b == 0:
        return 0
    return None if a is None or b is None else a * b


@dataclass(frozen=True)
class Layout:
    """In elements."""

    shape: tuple[Extent, ...]
    strides: tuple[Extent, ...]
    offset: Extent

    @classmethod
    def of(cls, memref: ir.Value) -> Self:
        strides, offset = memref.type.get_strides_and_offset()
        return cls(extents(memref.type.shape), extents(strides), *extents([offset]))

    @property
    def contiguous_axes(self) -> int:
        """How many of the last axes form one run of adjacent elements."""
        run: Extent = 1
        for count, (size, stride) in enumerate(
            zip(self.shape[::-1], self.strides[::-1], strict=True)
        ):
            if size != 1 and (run is None or stride != run):
                return count
            run = times(run, size)
        return len(self.shape)

    @property
    def is_contiguous(self) -> bool:
        return self.contiguous_axes == len(self.shape)

    def type_like(self, memref: ir.Value) -> ir.MemRefType:
        """A memref type of this layout, with the elements and the address space of `memref`."""
        layout = ir.StridedLayoutAttr.get(*encode([self.offset]), encode(self.strides))
        type = memref.type
        return ir.MemRefType.get(encode(self.shape), type.element_type, layout, type.memory_space)


def extents(numbers: Sequence[int]) -> tuple[Extent, ...]:
    return tuple(None if number == _DYNAMIC else number for number in numbers)


def encode(numbers: Sequence[Extent]) -> list[int]:
    return [_DYNAMIC if number is None else number for number in numbers]


def element_bits(type: ir.ShapedType) -> int:
    """An i1 takes one bit."""
    element = type.element_type
    return _INDEX_BITS if isinstance(element, ir.IndexType) else int(element.width)


def is_dense(type: ir.MemRefType) -> bool:
    """Whether the shape is static, and the layout the default one."""
    return bool(type.has_static_shape) and not isinstance(type.layout, ir.StridedLayoutAttr)


def byte_size(type: ir.ShapedType) -> int:
    return -(-int(math.prod(type.shape)) * element_bits(type) // 8)


def slice_of(op: ir.OpView) -> tuple[list[Index], list[Index], list[Index]]:
    """The offsets, sizes and strides of a subview, or of a slice of a tensor."""
    lists = [extents(op.attributes[f"static_{part}"]) for part in ("offsets", "sizes", "strides")]
    count = sum(numbers.count(None) for numbers in lists)
    operands = list(op.operands)
    dynamic = iter(operands[len(operands) - count :])
    offsets, sizes, steps = ([next(dynamic) if n is None else n for n in part] for part in lists)
    return offsets, sizes, steps


def is_aligned(memref: ir.Value, alignment: int) -> bool:
    """Whether each run of adjacent elements is known to start at a multiple of that many bytes."""
    layout = Layout.of(memref)
    outer = len(layout.shape) - layout.contiguous_axes
    steps = [
        step or 1
        for size, step in zip(layout.shape[:outer], layout.strides, strict=False)
        if size != 1
    ]
    return (
        math.gcd(_offset_factor(memref), *steps) * element_bits(memref.type) % (8 * alignment) == 0
    )


def _offset_factor(memref: ir.Value) -> int:
    if (offset := Layout.of(memref).offset) is not None:
        return offset
    op = producer(strip_reshapes(memref))
    if op is None or name_of(op) != "memref.subview":
        return 1
    source = op.operands[0]
    terms = zip(slice_of(op)[0], Layout.of(source).strides, strict=True)
    return math.gcd(
        _offset_factor(source), *(symbolic(at).factor * (step or 1) for at, step in terms)
    )


def block_elements(element: ir.Type) -> int:
    return BLOCK_BITS // int(element.width)


def fills_blocks(elements: int, element: ir.Type) -> bool:
    """Whether a dense row of this length ends where the next may start."""
    return elements % block_elements(element) == 0


def is_whole_blocks(op: ir.OpView, part: ir.Value, whole: ir.Value) -> bool:
    """Whether a slice is itself a dense tile, which starts and ends on 32-byte blocks."""
    offsets, _, strides = slice_of(op)
    rows, *row = shape_of(part)
    steps = (symbolic(offsets[0]).factor, rows)
    return (
        row == shape_of(whole)[1:]
        and all(is_number(stride, 1) for stride in strides)
        and all(fills_blocks(step * math.prod(row), element_type(part)) for step in steps)
    )


def static_layout(type: ir.MemRefType) -> tuple[list[int | None], list[int | None], int | None]:
    """The sizes, the strides and the offset of a memref type, with None for what is dynamic."""
    try:
        strides, offset = type.get_strides_and_offset()
    except RuntimeError:
        raise UnsupportedError(f"the layout of {show(type)} has no strides") from None
    dynamic = ir.ShapedType.get_dynamic_size()
    offset, *rest = (None if n == dynamic else n for n in (offset, *type.shape, *strides))
    return rest[: type.rank], rest[type.rank :], offset


def is_row_major(type: ir.MemRefType) -> bool:
    layout = type.layout
    is_map = isinstance(layout, ir.AffineMapAttr)
    return is_map and bool(layout.value == ir.AffineMap.get_identity(type.rank))
