"""The bases of element-wise vector ops."""

from __future__ import annotations

from typing import ClassVar

from tilenpu_dialects.base import Attr, Operands, OptionalOperand, attrs, require, types
from tilenpu_dialects.hivm import scratch, shapes
from tilenpu_dialects.hivm.base import (
    INS,
    OUTS,
    RESULTS,
    TEMP_BUFFER,
    optional,
    require_count,
    require_one_element_type,
)
from tilenpu_dialects.hivm.vector import VectorOp
from tilenpu_dialects.mlir import ir


def elementwise_format(clauses: str = "") -> str:
    axes = optional("broadcast") + optional("transpose")
    return f"attr-dict {INS} {OUTS} {clauses} {axes} {RESULTS}"


class ElementwiseOp(VectorOp):
    """Each element of `dst` depends on the elements of `src` at the same position.

    Inputs of size 1 are repeated along the axes in `broadcast`. With `transpose`, axis i of the
    output runs along axis `transpose[i]` of the inputs.
    """

    src = Operands(types.SHAPED | types.SCALAR, mixed=4)
    dst = Operands(types.SHAPED, mixed=2)
    transpose = Attr(attrs.I64_ARRAY, ())
    broadcast = Attr(attrs.I64_ARRAY, ())

    format = elementwise_format()

    arity: ClassVar[int] = 1
    # The positions in `src` that may hold a scalar.
    scalar_inputs: ClassVar[tuple[int, ...]] = ()
    can_broadcast: ClassVar[bool] = False
    # Whether it may have two outputs, for the lower and the upper half of its result.
    has_two_halves: ClassVar[bool] = False

    @property
    def holds_scalar_unit(self) -> bool:
        """The scalar unit reads an element that is repeated along a single row."""
        return bool(self.broadcast) and self.dst[0].type.rank == 1

    def may_overwrite(self, source: ir.Value) -> bool:
        output = self.dst[0]
        return (
            len(self.dst) == 1
            and not self.transpose
            and source.type.shape == output.type.shape
            and scratch.width(source) == scratch.width(output)
        )

    def verify_element_types(self) -> None:
        require_one_element_type(*self.src, *self.dst)

    def verify_operands(self) -> None:
        sources, broadcast, transpose = self.src, self.broadcast, self.transpose
        require_count("src", sources, self.arity)
        if not (self.has_two_halves and len(self.dst) == 2):
            require_count("dst", self.dst, 1)
        self.verify_element_types()
        shape = shapes.shape_of(self.dst[0])
        for output in self.dst[1:]:
            shapes.require_shape("dst", output, shape)
        if broadcast:
            require(self.can_broadcast, "cannot broadcast its inputs")
            require(not transpose, "cannot both broadcast and transpose")
            shapes.require_axes("broadcast", broadcast, len(shape))
        if transpose:
            shapes.require_permutation("transpose", transpose, len(shape))
            shape = [shape[transpose.index(axis)] for axis in range(len(shape))]
        require(any(map(is_tile, sources)), "needs a tensor or memref among its inputs")
        for position, source in enumerate(sources):
            if not is_tile(source):
                require(position in self.scalar_inputs, f"cannot take a scalar as input {position}")
                continue
            sizes = shapes.shape_of(source)
            repeated = [axis for axis in broadcast if sizes[axis : axis + 1] == [1]]
            shapes.require_shape("src", source, shapes.with_sizes(shape, repeated, 1))


class BroadcastingOp(ElementwiseOp):
    """An element-wise op that can broadcast, through its scratch buffer along the last axis."""

    temp_buffer = OptionalOperand(types.MEMREF)

    format = elementwise_format(TEMP_BUFFER)
    can_broadcast = True
    # Whether the chip has an instruction for a scalar second input. If not, the library fills a
    # block with it.
    has_scalar_form: ClassVar[bool] = True

    def scratch_type(self) -> ir.MemRefType | None:
        output = self.dst[0]
        elements = sum(scratch.for_spreading(tile, output) for tile in self.src if is_tile(tile))
        if not self.has_scalar_form and not all(map(is_tile, self.src)):
            elements += scratch.per_block(output)
        return scratch.buffer(elements or None, output)


def is_tile(value: ir.Value) -> bool:
    return isinstance(value.type, ir.ShapedType)
