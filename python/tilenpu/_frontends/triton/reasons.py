"""Why an address or a mask is not a plain range, in the words of a remark."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu import _ir
from tilenpu_dialects.mlir import ir

_DIVISION = (
    "a division or remainder",
    "give the quotient and the remainder an axis each, and combine them by broadcasting",
)
_CLAMP = ("a clamped index", "mask the access instead of clamping")
_CAUSES = {
    "tt.load": (
        "values loaded from memory",
        "if the indices stay in a small range, load it whole and use tl.gather",
    ),
    "tt.scan": ("a scan", ""),
    "tt.reshape": ("a reshape", "access the tile in its first shape, and reshape the values"),
    "arith.divsi": _DIVISION,
    "arith.divui": _DIVISION,
    "arith.remsi": _DIVISION,
    "arith.remui": _DIVISION,
    "arith.maxsi": _CLAMP,
    "arith.minsi": _CLAMP,
    "arith.select": ("tl.where", "access each choice under its own mask"),
    "arith.muli": ("a product of two tiles", ""),
    "arith.extui": ("an unsigned or boolean index", "compute indices as signed integers"),
    "arith.ori": ("an '|' of tiles", "make one access for each side"),
    "arith.cmpi": (
        "a comparison that is not a range along one axis",
        "where every address is valid, access the whole tile and use tl.where",
    ),
    "arith.cmpf": ("a comparison of floats", ""),
}


@dataclass(frozen=True)
class Reason:
    cause: str
    advice: str = ""

    @classmethod
    def of(cls, op: ir.OpView | None) -> Reason:
        """What it is about an op that hides the structure of its result."""
        name = _ir.name_of(op)
        if name in _CAUSES:
            return cls(*_CAUSES[name])
        return cls.carried() if not name or name.startswith("scf.") else cls(f"'{name}'")

    @classmethod
    def carried(cls) -> Reason:
        return cls("a tile that a loop or a branch changes unevenly")

    def __str__(self) -> str:
        return f"{self.cause}; {self.advice}" if self.advice else self.cause
