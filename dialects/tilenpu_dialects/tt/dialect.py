"""The dialect, its types and attributes, and constraints on them."""

import enum
from collections.abc import Sequence

from tilenpu_dialects.base import Dialect, Op, types
from tilenpu_dialects.mlir import ir


class Triton(Dialect, name="tt"):
    read_as = {"tt.func": "func.func", "tt.call": "func.call", "tt.return": "func.return"}  # noqa: RUF012


class TritonOp(Op, dialect=Triton):
    """The base of the dialect's ops."""


class PointerType(Triton.Type, name="ptr"):  # type: ignore[misc, call-arg, name-defined]
    """`!tt.ptr<f32>`: an address in memory. `!tt.ptr<tensor<4x4xf32>>` is a block pointer."""

    parameter: ir.TypeAttr

    @property
    def pointee(self) -> ir.Type:
        return ir.TypeAttr(self.parameter).value


class DescriptorType(Triton.Type, name="tensordesc"):  # type: ignore[misc, call-arg, name-defined]
    """`!tt.tensordesc<16x16xf16>`: an array in global memory, accessed in blocks of that type."""

    parameter: ir.TypeAttr

    @property
    def block(self) -> ir.RankedTensorType:
        """Its integers are signed or unsigned, unlike those of the tiles that are loaded."""
        return ir.TypeAttr(self.parameter).value

    @staticmethod
    def lengthen(body: str) -> str:
        return body if body.startswith("tensor") else f"tensor<{body}>"  # Triton 3.7 spells it out

    @staticmethod
    def shorten(body: str) -> str:
        return body.removeprefix("tensor<").removesuffix(">")


class CachePolicyAttr(Triton.Attribute, name="cache_policy"):  # type: ignore[misc, call-arg, name-defined]
    """`#tt.cache_policy<cache_modifier = ca, ...>`: a hint for GPU caches, kept as text."""

    text: ir.StringAttr

    @staticmethod
    def lengthen(body: str) -> str:
        return body if body.startswith('"') else f'"{body}"'

    @staticmethod
    def shorten(body: str) -> str:
        return body.strip('"')


# Members are numbered as in Triton, whose generic form shows the numbers.
CacheModifier = enum.Enum("CacheModifier", "NONE CA CG WB CS WT CV")
EvictionPolicy = enum.Enum("EvictionPolicy", "EVICT_NORMAL EVICT_FIRST EVICT_LAST")
Ordering = enum.Enum("Ordering", "RELAXED ACQUIRE RELEASE ACQ_REL")
Scope = enum.Enum("Scope", "GPU CTA SYS")
Padding = enum.Enum("Padding", "ZERO NAN")
AtomicKind = enum.Enum("AtomicKind", "AND OR XOR ADD FADD MAX MIN UMAX UMIN EXCH")
ReduceKind = enum.Enum("ReduceKind", "ADD MIN MAX INC DEC AND OR XOR")


class Axis(enum.Enum):
    X, Y, Z = range(3)


class Rounding(enum.Enum):
    RTZ, RTNE = range(2)


class Precision(enum.Enum):
    TF32, TF32X3, IEEE, BF16X3, BF16X6 = range(5)


class ScaledFormat(enum.Enum):
    E4M3, E5M2, E2M3, E3M2, E2M1, BF16, FP16 = range(7)


class PropagateNan(enum.Enum):
    NONE = 0
    ALL = 0xFFFF


def shape_of(type: ir.Type) -> tuple[int, ...]:
    """The shape of a tile; empty for a scalar."""
    return tuple(type.shape) if isinstance(type, ir.RankedTensorType) else ()


def tile_type(shape: Sequence[int], element: ir.Type) -> ir.Type:
    """The type of a tile, or of a scalar if the shape is empty."""
    return ir.RankedTensorType.get(list(shape), element) if shape else element


def is_pointer(type: ir.Type) -> bool:
    """Whether the type is a pointer or a tile of pointers."""
    return isinstance(types.element_of(type), PointerType)


def is_block_pointer(type: ir.Type) -> bool:
    return isinstance(type, PointerType) and isinstance(type.pointee, ir.RankedTensorType)


def pointee_like(pointers: ir.Type) -> ir.Type:
    """The type of what a pointer, a block pointer or a tile of pointers points to."""
    element = types.element_of(pointers)
    return tile_type(shape_of(pointers), element.pointee) if is_pointer(element) else pointers


def mask_like(type: ir.Type) -> ir.Type:
    return tile_type(shape_of(type), ir.IntegerType.get_signless(1))


def _is_static(type: ir.Type) -> bool:
    if not isinstance(type, ir.ShapedType):
        return True
    return isinstance(type, ir.RankedTensorType) and min(type.shape, default=0) > 0


def _like(description: str, *elements: type) -> types.Constraint:
    return types.Constraint(
        f"{description} or a tile of them",
        lambda type: _is_static(type) and isinstance(types.element_of(type), elements),
    )


FLOATS = _like("a float", ir.FloatType)
INTEGERS = _like("an integer", ir.IntegerType)
POINTERS = _like("a pointer", PointerType)
VALUES = _like("a number, a pointer", ir.IntegerType, ir.FloatType, PointerType)
TILE = types.Constraint("a tile", lambda type: VALUES.accepts(type) and bool(shape_of(type)))
POINTER = types.Constraint("a pointer", lambda t: isinstance(t, PointerType), prefix="!tt.ptr")
BLOCK_POINTER = types.Constraint("a block pointer", is_block_pointer, prefix="!tt.ptr")
DESCRIPTOR = types.Constraint(
    "a tensor descriptor",
    lambda type: isinstance(type, DescriptorType) and TILE.accepts(type.block),
    prefix="!tt.tensordesc",
)
