"""Counts the scalar unit's arithmetic, which runs as host code and so is never issued."""

from __future__ import annotations

from tilenpu._ir import blocks_of, name_of
from tilenpu_dialects.mlir import ir

# Constants are immediates, and an integer changes its width as it is used.
_FREE = {"constant", "index_cast", "index_castui", "extsi", "extui", "trunci", "bitcast"}
_LOOPS = ("scf.for", "scf.while")
_SIMPLE, _DIVISION, _ROUTINE = range(3)
_ONE_INSTRUCTION = ("math.absf", "math.absi", "math.fma", "math.floor", "math.ceil", "math.ctlz")


def scalar_work(op: ir.OpView) -> list[int]:
    """The simple ops, divisions and maths routines in one run of the body of a function or a loop.

    Both sides of a branch count. Inner loops count for themselves.
    """
    counts = [0, 0, 0]
    _count(op, counts)
    return counts


def _count(parent: ir.OpView, counts: list[int]) -> None:
    for block in blocks_of(parent):
        for op in block.operations:
            name = name_of(op)
            dialect, _, mnemonic = name.partition(".")
            if dialect == "arith" and mnemonic not in _FREE:
                counts[_DIVISION if "div" in mnemonic or "rem" in mnemonic else _SIMPLE] += 1
            elif dialect == "math":
                counts[_SIMPLE if name in _ONE_INSTRUCTION else _ROUTINE] += 1
            elif dialect in ("scf", "scope") and name not in _LOOPS:
                _count(op, counts)
