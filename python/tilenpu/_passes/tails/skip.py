"""The pass that shortens the instructions which `tile-find-tails` has marked."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._builders.views import window
from tilenpu._driver import Pass
from tilenpu._hivm.functions import device_functions
from tilenpu._ir import before, blocks_of, is_memref, walk
from tilenpu._ir.arith import Index, known, mul
from tilenpu._passes.tails.marks import BOUND, PARTS
from tilenpu_dialects import annotation, erase, hivm
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class SkipTails(Pass, name="hivm-skip-tails"):
    """Gives each instruction that has a `tilenpu.bound` only the start of its operands.

    Expects planned addresses. Guarantees that no such attribute or mark remains.
    """

    def run(self, module: ir.Operation) -> None:
        for function in device_functions(module):
            marks = {
                op.attributes[BOUND].value: op
                for op in blocks_of(function)[0].operations
                if isinstance(op, annotation.MarkOp) and BOUND in op.attributes
            }
            for op in walk(function) if marks else ():
                if isinstance(op, hivm.StructuredOp) and BOUND in op.attributes:
                    mark = marks[op.attributes[BOUND].value]
                    _shorten(op, known(mark.src), mark.attributes[PARTS].value)
            for mark in marks.values():
                erase(mark)


def _shorten(op: hivm.StructuredOp, needed: Index, parts: int) -> None:
    del op.attributes[BOUND]
    with before(op):
        for position in (*op.operand_indices("src"), *op.operand_indices("dst")):
            buffer = op.operands[position]
            if is_memref(buffer) and (shape := buffer.type.shape)[0] > 1:
                sizes = [mul(needed, shape[0] // parts), *shape[1:]]
                op.operands[position] = window(buffer, [0] * len(shape), sizes)
