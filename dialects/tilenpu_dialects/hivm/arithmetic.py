"""Element-wise arithmetic, mathematics and logic."""

from __future__ import annotations

from tilenpu_dialects.base import Attr, Operands, OptionalOperand, attrs, types
from tilenpu_dialects.hivm import scratch, shapes
from tilenpu_dialects.hivm.base import (
    ARITHMETIC,
    FLOATS,
    INS,
    INTEGERS,
    NUMBERS,
    OUTS,
    RESULTS,
    TEMP_BUFFER,
    require_count,
    require_one_element_type,
)
from tilenpu_dialects.hivm.elementwise import BroadcastingOp, ElementwiseOp, elementwise_format
from tilenpu_dialects.hivm.granules import round_up
from tilenpu_dialects.hivm.vector import VectorOp
from tilenpu_dialects.mlir import ir

_SIGNED = ("i16", "i32", "i64")


class VAbsOp(BroadcastingOp, name="hir.vabs"):
    """The absolute value.

    hivm.hir.vabs ins(%a : memref<64xf32>) outs(%d : memref<64xf32>)
    """

    element_types = ARITHMETIC


class VExpOp(BroadcastingOp, name="hir.vexp"):
    """e to the power of each element.

    hivm.hir.vexp ins(%a : memref<64xf32>) outs(%d : memref<64xf32>)
    """

    element_types = FLOATS


class VLnOp(BroadcastingOp, name="hir.vln"):
    """The natural logarithm.

    hivm.hir.vln ins(%a : memref<64xf32>) outs(%d : memref<64xf32>)
    """

    element_types = FLOATS


class VRecOp(BroadcastingOp, name="hir.vrec"):
    """The reciprocal.

    hivm.hir.vrec ins(%a : memref<64xf32>) outs(%d : memref<64xf32>)
    """

    element_types = FLOATS


class VSqrtOp(BroadcastingOp, name="hir.vsqrt"):
    """The square root.

    hivm.hir.vsqrt ins(%a : memref<64xf32>) outs(%d : memref<64xf32>)
    """

    element_types = FLOATS


class VRsqrtOp(BroadcastingOp, name="hir.vrsqrt"):
    """The reciprocal of the square root.

    hivm.hir.vrsqrt ins(%a : memref<64xf32>) outs(%d : memref<64xf32>)
    """

    element_types = FLOATS


class VReluOp(BroadcastingOp, name="hir.vrelu"):
    """The greater of each element and zero.

    hivm.hir.vrelu ins(%a : memref<64xf32>) outs(%d : memref<64xf32>)
    """

    element_types = ("i32", *FLOATS)


class VNotOp(BroadcastingOp, name="hir.vnot"):
    """Inverts every bit.

    hivm.hir.vnot ins(%a : memref<64xi16>) outs(%d : memref<64xi16>)
    """

    element_types = ("i1", *NUMBERS)


class VSinOp(ElementwiseOp, name="hir.vsin"):
    """The sine. The chip has no such instruction: compilers expand it.

    hivm.hir.vsin ins(%a : memref<64xf32>) outs(%d : memref<64xf32>)
    """

    element_types = FLOATS


class VCosOp(ElementwiseOp, name="hir.vcos"):
    """The cosine. The chip has no such instruction: compilers expand it.

    hivm.hir.vcos ins(%a : memref<64xf32>) outs(%d : memref<64xf32>)
    """

    element_types = FLOATS


class VTanhOp(ElementwiseOp, name="hir.vtanh"):
    """The hyperbolic tangent. The chip has no such instruction: compilers expand it.

    hivm.hir.vtanh ins(%a : memref<64xf32>) outs(%d : memref<64xf32>)
    """

    element_types = FLOATS


class VErfOp(ElementwiseOp, name="hir.verf"):
    """The error function. The chip has no such instruction: compilers expand it.

    hivm.hir.verf ins(%a : memref<64xf32>) outs(%d : memref<64xf32>)
    """

    element_types = FLOATS


class VAddOp(BroadcastingOp, name="hir.vadd"):
    """The sum. Integers wrap around.

    hivm.hir.vadd ins(%a, %b : memref<64xf32>, f32) outs(%d : memref<64xf32>)
    """

    scalar_inputs = (1,)
    arity = 2
    element_types = ARITHMETIC


class VSubOp(BroadcastingOp, name="hir.vsub"):
    """The first input less the second.

    hivm.hir.vsub ins(%a, %b : memref<64xf32>, f32) outs(%d : memref<64xf32>)
    """

    scalar_inputs = (0, 1)
    has_scalar_form = False
    arity = 2
    element_types = ARITHMETIC


class VMulOp(BroadcastingOp, name="hir.vmul"):
    """The product. Integers wrap around.

    hivm.hir.vmul ins(%a, %b : memref<64xf32>, f32) outs(%d : memref<64xf32>)
    """

    scalar_inputs = (1,)
    arity = 2
    element_types = ARITHMETIC


class VDivOp(BroadcastingOp, name="hir.vdiv"):
    """The first input divided by the second.

    hivm.hir.vdiv ins(%a, %b : memref<64xf32>, f32) outs(%d : memref<64xf32>)
    """

    scalar_inputs = (0, 1)
    has_scalar_form = False
    arity = 2
    element_types = ("i64", *FLOATS)


class VMaxOp(BroadcastingOp, name="hir.vmax"):
    """The greater input, or NaN if either is.

    hivm.hir.vmax ins(%a, %b : memref<64xf32>, f32) outs(%d : memref<64xf32>)
    """

    scalar_inputs = (1,)
    arity = 2
    element_types = ARITHMETIC


class VMinOp(BroadcastingOp, name="hir.vmin"):
    """The smaller input, or NaN if either is.

    hivm.hir.vmin ins(%a, %b : memref<64xf32>, f32) outs(%d : memref<64xf32>)
    """

    scalar_inputs = (1,)
    arity = 2
    element_types = ARITHMETIC


class VModOp(ElementwiseOp, name="hir.vmod"):
    """The remainder of a division that rounds towards zero.

    hivm.hir.vmod ins(%a, %b : memref<64xi32>, i32) outs(%d : memref<64xi32>)
    """

    scalar_inputs = (1,)
    arity = 2
    element_types = ("i8", *ARITHMETIC)


class VAndOp(BroadcastingOp, name="hir.vand"):
    """Bitwise and.

    hivm.hir.vand ins(%a, %b : memref<64xi16>, memref<64xi16>) outs(%d : memref<64xi16>)
    """

    arity = 2
    element_types = ("i1", *NUMBERS)


class VOrOp(BroadcastingOp, name="hir.vor"):
    """Bitwise or.

    hivm.hir.vor ins(%a, %b : memref<64xi16>, memref<64xi16>) outs(%d : memref<64xi16>)
    """

    arity = 2
    element_types = ("i1", *NUMBERS)


class VXorOp(ElementwiseOp, name="hir.vxor"):
    """Bitwise exclusive or, which the library composes of and, or and not.

    hivm.hir.vxor ins(%a, %b : memref<64xi16>, memref<64xi16>) outs(%d : memref<64xi16>)
    """

    temp_buffer = OptionalOperand(types.MEMREF)

    format = elementwise_format(TEMP_BUFFER)
    arity = 2
    element_types = ("i1", *INTEGERS)

    def scratch_type(self) -> ir.MemRefType | None:
        return scratch.buffer(scratch.capacity(self.src[0]), self.src[0])


class VShLOp(BroadcastingOp, name="hir.vshl"):
    """Shifts left. The vector unit shifts all elements by one scalar amount.

    hivm.hir.vshl ins(%a, %b : memref<64xi32>, i32) outs(%d : memref<64xi32>)
    """

    scalar_inputs = (1,)
    arity = 2
    element_types = _SIGNED


class VShROp(BroadcastingOp, name="hir.vshr"):
    """Shifts right, keeping the sign. `round` is read and printed, and has no effect.

    hivm.hir.vshr ins(%a, %b : memref<64xi32>, i32) outs(%d : memref<64xi32>)
    """

    round = Attr(attrs.BOOL, True)

    format = elementwise_format(f"{TEMP_BUFFER} (`round` `:` $round^)?")
    scalar_inputs = (1,)
    arity = 2
    element_types = _SIGNED


class VPowOp(ElementwiseOp, name="hir.vpow"):
    """The first input to the power of the second.

    hivm.hir.vpow ins(%a, %b : memref<64xi32>, memref<64xi32>) outs(%d : memref<64xi32>)
    """

    temp_buffer = OptionalOperand(types.MEMREF)

    format = elementwise_format(TEMP_BUFFER)
    arity = 2
    element_types = ("i32",)

    def scratch_type(self) -> ir.MemRefType | None:
        return scratch.buffer(scratch.for_power(self.src[0]), self.src[0])


class VMulExtOp(ElementwiseOp, name="hir.vmulext"):
    """The upper 32 bits of the signed product. Of two outputs, the first takes the lower 32.

    hivm.hir.vmulext ins(%a, %b : memref<64xi32>, i32) outs(%d : memref<64xi32>)
    """

    has_two_halves = True
    scalar_inputs = (1,)
    arity = 2
    element_types = ("i32",)


class VMulExtUIOp(ElementwiseOp, name="hir.vmulextui"):
    """The upper 32 bits of the unsigned product. Of two outputs, the first takes the lower 32.

    hivm.hir.vmulextui ins(%a, %b : memref<64xi32>, i32) outs(%d : memref<64xi32>)
    """

    has_two_halves = True
    scalar_inputs = (1,)
    arity = 2
    element_types = ("i32",)


class VMulExtendedOp(VectorOp, name="hir.vmulextended"):
    """The whole product of 16-bit integers: its upper half, then its lower half.

    hivm.hir.vmulextended ins(%a, %b : memref<16xi16>, memref<16xi16>)
        outs(%high, %low : memref<16xi16>, memref<16xi16>)
    """

    src = Operands(types.SHAPED, mixed=3)
    dst = Operands(types.SHAPED, mixed=3)
    temp_buffer = OptionalOperand(types.MEMREF)

    format = f"attr-dict {INS} {OUTS} {TEMP_BUFFER} {RESULTS}"
    element_types = ("i16",)

    def verify_operands(self) -> None:
        for field in ("src", "dst"):
            require_count(field, self.values_of(field), 2)
            for tile in self.values_of(field):
                shapes.require_shape(field, tile, shapes.shape_of(self.src[0]))
        require_one_element_type(*self.src, *self.dst)

    def scratch_type(self) -> ir.MemRefType | None:
        return self._three_widened_tiles(16)

    def least_scratch_type(self) -> ir.MemRefType | None:
        """The vendor's library may overrun this, which the checker reports."""
        return self._three_widened_tiles(8)

    def _three_widened_tiles(self, unit: int) -> ir.MemRefType:
        widened = round_up(scratch.capacity(self.src[0]), unit)
        return scratch.buffer(3 * widened, ir.IntegerType.get_signless(32))
