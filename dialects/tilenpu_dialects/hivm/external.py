"""Ops that the 910B's library lacks: a user's own, and the 950's scattered accesses."""

from __future__ import annotations

from collections.abc import Iterable

from tilenpu_dialects.base import (
    Attr,
    Effect,
    Flag,
    Operand,
    Operands,
    OptionalAttr,
    OptionalOperand,
    OptionalResult,
    Results,
    attrs,
    types,
)
from tilenpu_dialects.hivm import shapes
from tilenpu_dialects.hivm.attributes import CORE_TYPE, PIPE, CoreType, Pipe
from tilenpu_dialects.hivm.base import (
    OUTS,
    HIVMOp,
    optional_list,
    require_element_type,
    require_one_element_type,
)
from tilenpu_dialects.hivm.shmem import Shmem
from tilenpu_dialects.mlir import ir

_CUSTOM = f"""attr-dict $callee {optional_list("ins")} {optional_list("outs")}
    {optional_list("tmps")} (`->` type($values)^)?"""
_MASK = "(`,` $mask^ `:` type($mask))?"


class CustomOp(HIVMOp, name="hir.custom"):
    """Calls code that is linked in, of which only the routines between chips can be simulated.
    It runs on the core and pipe that its attributes name.

    hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_V>, hivm.tcore_type = #hivm.tcore_type<VECTOR>,
        symbol = "f"} "my_op" ins(%a : memref<64xf32>) outs(%d : memref<64xf32>)
    """

    ins = Operands()
    outs = Operands()
    tmps = Operands()
    values = Results()
    callee = Attr(attrs.STRING, key="name")
    no_side_effect = Flag()
    pipe = Attr(PIPE, Pipe.V, key="hivm.pipe")
    core_type = Attr(CORE_TYPE, CoreType.VECTOR, key="hivm.tcore_type")

    format = _CUSTOM

    @property
    def routine(self) -> Shmem | None:
        """What it calls, if that is one of the routines between chips."""
        return Shmem.called(self.callee)

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        if (routine := self.routine) is None:
            return super().effects()
        if not routine.synchronises:
            return ()
        access = Effect.WRITE if routine is Shmem.NOTIFY else Effect.READ
        return [(Effect.FENCE, None), *((access, signal) for signal in list(self.ins)[:1])]

    def verify_op(self) -> None:
        if routine := self.routine:
            routine.verify(self.callee, list(self.operands), list(self.results))


class CustomMacroOp(CustomOp, name="hir.custom_macro"):
    """A `custom` op that reads on one pipe and writes on another.

    hivm.hir.custom_macro {hivm.pipe_in = #hivm.pipe<PIPE_MTE2>, hivm.pipe_out = #hivm.pipe<PIPE_V>,
        symbol = "f"} "my_op" ins(%x : memref<64xf32>) outs(%d : memref<64xf32>)
    """

    sync_related_args = Operands(types.I64)
    pipe_in = OptionalAttr(PIPE, key="hivm.pipe_in")
    pipe_out = OptionalAttr(PIPE, key="hivm.pipe_out")

    format = _CUSTOM + optional_list("sync_related_args")


class ScatteredOp(HIVMOp):
    """Accesses global memory at an element offset for each element of a tile."""

    @property
    def pipe(self) -> Pipe:
        return Pipe.V

    @property
    def core_type(self) -> CoreType:
        return CoreType.VECTOR

    def verify_access(self, base: ir.Value, offsets: ir.Value, tile: ir.Value) -> None:
        require_one_element_type(base, tile)
        require_element_type("the offsets", offsets, ("i32", "i64"))
        shapes.require_shape("the offsets", offsets, shapes.shape_of(tile))
        if self.mask is not None:
            shapes.require_shape("mask", self.mask, shapes.shape_of(tile))


class GatherLoadOp(ScatteredOp, name="hir.gather_load"):
    """Reads `base[indices]` where the mask is true, and takes `other` elsewhere.

    %0 = hivm.hir.gather_load ins(%x : memref<?xf32>, %i : tensor<8xi64>, %burst : i32)
        outs(%d : tensor<8xf32>) -> tensor<8xf32>
    """

    base = Operand(types.MEMREF)
    indices = Operand(types.SHAPED)
    burst_len = Operand(types.INTEGER)
    mask = OptionalOperand(types.SHAPED)
    other = OptionalOperand(types.SHAPED)
    dst = Operand(types.SHAPED)
    loaded = OptionalResult(like="dst")

    format = f"""`ins` `(` $base `:` type($base) `,` $indices `:` type($indices)
        `,` $burst_len `:` type($burst_len) {_MASK} (`,` $other^ `:` type($other))? `)`
        {OUTS} attr-dict (`->` type($loaded)^)?"""

    def verify_op(self) -> None:
        self.verify_access(self.base, self.indices, self.dst)


class ScatterStoreOp(ScatteredOp, name="hir.scatter_store"):
    """Writes `base[indices]` where the mask is true.

    hivm.hir.scatter_store ins(%i : tensor<8xi64>, %a : tensor<8xf32>, %burst : i32)
        outs(%y : memref<?xf32>)
    """

    indices = Operand(types.SHAPED)
    data = Operand(types.SHAPED)
    burst_len = Operand(types.INTEGER)
    mask = OptionalOperand(types.SHAPED)
    base = Operand(types.SHAPED)
    updated = OptionalResult(like="base")

    format = f"""`ins` `(` $indices `:` type($indices) `,` $data `:` type($data)
        `,` $burst_len `:` type($burst_len) {_MASK} `)` `outs` `(` $base `:` type($base) `)`
        attr-dict (`->` type($updated)^)?"""

    def verify_op(self) -> None:
        self.verify_access(self.base, self.indices, self.data)


class IndirectStoreOp(ScatteredOp, name="hir.indirect_store"):
    """Writes `dst[offsets]` where the mask is true, from a tile that may be a buffer.

    hivm.hir.indirect_store ins(%a : memref<8xf32>, %i : memref<8xi64>) outs(%y : memref<?xf32>)
    """

    dst = Operand(types.MEMREF)
    offsets = Operand(types.SHAPED)
    src = Operand(types.SHAPED)
    mask = OptionalOperand(types.SHAPED)

    format = f"""`ins` `(` $src `:` type($src) `,` $offsets `:` type($offsets) {_MASK} `)` {OUTS}
        attr-dict"""

    def verify_op(self) -> None:
        self.verify_access(self.dst, self.offsets, self.src)
