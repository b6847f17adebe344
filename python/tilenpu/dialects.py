"""MLIR's `ir`, the ops of each dialect, and what a new dialect is defined with.

`from tilenpu.dialects import ir, tile, hivm, arith, scf`. docs/pass-api.md describes it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tilenpu_dialects import DIALECTS, mlir
from tilenpu_dialects.base import (
    Attr,
    Dialect,
    Effect,
    Flag,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    OptionalOperand,
    Region,
    Result,
    Results,
    attrs,
    require,
    types,
)
from tilenpu_dialects.mlir import ir

if TYPE_CHECKING:
    from tilenpu_dialects import hivm as hivm
    from tilenpu_dialects import tile as tile

__all__ = [
    "Attr",
    "Dialect",
    "Effect",
    "Flag",
    "Op",
    "Operand",
    "Operands",
    "OptionalAttr",
    "OptionalOperand",
    "Region",
    "Result",
    "Results",
    "attrs",
    "ir",
    "require",
    "types",
]


def __getattr__(name: str) -> Any:
    """A dialect of ours, or of MLIR's. Each is imported when it is first asked for."""
    if name in DIALECTS:
        return import_module(f"tilenpu_dialects.{name}")
    try:
        return getattr(mlir, name)
    except ModuleNotFoundError:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}") from None
