"""The vendor's names for a thread's arithmetic. Each op means what an upstream op does."""

from __future__ import annotations

from types import new_class
from typing import ClassVar

from tilenpu_dialects.ascend_dpx.dialect import NUMBER, CastKind, DPXOp
from tilenpu_dialects.base import Attr, Operand, Result, attrs, require, types
from tilenpu_dialects.mlir import ir

_CASTS = {
    CastKind.SIGNED_TO_FLOAT: ("arith.sitofp", types.INTEGER, types.FLOAT),
    CastKind.UNSIGNED_TO_FLOAT: ("arith.uitofp", types.INTEGER, types.FLOAT),
    CastKind.FLOAT_TO_SIGNED: ("arith.fptosi", types.FLOAT, types.INTEGER),
    CastKind.FLOAT_TO_UNSIGNED: ("arith.fptoui", types.FLOAT, types.INTEGER),
    CastKind.FLOAT_TO_FLOAT: ("arith.truncf", types.FLOAT, types.FLOAT),
}


class MathOp(DPXOp):
    """%1 = ascend_dpx.exp %0 : (f32) -> f32"""

    x = Operand(NUMBER)
    res = Result(like="x")

    format = "operands attr-dict `:` functional-type(operands, results)"
    # The upstream ops that it stands for on floats and on integers.
    meanings: ClassVar[tuple[str, str]]

    @property
    def meaning(self) -> str:
        return self.meanings[isinstance(self.x.type, ir.IntegerType)]

    def verify_op(self) -> None:
        require(self.meaning, f"does not take {self.x.type}")


class BinaryMathOp(MathOp):
    y = Operand(like="x")


class TernaryMathOp(BinaryMathOp):
    z = Operand(like="x")


class NumberCheckOp(MathOp):
    res = Result(types.I1)


class CastOp(MathOp, name="cast"):
    """%1 = ascend_dpx.cast %0 kind <si_to_fp> : i32 to f32"""

    res = Result(NUMBER)
    kind = Attr(attrs.keyword_enum(CastKind))

    format = "$x `kind` $kind attr-dict `:` type($x) `to` type($res)"

    @property
    def meaning(self) -> str:
        return _CASTS[self.kind][0]

    def verify_op(self) -> None:
        _, source, result = _CASTS[self.kind]
        require(
            source.accepts(self.x.type) and result.accepts(self.res.type),
            f"of kind {self.kind.value} converts {source.description} to {result.description}",
        )


def _define(base: type[MathOp], name: str, on_floats: str = "", on_integers: str = "") -> None:
    meanings = {"meanings": (on_floats, on_integers)}
    new_class(f"{name.title()}Op", (base,), {"name": name}, lambda body: body.update(meanings))


for _name in (
    *("acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "ceil", "cos", "cosh", "erf"),
    *("erfc", "exp", "exp2", "expm1", "floor", "log", "log10", "log1p", "log2", "round", "rsqrt"),
    *("sin", "sinh", "sqrt", "tan", "tanh", "trunc"),
):
    _define(MathOp, _name, f"math.{_name}")
_define(MathOp, "abs", "math.absf", "math.absi")
for _name in ("cos", "exp", "log", "log10", "log2", "sin", "tan"):
    _define(MathOp, f"fast_{_name}f", f"math.{_name}")
for _name in ("add", "sub", "mul", "div"):
    _define(BinaryMathOp, f"{_name}_rn", f"arith.{_name}f")
for _name in ("sqrt", "rsqrt"):
    _define(MathOp, f"{_name}_rn", f"math.{_name}")
for _name in ("rint", "nearbyint"):
    _define(MathOp, _name, "math.roundeven")
_define(MathOp, "clz", on_integers="math.ctlz")
_define(MathOp, "popc", on_integers="math.ctpop")
_define(BinaryMathOp, "atan2", "math.atan2")
_define(BinaryMathOp, "copysign", "math.copysign")
_define(BinaryMathOp, "div", "arith.divf", "arith.divsi")
_define(BinaryMathOp, "fmod", "arith.remf")
_define(BinaryMathOp, "pow", "math.powf", "math.ipowi")
_define(BinaryMathOp, "udiv", on_integers="arith.divui")
_define(BinaryMathOp, "fast_dividef", "arith.divf")
_define(BinaryMathOp, "fast_powf", "math.powf")
for _name in ("fma", "fma_rn"):
    _define(TernaryMathOp, _name, "math.fma")
for _name in ("isfinite", "isinf", "isnan"):
    _define(NumberCheckOp, _name, f"math.{_name}")
