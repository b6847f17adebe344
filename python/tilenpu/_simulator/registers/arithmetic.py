"""Rules for the `ave` ops that compute lane by lane."""

from __future__ import annotations

from collections.abc import Callable

from tilenpu._ir import constant_of
from tilenpu._native import Type
from tilenpu._simulator.lowering.function import refuse
from tilenpu._simulator.lowering.views import UNSIGNED
from tilenpu._simulator.registers.conversion import FLOATS, saturated_half
from tilenpu._simulator.registers.program import Program, Slot, width
from tilenpu._simulator.registers.translation import Translation, Value, bits_of, element, rule
from tilenpu_dialects import ave
from tilenpu_dialects.hivm import CastKind
from tilenpu_dialects.mlir import ir

_KINDS: dict[type[ave.AVEOp], str] = {
    op: kind
    for kind, ops in {
        "abs": (ave.VAbsOp,),
        "exp": (ave.VExpOp,),
        "ln": (ave.VLnOp,),
        "sqrt": (ave.VSqrtOp,),
        "add": (ave.VAddOp, ave.VAddsOp),
        "sub": (ave.VSubOp,),
        "mul": (ave.VMulOp, ave.VMulsOp),
        "div": (ave.VDivOp, ave.VDivFOp, ave.VDivFHPOp),
        "rem": (ave.VModOp, ave.VModUIOp),
        "max": (ave.VMaxOp, ave.VMaxsOp, ave.VSMaxOp, ave.VSMaxsOp, ave.VUMaxOp, ave.VUMaxsOp),
        "min": (ave.VMinOp, ave.VMinsOp, ave.VSMinOp, ave.VSMinsOp, ave.VUMinOp, ave.VUMinsOp),
        "and": (ave.VAndOp,),
        "or": (ave.VOrOp,),
        "xor": (ave.VXorOp,),
        "shl": (ave.VShlOp, ave.VShlsOp),
        "shr": (ave.VShrOp, ave.VShrsOp),
    }.items()
    for op in ops
}
_UNSIGNED_OPS = (ave.VModUIOp, ave.VUMaxOp, ave.VUMaxsOp, ave.VUMinOp, ave.VUMinsOp)
_ROUNDING_OPS = (
    *(
        op
        for op, kind in _KINDS.items()
        if kind in ("add", "sub", "mul", "div", "exp", "ln", "sqrt")
    ),
    *(ave.VRsqrtOp, ave.VExpDifOp, ave.VMulAOp),
)
"""Those whose result may not fit its type."""


def inputs_of(t: Translation, op: ave.AVEOp, type: Type) -> list[Slot]:
    """The operands ahead of the mask, with a scalar in every lane."""
    operands = list(op.operands)[: op.operand_indices("mask").start]
    return [
        t.register(value)
        if isinstance(value.type, ir.VectorType)
        else t.program.splat(t.scalar(value), type)
        for value in operands
    ]


def _type_of(op: ave.AVEOp) -> Type:
    type = element(op.results[0])
    unsigned = isinstance(op, _UNSIGNED_OPS) or getattr(op, "cast", None) is CastKind.UNSIGNED
    if isinstance(op, ave.ShiftOp | ave.ScalarShiftOp):
        if (sign := constant_of(op.sign)) is None:
            raise refuse(op, "unless its sign is a constant")
        unsigned = not sign
    return UNSIGNED.get(type, type) if unsigned else type


def _within_range(t: Translation, op: ave.AVEOp, result: Slot) -> Slot:
    if not isinstance(op, _ROUNDING_OPS):
        return result
    bit = ave.ControlBit.INTEGER_ARITHMETIC_SATURATES
    if element(op.res) not in FLOATS and t.control.is_set(bit, op):
        raise refuse(op, f"on integers while ctrl[{bit}] makes them saturate")
    return saturated_half(t, op, result)


@rule(*_KINDS)
def _plain(t: Translation, op: ave.UnaryOp | ave.BinaryOp | ave.ScalarOp) -> Slot:
    lane = _type_of(op)
    result = t.program.compute(_KINDS[type(op)], lane, *inputs_of(t, op, lane))
    return t.only_active(op, _within_range(t, op, result), lane)


def _negate(p: Program, type: Type, one: int, x: Slot) -> Slot:
    if type in FLOATS:
        return p.compute("xor", type, x, p.splat(1 << 8 * width(type) - 1, type))
    return p.compute("sub", type, p.splat(0, type), x)


def _leak(p: Program, type: Type, one: int, x: Slot, slope: Slot) -> Slot:
    is_positive = p.arrange("lt", type, p.splat(0, type), x)
    return p.arrange("select", type, is_positive, x, p.compute("mul", type, x, slope))


def _multiply_add(p: Program, type: Type, one: int, sum: Slot, x: Slot, y: Slot) -> Slot:
    if type in FLOATS:
        return p.compute("multiply_add", type, sum, x, y)
    return p.arrange("add", type, sum, p.compute("mul", type, x, y))


# Each takes the program, the type, the bits of 1 in that type, and the inputs.
_COMPOSED: dict[type[ave.AVEOp], Callable[..., Slot]] = {
    ave.VNegOp: _negate,
    ave.VNotOp: lambda p, type, one, x: p.compute("xor", type, x, p.splat(-1, type)),
    ave.VReluOp: lambda p, type, one, x: p.compute("max", type, x, p.splat(0, type)),
    ave.VRsqrtOp: lambda p, type, one, x: p.compute(
        "div", type, p.splat(one, type), p.compute("sqrt", type, x)
    ),
    ave.VAbsDiffOp: lambda p, type, one, *xs: p.compute(
        "sub", type, p.arrange("max", type, *xs), p.arrange("min", type, *xs)
    ),
    ave.VSAddOp: lambda p, type, one, *xs: p.compute("add_saturating", type, *xs, numbers=[1]),
    ave.VSSubOp: lambda p, type, one, *xs: p.compute("add_saturating", type, *xs, numbers=[-1]),
    ave.VExpDifOp: lambda p, type, one, *xs: p.compute("exp", type, p.arrange("sub", type, *xs)),
    ave.VPReluOp: _leak,
    ave.VLRelusOp: _leak,
    ave.VMulAOp: _multiply_add,
}


@rule(*_COMPOSED)
def _composed(t: Translation, op: ave.UnaryOp | ave.BinaryOp | ave.ScalarOp) -> Slot:
    lane, one = element(op.res), bits_of(1, op.res.type.element_type)
    result = _COMPOSED[type(op)](t.program, lane, one, *inputs_of(t, op, lane))
    result = _within_range(t, op, result)
    if isinstance(op, ave.VMulAOp) and t.control.follows_chip:  # It works in place, on the sum.
        return t.program.merged(result, t.register(op.mask), lane, t.register(op.src1))
    return t.only_active(op, result, lane)


@rule(ave.MullOp)
def _long_product(t: Translation, op: ave.MullOp) -> list[Value]:
    type, program = _type_of(op), t.program
    inputs = inputs_of(t, op, type)
    halves = program.compute("mul", type, *inputs), program.arrange("mul_high", type, *inputs)
    return [program.masked(half, t.register(op.mask), type) for half in halves]
