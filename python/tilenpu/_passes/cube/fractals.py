"""Matrices as the cube keeps them, in L1 and L0C."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilenpu._analysis.layout import block_elements
from tilenpu._builders.memrefs import allocate
from tilenpu._builders.views import flat_view, strided_view, window
from tilenpu._ir import (
    constant,
    element_type,
    is_tile,
)
from tilenpu._ir.arith import (
    Expr,
    Index,
    add,
    div,
    mul,
)
from tilenpu._passes.cube.capabilities import (
    is_fp8,
)
from tilenpu._passes.legalize.movement import reinterpreted
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm.granules import FRACTAL_ROWS, round_up
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


@dataclass(frozen=True)
class Fractals:
    """A batch of matrices, one after the other, each as [column blocks, row blocks, 16, c0]."""

    buffer: ir.Value
    batch: int
    element: ir.Type
    """That of the matrices. The buffer holds fp8 as bytes."""
    transposed: bool = False

    @classmethod
    def allocate(cls, shape: Sequence[int], element: ir.Type, space: hivm.AddressSpace) -> Fractals:
        *batch, rows, columns = shape
        c0 = FRACTAL_ROWS if space is hivm.AddressSpace.L0C else block_elements(element)
        # Bytes are transposed in squares of 32, which may be taller than one fractal.
        row_blocks = round_up(rows, max(c0, FRACTAL_ROWS)) // FRACTAL_ROWS
        blocks = math.prod(batch) * round_up(columns, c0) // c0
        stored = ir.Type.parse("i8") if is_fp8(element) else element
        buffer = allocate([blocks, row_blocks, FRACTAL_ROWS, c0], stored, space)
        return cls(buffer, math.prod(batch), element)

    @property
    def height(self) -> int:
        """The rows of a matrix, with their padding."""
        return shape_of(self.buffer)[1] * FRACTAL_ROWS

    def as_factor(self) -> Fractals:
        """With the buffer seen in the type of the matrices."""
        if not is_fp8(self.element):
            return self
        type = self.buffer.type
        typed = ir.MemRefType.get(type.shape, self.element, memory_space=type.memory_space)
        return replace(self, buffer=hivm.BitcastOp(self.buffer, result=typed).result)

    def matrix(self, index: Index, extent: Sequence[Index] | None = None) -> ir.Value:
        """One matrix of the batch, or the fractals that hold its first rows and columns."""
        blocks, row_blocks, height, c0 = shape_of(self.buffer)
        sizes: list[Index] = [blocks // self.batch, row_blocks]
        first = mul(index, sizes[0])
        if extent:
            sizes = [div(add(extent[1], c0 - 1), c0), div(add(extent[0], height - 1), height)]
        return window(self.buffer, [first, 0, 0, 0], [*sizes, height, c0])

    def rows(self, first: Index, count: Index) -> ir.Value:
        """Some rows of the first matrix, as one tall fractal for each block of their columns."""
        blocks, _, _, c0 = shape_of(self.buffer)
        sizes = [blocks, 1, count, c0]
        strides = [self.height * c0, FRACTAL_ROWS * c0, c0, 1]
        return strided_view(self.buffer, mul(first, c0), sizes, strides)

    def clear(self, value: ir.Value | None = None) -> None:
        value = constant(0, element_type(self.buffer)) if value is None else value
        hivm.VBrcOp(src=value, dst=flat_view(self.buffer))


def as_stored(value: ir.Value) -> ir.Value:
    """A tile or a base, with fp8 as bytes. Only the product itself needs to know better."""
    if not is_fp8(element_type(value)):
        return value
    return Expr(value).cast("bitcast", "i8").value if is_tile(value) else reinterpreted(value, "i8")
