"""What the element-wise functions and casts of hfusion compute, on scalars or on tiles."""

from __future__ import annotations

import math
from collections.abc import Callable

from tilenpu._ir.arith import Expr
from tilenpu_dialects.mlir import ir

_MATHS = """sqrt rsqrt tanh sin cos atan tan erf log2 log10 log1p exp2 expm1 asin acos asinh acosh
    atanh sinh cosh powf atan2 copysign"""
_TO_INTEGRAL = {
    "rint": "math.roundeven",
    "round": "math.round",
    "floor": "math.floor",
    "ceil": "math.ceil",
}


def _op(name: str) -> Callable[..., Expr]:
    return lambda x, *others: x.apply(name, *others)


def _ldexp(x: Expr, exponent: Expr) -> Expr:
    return x * convert(exponent, x.element).apply("math.exp2")


ON_FLOATS: dict[str, Callable[..., Expr]] = {
    **{name: _op(f"math.{name}") for name in _MATHS.split()},
    **{name: _op(f"arith.{name}") for name in ("minnumf", "maxnumf")},
    "divfhp": Expr.__truediv__,
    "ilogb": lambda x: x.apply("math.absf").apply("math.log2").apply("math.floor"),
    "isfinite": lambda x: x.apply("math.absf") < math.inf,
    "isinf": lambda x: x.apply("math.absf").equals(math.inf),
    "isnan": lambda x: x.differs(x),
    "ldexp": _ldexp,
    "maxf": Expr.maximum,
    "minf": Expr.minimum,
    "mod": _op("arith.remf"),
    "nearbyint": _op("math.roundeven"),
    "rec": lambda x: 1 / x,
    "relu": lambda x: x.maximum(0),
    "round": _op("math.round"),
}
ON_INTEGERS: dict[str, Callable[..., Expr]] = {
    **{
        name: _op(f"arith.{name}")
        for name in ("shli", "shrsi", "shrui", "ceildivsi", "ceildivui", "floordivsi")
    },
    "absi": _op("math.absi"),
    "mod": _op("arith.remsi"),
    "modui": _op("arith.remui"),
    "powi": _op("math.ipowi"),
    "relu": lambda x: x.maximum(0),
    "vand": Expr.__and__,
    "vnot": Expr.__invert__,
    "vor": Expr.__or__,
    "vxor": Expr.__xor__,
}


def function_for(name: str, x: Expr) -> Callable[..., Expr] | None:
    """The function of this name, if it is defined on the type of its first argument."""
    return (ON_FLOATS if x.is_float else ON_INTEGERS).get(name)


def compare(name: str, x: Expr, y: Expr) -> Expr:
    relation = name[-2:]
    if relation in ("eq", "ne"):
        return x.equals(y) if relation == "eq" else x.differs(y)
    return x.compare(("o" if x.is_float else "u" if name[1] == "u" else "s") + relation, y)


def convert(x: Expr, to: str, from_unsigned: bool = False, to_unsigned: bool = False) -> Expr:
    """As a cast in C does. A boolean is never negative."""
    element = ir.Type.parse(to)
    if x.element == to or "index" in (x.element, to):
        return x.cast("index_cast", element)
    if to == "i1":
        return x.differs(0)
    from_unsigned |= x.element == "i1"
    if isinstance(element, ir.FloatType):
        if not x.is_float:
            return x.cast("uitofp" if from_unsigned else "sitofp", element)
        wide = x.cast("extf", "f32") if x.width == element.width else x
        return wide.cast("extf" if wide.width < element.width else "truncf", element)
    if x.is_float:
        return x.cast("fptoui" if to_unsigned else "fptosi", element)
    extension = "extui" if from_unsigned else "extsi"
    return x.cast(extension if x.width < element.width else "trunci", element)


def to_integral(x: Expr, mode: str) -> Expr:
    return x.apply(_TO_INTEGRAL.get(mode, "math.trunc"))


def saturated(x: Expr, width: int, from_unsigned: bool, to_unsigned: bool) -> Expr:
    """Clamped to the range of a narrower integer."""
    low, high = (0, 2**width - 1) if to_unsigned else (-(2 ** (width - 1)), 2 ** (width - 1) - 1)
    if from_unsigned and not x.is_float:
        return x.apply("arith.minui", high)
    return x.maximum(low).minimum(high)


def narrowed(x: Expr, to: str, mode: str) -> Expr:
    """A float as a narrower one: the nearest, or else its neighbour on the side of `mode`."""
    nearest = convert(x, to)
    if mode == "rint":
        return nearest
    bits = nearest.cast("bitcast", f"i{nearest.width}")

    def magnitude(pattern: Expr) -> Expr:
        return convert(pattern.cast("bitcast", to), x.element).apply("math.absf")

    size = x.apply("math.absf")
    inner = (magnitude(bits) > size).select(bits - 1, bits)
    if mode == "round":
        is_tie = (size - magnitude(inner)).equals(magnitude(inner + 1) - size)
        return is_tie.select(inner + 1, bits).cast("bitcast", to)
    is_inexact = magnitude(inner) < size
    if mode == "odd":
        inner = is_inexact.select(inner | 1, inner)
    elif mode in ("floor", "ceil"):
        inner = (is_inexact & (x < 0 if mode == "floor" else x > 0)).select(inner + 1, inner)
    return inner.cast("bitcast", to)
