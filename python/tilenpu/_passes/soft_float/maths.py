"""Scalar maths in plain arithmetic, as the chip has no routines for it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

from tilenpu._driver import Pass
from tilenpu._hivm.functions import device_functions, runs_on_vector_pipe
from tilenpu._ir import find, name_of, recreate, rewrite
from tilenpu._ir.arith import Expr
from tilenpu._ir.control import carrying_loop
from tilenpu._passes.soft_float import functions
from tilenpu._passes.soft_float.formats import FRACTION_BITS, magnitude_of, pack, unpack, with_sign
from tilenpu._passes.soft_float.wide import DOUBLE, SINGLE, Wide
from tilenpu_dialects.mlir import ir

_Rule: TypeAlias = Callable[..., "Expr | tuple[Expr, ...]"]


@dataclass(frozen=True)
class ExpandScalarMaths(Pass, name="hivm-expand-scalar-maths"):
    """Computes remainders, roundings, powers and transcendental functions of scalars inline.

    Expects no tensors.
    Guarantees that a kernel's own code has no `arith.remf`, and of `math` only magnitudes, square
    roots, counts of bits, tests for NaN and infinity, and what `hivm-expand-f64` expands.
    """

    def run(self, module: ir.Operation) -> None:
        for function in device_functions(module):
            if not runs_on_vector_pipe(function) and any(
                map(needs_routine, find(function, *_RULES))
            ):
                rewrite(function, _expand)


def needs_routine(op: ir.OpView) -> bool:
    if (name := name_of(op)) not in _RULES:
        return False
    type = op.results[0].type if name == "math.ipowi" else op.operands[0].type
    if str(type) == "f64":
        return name not in _EXACT_IN_F64
    return isinstance(type, ir.IntegerType) or str(type) in FRACTION_BITS


def _expand(op: ir.OpView) -> list[ir.Value] | None:
    if not needs_routine(op):
        return None
    operands = list(map(Expr, op.operands))
    if operands[0].element in ("f16", "bf16") and name_of(op) != "math.isnormal":
        widened = [(x.cast("extf", "f32") if x.is_float else x).value for x in operands]
        results = recreate(op, widened, [widened[0].type] * len(op.results))
        return [Expr(each).cast("truncf", operands[0].element).value for each in results]
    computed = _RULES[name_of(op)](*operands)
    return [each.value for each in (computed if isinstance(computed, tuple) else [computed])]


def _size(x: Expr) -> Expr:
    return x.apply("math.absf")


def _is_nan(*operands: Expr) -> Expr:
    return reduce(Expr.__or__, (unpack(x).is_nan for x in operands))


def _function(
    compute: Callable[..., Wide],
    is_undefined: Callable[[Expr], Expr] | None = None,
    is_odd: bool = False,
    point: int = SINGLE,
) -> Callable[..., Expr]:
    """An odd function is computed for the magnitude. f64 always has the most digits."""

    def rule(*operands: Expr) -> Expr:
        first = operands[0]
        digits = DOUBLE if first.width == 64 else point
        x, *others = (Wide.of_float(each, digits) for each in operands)
        y = compute(abs(x)).negated_if(x.is_negative()) if is_odd else compute(x, *others)
        is_nan = _is_nan(*operands)
        return y.rounded(first.value.type, is_nan | is_undefined(first) if is_undefined else is_nan)

    return rule


def _power(x: Expr, y: Expr) -> Expr:
    base = Wide.of_float(x, DOUBLE)
    exponent = Wide.of_float(y, DOUBLE)
    is_complex = (x < 0) & ~base.is_infinite() & ~functions.is_whole(exponent)
    is_nan = _is_nan(x, y) & y.differs(0) & x.differs(1) | is_complex
    return functions.power(base, exponent).rounded(x.value.type, is_nan)


def _whole_power(x: Expr, n: Expr) -> Expr:
    # The lowest i64 has no magnitude. Its even neighbour gives the same.
    exponent = Wide.of_integer(n.cast("extsi", "i64").maximum(2 - 2**63), DOUBLE)
    size = functions.power(abs(Wide.of_float(x, DOUBLE)), exponent)
    is_negative = unpack(x).negative & (n & 1).differs(0)
    return size.negated_if(is_negative).rounded(x.value.type, _is_nan(x) & n.differs(0))


def _integer_power(x: Expr, n: Expr) -> Expr:
    def step(_: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
        product, square, rest = map(Expr, carried)
        product = (rest & 1).differs(0).select(product * square, product)
        return [product.value, (square * square).value, rest.apply("arith.shrui", 1).value]

    product = Expr(carrying_loop(0, x.width, [x.like(1).value, x.value, n.value], step)[0])
    return ((n >= 0) | x.equals(1) | x.equals(-1)).select(product, 0)


def _fma(a: Expr, b: Expr, c: Expr) -> Expr:
    is_plain = _is_nan(a, b, c)
    for x in (a, b):
        is_plain |= x.equals(0) | unpack(x).is_infinite
    return is_plain.select(a * b + c, _function(functions.fma, point=DOUBLE)(a, b, c))


def _remainder(x: Expr, y: Expr) -> Expr:
    """Exact, by long division with as many bits a step as fit above the digits."""
    a, b, point = unpack(x), unpack(y), FRACTION_BITS[x.element]
    divisor, stride = b.digits.maximum(1), 62 - point

    def step(_: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
        rest, gap = map(Expr, carried)
        shift = gap.minimum(stride)
        return [(rest << shift).apply("arith.remsi", divisor).value, (gap - shift).value]

    steps = math.ceil(2 ** (x.width - point - 1) / stride)
    gap = (a.exponent - b.exponent).maximum(0)
    rest = Expr(carrying_loop(0, steps, [a.digits.value, gap.value], step)[0])
    is_nan = a.is_nan | b.is_nan | a.is_infinite | b.digits.equals(0)
    result = pack(a._replace(digits=rest, exponent=b.exponent, is_nan=is_nan), x.value.type)
    return ((magnitude_of(x) < magnitude_of(y)) & ~is_nan).select(x, result)


def _rounding(is_away: Callable[[Expr, Expr, Expr], Expr]) -> _Rule:
    """For f32. `is_away` is given the number, and the whole and the rest of its magnitude."""

    def to_whole(x: Expr) -> Expr:
        size = _size(x)
        has_fraction = size < 2**23
        integer = has_fraction.select(size, 0).cast("fptosi", "i32")
        away = is_away(x, integer, size - integer.cast("sitofp", "f32"))
        whole = (integer + away.cast("extui", "i32")).cast("sitofp", "f32")
        return has_fraction.select(with_sign(whole, x), x)

    return to_whole


def _is_normal(x: Expr) -> Expr:
    parts = unpack(x)
    return (parts.digits >= 1 << FRACTION_BITS[x.element]) & ~(parts.is_nan | parts.is_infinite)


def _is_negative(x: Expr) -> Expr:
    return x < 0


def _is_infinite(x: Expr) -> Expr:
    return unpack(x).is_infinite


def _is_beyond_one(x: Expr) -> Expr:
    return _size(x) > 1


_EXACT_IN_F64: dict[str, _Rule] = {
    "math.copysign": with_sign,
    "math.rsqrt": lambda x: 1 / x.apply("math.sqrt"),
    "math.trunc": _rounding(lambda x, whole, rest: rest < 0),
    "math.floor": _rounding(lambda x, whole, rest: (rest > 0) & (x < 0)),
    "math.ceil": _rounding(lambda x, whole, rest: (rest > 0) & (x > 0)),
    "math.round": _rounding(lambda x, whole, rest: rest >= 0.5),
    "math.roundeven": _rounding(
        lambda x, whole, rest: (rest > 0.5) | rest.equals(0.5) & (whole & 1).differs(0)
    ),
}
"""`hivm-expand-f64` has these for f64."""
_RULES: dict[str, _Rule] = {
    **_EXACT_IN_F64,
    "arith.remf": _remainder,
    "math.fma": _fma,
    "math.clampf": lambda x, low, high: x.minimum(high).maximum(low),
    "math.isnormal": _is_normal,
    "math.powf": _power,
    "math.fpowi": _whole_power,
    "math.ipowi": _integer_power,
    "math.cbrt": _function(functions.cbrt, is_odd=True),
    "math.exp": _function(functions.exp),
    "math.exp2": _function(functions.exp2),
    "math.expm1": _function(functions.expm1),
    "math.log": _function(functions.log, _is_negative),
    "math.log2": _function(functions.log2, _is_negative),
    "math.log10": _function(lambda x: functions.log(x) * (1 / functions.LN10), _is_negative),
    "math.log1p": _function(functions.log1p, lambda x: x < -1),
    "math.sin": _function(functions.sin, _is_infinite),
    "math.cos": _function(functions.cos, _is_infinite),
    "math.tan": _function(functions.tan, _is_infinite),
    "math.sincos": lambda x: (x.apply("math.sin"), x.apply("math.cos")),
    "math.asin": _function(lambda x: functions.atan2(x, functions.other_side(x)), _is_beyond_one),
    "math.acos": _function(lambda x: functions.atan2(functions.other_side(x), x), _is_beyond_one),
    "math.atan": _function(lambda x: functions.atan2(x, x.like(1))),
    "math.atan2": _function(functions.atan2),
    "math.sinh": _function(functions.sinh, is_odd=True),
    "math.cosh": _function(functions.cosh),
    "math.tanh": _function(functions.tanh, is_odd=True),
    "math.asinh": _function(functions.asinh, is_odd=True),
    "math.acosh": _function(functions.acosh, lambda x: x < 1),
    "math.atanh": _function(functions.atanh, _is_beyond_one, is_odd=True),
    "math.erf": _function(functions.erf, is_odd=True),
    "math.erfc": _function(functions.erfc, point=DOUBLE),
}
