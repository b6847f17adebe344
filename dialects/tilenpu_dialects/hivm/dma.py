"""Copies between memories."""

from __future__ import annotations

from typing import ClassVar

from tilenpu_dialects.base import (
    Attr,
    Operand,
    OptionalAttr,
    OptionalOperand,
    attrs,
    require,
    types,
)
from tilenpu_dialects.hivm import shapes
from tilenpu_dialects.hivm.attributes import (
    ATOMIC_KIND,
    CORE_TYPE,
    AddressSpace,
    AtomicKind,
    CoreType,
    EvictionPolicy,
    PadMode,
    Pipe,
    space_of,
)
from tilenpu_dialects.hivm.base import (
    INS,
    OUTS,
    RESULTS,
    STORABLE,
    StructuredOp,
    optional,
    optional_typed,
    require_one_element_type,
)


class TransferOp(StructuredOp):
    src = Operand(types.SHAPED)
    dst = Operand(types.SHAPED)

    element_types = STORABLE

    @property
    def core_type(self) -> CoreType:
        return CoreType.VECTOR


class PaddingOp(TransferOp):
    """A copy that may also fill the rest of each 32-byte block that it writes to."""

    pad_value = OptionalOperand(types.SCALAR)
    pad_mode = OptionalAttr(attrs.keyword_enum(PadMode))

    def verify_operands(self) -> None:
        require_one_element_type(self.src, self.dst, self.pad_value)
        if self.pad_mode is PadMode.VALUE:
            require(self.pad_value is not None, "needs a 'pad_value' for this 'pad_mode'")
        shape = shapes.shape_of(self.src)
        if self.pad_mode is None:
            shapes.require_shape("dst", self.dst, shape)
        else:
            shapes.require_rank("dst", self.dst, len(shape))


class LoadOp(PaddingOp, name="hir.load"):
    """Copies from global memory into UB, or without a change of layout into L1.

    `left_padding_num` elements of padding go before each row of `dst`, so that a row which does
    not start a block can be written. With `init_out_buffer`, the whole buffer behind `dst` is first
    filled with `pad_value`, if `init_condition` holds.

    hivm.hir.load ins(%x : memref<64xf32, #hivm.address_space<gm>>)
        outs(%d : memref<64xf32, #hivm.address_space<ub>>)
    """

    left_padding_num = OptionalOperand(types.INDEX)
    right_padding_num = OptionalOperand(types.SCALAR)
    init_condition = OptionalOperand(types.I1)
    init_out_buffer = Attr(attrs.BOOL, False)
    may_implicit_transpose_with_last_axis = Attr(attrs.BOOL, False)
    eviction_policy = OptionalAttr(attrs.keyword_enum(EvictionPolicy))
    tcoretype = Attr(CORE_TYPE, CoreType.CUBE_OR_VECTOR)

    format = f"""{INS} {OUTS} attr-dict {optional("pad_mode")} {optional_typed("pad_value")}
        {optional_typed("left_padding_num")} {optional("init_out_buffer")}
        {optional_typed("right_padding_num")} {optional_typed("init_condition")}
        {optional("may_implicit_transpose_with_last_axis")} {optional("eviction_policy")}
        {optional("core_type", "tcoretype")} {RESULTS}"""
    spaces: ClassVar = {"src": (AddressSpace.GM,), "dst": (AddressSpace.UB, AddressSpace.L1)}

    @property
    def pipe(self) -> Pipe:
        return Pipe.MTE2

    @property
    def core_type(self) -> CoreType:
        return CoreType.CUBE if space_of(self.dst.type) is AddressSpace.L1 else CoreType.VECTOR

    def verify_operands(self) -> None:
        super().verify_operands()
        if self.init_out_buffer:
            require(self.pad_value is not None, "needs a 'pad_value' for 'init_out_buffer'")


class StoreOp(TransferOp, name="hir.store"):
    """Copies from UB to global memory, or with `atomic` combines each element with what is there.

    hivm.hir.store ins(%a : memref<64xf32, #hivm.address_space<ub>>)
        outs(%y : memref<64xf32, #hivm.address_space<gm>>) atomic = <add>
    """

    atomic_kind = OptionalAttr(ATOMIC_KIND)

    format = f"{INS} {OUTS} attr-dict {optional('atomic', 'atomic_kind')} {RESULTS}"
    spaces: ClassVar = {"dst": (AddressSpace.GM,)}

    @property
    def pipe(self) -> Pipe:
        return Pipe.MTE3

    @property
    def reads_outputs(self) -> bool:
        return self.atomic_kind not in (None, AtomicKind.NONE)

    def verify_operands(self) -> None:
        require_one_element_type(self.src, self.dst)
        shapes.require_shape("dst", self.dst, shapes.shape_of(self.src))


class CopyOp(PaddingOp, name="hir.copy"):
    """Copies within UB, on the vector unit, or from UB to the L1 of the block, on MTE3.

    hivm.hir.copy ins(%a : memref<64xf32>) outs(%d : memref<64xf32>)
    """

    collapse_reassociation = OptionalAttr(attrs.ANY)

    format = f"""{INS} {OUTS} attr-dict {optional("pad_mode")} {optional_typed("pad_value")}
        {optional("collapse_reassociation")} {RESULTS}"""
    spaces: ClassVar = {"dst": (AddressSpace.UB, AddressSpace.L1)}

    @property
    def pipe(self) -> Pipe:
        return Pipe.MTE3 if space_of(self.dst.type) is AddressSpace.L1 else Pipe.V
