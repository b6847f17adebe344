"""What all `ave` ops share: the types of registers and masks, and the width of a lane.

A register has 256 bytes, and a value of `i64` takes two. A mask has one bit for each byte of a
register, and a lane is active when the bit of its first byte is set. A vector with fewer lanes than
would fit, such as `vector<64xf16>`, has each element at the start of a wider lane.
"""

from __future__ import annotations

from typing import ClassVar

from tilenpu_dialects.ave.attributes import AVE, LayoutChoice
from tilenpu_dialects.base import Op, OptionalAttr, attrs, require, types
from tilenpu_dialects.hivm.base import FLOATS, FP8, require_element_type
from tilenpu_dialects.mlir import ir

REGISTER_BITS = 2048
_MASK_LANE_BITS = {LayoutChoice.PB8: 8, LayoutChoice.PB16: 16, LayoutChoice.PB32: 32}

# Sets of element types.
INTEGERS = ("i8", "i16", "i32", "i64")
NUMBERS = (*INTEGERS, *FLOATS, "bf16")
STORABLE = (*NUMBERS, *FP8)


def lanes_of(type: ir.VectorType) -> int:
    return int(type.shape[0]) if type.rank else 1


def _fits_register(type: ir.Type) -> bool:
    if not isinstance(type, ir.VectorType) or type.rank > 1 or type.scalable:
        return False
    element = type.element_type
    if not isinstance(element, ir.IntegerType | ir.FloatType):
        return False
    return lanes_of(type) * min(max(int(element.width), 8), 32) <= REGISTER_BITS


REGISTER = types.Constraint("a vector that fits a register", _fits_register)
MASK = types.Constraint(
    "a vector of at most 256 i1", lambda t: _fits_register(t) and str(t.element_type) == "i1"
)
NUMBER = types.INTEGER | types.FLOAT


def mask_like(type: ir.VectorType) -> ir.VectorType:
    return ir.VectorType.get(type.shape, ir.IntegerType.get_signless(1))


class AVEOp(Op, dialect=AVE):
    """An instruction of a vector function. Most leave inactive lanes of their result undefined."""

    stated_lane_bits = OptionalAttr(attrs.I32, key="element_alignment_bit_width")
    layout_choice = OptionalAttr(attrs.keyword_enum(LayoutChoice), key="functionType")

    pure = True
    # The element types that the chip has the instruction for, in the field `typed_field`.
    element_types: ClassVar[tuple[str, ...]] = ()
    typed_field: ClassVar[str] = "res"
    # If the vendor's back end has no lowering for the op: what to write in its place.
    substitute: ClassVar[str] = ""

    def lane_bits(self, type: ir.VectorType) -> int:
        """How far apart the lanes of one of its vectors are: 8, 16 or 32 bits."""
        if self.layout_choice in _MASK_LANE_BITS:
            return _MASK_LANE_BITS[self.layout_choice]
        if self.stated_lane_bits in (8, 16, 32):
            return self.stated_lane_bits
        lanes = lanes_of(type)
        return 8 if lanes > 128 else 16 if lanes > 64 else 32

    def verify_operands(self) -> None:
        """Checks what is particular to the op. The element type is legal."""

    def verify_op(self) -> None:
        if self.element_types:
            value = getattr(self, self.typed_field)
            require_element_type(self.typed_field, value, self.element_types)
        self.verify_operands()


def require_scalar_of(scalar: ir.Value, vector: ir.Value) -> None:
    element = vector.type.element_type
    require(scalar.type == element, f"needs a scalar of {element}, but has {scalar.type}")
