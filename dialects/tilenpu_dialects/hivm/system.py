"""Scalar ops on the state of a core: its identity, its modes and caches, and debugging."""

from __future__ import annotations

from collections.abc import Iterable

from tilenpu_dialects.base import (
    Attr,
    Effect,
    Operand,
    OptionalAttr,
    OptionalOperand,
    Result,
    attrs,
    require,
    types,
)
from tilenpu_dialects.hivm.attributes import (
    ATOMIC_KIND,
    CORE_TYPE,
    AddressSpace,
    CoreType,
    DataCacheKind,
    DCCIMode,
    space_of,
)
from tilenpu_dialects.hivm.base import HIVMOp, OperandUse
from tilenpu_dialects.mlir import ir


class QueryOp(HIVMOp):
    result = Result(types.I64)

    format = "attr-dict `->` type($result)"
    pure = True


class GetBlockIdxOp(QueryOp, name="hir.get_block_idx"):
    """The index of this block in the launch.

    %0 = hivm.hir.get_block_idx -> i64
    """


class GetBlockNumOp(QueryOp, name="hir.get_block_num"):
    """The number of blocks in the launch.

    %0 = hivm.hir.get_block_num -> i64
    """


class GetSubBlockIdxOp(QueryOp, name="hir.get_sub_block_idx"):
    """Which of the block's vector cores this is, in a mixed kernel; otherwise 0.

    %0 = hivm.hir.get_sub_block_idx -> i64
    """


class GetSubBlockNumOp(QueryOp, name="hir.get_sub_block_num"):
    """How many cores of this kind run the block.

    %0 = hivm.hir.get_sub_block_num -> i64
    """


class GetSysCntOp(QueryOp, name="hir.get_sys_cnt"):
    """The chip's time counter.

    %0 = hivm.hir.get_sys_cnt -> i64
    """

    pure = False
    side_effects = (Effect.STATE,)


class SetFFTSBaseAddrOp(HIVMOp, name="hir.set_ffts_base_addr"):
    """Tells the core where the unit that keeps cross-core flags is.

    hivm.hir.set_ffts_base_addr %ffts
    """

    ffts_base_addr = Operand(types.I64)

    format = "attr-dict $ffts_base_addr"
    side_effects = (Effect.STATE,)


class SetMaskNormOp(HIVMOp, name="hir.set_mask_norm"):
    """Puts the vector unit's mask register in its normal mode, which the library expects.

    hivm.hir.set_mask_norm
    """

    format = "attr-dict"
    side_effects = (Effect.STATE,)


class SetCtrlOp(HIVMOp, name="hir.set_ctrl"):
    """Sets or clears a bit of the core's control register.

    hivm.hir.set_ctrl true at ctrl[48]
    """

    enable = Attr(attrs.BOOL)
    idx = Attr(attrs.I64)

    format = "$enable `at` `ctrl` `[` $idx `]` attr-dict"
    side_effects = (Effect.STATE,)

    def verify_op(self) -> None:
        require(0 <= self.idx < 64, f"needs a bit of a 64-bit register, but has {self.idx}")


class SetAtomicOp(HIVMOp, name="hir.set_atomic"):
    """Makes all later stores to global memory atomic, until the kind is set to none.

    hivm.hir.set_atomic kind = <add>[type = f32]
    """

    kind = Attr(ATOMIC_KIND)
    element_type = Attr(attrs.TYPE, key="type")

    format = "`kind` `=` $kind `` `[` `type` `=` $element_type `]` attr-dict"
    side_effects = (Effect.STATE,)


class DCCIOp(HIVMOp, name="hir.dcci"):
    """Writes back and invalidates one line of the scalar unit's data cache, or all of it.

    hivm.hir.dcci(<single_cache_line>, <out>, %x : memref<1xi64>)
    """

    ptr = OptionalOperand(types.MEMREF)
    mode = Attr(attrs.keyword_enum(DCCIMode))
    cache = Attr(attrs.keyword_enum(DataCacheKind), key="dataCacheKind")

    format = "attr-dict `(` $mode `,` $cache (`,` $ptr^ `:` type($ptr))? `)`"
    side_effects = (Effect.STATE,)


class LoadScalarOp(HIVMOp, name="hir.load_scalar"):
    """Reads a scalar from global memory, past the data cache.

    %0 = hivm.hir.load_scalar %pointer : !llvm.ptr<1> -> i64
    """

    addr = Operand(types.Constraint("an LLVM pointer", lambda t: str(t).startswith("!llvm.ptr")))
    result = Result(types.INTEGER | types.FLOAT)

    format = "attr-dict $addr `:` type($addr) `->` type($result)"
    side_effects = (Effect.FENCE,)


class DebugOp(HIVMOp, name="hir.debug"):
    """Prints a scalar or a tile after `prefix`, or asserts that all its elements are true.

    hivm.hir.debug {debugtype = "print", hex = false, prefix = "x: "} %x : f32
    """

    arg = Operand(types.SHAPED | types.INTEGER | types.FLOAT)
    debugtype = Attr(attrs.STRING)
    prefix = Attr(attrs.STRING)
    hex = Attr(attrs.BOOL)
    tcoretype = OptionalAttr(CORE_TYPE)

    format = "attr-dict $arg `:` type($arg)"

    @property
    def core_type(self) -> CoreType:
        if self.tcoretype not in (None, CoreType.CUBE_OR_VECTOR):
            return self.tcoretype
        on_cube = space_of(self.arg.type) not in (None, AddressSpace.GM, AddressSpace.UB)
        return CoreType.CUBE if on_cube else CoreType.VECTOR

    def accesses(self) -> list[OperandUse]:
        if isinstance(self.arg.type, ir.ShapedType):
            return [OperandUse(self.arg, 0, reads=True, writes=False, pipe=self.pipe)]
        return []

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        is_buffer = isinstance(self.arg.type, ir.MemRefType)
        return [(Effect.STATE, None), *([(Effect.READ, self.arg)] if is_buffer else [])]

    def verify_op(self) -> None:
        require(
            self.debugtype in ("print", "assert"),
            f"needs a 'debugtype' of print or assert, but has '{self.debugtype}'",
        )


class InitDebugOp(HIVMOp, name="hir.init_debug"):
    """Opens the channel that `debug` prints to.

    hivm.hir.init_debug
    """

    format = "attr-dict"
    side_effects = (Effect.STATE,)


class FinishDebugOp(HIVMOp, name="hir.finish_debug"):
    """Flushes and closes the channel that `debug` prints to.

    hivm.hir.finish_debug
    """

    format = "attr-dict"
    side_effects = (Effect.STATE,)
