"""Conversions between element types. Each element stays in its lane of the wider type, and the
mask is for those lanes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from tilenpu_dialects.ave.attributes import Part, Quarter
from tilenpu_dialects.ave.base import MASK, REGISTER, AVEOp
from tilenpu_dialects.base import Attr, Operand, OptionalAttr, Result, attrs, require
from tilenpu_dialects.hivm.attributes import RoundMode, UnsignedMode
from tilenpu_dialects.hivm.base import FP8, element_name

_PART = attrs.keyword_enum(Part)
_ROUND_MODE = attrs.keyword_enum(RoundMode)
# The vendor writes the mask's type last on some ops, and in the middle on others.
_MASK_LAST = "attr-dict `:` type($src) `,` type($res) `,` type($mask)"
_RESULT_LAST = "attr-dict `:` type($src) `,` type($mask) `,` type($res)"
_WIDER_FLOATS = [("f16", "f32"), ("bf16", "f32"), *((name, "f32") for name in FP8)]
_WIDER_INTEGERS = {
    ("i8", "i16"): ("part",),
    ("i16", "i32"): ("part",),
    ("i32", "i64"): ("part",),
    ("i8", "i32"): ("pp",),
}


class ConversionOp(AVEOp):
    src = Operand(REGISTER)
    mask = Operand(MASK)
    res = Result(REGISTER)

    # The element types that the chip converts between, and the optional attributes each pair needs.
    forms: ClassVar[Mapping[tuple[str, str], tuple[str, ...]]]
    # The pairs that the vendor's verifier accepts, but that its back end gets wrong.
    never_lowered: ClassVar[tuple[tuple[str, str], ...]] = ()

    @property
    def position(self) -> int:
        """Which of the narrow slots of each wide lane is read or written."""
        quarter = getattr(self, "pp", None)
        if quarter is not None:
            return list(Quarter).index(quarter)
        return int(getattr(self, "part", None) is Part.ODD)

    def verify_operands(self) -> None:
        source, target = element_name(self.src), element_name(self.res)
        require((source, target) in self.forms, f"cannot convert {source} to {target}")
        for field in sorted({field for fields in self.forms.values() for field in fields}):
            needed = field in self.forms[source, target]
            require(
                needed == (getattr(self, field) is not None),
                f"{'needs' if needed else 'takes no'} '{field}' from {source} to {target}",
            )


class IntegerConversionOp(ConversionOp):
    part = OptionalAttr(_PART)
    pp = OptionalAttr(attrs.keyword_enum(Quarter))


class VExtFOp(ConversionOp, name="hir.vextf"):
    """Widens floats.

    %1 = ave.hir.vextf %0, <part_even>, %mask : vector<64xf16>, vector<64xf32>, vector<64xi1>
    """

    part = Attr(_PART)

    format = f"$src `,` $part `,` $mask {_MASK_LAST}"
    forms: ClassVar = dict.fromkeys(_WIDER_FLOATS, ())


class VTruncFOp(ConversionOp, name="hir.vtruncf"):
    """Narrows floats. With `sat`, what is too large becomes the largest finite value.

    %1 = ave.hir.vtruncf %0, <rint>, false, <part_even>, %mask
        : vector<64xf32>, vector<64xf16>, vector<64xi1>
    """

    rnd = Attr(_ROUND_MODE)
    sat = Attr(attrs.BOOL)
    part = Attr(_PART)

    format = f"$src `,` $rnd `,` $sat `,` $part `,` $mask {_MASK_LAST}"
    forms: ClassVar = {
        pair[::-1]: () for pair in (*_WIDER_FLOATS, ("f16", "bf16"), ("bf16", "f16"))
    }
    never_lowered = (("f16", "bf16"), ("bf16", "f16"))


class VExtSIOp(IntegerConversionOp, name="hir.vextsi"):
    """Widens signed integers.

    %1 = ave.hir.vextsi %0, %mask {part = #ave.vcvt_part_type<part_even>}
        : vector<64xi16>, vector<64xi32>, vector<64xi1>
    """

    format = f"$src `,` $mask {_MASK_LAST}"
    forms: ClassVar = _WIDER_INTEGERS


class VExtUIOp(IntegerConversionOp, name="hir.vextui"):
    """Widens unsigned integers, in the syntax of `vextsi`."""

    format = VExtSIOp.format
    forms: ClassVar = _WIDER_INTEGERS


class VTruncIOp(IntegerConversionOp, name="hir.vtrunci"):
    """Narrows integers. They wrap, or with `sat` saturate; `uni` says which side is unsigned.

    %1 = ave.hir.vtrunci %0, false, %mask {pp = #ave.vcvt_pp_type<pp0>}
        : vector<64xi32>, vector<64xi8>, vector<64xi1>
    """

    sat = Attr(attrs.BOOL)
    uni = OptionalAttr(attrs.keyword_enum(UnsignedMode))

    format = f"$src `,` $sat `,` $mask {_MASK_LAST}"
    forms: ClassVar = {pair[::-1]: fields for pair, fields in _WIDER_INTEGERS.items()}


class VFpToSIOp(ConversionOp, name="hir.vfptosi"):
    """Rounds floats to signed integers. They saturate unless `sat` is false, and NaN becomes 0.

    %1 = ave.hir.vfptosi %0, <trunc>, %mask {sat = true}
        : vector<64xf32>, vector<64xi1>, vector<64xi32>
    """

    rnd = Attr(_ROUND_MODE)
    sat = OptionalAttr(attrs.BOOL)
    part = OptionalAttr(_PART)

    format = f"$src `,` $rnd `,` $mask {_RESULT_LAST}"
    forms: ClassVar = {
        ("f32", "i64"): ("part", "sat"),
        ("f32", "i32"): ("sat",),
        ("f32", "i16"): ("part", "sat"),
        ("f16", "i32"): ("part",),
        ("f16", "i16"): ("sat",),
        ("f16", "i8"): ("part", "sat"),
        ("bf16", "i32"): ("part", "sat"),
    }


class VFpToUIOp(ConversionOp, name="hir.vfptoui"):
    """As `vfptosi`, to unsigned integers.

    %1 = ave.hir.vfptoui %0, <trunc>, true, <part_even>, %mask
        : vector<128xf16>, vector<128xi1>, vector<128xi8>
    """

    rnd = Attr(_ROUND_MODE)
    sat = Attr(attrs.BOOL)
    part = Attr(_PART)

    format = f"$src `,` $rnd `,` $sat `,` $part `,` $mask {_RESULT_LAST}"
    forms: ClassVar = dict.fromkeys([("f16", "i8"), ("f32", "i32"), ("f32", "i64")], ())
    never_lowered = (("f32", "i32"),)


class VSIToFpOp(ConversionOp, name="hir.vsitofp"):
    """Rounds signed integers to floats.

    %1 = ave.hir.vsitofp %0, %mask {rnd = #hivm.round_mode<rint>}
        : vector<64xi32>, vector<64xi1>, vector<64xf32>
    """

    rnd = OptionalAttr(_ROUND_MODE)
    part = OptionalAttr(_PART)

    format = f"$src `,` $mask {_RESULT_LAST}"
    forms: ClassVar = {
        ("i8", "f16"): ("part",),
        ("i16", "f16"): ("rnd",),
        ("i16", "f32"): ("part",),
        ("i32", "f32"): ("rnd",),
        ("i64", "f32"): ("part", "rnd"),
    }


class VUIToFpOp(ConversionOp, name="hir.vuitofp"):
    """Rounds unsigned integers to floats.

    %1 = ave.hir.vuitofp %0, <part_even>, %mask : vector<128xi8>, vector<128xi1>, vector<128xf16>
    """

    rnd = OptionalAttr(_ROUND_MODE)
    part = Attr(_PART)

    format = f"$src `,` $part `,` $mask {_RESULT_LAST}"
    forms: ClassVar = {("i8", "f16"): (), ("i64", "f32"): ("rnd",)}


class VTrcOp(ConversionOp, name="hir.vtrc"):
    """Rounds floats to whole numbers.

    %1 = ave.hir.vtrc %0, <floor>, %mask : vector<64xf32>, vector<64xi1>, vector<64xf32>
    """

    res = Result(like="src")
    rnd = Attr(_ROUND_MODE)

    format = f"$src `,` $rnd `,` $mask {_RESULT_LAST}"
    forms: ClassVar = {(name, name): () for name in ("f16", "bf16", "f32")}
