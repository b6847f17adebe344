"""Element-wise ops. An input may be a scalar."""

from __future__ import annotations

from tilenpu_dialects.base import Attr, Operand, Result, attrs, require, types
from tilenpu_dialects.hfusion.dialect import (
    OUTS,
    RESULT,
    AtomicKind,
    BinaryFn,
    CompareFn,
    DestinationOp,
    HFusionOp,
    RoundMode,
    TypeFn,
    UnaryFn,
    UnsignedMode,
    ins,
    require_same_elements,
    require_shape,
    tensor_of,
)
from tilenpu_dialects.mlir import ir

_INPUT = types.SHAPED | types.SCALAR
_CAST = attrs.keyword_enum(TypeFn)


class ElementwiseOp(DestinationOp):
    def verify_op(self) -> None:
        super().verify_op()
        for operand in self.operands:
            if types.SHAPED.accepts(operand.type) and operand.type.rank:
                require_shape(operand, self.init.type.shape)


class UnaryOp(ElementwiseOp):
    source = Operand(_INPUT)
    init = Operand(types.SHAPED)
    format = f"attr-dict {ins('source')} {OUTS} {RESULT}"


class BinaryOp(ElementwiseOp):
    lhs = Operand(_INPUT)
    rhs = Operand(_INPUT)
    init = Operand(types.SHAPED)
    format = f"attr-dict {ins('lhs', 'rhs')} {OUTS} {RESULT}"


class LoadOp(UnaryOp, name="load"):
    """A copy, which in the vendor's compiler comes from global memory.

    %y = hfusion.load ins(%x : tensor<8xf32>) outs(%e : tensor<8xf32>) -> tensor<8xf32>
    """

    def verify_op(self) -> None:
        super().verify_op()
        require_same_elements(self.source, self.init)


class StoreOp(LoadOp, name="store"):
    """A copy to global memory, or an atomic update of it.

    hfusion.store {atomic_kind = #hfusion.atomic_kind<add>} ins(%x : ...) outs(%sums : ...)
    """

    atomic_kind = Attr(attrs.keyword_enum(AtomicKind), AtomicKind("none"))


class ElemwiseUnaryOp(UnaryOp, name="elemwise_unary"):
    """A function of an input that is first cast to the output's type.

    %y = hfusion.elemwise_unary {fun = #hfusion.unary_fn<relu>} ins(%x : ...) outs(%e : ...) -> ...
    """

    fun = Attr(attrs.keyword_enum(UnaryFn), UnaryFn("sqrt"))
    cast = Attr(_CAST, TypeFn("cast_signed"))


class ElemwiseBinaryOp(BinaryOp, name="elemwise_binary"):
    """A function of two inputs that are first cast to the output's type.

    %z = hfusion.elemwise_binary {fun = #hfusion.binary_fn<mod>} ins(%x, %y : ...) outs(...) -> ...
    """

    fun = Attr(attrs.keyword_enum(BinaryFn), BinaryFn("vand"))
    cast = Attr(_CAST, TypeFn("cast_signed"))


class CompareOp(BinaryOp, name="compare"):
    """A comparison. NaN is unequal to everything, and in no order.

    %m = hfusion.compare {compare_fn = #hfusion.compare_fn<vlt>} ins(%x, %y : ...) outs(...) -> ...
    """

    compare_fn = Attr(attrs.keyword_enum(CompareFn), CompareFn("veq"))

    def verify_op(self) -> None:
        super().verify_op()
        require_same_elements(self.lhs, self.rhs)


class SelectOp(ElementwiseOp, name="select"):
    """`lhs` where the condition holds, and `rhs` elsewhere.

    %z = hfusion.select ins(%m, %x, %y : ...) outs(%e : tensor<8xf32>) -> tensor<8xf32>
    """

    condition = Operand(_INPUT)
    lhs = Operand(_INPUT)
    rhs = Operand(_INPUT)
    init = Operand(types.SHAPED)
    format = f"attr-dict {ins('condition', 'lhs', 'rhs')} {OUTS} {RESULT}"

    def verify_op(self) -> None:
        super().verify_op()
        require_same_elements(self.lhs, self.rhs, self.init)


class CastOp(UnaryOp, name="cast"):
    """Converts to the output's type. Between equal float types, it rounds to an integer.

    %i = hfusion.cast {round_mode = #hfusion.round_mode<floor>} ins(%x : ...) outs(...) -> ...
    """

    round_mode = Attr(attrs.keyword_enum(RoundMode), RoundMode("rint"))
    cast = Attr(_CAST, TypeFn("cast_signed"))
    unsigned_mode = Attr(attrs.keyword_enum(UnsignedMode), UnsignedMode("si2si"))
    enable_overflow = Attr(attrs.BOOL, True)
    enable_saturate = Attr(attrs.BOOL, False)


class BitcastOp(UnaryOp, name="bitcast"):
    """The same bits, as another type.

    %i = hfusion.bitcast ins(%x : tensor<8xf32>) outs(%e : tensor<8xi32>) -> tensor<8xi32>
    """

    def verify_op(self) -> None:
        super().verify_op()
        before, after = (types.element_of(value.type) for value in self.operands)
        widths = {getattr(element, "width", None) for element in (before, after)}
        require(len(widths) == 1, f"cannot change the width, from {before} to {after}")


class MulExtOp(HFusionOp, name="mulext"):
    """Both halves of the product of signed integers.

    %low, %high = hfusion.mulext %x, %y : tensor<8xi32>
    """

    lhs = Operand(types.INTEGER | tensor_of("integers", ir.IntegerType))
    rhs = Operand(like="lhs")
    low = Result(like="lhs")
    high = Result(like="lhs")
    pure = True
    format = "$lhs `,` $rhs attr-dict `:` type($lhs)"


def _mask_like(type: ir.Type) -> ir.Type:
    return ir.RankedTensorType.get(type.shape, ir.IntegerType.get_signless(1))


class FloatTestOp(HFusionOp):
    source = Operand(tensor_of("floats", ir.FloatType))
    result = Result(like="source", derive=_mask_like)
    pure = True
    format = "$source attr-dict `:` type($source) `->` type($result)"


class IsInfOp(FloatTestOp, name="isinf"):
    """Which elements are infinite.

    %m = hfusion.isinf %x : tensor<8xf32> -> tensor<8xi1>
    """


class IsNanOp(FloatTestOp, name="isnan"):
    """Which elements are NaN.

    %m = hfusion.isnan %x : tensor<8xf32> -> tensor<8xi1>
    """


class IsFiniteOp(FloatTestOp, name="isfinite"):
    """Which elements are neither infinite nor NaN.

    %m = hfusion.isfinite %x : tensor<8xf32> -> tensor<8xi1>
    """
