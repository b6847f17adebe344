"""Vector ops that combine or order the elements along an axis."""

from __future__ import annotations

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
from tilenpu_dialects.hivm.attributes import ReduceKind
from tilenpu_dialects.hivm.base import (
    ARITHMETIC,
    FLOATS,
    INS,
    INTEGERS,
    OUTS,
    RESULTS,
    TEMP_BUFFER,
    optional_list,
    require_count,
    require_element_type,
    require_one_element_type,
)
from tilenpu_dialects.hivm.vector import VectorOp
from tilenpu_dialects.mlir import ir


class VReduceOp(VectorOp, name="hir.vreduce"):
    """Reduces axes to size 1. The kinds with an index write it to a second output, as an i32: the
    position along the axis, or the element of `indices` there.

    hivm.hir.vreduce <sum> ins(%a : memref<4x64xf32>) outs(%d : memref<4x1xf32>) reduce_dims = [1]
    """

    src = Operand(types.SHAPED)
    dst = Operands(types.SHAPED, mixed=3)
    result_tensors = Results(types.TENSOR, mixed=2)
    temp_buffer = OptionalOperand(types.MEMREF)
    indices = OptionalOperand(types.SHAPED)
    arith = Attr(attrs.keyword_enum(ReduceKind))
    reduce_dims = Attr(attrs.I64_ARRAY)

    format = f"""attr-dict $arith {INS} {optional_list("indices")} {OUTS} {TEMP_BUFFER}
        `reduce_dims` `=` $reduce_dims {RESULTS}"""
    element_types = ("i1", *INTEGERS, *FLOATS)

    @property
    def holds_scalar_unit(self) -> bool:
        return self.src.type.rank - 1 in self.reduce_dims

    def verify_operands(self) -> None:
        shape = shapes.shape_of(self.src)
        require(self.reduce_dims, "needs an axis in 'reduce_dims'")
        shapes.require_axes("reduce_dims", self.reduce_dims, len(shape))
        require_count("dst", self.dst, 2 if self.arith.has_index else 1)
        require_one_element_type(self.src, self.dst[0])
        for output in self.dst:
            shapes.require_shape("dst", output, shapes.with_sizes(shape, self.reduce_dims, 1))
        if self.arith.has_index:
            require_element_type("the index", self.dst[1], ("i32",))
        if self.arith in (ReduceKind.XOR, ReduceKind.OR, ReduceKind.AND):
            require_element_type("a bitwise reduction", self.src, ("i1", *INTEGERS))
        if self.indices is not None:
            require(self.arith.has_index, "takes 'indices' only for a reduction with an index")
            shapes.require_shape("indices", self.indices, shape)

    def scratch_type(self) -> ir.MemRefType | None:
        return self._scratch(whole_blocks=True)

    def least_scratch_type(self) -> ir.MemRefType | None:
        """The vendor's library may overrun this, which the checker reports."""
        return self._scratch(whole_blocks=False)

    def _scratch(self, whole_blocks: bool) -> ir.MemRefType | None:
        sizes = [
            scratch.for_reduction(self.src, self.arith, axis, whole_blocks)
            for axis in self.reduce_dims
        ]
        return scratch.buffer(max((n for n in sizes if n is not None), default=None), self.src)


class CumulativeOp(VectorOp):
    """An inclusive scan along one axis, from its end if `reverse`."""

    src = Operand(types.SHAPED)
    dst = Operand(types.SHAPED)
    temp_buffer = OptionalOperand(types.MEMREF)
    cum_dims = Attr(attrs.I64_ARRAY)
    reverse = Attr(attrs.BOOL, False)

    format = f"""attr-dict {INS} {OUTS} {TEMP_BUFFER} `cum_dims` `=` $cum_dims
        `reverse` `=` $reverse {RESULTS}"""
    element_types = ARITHMETIC

    def verify_operands(self) -> None:
        require_one_element_type(self.src, self.dst)
        shapes.require_shape("dst", self.dst, shapes.shape_of(self.src))
        require(len(self.cum_dims) == 1, "needs exactly one axis in 'cum_dims'")
        shapes.require_axes("cum_dims", self.cum_dims, self.src.type.rank)


class VCumsumOp(CumulativeOp, name="hir.vcumsum"):
    """Running sums.

    hivm.hir.vcumsum ins(%a : memref<8xf32>) outs(%d : memref<8xf32>) cum_dims = [0] reverse = false
    """


class VCumprodOp(CumulativeOp, name="hir.vcumprod"):
    """Running products.

    hivm.hir.vcumprod ins(%a : memref<8xf32>) outs(%d : memref<8xf32>) cum_dims = [0] reverse = true
    """


class VSortOp(VectorOp, name="hir.vsort"):
    """Sorts along the last axis. A second output receives each element's old position, as an i32.

    hivm.hir.vsort ins(%a : memref<64xf32>) outs(%d : memref<64xf32>)
        descending = true sort_axis = 0
    """

    src = Operand(types.SHAPED)
    dst = Operands(types.SHAPED, mixed=3)
    result_tensors = Results(types.TENSOR, mixed=2)
    temp_buffer = OptionalOperand(types.MEMREF)
    descending = Attr(attrs.BOOL, False)
    sort_axis = Attr(attrs.I64, -1)

    format = f"""attr-dict {INS} {OUTS} `descending` `=` $descending `sort_axis` `=` $sort_axis
        {TEMP_BUFFER} {RESULTS}"""
    element_types = FLOATS

    def verify_operands(self) -> None:
        shape = shapes.shape_of(self.src)
        require(shape and self.sort_axis in (-1, len(shape) - 1), "sorts only along the last axis")
        require(len(self.dst) in (1, 2), "needs an output for values, and at most one for indices")
        values, *indices = self.dst
        require_one_element_type(self.src, values)
        for output in self.dst:
            shapes.require_shape("dst", output, shape)
        for output in indices:
            require_element_type("the index", output, ("i32",))

    def scratch_type(self) -> ir.MemRefType | None:
        elements = scratch.for_sort(self.src, self.descending, with_index=len(self.dst) == 2)
        return scratch.buffer(elements, self.src)
