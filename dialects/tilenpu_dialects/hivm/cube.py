"""The cube core's ops: into L1, the matrix product, and out of L0C.

A matrix in L1 or L0C is kept as fractals: R x C elements are a memref of shape
[C / c0, R / 16, 16, c0], where c0 elements take 32 bytes in L1, and c0 is 16 in L0C.

Tests of synchronisation and memory planning write flat buffers in place of matrices. Those verify,
and do not run.
"""

from __future__ import annotations

from typing import ClassVar

from tilenpu_dialects.base import (
    Attr,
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
from tilenpu_dialects.hivm.attributes import (
    UNIT_FLAGS,
    AddressSpace,
    CoreType,
    DualDstMode,
    FixpipeLayout,
    Pipe,
    PreQuant,
    PreRelu,
    space_of,
)
from tilenpu_dialects.hivm.base import (
    FP8,
    INS,
    OUTS,
    RESULTS,
    StructuredOp,
    element_name,
    optional,
    optional_list,
    optional_typed,
    require_element_type,
    require_one_element_type,
)
from tilenpu_dialects.mlir import ir

# What the cube accumulates products of each type in.
ACCUMULATORS = {
    "f16": "f32",
    "bf16": "f32",
    "f32": "f32",
    "i8": "i32",
    "i4": "i32",
    **dict.fromkeys(FP8, "f32"),
}

_CONVERSIONS = {
    PreQuant.F322F16: ("f32", "f16"),
    PreQuant.F322BF16: ("f32", "bf16"),
    PreQuant.S322I8: ("i32", "i8"),
    PreQuant.QF322F32_PRE: ("f32", "f32"),
}
_UNIT_FLAG = """(`unit_flag_mode` `(` $unit_flag_mode^ `)`)?
    (`unit_flag_cond` `(` $unit_flag_cond^ `)`)?"""
NARROWINGS = {"f16": PreQuant.F322F16, "bf16": PreQuant.F322BF16}
"""How `fixpipe` stores an f32 accumulator in each narrower type."""


class CubeOp(StructuredOp):
    home = AddressSpace.L1

    @property
    def core_type(self) -> CoreType:
        return CoreType.CUBE

    @property
    def has_final_types(self) -> bool:
        """On tensors, the vendor's passes leave element types that later ones legalise."""
        return not any(isinstance(value.type, ir.RankedTensorType) for value in self.operands)


class ND2NZOp(CubeOp, name="hir.nd2nz"):
    """Loads a row-major matrix from global memory into L1 as fractals. `init_out_buffer` is as for
    `load`.

    hivm.hir.nd2nz {dst_continuous} ins(%x : memref<32x64xf16, #hivm.address_space<gm>>)
        outs(%d : memref<4x2x16x16xf16, #hivm.address_space<cbuf>>)
    """

    src = Operand(types.SHAPED)
    dst = Operand(types.SHAPED)
    pad_value = OptionalOperand(types.SCALAR)
    init_condition = OptionalOperand(types.I1)
    dst_continuous = Flag()
    init_out_buffer = Attr(attrs.BOOL, False)

    format = f"""attr-dict {INS} {OUTS} {optional("init_out_buffer")} {optional_typed("pad_value")}
        {optional_typed("init_condition")} {RESULTS}"""
    spaces: ClassVar = {"src": (AddressSpace.GM,)}

    @property
    def pipe(self) -> Pipe:
        return Pipe.MTE2

    def verify_operands(self) -> None:
        require_one_element_type(self.src, self.dst, self.pad_value)
        if (rank := self.src.type.rank) != 1:
            shapes.require_rank("src", self.src, 2, 3)
            shapes.require_rank("dst", self.dst, rank, rank + 2)
        shapes.require_contiguous_rows("dst", self.dst)
        if self.init_out_buffer:
            require(self.pad_value is not None, "needs a 'pad_value' for 'init_out_buffer'")


class NZ2NDOp(CubeOp, name="hir.nz2nd"):
    """Stores fractals from L1 to global memory as a row-major matrix.

    hivm.hir.nz2nd ins(%a : memref<4x2x16x16xf16, #hivm.address_space<cbuf>>)
        outs(%y : memref<32x64xf16, #hivm.address_space<gm>>)
    """

    src = Operand(types.SHAPED)
    dst = Operand(types.SHAPED)

    format = f"attr-dict {INS} {OUTS} {RESULTS}"
    spaces: ClassVar = {"dst": (AddressSpace.GM,)}

    @property
    def pipe(self) -> Pipe:
        return Pipe.MTE3

    def verify_operands(self) -> None:
        require_one_element_type(self.src, self.dst)
        shapes.require_rank("src", self.src, 2, 4)
        shapes.require_rank("dst", self.dst, 2)


class LocalMatmulOp(CubeOp):
    """`c += a @ b` over the first `real_m`, `real_k` and `real_n` elements of each axis. If
    `init_condition` holds, `c` starts from zero, or from the bias in each row.

    MTE1 moves the inputs to L0A and L0B, and M multiplies. The first four `sync_related_args` are
    event ids, or -1: to wait for on MTE2-to-MTE1 before reading `a` and `b`, and to set on
    MTE1-to-MTE2 after. The other three are for the library's own double buffering.
    """

    a = Operand(types.SHAPED)
    b = Operand(types.SHAPED)
    init_condition = Operand(types.I1)
    real_m = Operand(types.INDEX)
    real_k = Operand(types.INDEX)
    real_n = Operand(types.INDEX)
    c = Operand(types.SHAPED)
    sync_related_args = Operands(types.I64)
    unit_flag_cond = Operands(types.I1)
    per_channel_bias = OptionalOperand(types.SHAPED)
    a_transpose = Flag()
    b_transpose = Flag()
    enable_hf32 = Flag(key="enable_HF32")
    unit_flag_mode = OptionalAttr(UNIT_FLAGS)

    format = f"""attr-dict `ins` `(` $a `,` $b `,` $init_condition `,` $real_m `,` $real_k `,`
        $real_n (`,` $per_channel_bias^)? `:` type($a) `,` type($b) `,` type($init_condition) `,`
        type($real_m) `,` type($real_k) `,` type($real_n) (`,` type($per_channel_bias)^)? `)`
        `outs` `(` $c `:` type($c) `)` {optional_list("sync_related_args")}
        {_UNIT_FLAG} {RESULTS}"""
    output_field = "c"
    element_types = tuple(ACCUMULATORS)
    typed_field = "a"
    spaces: ClassVar = {"c": (AddressSpace.L0C,)}
    # The rank of an operand that is not yet laid out as fractals.
    plain_rank: ClassVar[int]

    @property
    def pipe(self) -> Pipe:
        return Pipe.M

    def pipe_of(self, field: str) -> Pipe:
        return Pipe.M if field == "c" else Pipe.MTE1

    @property
    def reads_outputs(self) -> bool:
        return True

    def verify_types(self) -> None:
        super().verify_types()
        if not {element_name(self.a), element_name(self.b)} <= set(FP8):
            require_one_element_type(self.a, self.b)
        require_element_type("c", self.c, [ACCUMULATORS[element_name(self.a)]])

    def verify_operands(self) -> None:
        count = len(self.sync_related_args)
        require(count in (0, 7), f"needs 7 'sync_related_args' or none, but has {count}")
        for field, matrix in (("a", self.a), ("b", self.b), ("c", self.c)):
            if matrix.type.rank != 1:
                shapes.require_rank(field, matrix, self.plain_rank, self.plain_rank + 2)
            shapes.require_contiguous_rows(field, matrix)


class MmadL1Op(LocalMatmulOp, name="hir.mmadL1"):
    """Multiplies two matrices in L1, and accumulates in L0C.

    hivm.hir.mmadL1 ins(%a, %b, %true, %m, %k, %n : tensor<32x64xf16>, tensor<64x16xf16>, i1,
        index, index, index) outs(%c : tensor<32x16xf32>) -> tensor<32x16xf32>
    """

    plain_rank = 2


class BatchMmadL1Op(LocalMatmulOp, name="hir.batchMmadL1"):
    """`mmadL1` for each index of a leading axis.

    hivm.hir.batchMmadL1 ins(%a, %b, %true, %m, %k, %n : tensor<2x32x64xf16>, tensor<2x64x16xf16>,
        i1, index, index, index) outs(%c : tensor<2x32x16xf32>) -> tensor<2x32x16xf32>
    """

    plain_rank = 3
    is_composite = True


class FixpipeOp(CubeOp, name="hir.fixpipe"):
    """Moves an accumulator out of L0C, through a ReLU and a conversion if asked.

    Into UB it writes to the first vector core of the block, or with `dual_dst_mode` the first half
    of the rows or columns to one and the second half to the other. `dst` is then one such half.

    hivm.hir.fixpipe {enable_nz2nd} ins(%c : memref<1x2x16x16xf32, #hivm.address_space<cc>>)
        outs(%y : memref<32x16xf32, #hivm.address_space<gm>>)
    """

    src = Operand(types.SHAPED)
    dst = Operand(types.SHAPED)
    unit_flag_cond = Operands(types.I1)
    quant_scale = OptionalOperand(types.FLOAT)
    # The older spelling of `dma_mode = nz2nd`, which the vendor reads and may print.
    enable_nz2nd = Flag()
    dma_mode = Attr(attrs.keyword_enum(FixpipeLayout), FixpipeLayout.NZ2NZ)
    pre_quant = Attr(attrs.keyword_enum(PreQuant), PreQuant.NO_QUANT)
    pre_relu = Attr(attrs.keyword_enum(PreRelu), PreRelu.NO_RELU)
    dual_dst_mode = Attr(attrs.keyword_enum(DualDstMode), DualDstMode.NO_DUAL)
    channel_split = Attr(attrs.BOOL, False)
    unit_flag_mode = OptionalAttr(UNIT_FLAGS)

    format = f"""attr-dict {INS} {OUTS} {optional_typed("quant_scale")} {optional("dual_dst_mode")}
        {_UNIT_FLAG} {RESULTS}"""
    element_types = ("f32", "i32")
    spaces: ClassVar = {
        "src": (AddressSpace.L0C,),
        "dst": (AddressSpace.GM, AddressSpace.L1, AddressSpace.UB),
    }

    @property
    def pipe(self) -> Pipe:
        return Pipe.FIX

    @property
    def layout(self) -> FixpipeLayout:
        return FixpipeLayout.NZ2ND if self.enable_nz2nd else self.dma_mode

    def verify_types(self) -> None:
        super().verify_types()
        source, target = element_name(self.src), element_name(self.dst)
        expected = _CONVERSIONS.get(self.pre_quant, (source, source))
        require(
            (source, target) == expected,
            f"cannot convert {source} to {target} with 'pre_quant' {self.pre_quant.value}",
        )

    def verify_operands(self) -> None:
        shapes.require_contiguous_rows("src", self.src)
        if self.dual_dst_mode is not DualDstMode.NO_DUAL:
            in_ub = space_of(self.dst.type) in (None, AddressSpace.UB)
            require(in_ub, "needs 'dst' in ub for 'dual_dst_mode'")
