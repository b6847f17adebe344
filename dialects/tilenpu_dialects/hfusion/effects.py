"""Atomics, messages and ordering."""

from __future__ import annotations

from tilenpu_dialects.base import Attr, Operand, OptionalOperand, attrs, require, types
from tilenpu_dialects.hfusion.dialect import (
    OUTS,
    AtomicKind,
    HFusionOp,
    ins,
    require_same_elements,
    require_shape,
)


class AtomicOp(HFusionOp):
    """Updates each element of the memref `init` atomically, with that of `value`."""

    def verify_op(self) -> None:
        for operand in self.operands:
            require_shape(operand, self.init.type.shape)
        require_same_elements(self.value, self.init)


class AtomicRMWOp(AtomicOp, name="atomic_rmw"):
    """Combines.

    hfusion.atomic_rmw ins(%x : memref<8xf32>) outs(%sums : memref<8xf32>) atomic_kind = <add>
    """

    value = Operand(types.SHAPED)
    init = Operand(types.MEMREF)
    atomic_kind = Attr(attrs.keyword_enum(AtomicKind))
    format = f"attr-dict {ins('value')} {OUTS} `atomic_kind` `=` $atomic_kind"

    def verify_op(self) -> None:
        super().verify_op()
        kind = self.atomic_kind.value
        require(kind not in ("none", "cas"), f"cannot be of kind <{kind}>")


class AtomicCasOp(AtomicOp, name="atomic_cas"):
    """Replaces the elements that are as expected.

    hfusion.atomic_cas ins(%expected, %x : memref<8xi32>, memref<8xi32>) outs(%m : memref<8xi32>)
    """

    expected = Operand(types.SHAPED)
    value = Operand(types.SHAPED)
    init = Operand(types.MEMREF)
    format = f"attr-dict {ins('expected', 'value')} {OUTS}"

    def verify_op(self) -> None:
        super().verify_op()
        require_same_elements(self.expected, self.init)


class AtomicXchgOp(AtomicOp, name="atomic_xchg"):
    """Replaces the elements that the mask keeps.

    hfusion.atomic_xchg ins(%x : memref<8xi32>) outs(%m : memref<8xi32>) mask(%k : memref<8xi1>)
    """

    value = Operand(types.SHAPED)
    init = Operand(types.MEMREF)
    mask = OptionalOperand(types.SHAPED)
    format = f"attr-dict {ins('value')} {OUTS} (`mask` `(` $mask^ `:` type($mask) `)`)?"


class PrintOp(HFusionOp, name="print"):
    """Prints the prefix and a value.

    hfusion.print "x: " {hex = false} %x : tensor<8xf32>
    """

    value = Operand(types.INTEGER | types.FLOAT | types.TENSOR)
    prefix = Attr(attrs.STRING)
    hex = Attr(attrs.BOOL)
    format = "$prefix attr-dict $value `:` type($value)"


class AssertOp(HFusionOp, name="assert"):
    """Stops the launch with the message, if any element of the condition is zero.

    hfusion.assert "index out of range" %in_range : tensor<8xi1>
    """

    condition = Operand(types.INTEGER | types.TENSOR)
    msg = Attr(attrs.STRING)
    format = "$msg attr-dict $condition `:` type($condition)"


class BarrierOp(HFusionOp, name="barrier"):
    """Finishes the core's earlier accesses before any later one starts.

    hfusion.barrier
    """

    format = "attr-dict"
