"""Arithmetic on registers, lane by lane."""

from __future__ import annotations

from tilenpu_dialects.ave.base import (
    INTEGERS,
    MASK,
    NUMBER,
    NUMBERS,
    REGISTER,
    STORABLE,
    AVEOp,
    require_scalar_of,
)
from tilenpu_dialects.base import Attr, Operand, Result, attrs, types
from tilenpu_dialects.hivm.attributes import CastKind
from tilenpu_dialects.hivm.base import FLOATS

_SIGNEDNESS = attrs.keyword_enum(CastKind)
_WIDE_INTEGERS = ("i16", "i32", "i64")


class UnaryOp(AVEOp):
    """%1 = ave.hir.vabs %0, %mask : vector<64xf32>, vector<64xi1>"""

    src = Operand(REGISTER)
    mask = Operand(MASK)
    res = Result(like="src")

    format = "$src `,` $mask attr-dict `:` type($src) `,` type($mask)"


class BinaryOp(AVEOp):
    """%2 = ave.hir.vadd %0, %1, %mask : vector<64xf32>, vector<64xi1>"""

    lhs = Operand(REGISTER)
    rhs = Operand(like="lhs")
    mask = Operand(MASK)
    res = Result(like="lhs")

    format = "$lhs `,` $rhs `,` $mask attr-dict `:` type($lhs) `,` type($mask)"


class ScalarOp(AVEOp):
    """%1 = ave.hir.vadds %0, %x, %mask : vector<64xf32>, f32, vector<64xi1>"""

    vec = Operand(REGISTER)
    scalar = Operand(NUMBER)
    mask = Operand(MASK)
    res = Result(like="vec")

    format = "$vec `,` $scalar `,` $mask attr-dict `:` type($vec) `,` type($scalar) `,` type($mask)"

    def verify_operands(self) -> None:
        require_scalar_of(self.scalar, self.vec)


class ShiftOp(BinaryOp):
    """The elements are signed if `sign` is true. Shifting by the width or more leaves no bits.

    %2 = ave.hir.vshr %0, %1, %mask, %true : vector<64xi32>, vector<64xi1>
    """

    sign = Operand(types.I1)

    format = "$lhs `,` $rhs `,` $mask `,` $sign attr-dict `:` type($lhs) `,` type($mask)"
    element_types = INTEGERS


class ScalarShiftOp(ScalarOp):
    """%1 = ave.hir.vshrs %0, %n, %mask, %true : vector<64xi32>, i32, vector<64xi1>"""

    sign = Operand(types.I1)

    format = """$vec `,` $scalar `,` $mask `,` $sign attr-dict
        `:` type($vec) `,` type($scalar) `,` type($mask)"""
    element_types = INTEGERS


class VAbsOp(UnaryOp, name="hir.vabs"):
    """The magnitude."""

    element_types = (*INTEGERS, *FLOATS)


class VNegOp(UnaryOp, name="hir.vneg"):
    """`-src`."""

    element_types = (*INTEGERS, *FLOATS)


class VNotOp(UnaryOp, name="hir.vnot"):
    """Flips every bit."""

    element_types = STORABLE


class VExpOp(UnaryOp, name="hir.vexp"):
    """`e ** src`."""

    element_types = FLOATS


class VLnOp(UnaryOp, name="hir.vln"):
    """The natural logarithm."""

    element_types = FLOATS


class VSqrtOp(UnaryOp, name="hir.vsqrt"):
    """The square root."""

    element_types = FLOATS


class VRsqrtOp(UnaryOp, name="hir.vrsqrt"):
    """`1 / sqrt(src)`."""

    element_types = FLOATS


class VReluOp(UnaryOp, name="hir.vrelu"):
    """`max(src, 0)`."""

    element_types = ("i32", "i64", *FLOATS)


class VAddOp(BinaryOp, name="hir.vadd"):
    """`lhs + rhs`; integers wrap."""

    element_types = NUMBERS


class VSubOp(BinaryOp, name="hir.vsub"):
    """`lhs - rhs`; integers wrap."""

    element_types = NUMBERS


class VMulOp(BinaryOp, name="hir.vmul"):
    """`lhs * rhs`; integers wrap."""

    element_types = (*_WIDE_INTEGERS, *FLOATS, "bf16")


class VDivOp(BinaryOp, name="hir.vdiv"):
    """`lhs / rhs`; integers round toward zero, and are unsigned if `cast` says so."""

    cast = Attr(_SIGNEDNESS, CastKind.SIGNED)

    element_types = (*_WIDE_INTEGERS, *FLOATS)


class VDivFOp(BinaryOp, name="hir.vdivf"):
    """`lhs / rhs`."""

    element_types = FLOATS


class VDivFHPOp(BinaryOp, name="hir.vdivfhp"):
    """`lhs / rhs`, by a longer sequence that rounds correctly on the chip."""

    element_types = FLOATS


class VModOp(BinaryOp, name="hir.vmod"):
    """The remainder, with the sign of `lhs`."""

    element_types = (*_WIDE_INTEGERS, *FLOATS)


class VModUIOp(BinaryOp, name="hir.vmodui"):
    """The remainder of unsigned integers."""

    element_types = _WIDE_INTEGERS


class VMaxOp(BinaryOp, name="hir.vmax"):
    """The greater, or NaN if either is."""

    element_types = NUMBERS


class VMinOp(BinaryOp, name="hir.vmin"):
    """The lesser, or NaN if either is."""

    element_types = NUMBERS


class VSMaxOp(BinaryOp, name="hir.vsmax"):
    """The greater of signed integers."""

    element_types = INTEGERS


class VSMinOp(BinaryOp, name="hir.vsmin"):
    """The lesser of signed integers."""

    element_types = INTEGERS


class VUMaxOp(BinaryOp, name="hir.vumax"):
    """The greater of unsigned integers."""

    element_types = INTEGERS


class VUMinOp(BinaryOp, name="hir.vumin"):
    """The lesser of unsigned integers."""

    element_types = INTEGERS


class VAndOp(BinaryOp, name="hir.vand"):
    """Bitwise and."""

    element_types = STORABLE


class VOrOp(BinaryOp, name="hir.vor"):
    """Bitwise or."""

    element_types = STORABLE


class VXorOp(BinaryOp, name="hir.vxor"):
    """Bitwise exclusive or."""

    element_types = STORABLE


class VAbsDiffOp(BinaryOp, name="hir.vabs_diff"):
    """`abs(lhs - rhs)`."""

    element_types = (*INTEGERS, *FLOATS)


class VSAddOp(BinaryOp, name="hir.vsadd"):
    """`lhs + rhs`, saturating."""

    element_types = INTEGERS


class VSSubOp(BinaryOp, name="hir.vssub"):
    """`lhs - rhs`, saturating."""

    element_types = INTEGERS


class VRndOp(BinaryOp, name="hir.vrnd"):
    """A rounding shift, whose rule the vendor does not publish."""

    element_types = INTEGERS


class VPReluOp(BinaryOp, name="hir.vprelu"):
    """`lhs` where it is positive, and `lhs * rhs` elsewhere."""

    element_types = FLOATS


class VExpDifOp(BinaryOp, name="hir.vexpdif"):
    """`e ** (lhs - rhs)`."""

    element_types = FLOATS


class VShlOp(ShiftOp, name="hir.vshl"):
    """`lhs << rhs`."""


class VShrOp(ShiftOp, name="hir.vshr"):
    """`lhs >> rhs`."""


class VAddsOp(ScalarOp, name="hir.vadds"):
    """`vadd` with a scalar."""

    element_types = (*INTEGERS, *FLOATS)


class VMulsOp(ScalarOp, name="hir.vmuls"):
    """`vmul` with a scalar."""

    element_types = (*_WIDE_INTEGERS, *FLOATS)


class VMaxsOp(ScalarOp, name="hir.vmaxs"):
    """`vmax` with a scalar."""

    element_types = (*INTEGERS, *FLOATS)


class VMinsOp(ScalarOp, name="hir.vmins"):
    """`vmin` with a scalar."""

    element_types = (*INTEGERS, *FLOATS)


class VSMaxsOp(ScalarOp, name="hir.vsmaxs"):
    """`vsmax` with a scalar."""

    element_types = INTEGERS


class VSMinsOp(ScalarOp, name="hir.vsmins"):
    """`vsmin` with a scalar."""

    element_types = INTEGERS


class VUMaxsOp(ScalarOp, name="hir.vumaxs"):
    """`vumax` with a scalar."""

    element_types = INTEGERS


class VUMinsOp(ScalarOp, name="hir.vumins"):
    """`vumin` with a scalar."""

    element_types = INTEGERS


class VLRelusOp(ScalarOp, name="hir.vlrelus"):
    """`vprelu` with a scalar."""

    element_types = FLOATS


class VShlsOp(ScalarShiftOp, name="hir.vshls"):
    """`vshl` by a scalar."""


class VShrsOp(ScalarShiftOp, name="hir.vshrs"):
    """`vshr` by a scalar."""


class VMulAOp(AVEOp, name="hir.vmula"):
    """`src1 + src2 * src3`, rounded once.

    %3 = ave.hir.vmula %0, %1, %2, %mask : vector<64xf32>, vector<64xi1>
    """

    src1 = Operand(REGISTER)
    src2 = Operand(like="src1")
    src3 = Operand(like="src1")
    mask = Operand(MASK)
    res = Result(like="src1")

    format = "$src1 `,` $src2 `,` $src3 `,` $mask attr-dict `:` type($src1) `,` type($mask)"
    element_types = ("i16", "i32", *FLOATS, "bf16")


class MullOp(AVEOp, name="hir.mull"):
    """The low and the high half of each product.

    %low, %high = ave.hir.mull %0, %1, %mask : vector<64xi32>, vector<64xi1>
    """

    lhs = Operand(REGISTER)
    rhs = Operand(like="lhs")
    mask = Operand(MASK)
    low = Result(like="lhs")
    high = Result(like="lhs")
    cast = Attr(_SIGNEDNESS, CastKind.SIGNED)

    format = BinaryOp.format
    element_types = ("i32",)
    typed_field = "lhs"
