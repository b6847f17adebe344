"""The `memref_ext` dialect: allocation from a kernel's workspace, and a view."""

import math
from collections.abc import Iterable, Sequence

from tilenpu_dialects.base import (
    Attr,
    Dialect,
    Effect,
    Op,
    Operand,
    Operands,
    OptionalOperand,
    Result,
    attrs,
    require,
    types,
)
from tilenpu_dialects.mlir import ir


class MemRefExt(Dialect, name="memref_ext"):
    """Huawei's additions to `memref`."""


class AllocWorkspaceOp(Op, dialect=MemRefExt, name="alloc_workspace"):
    """A buffer in this block's part of the workspace, which is in global memory. Planning gives
    it the kernel's workspace argument and a byte offset, or one for each of several copies.

    %0 = memref_ext.alloc_workspace() from %workspace offset = [%c0]
        : from memref<?xi8> to memref<64x64xf32>
    """

    workspace_arg = OptionalOperand(types.MEMREF)
    dynamic_sizes = Operands(types.INDEX)
    offset = Operands(types.INDEX)
    result = Result(types.MEMREF)

    format = """`(` $dynamic_sizes `)` (`from` $workspace_arg^)? (`offset` `=` `[` $offset^ `]`)?
        attr-dict `:` (`from` type($workspace_arg)^ `to`)? type($result)"""

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        return [(Effect.ALLOCATE, self.result)]

    def verify_op(self) -> None:
        needed = self.result.type.shape.count(ir.ShapedType.get_dynamic_size())
        given = len(self.dynamic_sizes)
        require(given == needed, f"needs {needed} dynamic sizes, but has {given}")


class CollapseUnitAxesOp(Op, dialect=MemRefExt, name="collapse_unit_axes"):
    """Stands for a `memref.collapse_shape` that only the vendor's verifier accepts. It joins a
    dynamic axis to axes of size 1 before it and keeps that axis's stride, which upstream wants to
    be dynamic. It is read and written by the vendor's name.

    %1 = memref.collapse_shape %0 [[0, 1]]
        : memref<1x?xf32, strided<[32, 1]>> into memref<?xf32, strided<[1]>>
    """

    src = Operand(types.MEMREF)
    result = Result(types.MEMREF)
    reassociation = Attr(attrs.array_of(attrs.array_of(attrs.I64)))

    pure = True

    def verify_op(self) -> None:
        source = self.src.type
        axes = [axis for group in self.reassociation for axis in group]
        require(
            axes == list(range(source.rank)) and all(self.reassociation),
            f"needs groups that list its {source.rank} axes in order",
        )
        require(isinstance(source.layout, ir.StridedLayoutAttr), "needs a strided source")
        sizes, strides = zip(*map(self._joined, self.reassociation), strict=True)
        layout = ir.StridedLayoutAttr.get(source.layout.offset, list(strides))
        expected = ir.MemRefType.get(list(sizes), source.element_type, layout, source.memory_space)
        require(self.result.type == expected, f"needs a result of type {expected}")

    def _joined(self, group: Sequence[int]) -> tuple[int, int]:
        """The size and stride of the axis that a group becomes."""
        shape, strides = self.src.type.shape, self.src.type.layout.strides
        dynamic = ir.ShapedType.get_dynamic_size()
        *outer, inner = [axis for axis in group if shape[axis] != 1] or group[:1]
        sizes = [shape[axis] for axis in group]
        return (
            dynamic if dynamic in sizes else math.prod(sizes),
            dynamic if outer and shape[inner] == dynamic else strides[inner],
        )
