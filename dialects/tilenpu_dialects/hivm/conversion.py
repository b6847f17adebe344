"""Element-wise ops whose operands differ in element type: casts, comparison and selection."""

from __future__ import annotations

from tilenpu_dialects.base import Attr, OptionalOperand, attrs, require, types
from tilenpu_dialects.hivm import scratch
from tilenpu_dialects.hivm.attributes import CastKind, CompareMode, RoundMode
from tilenpu_dialects.hivm.base import (
    ARITHMETIC,
    TEMP_BUFFER,
    element_name,
    optional,
    require_element_type,
    require_one_element_type,
)
from tilenpu_dialects.hivm.elementwise import ElementwiseOp, elementwise_format, is_tile
from tilenpu_dialects.hivm.granules import round_up
from tilenpu_dialects.mlir import ir

_RINT = (RoundMode.RINT,)
_EXACT = (*_RINT, RoundMode.TRUNC)
_WHOLE = (RoundMode.FLOOR, RoundMode.CEIL)
_ALL = (*_RINT, RoundMode.ROUND, *_WHOLE, RoundMode.TRUNC)
_WRAP = (RoundMode.TRUNC_WITH_OVERFLOW,)

# The round modes of each conversion, by source and then destination type.
CASTS: dict[str, dict[str, tuple[RoundMode, ...]]] = {
    "i1": dict.fromkeys(("i8", "i16", "i32", "ui16", "ui32"), _RINT)
    | dict.fromkeys(("f16", "bf16", "f32"), _EXACT),
    "i4": {"i8": _RINT, "f16": _RINT},
    "i8": {"i1": _RINT, "i16": _RINT, "i32": _RINT, "f16": _EXACT},
    "ui8": {"f16": _RINT},
    "i16": {"i1": _RINT, "i8": _WRAP, "i32": _RINT, "f16": _ALL, "f32": _EXACT},
    "i32": {"i1": _RINT, "i8": _WRAP, "i16": _RINT + _WRAP, "i64": _RINT, "f32": _ALL},
    "i64": {"i32": _RINT + _WRAP, "f32": _ALL},
    "f16": dict.fromkeys(("i4", "i8", "ui8", "i16", "i32"), _ALL)
    | {"f16": _WHOLE, "f32": (*_EXACT, RoundMode.ROUND, RoundMode.FLOOR)},
    "bf16": {"i32": _ALL, "bf16": _WHOLE, "f32": (*_RINT, RoundMode.ROUND)},
    "f32": dict.fromkeys(("i8", "i16", "i32", "i64", "bf16", "f32"), _ALL)
    | {"f16": (*_ALL, RoundMode.ODD)},
}


class VCastOp(ElementwiseOp, name="hir.vcast"):
    """Converts between the pairs of types in `CASTS`. Within one type it rounds to an integer.

    hivm.hir.vcast ins(%a : memref<64xf32>) outs(%d : memref<64xi32>) round_mode = <trunc>
    """

    temp_buffer = OptionalOperand(types.MEMREF)
    round_mode = Attr(attrs.keyword_enum(RoundMode), RoundMode.RINT)
    cast = Attr(attrs.keyword_enum(CastKind), CastKind.SIGNED)

    format = elementwise_format(TEMP_BUFFER + optional("round_mode") + optional("cast"))
    element_types = tuple(CASTS)
    can_broadcast = True

    def _interpreted(self, tile: ir.Value) -> str:
        name = element_name(tile)
        is_unsigned = self.cast is CastKind.UNSIGNED and name.startswith("i") and name != "i1"
        return f"u{name}" if is_unsigned else name

    def verify_element_types(self) -> None:
        source, target = map(self._interpreted, (self.src[0], self.dst[0]))
        require(source in CASTS, f"cannot convert from {source}")
        targets = CASTS[source]
        require(
            target in targets, f"cannot convert {source} to {target}, only to {', '.join(targets)}"
        )
        modes = ", ".join(mode.value for mode in targets[target])
        require(
            self.round_mode in targets[target],
            f"cannot convert {source} to {target} by '{self.round_mode.value}', only by {modes}",
        )

    def scratch_type(self) -> ir.MemRefType | None:
        source, target = self.src[0], self.dst[0]
        if element_name(source) == "i1":
            # It is a selection between two constants.
            return scratch.buffer(3 * scratch.per_block(target), target)
        if self.round_mode is RoundMode.TRUNC_WITH_OVERFLOW:
            copies = 2 if element_name(target) == "i8" else 0
            return scratch.buffer(copies * scratch.capacity(source), source)
        return None


class VCmpOp(ElementwiseOp, name="hir.vcmp"):
    """Compares, giving a packed bit or a byte for each element. Integers are signed.

    hivm.hir.vcmp ins(%a, %b : memref<64xf32>, f32) outs(%d : memref<64xi1>) compare_mode = <lt>
    """

    compare_mode = Attr(attrs.keyword_enum(CompareMode), CompareMode.EQ)

    format = elementwise_format(optional("compare_mode"))
    arity = 2
    scalar_inputs = (1,)
    element_types = ARITHMETIC

    def verify_element_types(self) -> None:
        require_one_element_type(*self.src)
        require_element_type("dst", self.dst[0], ("i1", "i8"))


class VSelOp(ElementwiseOp, name="hir.vsel"):
    """The second input where the first is true, and the third elsewhere.

    hivm.hir.vsel ins(%c, %a, %b : memref<64xi1>, memref<64xf32>, f32) outs(%d : memref<64xf32>)
    """

    temp_buffer = OptionalOperand(types.MEMREF)

    format = elementwise_format(TEMP_BUFFER)
    arity = 3
    scalar_inputs = (0, 1, 2)
    can_broadcast = True
    element_types = ("ui16", "ui32", *ARITHMETIC, "bf16")
    typed_field = "dst"

    @property
    def holds_scalar_unit(self) -> bool:
        return True

    def verify_element_types(self) -> None:
        condition, *choices = self.src
        require_element_type("the condition", condition, ("i1", "i8"))
        require_one_element_type(*choices, *self.dst)

    def scratch_type(self) -> ir.MemRefType | None:
        (condition, *choices), output = self.src, self.dst[0]
        scalars = sum(not is_tile(choice) for choice in choices)
        if scratch.width(output) < 64:
            return scratch.buffer((1 + scalars) * scratch.per_block(output), output)
        if scalars or element_name(condition) == "i1":
            return None
        # A row of the condition is widened to f16, then to i32.
        row = scratch.last_size(output)
        return scratch.buffer(round_up(row, 8) // 2 + round_up(row, 16) // 4, output)
