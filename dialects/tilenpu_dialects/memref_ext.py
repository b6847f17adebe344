"""The `memref_ext` dialect: allocation from a kernel's workspace."""

from collections.abc import Iterable

from tilenpu_dialects.base import (
    Dialect,
    Effect,
    Op,
    Operands,
    OptionalOperand,
    Result,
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
