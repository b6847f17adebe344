"""Whole matrix products on global memory, which the blocks of a launch share among them."""

from __future__ import annotations

from typing import ClassVar

from tilenpu_dialects.base import (
    Flag,
    Operand,
    Operands,
    OptionalAttr,
    OptionalOperand,
    attrs,
    require,
    types,
)
from tilenpu_dialects.hivm import shapes
from tilenpu_dialects.hivm.attributes import AddressSpace, DescaleMode, Pipe
from tilenpu_dialects.hivm.base import (
    RESULTS,
    optional,
    optional_list,
    optional_typed,
    require_one_element_type,
)
from tilenpu_dialects.hivm.cube import ACCUMULATORS, CubeOp

_MIX_PARAMETERS = ("workspace_ins", "tiling_params", "comm_params")
_OUTS = "`outs` `(` $c `:` type($c) `)`"
_INS = "attr-dict `ins` `(` $a `,` $b `:` type($a) `,` type($b) `)`"
_OPTIONS = f"""{optional_typed("bias")} {optional_typed("descale")}
    (`a_transpose` $a_transpose^)? (`b_transpose` $b_transpose^)? {optional("descale_mode")}
    {optional_list("block_sizes")} {optional_list("process_sizes")}
    {optional_typed("swizzle_offset")} {optional_typed("swizzle_direction")}
    {optional_typed("epilogue_p_tiles")} {RESULTS}"""


class GlobalMatmulOp(CubeOp):
    """`c = descale * (a @ b + bias)`. The sizes, the swizzle and `tiling_params` only advise on
    how to divide the work."""

    a = Operand(types.SHAPED)
    b = Operand(types.SHAPED)
    tiling_params = OptionalOperand(types.SHAPED)
    bias = OptionalOperand(types.SHAPED)
    descale = OptionalOperand(types.SHAPED)
    block_sizes = Operands(types.I64)
    process_sizes = Operands(types.I64)
    swizzle_offset = OptionalOperand(types.I64)
    swizzle_direction = OptionalOperand(types.I64)
    epilogue_p_tiles = OptionalOperand(types.I64)
    c = Operand(types.SHAPED)
    a_transpose = Flag(key="aTranspose")
    b_transpose = Flag(key="bTranspose")
    descale_mode = OptionalAttr(attrs.keyword_enum(DescaleMode), key="descaleMode")

    output_field = "c"
    element_types = tuple(ACCUMULATORS)
    typed_field = "a"
    home = AddressSpace.GM

    @property
    def pipe(self) -> Pipe:
        return Pipe.M

    def pipe_of(self, field: str) -> Pipe:
        return Pipe.FIX if field == "c" else Pipe.MTE2

    def verify_operands(self) -> None:
        require_one_element_type(self.a, self.b)
        for field in ("a", "b", "c"):
            shapes.require_rank(field, getattr(self, field), 2)
        rows, depth = shapes.shape_of(self.a)[:: -1 if self.a_transpose else 1]
        columns = shapes.shape_of(self.b)[0 if self.b_transpose else 1]
        shapes.require_shape("b", self.b, [depth, columns][:: -1 if self.b_transpose else 1])
        shapes.require_shape("c", self.c, [rows, columns])
        if self.bias is not None:
            shapes.require_shape("bias", self.bias, [columns])
        scales = self.descale_mode not in (None, DescaleMode.NULL)
        require(not scales or self.descale is not None, "needs 'descale' for this 'descale_mode'")


class MatmulOp(GlobalMatmulOp, name="hir.matmul"):
    """Multiplies two matrices in global memory.

    hivm.hir.matmul ins(%a, %b : memref<64x32xf16>, memref<32x16xf16>) outs(%c : memref<64x16xf16>)
    """

    format = f"{_INS} {_OUTS} {optional_typed('tiling_params')} {_OPTIONS}"
    is_composite = True


class MixMatmulOp(GlobalMatmulOp, name="hir.mix_matmul"):
    """`matmul` that hands each finished tile to a vector function.

    hivm.hir.mix_matmul ins(%a, %b : memref<64x32xf16>, memref<32x16xf16>)
        post_vector_func_ins(%x : memref<64x16xf16>) outs(%c : memref<64x16xf16>)
    """

    post_vector_func_ins = Operands(types.SHAPED, mixed=8)
    workspace_ins = Operands(types.SHAPED, mixed=8)
    comm_params = OptionalOperand(types.SHAPED)

    leading_fields: ClassVar[tuple[str, ...]] = ("a", "b", "post_vector_func_ins", *_MIX_PARAMETERS)
    format = f"""{_INS} {optional_list("post_vector_func_ins")} {optional_list("workspace_ins")}
        {_OUTS} {optional_typed("tiling_params")} {optional_typed("comm_params")} {_OPTIONS}"""


class MixGroupMatmulOp(MixMatmulOp, name="hir.mix_group_matmul"):
    """`mix_matmul` for a mixture of experts: `a` holds a matrix of weights for each expert, and
    `tokens_per_expert` says which rows of `b` go to which.

    hivm.hir.mix_group_matmul ins(%weights, %tokens, %counts
        : memref<4x32x16xf16>, memref<64x32xf16>, memref<4xi64>) outs(%c : memref<64x16xf16>)
    """

    tokens_per_expert = Operand(types.SHAPED)
    post_vector_func_outs = Operands(types.SHAPED, mixed=8)

    leading_fields = (
        *("a", "b", "tokens_per_expert", "post_vector_func_ins", "post_vector_func_outs"),
        *_MIX_PARAMETERS,
    )
    format = f"""attr-dict `ins` `(` $a `,` $b `,` $tokens_per_expert
        `:` type($a) `,` type($b) `,` type($tokens_per_expert) `)`
        {optional_list("post_vector_func_ins")} {optional_list("post_vector_func_outs")}
        {optional_list("workspace_ins")} {_OUTS} {optional_typed("tiling_params")}
        {optional_typed("comm_params")} {_OPTIONS}"""

    def verify_operands(self) -> None:
        require_one_element_type(self.a, self.b)
        shapes.require_rank("a", self.a, 3)
        shapes.require_rank("b", self.b, 2)
        shapes.require_rank("tokens_per_expert", self.tokens_per_expert, 1)
