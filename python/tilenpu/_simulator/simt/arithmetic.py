"""Rules for arithmetic. The machine has 32 and 64 bits, from which narrower types are made."""

from __future__ import annotations

from collections.abc import Sequence

from tilenpu._ir import name_of
from tilenpu._simulator.simt.program import Program, Register
from tilenpu._simulator.simt.translation import (
    RULES,
    Scalar,
    Translation,
    Value,
    registers_of,
    require_one_space,
    rule,
    scalar_of,
    with_registers,
)
from tilenpu_dialects import ascend_dpx
from tilenpu_dialects.mlir import ir


def _upstream_name(op: ir.OpView) -> str:
    name = op.meaning if isinstance(op, ascend_dpx.MathOp) else name_of(op)
    return _LLVM.get(name, name)


def mnemonic(op: ir.OpView) -> str:
    """The name of the upstream op that `op` is, or means, without its dialect."""
    return _upstream_name(op).partition(".")[2]


def arith(names: str) -> list[str]:
    return [f"arith.{name}" for name in names.split()]


def math(names: str) -> list[str]:
    return [f"math.{name}" for name in names.split()]


def wrapped(program: Program, register: Register, type: Scalar) -> Register:
    """The low bits as a value of `type`, which a register holds extended by its sign."""
    register = program.resize(register, type.is_wide)
    if (spare := 32 - type.width) <= 0:
        return register
    return program.with_number("shrsi", program.with_number("shli", register, spare), spare)


def unsigned(translation: Translation, value: ir.Value, is_wide: bool = False) -> Register:
    """Extended by zeros, to 64 bits if `is_wide`."""
    program, type, register = translation.program, scalar_of(value), translation[value]
    if type.width < 32:
        register = program.with_number("andi", register, (1 << type.width) - 1)
    if is_wide and not type.is_wide:
        return program.compute("extui", register, is_wide=True)
    return register


@rule("ub.poison", "llvm.mlir.undef", "llvm.mlir.poison")
def _poison(translation: Translation, op: ir.OpView) -> Register:
    return translation.program.constant(0, scalar_of(op.results[0]).is_wide)


@rule("arith.bitcast", "hivm.hir.bitcast")
def _bitcast(translation: Translation, op: ir.OpView) -> Value:
    return translation.values[op.operands[0]]


@rule("arith.select")
def _select(translation: Translation, op: ir.OpView) -> Value:
    condition, (chosen, other) = translation[op.operands[0]], list(op.operands)[1:]
    first, second = translation.values[chosen], translation.values[other]
    require_one_space(op, first, second)
    pairs = zip(registers_of(first), registers_of(second), strict=True)
    compute = translation.program.compute
    return with_registers(
        first, [a if a == b else compute("select", condition, a, b) for a, b in pairs]
    )


@rule(*arith("andi ori xori maxsi minsi maxui minui shrsi remsi"))
def _closed(translation: Translation, op: ir.OpView) -> Register:
    """These keep the extension of the sign, which also keeps the unsigned order."""
    return translation.program.compute(mnemonic(op), *(translation[v] for v in op.operands))


@rule(*arith("addi subi muli shli divsi"))
def _wrapping(translation: Translation, op: ir.OpView) -> Register:
    return wrapped(translation.program, _closed(translation, op), scalar_of(op.results[0]))


@rule(*arith("divui remui shrui"))
def _on_unsigned(translation: Translation, op: ir.OpView) -> Register:
    program, name = translation.program, mnemonic(op)
    a, b = (unsigned(translation, value) for value in op.operands)
    divisor = program.known.get(b, 0)
    if name == "shrui" or divisor <= 0 or divisor.bit_count() != 1:
        result = program.compute(name, a, b)
    elif name == "divui":
        result = program.with_number("shrui", a, divisor.bit_length() - 1)
    else:
        result = program.with_number("andi", a, divisor - 1)
    return wrapped(program, result, scalar_of(op.results[0]))


@rule(*arith("ceildivsi floordivsi ceildivui"))
def _rounded_division(translation: Translation, op: ir.OpView) -> Register:
    program, name = translation.program, mnemonic(op)
    is_signed = name.endswith("si")
    a, b = (translation[v] if is_signed else unsigned(translation, v) for v in op.operands)
    quotient, rest = (program.compute(f"{kind}{name[-2:]}", a, b) for kind in ("div", "rem"))
    zero = program.constant(0, program.is_wide[a])
    moves = program.compute("ne", rest, zero, is_wide=False)
    if is_signed:
        signs = program.compute("xori", rest, b)
        test = ("slt", signs, zero) if name == "floordivsi" else ("sle", zero, signs)
        moves = program.compute("andi", moves, program.compute(*test, is_wide=False))
    # True is -1.
    moves = program.resize(moves, program.is_wide[a])
    result = program.compute("addi" if name == "floordivsi" else "subi", quotient, moves)
    return wrapped(program, result, scalar_of(op.results[0]))


@rule("arith.mulsi_extended", "arith.mului_extended")
def _extended_product(translation: Translation, op: ir.OpView) -> list[Register]:
    program, type = translation.program, scalar_of(op.results[0])
    is_signed = mnemonic(op) == "mulsi_extended"
    a, b = (
        program.resize(translation[v], True) if is_signed else unsigned(translation, v, True)
        for v in op.operands
    )
    low = program.compute("muli", a, b)
    if type.is_wide:
        return [low, program.compute("mulhsi" if is_signed else "mulhui", a, b)]
    high = program.with_number("shrsi", low, type.width)
    return [wrapped(program, half, type) for half in (low, high)]


@rule("arith.addui_extended")
def _extended_sum(translation: Translation, op: ir.OpView) -> list[Register]:
    program, (a, b) = translation.program, (translation[value] for value in op.operands)
    total = wrapped(program, program.compute("addi", a, b), scalar_of(op.results[0]))
    return [total, program.compute("ult", total, a, is_wide=False)]


@rule("math.absi")
def _absolute(translation: Translation, op: ir.OpView) -> Register:
    program, value = translation.program, translation[op.operands[0]]
    larger = program.compute("maxsi", value, program.with_number("muli", value, -1))
    return wrapped(program, larger, scalar_of(op.results[0]))


@rule(*math("ctpop ctlz cttz"))
def _count_bits(translation: Translation, op: ir.OpView) -> Register:
    program, name, type = translation.program, mnemonic(op), scalar_of(op.results[0])
    bits = unsigned(translation, op.operands[0], True)
    if name == "cttz":
        bits = program.with_number("ori", bits, 1 << type.width)
    count = program.compute(name, bits)
    if name == "ctlz":
        count = program.add(count, program.constant(type.width - 64))
    return wrapped(program, count, type)


@rule("math.ipowi")
def _power(translation: Translation, op: ir.OpView) -> Register:
    program = translation.program
    operands = [program.resize(translation[value], True) for value in op.operands]
    return wrapped(program, program.compute("ipowi", *operands), scalar_of(op.results[0]))


@rule("arith.cmpi")
def _compare(translation: Translation, op: ir.OpView) -> Register:
    predicates = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
    name = predicates[op.attributes["predicate"].value]
    a, b = (translation[value] for value in op.operands)
    operands = (b, a) if "g" in name else (a, b)
    return translation.program.compute(name.replace("g", "l"), *operands, is_wide=False)


@rule(*arith("extsi extui trunci index_cast index_castui"))
def _resize(translation: Translation, op: ir.OpView) -> Register:
    source, type = op.operands[0], scalar_of(op.results[0])
    if type.width < scalar_of(source).width:
        return wrapped(translation.program, translation[source], type)
    if mnemonic(op).endswith("ui"):
        return unsigned(translation, source, type.is_wide)
    return translation.program.resize(translation[source], type.is_wide)


# The LLVM dialect's names for the same ops, in which the vendor's own SIMT code is written.
_LLVM = {
    f"llvm.{theirs}": f"arith.{ours}"
    for theirs, ours in (
        *((name, f"{name}i") for name in ("add", "sub", "mul", "and", "or", "xor", "shl", "trunc")),
        *((f"f{name}", f"{name}f") for name in ("add", "sub", "mul", "div", "rem", "neg", "cmp")),
        *((f"{sign}{name}", f"{name}{sign}i") for sign in "su" for name in ("div", "rem")),
        *((name, name) for name in ("bitcast", "select", "sitofp", "uitofp", "fptosi", "fptoui")),
        *(("ashr", "shrsi"), ("lshr", "shrui"), ("sext", "extsi"), ("zext", "extui")),
        *(
            ("fpext", "extf"),
            ("fptrunc", "truncf"),
            ("icmp", "cmpi"),
            ("mlir.constant", "constant"),
        ),
    )
}


@rule(ascend_dpx.MathOp, *_LLVM)
def _other_name(translation: Translation, op: ir.OpView) -> Value | Sequence[Value] | None:
    return RULES[_upstream_name(op)](translation, op)
