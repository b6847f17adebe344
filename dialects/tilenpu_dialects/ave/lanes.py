"""Ops that fill a register, or move and combine elements across its lanes."""

from __future__ import annotations

from tilenpu_dialects.ave.attributes import Combiner, Direction
from tilenpu_dialects.ave.base import (
    INTEGERS,
    MASK,
    NUMBER,
    REGISTER,
    STORABLE,
    AVEOp,
    require_scalar_of,
)
from tilenpu_dialects.base import Attr, Operand, Result, attrs, require, types
from tilenpu_dialects.hivm.base import FLOATS, require_element_type, require_one_element_type


class FillOp(AVEOp):
    src = Operand(NUMBER)
    res = Result(REGISTER)

    def verify_operands(self) -> None:
        require_scalar_of(self.src, self.res)


class ScalarBroadcastOp(FillOp, name="hir.scalar_broadcast"):
    """A scalar in every lane.

    %0 = ave.hir.scalar_broadcast %x : f32 -> vector<64xf32>
    """

    format = "$src attr-dict `:` type($src) `->` type($res)"
    element_types = ("i1", *STORABLE)


class BroadcastOp(FillOp, name="hir.broadcast"):
    """A scalar in every active lane.

    %0 = ave.hir.broadcast %x, %mask : f32, vector<64xi1> -> vector<64xf32>
    """

    mask = Operand(MASK)

    format = "$src `,` $mask attr-dict `:` type($src) `,` type($mask) `->` type($res)"
    element_types = STORABLE


class VCIOp(FillOp, name="hir.vci"):
    """Counts up or down by one from `src`.

    %0 = ave.hir.vci %start, <INCREASE> : i32, vector<64xi32>
    """

    direction = Attr(attrs.keyword_enum(Direction), key="increase_p")

    format = "$src `,` $direction attr-dict `:` type($src) `,` type($res)"
    element_types = (*INTEGERS, *FLOATS)


class VectorBroadcastOp(AVEOp, name="hir.vector_broadcast"):
    """The first element of `src`, or without `low` the last, in every active lane.

    %1 = ave.hir.vector_broadcast %0, %mask, true : vector<64xf32>, vector<64xi1> -> vector<64xf32>
    """

    src = Operand(REGISTER)
    mask = Operand(MASK)
    low = Attr(attrs.BOOL)
    res = Result(REGISTER)

    format = "$src `,` $mask `,` $low attr-dict `:` type($src) `,` type($mask) `->` type($res)"
    element_types = STORABLE

    def verify_operands(self) -> None:
        require_one_element_type(self.src, self.res)


class ReductionOp(AVEOp, name="hir.reduction"):
    """Combines the active lanes into the first lane. With none active it gives the identity.

    %1 = ave.hir.reduction <add>, %0, %mask : vector<64xf32>, vector<64xi1> -> vector<64xf32>
    """

    kind = Attr(attrs.keyword_enum(Combiner))
    src = Operand(REGISTER)
    mask = Operand(MASK)
    res = Result(like="src")

    format = "$kind `,` $src `,` $mask attr-dict `:` type($src) `,` type($mask) `->` type($res)"
    element_types = (*INTEGERS, *FLOATS)

    def verify_operands(self) -> None:
        if self.kind in (Combiner.XOR, Combiner.UMIN, Combiner.UMAX):
            require_element_type("src", self.src, INTEGERS)


class ShufflePairOp(AVEOp):
    """%low, %high = ave.hir.vintlv %0, %1 : vector<64xf32>, vector<64xf32>"""

    src1 = Operand(REGISTER)
    src2 = Operand(like="src1")
    res1 = Result(REGISTER)
    res2 = Result(like="res1")

    format = "$src1 `,` $src2 attr-dict `:` type($src1) `,` type($res1)"

    def verify_operands(self) -> None:
        require_one_element_type(self.src1, self.res1)


class VIntlvOp(ShufflePairOp, name="hir.vintlv"):
    """Elements from `src1` and `src2` in turn, over two registers."""


class VDintlvOp(ShufflePairOp, name="hir.vdintlv"):
    """The even and the odd elements of `src1` followed by `src2`."""


class VSlideOp(AVEOp, name="hir.vslide"):
    """The elements of `src1` followed by `src2`, from number `amount` on.

    %2 = ave.hir.vslide %0, %1, %n : vector<64xf32>, i16 -> vector<64xf32>
    """

    src1 = Operand(REGISTER)
    src2 = Operand(like="src1")
    amount = Operand(types.exactly("i16"))
    res = Result(like="src1")

    format = (
        "$src1 `,` $src2 `,` $amount attr-dict `:` type($src1) `,` type($amount) `->` type($res)"
    )
    element_types = (*INTEGERS, *FLOATS)


class RepackOp(AVEOp):
    """%1 = ave.hir.vpack %0, 0 : vector<64xf16> -> vector<64xf16>"""

    src = Operand(REGISTER)
    part = Attr(attrs.I32)
    res = Result(like="src")

    format = "$src `,` $part attr-dict `:` type($src) `->` type($res)"
    element_types = STORABLE

    def verify_operands(self) -> None:
        require(self.part in (0, 1), f"needs a 'part' of 0 or 1, but has {self.part}")


class VPackOp(RepackOp, name="hir.vpack"):
    """The even elements, in the half of the register that `part` names."""


class VUnpackOp(RepackOp, name="hir.vunpack"):
    """The half of the register that `part` names, with a zero after each element."""


class LayoutCastOp(AVEOp, name="hir.vector.layout_cast"):
    """The same register under another type.

    %1 = ave.hir.vector.layout_cast %0 : vector<64xf16> -> vector<128xf16>
    """

    src = Operand(REGISTER)
    res = Result(REGISTER)

    format = "$src attr-dict `:` type($src) `->` type($res)"
