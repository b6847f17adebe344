"""Ops that work on each element by itself."""

from tilenpu_dialects.base import (
    Attr,
    Operand,
    Operands,
    OptionalAttr,
    Result,
    Results,
    attrs,
    require,
    types,
)
from tilenpu_dialects.tt.dialect import (
    FLOATS,
    INTEGERS,
    POINTERS,
    VALUES,
    PropagateNan,
    Rounding,
    TritonOp,
    is_pointer,
    shape_of,
)


class _Cast(TritonOp):
    src = Operand(VALUES)
    result = Result(VALUES)
    format = "$src attr-dict `:` type($src) `->` type($result)"
    pure = True

    def verify_op(self) -> None:
        require(shape_of(self.src.type) == shape_of(self.result.type), "must keep the shape")


class IntToPtrOp(_Cast, name="int_to_ptr"):
    """The pointer to an address.

    %p = tt.int_to_ptr %address : i64 -> !tt.ptr<f32>
    """

    src = Operand(INTEGERS)
    result = Result(POINTERS)


class PtrToIntOp(_Cast, name="ptr_to_int"):
    """The address of a pointer.

    %address = tt.ptr_to_int %p : !tt.ptr<f32> -> i64
    """

    src = Operand(POINTERS)
    result = Result(INTEGERS)

    def verify_op(self) -> None:
        super().verify_op()
        require(types.element_of(self.result.type).width == 64, "gives 64-bit addresses")


class BitcastOp(_Cast, name="bitcast"):
    """The same bits as another type of that width, or the same address as another pointer.

    %bits = tt.bitcast %x : tensor<8xf32> -> tensor<8xi32>
    """

    def verify_op(self) -> None:
        super().verify_op()
        source, result = (types.element_of(value.type) for value in (self.src, self.result))
        require(is_pointer(source) == is_pointer(result), "cannot mix pointers and numbers")
        require(is_pointer(source) or source.width == result.width, "must keep the width")


class FpToFpOp(_Cast, name="fp_to_fp"):
    """Converts between floats where `arith` does not: 8-bit types, or a chosen rounding.

    %small = tt.fp_to_fp %x, rounding = rtz : tensor<8xf32> -> tensor<8xf8E5M2>
    """

    src = Operand(FLOATS)
    result = Result(FLOATS)
    rounding = OptionalAttr(attrs.integer_enum(Rounding))
    format = "$src attr-dict (`,` `rounding` `=` $rounding^)? `:` type($src) `->` type($result)"


class ClampFOp(TritonOp, name="clampf"):
    """Limits x to [low, high]. A NaN stays one only with `propagateNan = all`.

    %y = tt.clampf %x, %low, %high, propagateNan = none : tensor<8xf32>
    """

    x = Operand(like="result")
    low = Operand(like="result")
    high = Operand(like="result")
    result = Result(FLOATS)
    propagate_nan = Attr(attrs.integer_enum(PropagateNan), key="propagateNan")
    format = (
        "$x `,` $low `,` $high `,` `propagateNan` `=` $propagate_nan attr-dict `:` type($result)"
    )
    pure = True


class PreciseSqrtOp(TritonOp, name="precise_sqrt"):
    """The correctly rounded square root.

    %y = tt.precise_sqrt %x : tensor<8xf32>
    """

    x = Operand(FLOATS)
    result = Result(like="x")
    format = "$x attr-dict `:` type($x)"
    pure = True


class _Binary(TritonOp):
    x = Operand(FLOATS)
    y = Operand(like="x")
    result = Result(like="x")
    format = "$x `,` $y attr-dict `:` type($x)"
    pure = True


class PreciseDivFOp(_Binary, name="precise_divf"):
    """The correctly rounded quotient.

    %q = tt.precise_divf %x, %y : tensor<8xf32>
    """


class ApproxDivFOp(_Binary, name="approx_divf"):
    """A quotient that may be less exact.

    %q = tt.approx_divf %x, %y : tensor<8xf32>
    """


class MulhiUIOp(_Binary, name="mulhiui"):
    """The upper half of the unsigned product.

    %high = tt.mulhiui %x, %y : tensor<8xi32>
    """

    x = Operand(INTEGERS)


class ExternElementwiseOp(TritonOp, name="extern_elementwise"):
    """Calls a library function on each element.

    %y = tt.extern_elementwise %x {libname = "", libpath = "", pure = true, symbol = "__nv_tanhf"}
        : (tensor<8xf32>) -> tensor<8xf32>
    """

    srcs = Operands(VALUES)
    result = Result(VALUES)
    symbol = Attr(attrs.STRING)
    format = "operands attr-dict `:` functional-type(operands, $result)"

    def verify_op(self) -> None:
        shapes = {shape_of(value.type) for value in (*self.srcs, self.result)}
        require(len(shapes) == 1, "needs operands of its result's shape")


class InlineAsmOp(TritonOp, name="elementwise_inline_asm"):
    """Runs GPU assembly on each element. It is read only so that it can be refused by name.

    %y = tt.elementwise_inline_asm "mov.b32 $0, $1;" {constraints = "=r,r"} %x : i32 -> i32
    """

    args = Operands(VALUES)
    outputs = Results(VALUES)
    asm_string = Attr(attrs.STRING)
    format = "$asm_string attr-dict ($args^ `:` type($args))? `->` type($outputs)"
