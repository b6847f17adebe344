"""Convolutions on the cube."""

from __future__ import annotations

from typing import ClassVar

from tilenpu_dialects.base import Attr, Operand, Operands, OptionalOperand, attrs, require, types
from tilenpu_dialects.hivm.attributes import AddressSpace, Pipe
from tilenpu_dialects.hivm.base import RESULTS, optional_list, require_one_element_type
from tilenpu_dialects.hivm.cube import CubeOp


class ConvolutionOp(CubeOp):
    """Adds the convolution of `input` with `weight` to `init`, which starts from zero or the bias
    if `init_condition` holds. `padding` is one amount of zeros, or one for each spatial axis."""

    input = Operand(types.SHAPED)
    weight = Operand(types.SHAPED)
    bias = OptionalOperand(types.SHAPED)
    init = Operand(types.SHAPED)
    init_condition = Operand(types.I1)
    sync_related_args = Operands(types.I64)
    padding = Attr(attrs.ANY)
    groups = Attr(attrs.I32)

    format = f"""attr-dict `ins` `(` $input `,` $weight `,` $init_condition (`,` $bias^)?
        `:` type($input) `,` type($weight) `,` type($init_condition) (`,` type($bias)^)? `)`
        `outs` `(` $init `:` type($init) `)` {optional_list("sync_related_args")} {RESULTS}"""
    output_field = "init"
    spaces: ClassVar = {"init": (AddressSpace.L0C,)}

    @property
    def pipe(self) -> Pipe:
        return Pipe.M

    def pipe_of(self, field: str) -> Pipe:
        return Pipe.M if field == "init" else Pipe.MTE1

    @property
    def reads_outputs(self) -> bool:
        return True

    def verify_operands(self) -> None:
        require_one_element_type(self.input, self.weight)
        require(self.groups > 0, "needs at least one group")


class Conv1dL1Op(ConvolutionOp, name="hir.Conv1dL1"):
    """A convolution over one spatial axis.

    hivm.hir.Conv1dL1 {groups = 1 : i32, padding = 0 : i32} ins(%x, %w, %true
        : memref<16x64xf16>, memref<16x16x3xf16>, i1) outs(%y : memref<16x62xf32>)
    """


class Conv2dL1Op(ConvolutionOp, name="hir.Conv2dL1"):
    """A convolution over two spatial axes.

    hivm.hir.Conv2dL1 {groups = 1 : i32, padding = [1, 1]} ins(%x, %w, %true
        : memref<16x8x8xf16>, memref<16x16x3x3xf16>, i1) outs(%y : memref<16x8x8xf32>)
    """


class Conv3dL1Op(ConvolutionOp, name="hir.Conv3dL1"):
    """A convolution over three spatial axes.

    hivm.hir.Conv3dL1 {groups = 1 : i32, padding = 1 : i32} ins(%x, %w, %true
        : memref<16x8x8x8xf16>, memref<16x16x3x3x3xf16>, i1) outs(%y : memref<16x8x8x8xf32>)
    """
