"""Rules for floats. A register holds the bits of a narrow one, and each op rounds back to them."""

from __future__ import annotations

import numpy as np

from tilenpu._ir.dtypes import dtype_of
from tilenpu._native import Type
from tilenpu._simulator.lowering.function import refuse
from tilenpu._simulator.simt.arithmetic import arith, math, mnemonic, unsigned, wrapped
from tilenpu._simulator.simt.program import Program, Register
from tilenpu._simulator.simt.translation import Scalar, Translation, rule, scalar_of
from tilenpu_dialects.mlir import ir

# The Rounding of lib/data/rounding.h for each of upstream's modes.
_ROUNDINGS = (0, 2, 3, 4, 1)
# Of each predicate of `arith.cmpf` that is false on a NaN: the tests, of which one must hold.
_ORDERED = ((), ("oeq",), ("ogt",), ("oge",), ("olt",), ("ole",), ("olt", "ogt"), ("ord",))
# The others are the negations of these.
_OPPOSITES = (6, 5, 4, 3, 2, 1, 7, 0)


def bits_of(number: float, type: str) -> int:
    array = np.array(number).astype(dtype_of(type))
    return int(array.view(f"i{array.itemsize}"))


def widened(translation: Translation, value: ir.Value) -> Register:
    """As an f32 or an f64."""
    register, type = translation[value], scalar_of(value)
    if type.width >= 32:
        return register
    if (key := (register, type.name)) not in translation.widened:
        translation.widened[key] = translation.program.compute(f"from_{type.name}", register)
    return translation.widened[key]


def narrowed(program: Program, register: Register, type: Scalar) -> Register:
    """An f32 or an f64 as a value of `type`."""
    if type.width >= 32:
        is_done = program.is_wide[register] == type.is_wide
        return (
            register
            if is_done
            else program.compute(f"to_{type.name}", register, is_wide=type.is_wide)
        )
    if program.is_wide[register]:
        register = program.compute("to_odd_f32", register, is_wide=False)
    return program.compute(f"to_{type.name}", register)


@rule("arith.constant")
def _constant(translation: Translation, op: ir.OpView) -> Register:
    type, number = scalar_of(op.results[0]), op.attributes["value"].value
    half = 1 << type.width - 1
    bits = bits_of(number, type.name) if type.is_float else (number + half) % (2 * half) - half
    return translation.program.constant(bits, type.is_wide)


@rule(
    *arith("divf remf maximumf minimumf maxnumf minnumf"),
    *math("acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh erf erfc exp exp2 expm1"),
    *math("floor fma log log10 log1p log2 powf round roundeven rsqrt sin sinh sqrt tan tanh trunc"),
)
def _function(translation: Translation, op: ir.OpView) -> Register:
    operands = [widened(translation, value) for value in op.operands]
    result = translation.program.compute(mnemonic(op), *operands)
    return narrowed(translation.program, result, scalar_of(op.results[0]))


@rule(*arith("addf subf mulf"))
def _basic(translation: Translation, op: ir.OpView) -> Register:
    """The chip has these for floats of 16 bits too."""
    program, type = translation.program, scalar_of(op.results[0])
    if type.width != 16:
        return _function(translation, op)
    a, b = (program.compute(f"from_{type.name}", translation[x], is_free=True) for x in op.operands)
    return program.compute(f"to_{type.name}", program.compute(mnemonic(op), a, b), is_free=True)


@rule("math.fpowi")
def _integer_power(translation: Translation, op: ir.OpView) -> Register:
    program, (base, exponent) = translation.program, op.operands
    wide = widened(translation, base)
    power = _to_float(program, translation[exponent], program.is_wide[wide])
    return narrowed(program, program.compute("powf", wide, power), scalar_of(base))


@rule("math.clampf")
def _clamp(translation: Translation, op: ir.OpView) -> Register:
    program, (value, low, high) = (
        translation.program,
        (widened(translation, v) for v in op.operands),
    )
    result = program.compute("maximumf", program.compute("minimumf", value, high), low)
    return narrowed(program, result, scalar_of(op.results[0]))


@rule("arith.negf", "math.absf", "math.copysign")
def _sign(translation: Translation, op: ir.OpView) -> Register:
    program, value = translation.program, translation[op.operands[0]]
    sign = -1 << scalar_of(op.results[0]).width - 1
    if mnemonic(op) == "negf":
        return program.with_number("xori", value, sign)
    magnitude = program.with_number("andi", value, ~sign)
    if mnemonic(op) == "absf":
        return magnitude
    donor = translation[op.operands[1]]
    return program.compute("ori", magnitude, program.with_number("andi", donor, sign))


@rule("arith.cmpf")
def _compare(translation: Translation, op: ir.OpView) -> Register:
    program, (a, b) = translation.program, (widened(translation, value) for value in op.operands)
    is_negated, predicate = divmod(op.attributes["predicate"].value, 8)
    tests = [
        program.compute(name.replace("g", "l"), *((b, a) if "g" in name else (a, b)), is_wide=False)
        for name in _ORDERED[_OPPOSITES[predicate] if is_negated else predicate]
    ] or [program.constant(0, False)]
    holds = program.compute("ori", *tests) if len(tests) > 1 else tests[0]
    return program.with_number("xori", holds, -1) if is_negated else holds


@rule(*math("isnan isinf isfinite"))
def _classify(translation: Translation, op: ir.OpView) -> Register:
    """The bits of a magnitude are in the order of its value, with NaN above infinity."""
    program, value = translation.program, widened(translation, op.operands[0])
    is_wide = program.is_wide[value]
    magnitude = program.with_number("andi", value, (1 << (63 if is_wide else 31)) - 1)
    infinity = program.constant(bits_of(np.inf, "f64" if is_wide else "f32"), is_wide)
    operands = (infinity, magnitude) if mnemonic(op) == "isnan" else (magnitude, infinity)
    return program.compute("eq" if mnemonic(op) == "isinf" else "slt", *operands, is_wide=False)


@rule("arith.extf", "arith.truncf")
def _convert(translation: Translation, op: ir.OpView) -> Register:
    program, type = translation.program, scalar_of(op.results[0])
    value = widened(translation, op.operands[0])
    if (mode := op.attributes.get("roundingmode")) is not None and mode.value != 0:
        if type.width == 8:
            raise refuse(op, "to an 8-bit float with a rounding mode")
        value = narrowed(program, value, Scalar("f64", 64, True))
        how = Type[type.name.upper()].value << 8 | _ROUNDINGS[mode.value]
        value = program.with_number("round_to", value, how)
    return narrowed(program, value, type)


def _to_float(program: Program, integer: Register, is_wide: bool, sign: str = "signed") -> Register:
    return program.compute(f"{sign}_to_f{64 if is_wide else 32}", integer, is_wide=is_wide)


@rule("arith.sitofp", "arith.uitofp")
def _from_integer(translation: Translation, op: ir.OpView) -> Register:
    program, source, type = translation.program, op.operands[0], scalar_of(op.results[0])
    width = scalar_of(source).width
    # Through an f32, a wide integer would be rounded twice on its way to a narrow float.
    is_wide = type.is_wide or (type.width < 32 <= width)
    if mnemonic(op) == "sitofp":
        return narrowed(program, _to_float(program, translation[source], is_wide), type)
    integer = unsigned(translation, source, width == 32)
    sign = "unsigned" if width == 64 else "signed"
    return narrowed(program, _to_float(program, integer, is_wide, sign), type)


@rule("arith.fptosi", "arith.fptoui")
def _to_integer(translation: Translation, op: ir.OpView) -> Register:
    program, type = translation.program, scalar_of(op.results[0])
    through = "i64" if type.is_wide else "i32"
    if mnemonic(op) == "fptoui" and type.width >= 32:
        through = "u64" if type.is_wide else "i64"
    value = widened(translation, op.operands[0])
    return wrapped(program, program.compute(f"to_{through}", value, is_wide=through != "i32"), type)
