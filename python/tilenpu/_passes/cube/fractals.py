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
    is_number,
    maximum,
    minimum,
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

GRANULE = 2 * FRACTAL_ROWS
"""So many rows or columns are whole fractals in any type."""


@dataclass(frozen=True)
class Fractals:
    """A batch of matrices, one after the other, each as [column blocks, row blocks, 16, c0]."""

    buffer: ir.Value
    batch: int
    element: ir.Type
    """That of the matrices. The buffer holds fp8 as bytes."""
    transposed: bool = False
    used_rows: Index | None = None
    """If only so many rows of the room are used, they are packed as in a matrix of that height."""
    only: int | None = None
    """The one matrix of the batch that it stands for, if it is not all."""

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
        """The rows that a matrix has room for, with their padding."""
        return shape_of(self.buffer)[1] * FRACTAL_ROWS

    def packed(self, rows: Index | None) -> Fractals:
        if rows is None or self.height <= GRANULE:
            return self
        used = minimum(whole_granules(rows), self.height)
        return self if is_number(used, self.height) else replace(self, used_rows=used)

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
        first = mul(index if self.only is None else self.only, sizes[0])
        if self.used_rows is not None:
            sizes[1] = _blocks(self.used_rows, height)
        if extent:
            sizes = [
                _blocks(add(extent[1], c0 - 1), c0),
                _blocks(add(extent[0], height - 1), height),
            ]
        if self.used_rows is None:
            return window(self.buffer, [first, 0, 0, 0], [*sizes, height, c0])
        return self._view(mul(first, self._pitch), [*sizes, height, c0])

    def rows(self, first: Index, count: Index) -> ir.Value:
        """Some rows of the first matrix, as one tall fractal for each block of their columns."""
        blocks, _, _, c0 = shape_of(self.buffer)
        return self._view(mul(first, c0), [blocks, 1, count, c0])

    def clear(self, value: ir.Value | None = None, columns: Index | None = None) -> None:
        """All of it, or the first columns of the first matrix."""
        value = constant(0, element_type(self.buffer)) if value is None else value
        blocks, _, _, c0 = shape_of(self.buffer)
        used = blocks if columns is None else minimum(_blocks(whole_granules(columns), c0), blocks)
        hivm.VBrcOp(src=value, dst=window(flat_view(self.buffer), [0], [mul(used, self._pitch)]))

    @property
    def _pitch(self) -> Index:
        """From one block of columns to the next."""
        rows = self.height if self.used_rows is None else self.used_rows
        return mul(rows, shape_of(self.buffer)[-1])

    def _view(self, offset: Index, sizes: list[Index]) -> ir.Value:
        c0 = shape_of(self.buffer)[-1]
        return strided_view(self.buffer, offset, sizes, [self._pitch, FRACTAL_ROWS * c0, c0, 1])


def whole_granules(count: Index) -> Index:
    """At least one."""
    beyond = add(maximum(count, 1), GRANULE - 1)
    return beyond & -GRANULE if isinstance(beyond, int) else (Expr(beyond) & -GRANULE).value


def _blocks(count: Index, size: int) -> Index:
    """For a power of two. A division would take the scalar unit many cycles in every step."""
    return count // size if isinstance(count, int) else (Expr(count) >> size.bit_length() - 1).value


def as_stored(value: ir.Value) -> ir.Value:
    """A tile or a base, with fp8 as bytes. Only the product itself needs to know better."""
    if not is_fp8(element_type(value)):
        return value
    return Expr(value).cast("bitcast", "i8").value if is_tile(value) else reinterpreted(value, "i8")
