"""What the 910B's vector unit does in one instruction, named by the upstream op that it computes.

The `hivm` ops accept more types than these: the vendor's library runs the others on the scalar
unit. Legalisation steers arithmetic towards this table, and what is left becomes a scalar loop.
"""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._ir import constant_of, element_type, is_splat, name_of
from tilenpu._ir.arith import predicate_of
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir

FLOATS = frozenset({"f16", "f32"})
INTEGERS = frozenset({"i16", "i32"})
NUMBERS = FLOATS | INTEGERS
BITS = frozenset({"i1", "i8", "i16", "i32", "i64"})
ELEMENTS = BITS | FLOATS | {"bf16"}
"""All that a vector unit can hold."""

WRAPPED_BYTES = 1024
"""The library's wrapping cast to i8 transposes squares of 32 by 32 bytes, and writes them whole."""
SORTED_RUN = 32
"""Its sort pads each row of the source to so many elements, in place, and writes as many."""

PROPAGATING = {"arith.maxnumf": "arith.maximumf", "arith.minnumf": "arith.minimumf"}
"""For each op that ignores NaN, the one that has an instruction."""

ON_SCALARS = "tile.on_scalars"
"""Marks an op on tiles whose elements scalar code computes where it needs them."""
SHORTEST_DMA_ROW = 128
"""Bytes that a warp reaches at once. Shorter rows are not worth a DMA each, given threads."""

FALLBACK = "tile.fallback"
"""Marks an op that runs only for rare values, which vector instructions would get wrong."""

IN_RANGE = "tile.in_range"
"""Marks an `arith.fptoui` of values that fit. Others wrap, where the instruction saturates."""


@dataclass(frozen=True)
class Instruction:
    op: type[ir.OpView]
    elements: frozenset[str]
    # The operands that may be scalars. At least one operand is a tile.
    scalars: tuple[int, ...] = ()
    commutes: bool = False
    needs_scalar: bool = False


ARITHMETIC = {
    "arith.addf": Instruction(hivm.VAddOp, FLOATS, (1,), commutes=True),
    "arith.addi": Instruction(hivm.VAddOp, INTEGERS, (1,), commutes=True),
    "arith.subf": Instruction(hivm.VSubOp, FLOATS, (0, 1)),
    "arith.subi": Instruction(hivm.VSubOp, INTEGERS, (0, 1)),
    "arith.mulf": Instruction(hivm.VMulOp, FLOATS, (1,), commutes=True),
    "arith.muli": Instruction(hivm.VMulOp, INTEGERS, (1,), commutes=True),
    "arith.divf": Instruction(hivm.VDivOp, FLOATS, (0, 1)),
    "arith.maximumf": Instruction(hivm.VMaxOp, FLOATS, (1,), commutes=True),
    "arith.maxsi": Instruction(hivm.VMaxOp, INTEGERS, (1,), commutes=True),
    "arith.minimumf": Instruction(hivm.VMinOp, FLOATS, (1,), commutes=True),
    "arith.minsi": Instruction(hivm.VMinOp, INTEGERS, (1,), commutes=True),
    "arith.andi": Instruction(hivm.VAndOp, BITS),
    "arith.ori": Instruction(hivm.VOrOp, BITS),
    "arith.shli": Instruction(hivm.VShLOp, INTEGERS, (1,), needs_scalar=True),
    "arith.shrsi": Instruction(hivm.VShROp, INTEGERS, (1,), needs_scalar=True),
    "math.absf": Instruction(hivm.VAbsOp, FLOATS),
    "math.exp": Instruction(hivm.VExpOp, FLOATS),
    "math.log": Instruction(hivm.VLnOp, FLOATS),
    "math.sqrt": Instruction(hivm.VSqrtOp, FLOATS),
    "arith.select": Instruction(hivm.VSelOp, NUMBERS, (1, 2)),
}

_Mode = hivm.CompareMode
_FLOAT_MODES = {
    "oeq": _Mode.EQ,
    "une": _Mode.NE,
    "olt": _Mode.LT,
    "ole": _Mode.LE,
    "ogt": _Mode.GT,
    "oge": _Mode.GE,
}
COMPARISONS = {"f16": _FLOAT_MODES, "f32": _FLOAT_MODES, "i32": {"eq": _Mode.EQ, "ne": _Mode.NE}}

_Round = hivm.RoundMode
# By op: the rounding mode, and each pair of source and result type.
CONVERSIONS = {
    "arith.extf": (_Round.RINT, {"f16>f32", "bf16>f32"}),
    "arith.truncf": (_Round.RINT, {"f32>f16", "f32>bf16"}),
    "arith.extsi": (_Round.RINT, {"i32>i64"}),
    "arith.extui": (_Round.RINT, {"i1>i16", "i1>i32"}),
    "arith.trunci": (_Round.TRUNC_WITH_OVERFLOW, {"i64>i32", "i32>i16", "i32>i8", "i16>i8"}),
    "arith.sitofp": (_Round.RINT, {"i8>f16", "i16>f16", "i16>f32", "i32>f32", "i64>f32"}),
    "arith.uitofp": (_Round.RINT, {"i1>f16", "i1>f32", "i8>f16"}),
    "arith.fptoui": (_Round.TRUNC, {"f16>i8"}),
    "arith.fptosi": (
        _Round.TRUNC,
        {"f16>i8", "f16>i16", "f16>i32", "f32>i16", "f32>i32", "f32>i64"},
    ),
    "math.floor": (_Round.FLOOR, {"f32>f32"}),
    "math.ceil": (_Round.CEIL, {"f32>f32"}),
    "math.trunc": (_Round.TRUNC, {"f32>f32"}),
    "math.round": (_Round.ROUND, {"f32>f32"}),
    "math.roundeven": (_Round.RINT, {"f32>f32"}),
}
# In the order of upstream's `arith::RoundingMode`.
_ROUNDINGS = (_Round.RINT, _Round.FLOOR, _Round.CEIL, _Round.TRUNC, _Round.ROUND)


def instruction_for(op: ir.OpView) -> Instruction | None:
    instruction = ARITHMETIC.get(name_of(op))
    if instruction is None or str(element_type(op.result)) not in instruction.elements:
        return None
    return None if instruction.needs_scalar and not is_splat(op.operands[1]) else instruction


def comparison_for(op: ir.OpView) -> hivm.CompareMode | None:
    if name_of(op) not in ("arith.cmpf", "arith.cmpi"):
        return None
    return COMPARISONS.get(str(element_type(op.operands[0])), {}).get(predicate_of(op))


def rounding_of(op: ir.OpView) -> hivm.RoundMode:
    """How a conversion rounds."""
    chosen = op.attributes.get("roundingmode")
    return CONVERSIONS[name_of(op)][0] if chosen is None else _ROUNDINGS[chosen.value]


def is_conversion(op: ir.OpView) -> bool:
    if name_of(op) not in CONVERSIONS:
        return False
    if name_of(op) == "arith.fptoui" and IN_RANGE not in op.attributes:
        return False
    pair = f"{element_type(op.operands[0])}>{element_type(op.result)}"
    return pair in CONVERSIONS[name_of(op)][1]


def is_not(op: ir.OpView) -> bool:
    if name_of(op) != "arith.xori":
        return False
    ones = (-1, True) if str(element_type(op.result)) == "i1" else (-1,)
    return constant_of(op.operands[1]) in ones


def executes(op: ir.OpView) -> bool:
    """Whether one instruction, or none at all, computes an element-wise op on tiles."""
    return (
        instruction_for(op) is not None
        or comparison_for(op) is not None
        or is_conversion(op)
        or is_not(op)
        or name_of(op) == "arith.bitcast"
    )


# The instruction needs ten times its input as scratch space.
LONGEST_INTERLEAVE = 1024
