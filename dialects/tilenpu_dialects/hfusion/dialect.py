"""The `hfusion` dialect, its attributes, and the bases of its ops."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tilenpu_dialects.base import Dialect, Effect, Op, OptionalResult, require, types
from tilenpu_dialects.mlir import ir


class HFusion(Dialect, name="hfusion"):
    """Huawei's additions to linalg: the ops that its graph compiler takes."""


UnaryFn = HFusion.keywords(
    "unary_fn",
    "UnaryFn",
    """relu sqrt rsqrt rec vnot tanh sin cos atan tan absi erf log2 log10 log1p exp2 expm1 ilogb
    asin acos asinh acosh atanh sinh cosh nearbyint""",
)
BinaryFn = HFusion.keywords(
    "binary_fn",
    "BinaryFn",
    """vor vand vxor minf maxf powf mod modui shli shrsi shrui ldexp ceildivsi ceildivui floordivsi
    powi minnumf maxnumf atan2 divfhp copysign""",
)
CompareFn = HFusion.keywords(
    "compare_fn", "CompareFn", "veq vne vle vlt vge vgt vule vult vuge vugt"
)
TypeFn = HFusion.keywords("type_fn", "TypeFn", "cast_signed cast_unsigned bitcast")
RoundMode = HFusion.keywords(
    "round_mode", "RoundMode", "rint round floor ceil trunc odd truncwithoverflow"
)
UnsignedMode = HFusion.keywords("unsigned_mode", "UnsignedMode", "si2si si2ui ui2si ui2ui")
AtomicKind = HFusion.keywords(
    "atomic_kind", "AtomicKind", "none add max min and or xor cas xchg umax umin"
)
ReduceKind = HFusion.keywords("reduce_with_index_kind", "ReduceKind", "min max minui maxui")
FusionKind = HFusion.keywords(
    "fusion_kind",
    "FusionKind",
    """PURE_ELEMWISE ANY_PB LAST_AXIS_PBR ANY_PBR SINGLE_CUBE SHALLOW_CV SHALLOW_VV MIX_CV MIX_C2
    UNKNOWN""",
)

OUTS = "`outs` `(` $init `:` type($init) `)`"
RESULT = "(`->` type($result)^)?"


def ins(*names: str) -> str:
    """The format of a fixed list of inputs."""
    values = " `,` ".join(f"${name}" for name in names)
    return f"`ins` `(` {values} `:` {' `,` '.join(f'type(${name})' for name in names)} `)`"


class HFusionOp(Op, dialect=HFusion):
    """An op of the `hfusion` dialect."""


class DestinationOp(HFusionOp):
    """An op whose last operand, `init`, is a memref to write or a tensor like its result."""

    result = OptionalResult(types.TENSOR)
    has_implied_body = True

    def verify_op(self) -> None:
        expected = [self.init.type] if types.TENSOR.accepts(self.init.type) else []
        require(list(self.results.types) == expected, "must return 'outs' if that is a tensor")

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        memrefs = [value for value in self.operands if types.MEMREF.accepts(value.type)]
        written = [(Effect.WRITE, value) for value in memrefs if value == self.init]
        return [*((Effect.READ, value) for value in memrefs), *written]


def require_shape(value: ir.Value, shape: Sequence[int]) -> None:
    """A dynamic size agrees with any."""
    sizes = value.type.shape
    agrees = len(sizes) == len(shape) and all(
        a == b or min(a, b) < 0 for a, b in zip(sizes, shape, strict=True)
    )
    spelled = "x".join("?" if size < 0 else str(size) for size in shape)
    require(agrees, f"needs the shape {spelled or 'of a scalar'}, but has {value.type}")


def require_axes(axes: Sequence[int], value: ir.Value) -> int:
    """The only axis of a list."""
    require(len(axes) == 1, "works along exactly one axis")
    rank = value.type.rank
    require(0 <= axes[0] < rank, f"axis {axes[0]} is out of range for rank {rank}")
    return axes[0]


def require_same_elements(*values: ir.Value) -> None:
    elements = {types.element_of(value.type) for value in values}
    require(len(elements) == 1, f"cannot mix {' and '.join(sorted(map(str, elements)))} elements")


def tensor_of(description: str, element: type) -> types.Constraint:
    return types.Constraint(
        f"a tensor of {description}",
        lambda type: types.TENSOR.accepts(type) and isinstance(type.element_type, element),
    )
