"""Ops that make masks, combine them, or choose by them."""

from __future__ import annotations

from tilenpu_dialects.ave.attributes import Comparison, MaskCast, MaskPattern, MaskWidth
from tilenpu_dialects.ave.base import (
    MASK,
    NUMBER,
    NUMBERS,
    REGISTER,
    AVEOp,
    mask_like,
    require_scalar_of,
)
from tilenpu_dialects.base import Attr, Operand, Result, attrs, types


class PgeOp(AVEOp, name="hir.pge"):
    """A fixed mask.

    %0 = ave.hir.pge <VL16> : vector<64xi1>
    """

    pattern = Attr(attrs.keyword_enum(MaskPattern))
    res = Result(MASK)

    format = "$pattern attr-dict `:` type($res)"


class PltOp(AVEOp, name="hir.plt"):
    """A mask of the first `count` lanes, and how many elements are left after a whole register.

    %mask, %rest = ave.hir.plt %count : vector<64xi1>, index
    """

    count = Operand(types.INDEX)
    res = Result(MASK)
    rest = Result(types.INDEX)

    format = "$count attr-dict `:` type($res) `,` type($rest)"


class PltMOp(AVEOp, name="hir.pltm"):
    """A mask of the lanes `i` with `offset + i < bound`.

    %0 = ave.hir.pltm %offset, %bound : vector<64xi1>
    """

    offset = Operand(types.INDEX)
    bound = Operand(types.INDEX)
    res = Result(MASK)

    format = "$offset `,` $bound attr-dict `:` type($res)"


class VCmpOp(AVEOp, name="hir.vcmp"):
    """Compares lane by lane.

    %2 = ave.hir.vcmp <LT> %0, %1, %mask : vector<64xf32>, vector<64xi1> -> vector<64xi1>
    """

    cmp = Attr(attrs.keyword_enum(Comparison))
    lhs = Operand(REGISTER)
    rhs = Operand(like="lhs")
    mask = Operand(MASK)
    res = Result(MASK, like="lhs", derive=mask_like)

    format = "$cmp $lhs `,` $rhs `,` $mask attr-dict `:` type($lhs) `,` type($mask) `->` type($res)"
    element_types = NUMBERS
    typed_field = "lhs"


class VCmpsOp(AVEOp, name="hir.vcmps"):
    """Compares each lane with a scalar.

    %1 = ave.hir.vcmps <LT> %0, %x, %mask : vector<64xf32>, f32, vector<64xi1> -> vector<64xi1>
    """

    cmp = Attr(attrs.keyword_enum(Comparison))
    vec = Operand(REGISTER)
    scalar = Operand(NUMBER)
    mask = Operand(MASK)
    res = Result(MASK, like="vec", derive=mask_like)

    format = """$cmp $vec `,` $scalar `,` $mask attr-dict
        `:` type($vec) `,` type($scalar) `,` type($mask) `->` type($res)"""
    element_types = NUMBERS
    typed_field = "vec"
    substitute = "'ave.hir.vcmp' with a register that the scalar fills"

    def verify_operands(self) -> None:
        require_scalar_of(self.scalar, self.vec)


class VSelOp(AVEOp, name="hir.vsel"):
    """`true_value` in the active lanes and `false_value` in the others.

    %2 = ave.hir.vsel %mask, %0, %1 : vector<64xi1>, vector<64xf32>
    """

    mask = Operand(MASK)
    true_value = Operand(REGISTER)
    false_value = Operand(like="true_value")
    res = Result(like="true_value")

    format = "$mask `,` $true_value `,` $false_value attr-dict `:` type($mask) `,` type($res)"


class PregNotOp(AVEOp, name="hir.preg.not"):
    """The lanes of `mask` that are not in `src`.

    %1 = ave.hir.preg.not <b32> %0, %mask : vector<64xi1>
    """

    masked_type = Attr(attrs.keyword_enum(MaskWidth))
    src = Operand(MASK)
    mask = Operand(like="src")
    res = Result(like="src")

    format = "$masked_type $src `,` $mask attr-dict `:` type($src)"


class PregBinaryOp(AVEOp):
    """%2 = ave.hir.preg.and <b32> %0, %1, %mask : vector<64xi1>"""

    masked_type = Attr(attrs.keyword_enum(MaskWidth))
    lhs = Operand(MASK)
    rhs = Operand(like="lhs")
    mask = Operand(like="lhs")
    res = Result(like="lhs")

    format = "$masked_type $lhs `,` $rhs `,` $mask attr-dict `:` type($lhs)"


class PregAndOp(PregBinaryOp, name="hir.preg.and"):
    """The lanes of `mask` that are in both."""


class PregOrOp(PregBinaryOp, name="hir.preg.or"):
    """The lanes of `mask` that are in either."""


class PregXorOp(PregBinaryOp, name="hir.preg.xor"):
    """The lanes of `mask` that are in one and not the other."""


class PregCastOp(AVEOp, name="hir.preg.cast"):
    """The same mask, for lanes of another width.

    %1 = ave.hir.preg.cast %0 <UNPK_B16> : vector<64xi1> -> vector<64xi1>
    """

    src = Operand(MASK)
    mode = Attr(attrs.keyword_enum(MaskCast), key="preg_cast_mode")
    res = Result(MASK)

    format = "$src $mode attr-dict `:` type($src) `->` type($res)"
