"""What dialects are made of: ops, their fields, type constraints and attribute codecs."""

from tilenpu_dialects.base import attrs, types
from tilenpu_dialects.base.attrs import KeywordEnum
from tilenpu_dialects.base.dialect import Dialect
from tilenpu_dialects.base.fields import (
    Attr,
    Flag,
    Operand,
    Operands,
    OptionalAttr,
    OptionalOperand,
    OptionalResult,
    Region,
    Result,
    Results,
)
from tilenpu_dialects.base.op import Effect, Op, VerifyError, require

__all__ = [
    "Attr",
    "Dialect",
    "Effect",
    "Flag",
    "KeywordEnum",
    "Op",
    "Operand",
    "Operands",
    "OptionalAttr",
    "OptionalOperand",
    "OptionalResult",
    "Region",
    "Result",
    "Results",
    "VerifyError",
    "attrs",
    "require",
    "types",
]
