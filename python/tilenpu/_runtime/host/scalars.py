"""The arithmetic of a host function, which computes sizes and conditions.

An integer is a Python int in its type's signed range, except that an i1 is 0 or 1. A float is a
NumPy scalar.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilenpu._ir import name_of
from tilenpu._ir.dtypes import dtype_of
from tilenpu_dialects.mlir import ir


def converter(type: ir.Type, where: Any = None) -> Callable[[Any], Any]:
    """What turns a number into a value of the type, as the hardware would wrap or round it."""
    if isinstance(type, ir.FloatType):
        return dtype_of(type, where).type
    if (bits := _width(type)) == 1:
        return lambda number: int(number) & 1
    half = 1 << bits - 1
    return lambda number: (int(number) + half) % (2 * half) - half


def _width(type: ir.Type) -> int:
    return int(type.width) if isinstance(type, ir.IntegerType) else 64


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _same(number: Any) -> Any:
    return number


_ON_UNSIGNED: dict[str, Callable[..., Any]] = {
    "arith.divui": operator.floordiv,
    "arith.ceildivui": lambda a, b: -(-a // b),
    "arith.remui": operator.mod,
    "arith.maxui": max,
    "arith.minui": min,
    "arith.shli": lambda a, b: a << min(b, 64),
    "arith.shrui": operator.rshift,
    **dict.fromkeys(("arith.extui", "arith.index_castui", "arith.uitofp"), _same),
}
_OPS: dict[str, Callable[..., Any]] = {
    **{
        f"arith.{name}{kind}": getattr(operator, name)
        for name in ("add", "sub", "mul")
        for kind in "if"
    },
    "arith.divsi": _quotient,
    "arith.floordivsi": operator.floordiv,
    "arith.ceildivsi": lambda a, b: -(-a // b),
    "arith.remsi": lambda a, b: a - b * _quotient(a, b),
    "arith.maxsi": max,
    "arith.minsi": min,
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
    "arith.shrsi": operator.rshift,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": np.negative,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "math.absi": abs,
    "math.absf": np.abs,
    "math.powf": np.power,
    "math.roundeven": np.rint,
    **{
        f"math.{name}": getattr(np, name)
        for name in ("floor", "ceil", "trunc", "sqrt", "exp", "log", "log2")
    },
    **{f"arith.{name}": _same for name in ("extsi", "trunci", "index_cast", "extf", "truncf")},
    **{f"arith.{name}": _same for name in ("sitofp", "fptosi", "fptoui")},
}
# By the number of the predicate.
_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)
_INTEGER_TESTS = (operator.eq, operator.ne, *_ORDERS, *_ORDERS)
_FIRST_UNSIGNED_TEST = 6
_ORDERED_TESTS: tuple[Callable[..., Any], ...] = (
    *(lambda a, b: False, operator.eq, operator.gt, operator.ge, operator.lt, operator.le),
    *(lambda a, b: a < b or a > b, lambda a, b: a <= b or a > b),
)


def evaluator(op: ir.OpView) -> Callable[..., Any] | None:
    """The function that gives a scalar op's result, if the host has the op."""
    name = name_of(op)
    if len(op.results) != 1 or isinstance(op.result.type, ir.ShapedType):
        return None
    convert = converter(op.result.type, op)
    if name == "arith.constant":
        number = convert(op.attributes["value"].value)
        return lambda: number
    function, unsigned = _OPS.get(name, _ON_UNSIGNED.get(name)), name in _ON_UNSIGNED
    if name == "arith.cmpi":
        predicate = op.attributes["predicate"].value
        function, unsigned = _INTEGER_TESTS[predicate], predicate >= _FIRST_UNSIGNED_TEST
    elif name == "math.ctlz":
        bits = _width(op.result.type)
        function, unsigned = lambda number: bits - number.bit_length(), True
    elif name == "arith.cmpf":
        function = _float_test(op.attributes["predicate"].value)
    if function is None:
        return None
    read = _reader(op.operands[0].type, unsigned)
    return lambda *operands: convert(function(*map(read, operands)))


def _float_test(predicate: int) -> Callable[..., Any]:
    if predicate < len(_ORDERED_TESTS):
        return _ORDERED_TESTS[predicate]
    # The unordered tests follow: ueq, ugt, uge, ult, ule, une, uno and true.
    opposite = _ORDERED_TESTS[(6, 5, 4, 3, 2, 1, 7, 0)[predicate - len(_ORDERED_TESTS)]]
    return lambda a, b: not opposite(a, b)


def _reader(type: ir.Type, unsigned: bool) -> Callable[[Any], Any]:
    bits = _width(type)
    if unsigned:
        return lambda number: number % (1 << bits)
    return operator.neg if bits == 1 else _same
