"""Rules for the scalar unit's arithmetic. Integers wrap around, which those of C++ may not."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace

from tilenpu._emitter import numbers
from tilenpu._emitter.elements import (
    FLOATS,
    bits_in,
    bits_of,
    c_type,
    float_literal,
    from_float,
    to_float,
)
from tilenpu._emitter.function import Function, Scalar, element_of, rule, unknown
from tilenpu._emitter.numbers import (
    Binding,
    Index,
    Number,
    any_of,
    fits,
    high,
    infix,
    limits,
    low,
    spell,
    truth,
    widened,
    within,
)
from tilenpu._ir import constant_of, is_used, name_of, users
from tilenpu._ir.arith import predicate_of
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir

_LONGEST_INLINE = 48
_MOST_BLOCKS = 2**31 - 1
_EXACT: dict[str, tuple[str, Callable[[Index, Index], Index]]] = {
    "arith.addi": ("+", operator.add),
    "arith.subi": ("-", operator.sub),
    "arith.muli": ("*", operator.mul),
}
_BITWISE = {"arith.andi": "&", "arith.ori": "|", "arith.xori": "^"}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
_FLOAT_OPS = {
    "arith.addf": "{} + {}",
    "arith.subf": "{} - {}",
    "arith.mulf": "{} * {}",
    "arith.divf": "{} / {}",
    "arith.negf": "-({})",
    "arith.maximumf": "maxOrNan({}, {})",
    "arith.minimumf": "-maxOrNan(-({}), -({}))",
    "arith.maxnumf": "maxOfNumbers({}, {})",
    "arith.minnumf": "-maxOfNumbers(-({}), -({}))",
    "arith.extf": "{}",
    "arith.truncf": "{}",
    "math.absf": "bitCast<float>(bitCast<uint32_t>({}) & 0x7fffffffu)",
    "math.sqrt": "float(sqrt({}))",
}


def set_result(f: Function, op: ir.OpView, value: Scalar) -> None:
    """A short integer goes straight into the next op's expression, if that is its only use."""
    result = op.results[0]
    if isinstance(value, int) or str(value).isidentifier():
        f.scalars[result] = value
        return
    first, *others = users(result) or [op]
    is_inline = (
        isinstance(value, Number)
        and len(value.text) <= _LONGEST_INLINE
        and not others
        and name_of(first).startswith(("arith.", "scf.if"))
        and first.operation.block == op.operation.block
        and f.origins.name(op) in ("", f.origins.name(first))
    )
    if is_inline:
        f.scalars[result] = value
    else:
        f.define(result, value)


def _operands(f: Function, op: ir.OpView) -> tuple[list[Index], int]:
    return [f.integer(value) for value in op.operands], bits_of(element_of(op.operands[0]))


def _signed(number: Index, bits: int) -> Index:
    return 0 - number if bits == 1 else number


def _unsigned(number: Index, bits: int) -> Index:
    """Of 64 bits, it may be beyond the exact arithmetic of a Number."""
    if low(number) >= 0:
        return number
    if bits == 64:
        return Number(f"uint64_t({spell(number)})", 0, 2**64 - 1)
    if isinstance(number, int):
        return number % (1 << bits)
    return Number(f"int64_t(uint{bits}_t({number}))", 0, 2**bits - 1)


def _wrapped(number: Index, bits: int) -> Index:
    if fits(number, bits):
        return number
    if bits == 1:
        return number % 2 if isinstance(number, int) else truth(number % 2, "!=", 0)
    if isinstance(number, int):
        return (number + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
    lowest_bit = number.factor & -number.factor
    return replace(any_of(f"int{bits}_t({number})", bits), factor=min(lowest_bit, 2 ** (bits - 2)))


@rule("arith.constant", "ub.poison")
def _constant(f: Function, op: ir.OpView) -> None:
    element, number = element_of(op.result), constant_of(op.result) or 0
    if isinstance(op.result.type, ir.ShapedType):
        raise f.refusal("unless it is a scalar")
    if name_of(op) == "arith.constant" and isinstance(op.result.type, ir.FloatType):
        number = op.attributes["value"].value
    if element in FLOATS:
        f.scalars[op.result] = float_literal(number, element)
    elif element.startswith("f"):
        f.scalars[op.result] = bits_in(number, element)
    else:
        f.scalars[op.result] = _wrapped(int(number), bits_of(element))


@rule(*_EXACT)
def _arithmetic(f: Function, op: ir.OpView) -> None:
    (left, right), bits = _operands(f, op)
    symbol, compute = _EXACT[name_of(op)]
    result = compute(left, right)
    if isinstance(result, int) or bits < 64 or fits(result, 64):
        result = _wrapped(result, bits)
    elif element_of(op.result) == "index":  # which does not overflow
        result = within(result, *limits(64))
    else:
        text = f"int64_t(uint64_t({spell(left)}) {symbol} {spell(right, Binding.ATOM)})"
        result = any_of(text, 64)
    set_result(f, op, result)


@rule(*_BITWISE)
def _logic(f: Function, op: ir.OpView) -> None:
    (left, right), bits = _operands(f, op)
    symbol = _BITWISE[name_of(op)]
    if bits == 1 and symbol == "^" and right == 1:
        result = Number(f"!{spell(left, Binding.ATOM)}", 0, 1, is_wide=False)
    elif bits == 1:
        result = truth(left, {"&": "&&", "|": "||", "^": "!="}[symbol], right)
    else:
        least, most = limits(bits)
        masks = [high(each) for each in (left, right) if low(each) >= 0]
        if symbol == "&" and masks:
            least, most = 0, min(masks)
        elif len(masks) == 2:
            least, most = 0, 2 ** max(masks).bit_length() - 1
        result = replace(infix(left, symbol, right), low=least, high=most)
        if not result.is_wide:
            result = replace(result, low=max(least, -(2**31)), high=min(most, 2**31 - 1))
    set_result(f, op, result)


@rule("arith.shli", "arith.shrsi", "arith.shrui")
def _shift(f: Function, op: ir.OpView) -> None:
    """The result of too long a shift is never used, but C++ may not even compute it."""
    (value, amount), bits = _operands(f, op)
    amount = amount if low(amount) >= 0 and high(amount) < bits else amount % bits
    if name_of(op) == "arith.shli":
        text = f"int{max(bits, 8)}_t(uint64_t({spell(value)}) << {spell(amount, Binding.ATOM)})"
        return set_result(f, op, any_of(text, bits))
    value = _unsigned(value, bits) if name_of(op) == "arith.shrui" else value
    ends = [end >> by for end in (low(value), high(value)) for by in (low(amount), high(amount))]
    shifted = infix(widened(value) if bits == 64 else value, ">>", amount)
    result = replace(shifted, low=min(ends), high=max(ends))
    return set_result(f, op, _as_signed(result, value, bits))


@rule("arith.floordivsi", "arith.ceildivsi", "arith.ceildivui")
def _divide_and_round(f: Function, op: ir.OpView) -> None:
    operands, bits = _operands(f, op)
    helper = {"floordivsi": "floorOf", "ceildivsi": "ceilingOf"}.get(name_of(op).split(".")[1])
    if helper is None:
        helper, operands = "unsignedCeilingOf", [_unsigned(each, bits) for each in operands]
    text = f"{helper}({', '.join(map(spell, operands))})"
    set_result(f, op, _wrapped(any_of(text, 64), bits))


@rule("arith.mulsi_extended", "arith.mului_extended")
def _whole_product(f: Function, op: ir.OpView) -> None:
    operands, bits = _operands(f, op)
    is_signed = name_of(op) == "arith.mulsi_extended"
    left, right = (spell((_signed if is_signed else _unsigned)(n, bits)) for n in operands)
    lower = f"int64_t(uint64_t({left}) * uint64_t({right}))"
    upper = f"upperHalfOf({left}, {right}, {str(is_signed).lower()})"
    halves = lower, upper if bits == 64 else f"({lower} >> {bits})"
    for result, text in zip(op.results, halves, strict=True):
        if is_used(result):
            f.define(result, _wrapped(any_of(text, 64), bits))


def _as_signed(result: Number, source: Index, bits: int) -> Index:
    """A result has the unsigned type of C++ if what it was computed from has."""
    if high(source) < 2**63 or not fits(result, 64):
        return _wrapped(result, bits)
    return Number(f"int64_t({result})", result.low, result.high)


@rule("arith.divsi", "arith.remsi", "arith.divui", "arith.remui")
def _divide(f: Function, op: ir.OpView) -> None:
    """The chip does not trap, but a host that simulates it would."""
    operands, bits = _operands(f, op)
    is_unsigned, is_quotient = name_of(op).endswith("ui"), "div" in name_of(op)
    left, right = (_unsigned(each, bits) for each in operands) if is_unsigned else operands
    if low(right) <= 0 <= high(right) or low(right) <= -1 <= high(right):
        if is_unsigned:
            text = f"({spell(right, Binding.ATOM)} ? {spell(right, Binding.ATOM)} : 1)"
            right = Number(text, 1, max(high(right), 1), is_wide=numbers.is_wide(right))
        else:
            left = f.code.keep("dividend", left)
            right = Number(f"safeDivisor({spell(left)}, {spell(right)})", low(right), high(right))
    most = max(abs(low(left)), abs(high(left))) // max(low(right), 1)
    most = most if is_quotient else max(abs(low(right)), abs(high(right)), 1) - 1
    is_natural = low(left) >= 0 and (low(right) >= 0 or not is_quotient)
    text = (
        f"{spell(left, Binding.PRODUCT)} {'/' if is_quotient else '%'} {spell(right, Binding.ATOM)}"
    )
    wide = numbers.is_wide(left) or numbers.is_wide(right)
    result = Number(text, 0 if is_natural else -most, most, 1, wide, Binding.PRODUCT)
    if not is_unsigned and bits == 64:
        return set_result(f, op, within(result, *limits(64)))
    return set_result(f, op, _as_signed(result, max(left, right, key=high), bits))


@rule("arith.minsi", "arith.maxsi", "arith.minui", "arith.maxui")
def _extreme(f: Function, op: ir.OpView) -> None:
    (left, right), bits = _operands(f, op)
    is_minimum = "min" in name_of(op)
    if name_of(op).endswith("ui") and min(low(left), low(right)) < 0:
        left, right = (f.code.keep("", each) for each in (left, right))
        is_less = truth(_unsigned(left, bits), "<", _unsigned(right, bits))
        return set_result(
            f, op, numbers.choose(is_less, *(left, right)[:: 1 if is_minimum else -1])
        )
    is_minimum ^= bits == 1 and name_of(op).endswith("si")
    return set_result(f, op, (numbers.minimum if is_minimum else numbers.maximum)(left, right))


@rule("arith.cmpi")
def _compare(f: Function, op: ir.OpView) -> None:
    operands, bits = _operands(f, op)
    predicate = predicate_of(op)
    if predicate[0] in "su":
        operands = [(_signed if predicate[0] == "s" else _unsigned)(n, bits) for n in operands]
    set_result(f, op, truth(operands[0], _RELATIONS[predicate[-2:]], operands[1]))


@rule("arith.extsi", "arith.index_cast", "arith.extui", "arith.index_castui", "arith.trunci")
def _resize(f: Function, op: ir.OpView) -> None:
    (value,), bits = _operands(f, op)
    target = bits_of(element_of(op.result))
    if target > bits:
        value = (_unsigned if name_of(op).endswith("ui") else _signed)(value, bits)
    set_result(f, op, _wrapped(value, target))


@rule("math.absi", "math.ctlz", "math.cttz", "math.ctpop")
def _of_bits(f: Function, op: ir.OpView) -> None:
    (value,), bits = _operands(f, op)
    if name_of(op) == "math.absi":
        return set_result(f, op, _wrapped(any_of(f"magnitudeOf({spell(value)})", 64), bits))
    word = f"uint64_t({spell(_unsigned(value, bits))})"
    text = {
        "math.ctlz": f"CountLeadingZero({word})" + f" - {64 - bits}" * (bits < 64),
        "math.cttz": f"minOf(countTrailingZeros({word}), {bits})",
        "math.ctpop": f"GetBitCount<1>({word})",
    }[name_of(op)]
    return set_result(f, op, Number(text, 0, bits, binding=Binding.SUM))


def _floats(f: Function, op: ir.OpView) -> list[str]:
    for value in (*op.operands, *op.results):
        if isinstance(value.type, ir.FloatType) and element_of(value) not in FLOATS:
            raise f.refusal(f"on {value.type}, for which the chip has no arithmetic")
    floats = (value for value in op.operands if element_of(value) in FLOATS)
    return [to_float(str(f.scalars[value]), element_of(value)) for value in floats]


@rule(*_FLOAT_OPS)
def _float_arithmetic(f: Function, op: ir.OpView) -> None:
    """Each is a statement of its own, so that no compiler contracts two."""
    mode = op.attributes.get("roundingmode")
    if mode is not None and mode.value != 0:
        raise f.refusal("unless it rounds to the nearest even number")
    text = _FLOAT_OPS[name_of(op)].format(*_floats(f, op))
    f.define(op.result, from_float(text, element_of(op.result)))


@rule("arith.cmpf")
def _compare_floats(f: Function, op: ir.OpView) -> None:
    (left, right), predicate = _floats(f, op), predicate_of(op)
    if predicate in ("true", "false"):
        return set_result(f, op, int(predicate == "true"))
    is_negated = predicate[0] == "u"
    relation = {"ord": "", "uno": ""}.get(predicate, predicate[1:])
    relation = _OPPOSITES.get(relation, "") if is_negated else relation
    text = {
        "": f"{left} == {left} && {right} == {right}",
        "ne": f"{left} < {right} || {left} > {right}",
    }.get(relation) or f"{left} {_RELATIONS[relation]} {right}"
    if is_negated:
        text = f"{left} != {right}" if relation == "eq" else f"!({text})"
    return set_result(f, op, Number(text, 0, 1, is_wide=False, binding=Binding.LOOSE))


@rule("arith.sitofp", "arith.uitofp")
def _to_float(f: Function, op: ir.OpView) -> None:
    """The chip's compiler converts no unsigned type."""
    _floats(f, op)
    (value,), bits = _operands(f, op)
    value = (_signed if name_of(op) == "arith.sitofp" else _unsigned)(value, bits)
    text = f"float({widened(value)})" if fits(value, 64) else f"fromUnsigned({value})"
    f.define(op.result, from_float(text, element_of(op.result)))


@rule("arith.fptosi", "arith.fptoui")
def _to_integer(f: Function, op: ir.OpView) -> None:
    [value], bits = _floats(f, op), bits_of(element_of(op.result))
    function = "toUnsigned" if name_of(op) == "arith.fptoui" and bits == 64 else "int64_t"
    set_result(f, op, _wrapped(any_of(f"{function}({value})", 64), bits))


@rule("arith.bitcast")
def reinterpret(f: Function, op: ir.OpView) -> None:
    source, target = element_of(op.operands[0]), element_of(op.result)
    value = f.scalars[op.operands[0]]
    if source in FLOATS or target in FLOATS:
        value = unknown(f"bitCast<{c_type(target)}>({f.typed(value, source)})", target)
    set_result(f, op, value)


def select(f: Function, op: ir.OpView) -> None:
    condition, yes, no = f.integer(op.operands[0]), *(f.scalars[v] for v in list(op.operands)[1:])
    if isinstance(yes, str) or isinstance(no, str):
        f.define(op.result, f"{spell(condition, Binding.SUM)} ? {yes} : {no}")
    elif all(isinstance(user, hivm.SetFlagOp | hivm.WaitFlagOp) for user in users(op.result)):
        f.scalars[op.result] = numbers.choose(condition, yes, no)
    else:
        set_result(f, op, numbers.choose(condition, yes, no))


@rule(hivm.GetBlockIdxOp)
def _block_index(f: Function, op: ir.OpView) -> None:
    f.scalars[op.result] = f.code.keep("block", block_index(f))


def block_index(f: Function) -> Index:
    """Ascend C numbers the vector cores of a mixed kernel, not its blocks."""
    return Number("GetBlockIdx()", 0, _MOST_BLOCKS) // f.sub_blocks


@rule(hivm.GetBlockNumOp)
def _block_count(f: Function, op: ir.OpView) -> None:
    f.scalars[op.result] = f.code.keep("blocks", Number("GetBlockNum()", 1, _MOST_BLOCKS))


@rule(hivm.GetSubBlockIdxOp)
def _sub_block_index(f: Function, op: ir.OpView) -> None:
    index = Number("GetSubBlockIdx()", 0, 1) if f.sub_blocks > 1 else 0
    f.scalars[op.result] = f.code.keep("sub_block", index)


@rule(hivm.GetSubBlockNumOp)
def _sub_block_count(f: Function, op: ir.OpView) -> None:
    f.scalars[op.result] = f.sub_blocks
