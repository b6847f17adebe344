"""The two kinds of vector unit, as the passes that both chips share see them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from tilenpu._builders.instructions import bitcast, on_elements
from tilenpu._builders.views import empty
from tilenpu._ir import constant, element_type, reshape, splat, with_element
from tilenpu._ir.arith import Expr
from tilenpu._passes import buffer_instructions
from tilenpu._targets import Target
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir


class VectorUnit(ABC):
    """What a vector core can compute, and how to build the few things that scalar code needs."""

    has_registers: ClassVar[bool]

    @staticmethod
    def of(target: Target) -> VectorUnit:
        return _RegisterUnit() if target.registers else _BufferUnit()

    @abstractmethod
    def executes(self, op: ir.OpView) -> bool:
        """Whether the unit computes this op on tiles as it is."""

    @abstractmethod
    def unpacked(self, mask: ir.Value, element: str) -> ir.Value:
        """The scalar unit cannot address the bits of a mask, so it reads zeros and ones."""

    @abstractmethod
    def halves_to_mask(self, halves: ir.Value) -> ir.Value:
        """Undoes `unpacked` for f16."""

    @abstractmethod
    def _fill(self, scalar: ir.Value, shape: Sequence[int]) -> ir.Value: ...

    def fill(self, scalar: ir.Value, shape: Sequence[int]) -> ir.Value:
        match str(scalar.type):
            case "i1":
                halves = self._fill(Expr(scalar).cast("uitofp", "f16").value, shape)
                return self.halves_to_mask(halves)
            case "f64":
                return bitcast(self._fill(Expr(scalar).cast("bitcast", "i64").value, shape), "f64")
        return self._fill(scalar, shape)


class _BufferUnit(VectorUnit):
    """Each instruction goes from UB to UB, as on a 910B."""

    has_registers = False

    def executes(self, op: ir.OpView) -> bool:
        return buffer_instructions.executes(op)

    def unpacked(self, mask: ir.Value, element: str) -> ir.Value:
        return on_elements(hivm.VCastOp, [mask], with_element(mask, element))

    def halves_to_mask(self, halves: ir.Value) -> ir.Value:
        operands, mode = [halves, constant(0, "f16")], hivm.CompareMode.NE
        return on_elements(hivm.VCmpOp, operands, with_element(halves, "i1"), compare_mode=mode)

    def _fill(self, scalar: ir.Value, shape: Sequence[int]) -> ir.Value:
        destination = empty([math.prod(shape)], element_type(scalar))
        return reshape(hivm.VBrcOp(src=scalar, dst=destination).results[0], shape)


class _RegisterUnit(VectorUnit):
    """As on a 950. What it builds stays upstream's, for `convert-tile-to-ave` to fuse."""

    has_registers = True

    def executes(self, op: ir.OpView) -> bool:
        from tilenpu._passes.to_ave import instructions  # which loads the `ave` dialect

        return instructions.executes(op)

    def unpacked(self, mask: ir.Value, element: str) -> ir.Value:
        return Expr(mask).cast("uitofp" if element == "f16" else "extui", element).value

    def halves_to_mask(self, halves: ir.Value) -> ir.Value:
        return Expr(halves).differs(0).value

    def _fill(self, scalar: ir.Value, shape: Sequence[int]) -> ir.Value:
        return splat(scalar, shape)
