"""Atomic updates of global memory that can return the old values."""

from __future__ import annotations

from typing import Any

from tilenpu_dialects.base import (
    Attr,
    Operand,
    Operands,
    OptionalOperand,
    OptionalResult,
    require,
    types,
)
from tilenpu_dialects.hivm import shapes
from tilenpu_dialects.hivm.attributes import (
    ATOMIC_KIND,
    AddressSpace,
    AtomicKind,
    CoreType,
    space_of,
)
from tilenpu_dialects.hivm.base import (
    ARITHMETIC,
    INS,
    INTEGERS,
    OUTS,
    HIVMOp,
    optional_list,
    require_count,
    require_element_type,
    require_one_element_type,
)
from tilenpu_dialects.mlir import ir

_OLD = "(`->` type($old)^)?"


class AtomicOp(HIVMOp):
    """Updates each element of `dst` in one step. The result holds what was there before."""

    src: Any = Operand(types.SHAPED | types.SCALAR)
    dst = Operand(types.SHAPED)
    old = OptionalResult(types.SHAPED)

    is_composite = True

    @property
    def core_type(self) -> CoreType:
        return CoreType.VECTOR

    @property
    def sources(self) -> list[ir.Value]:
        return [self.operands[index] for index in self.operand_indices("src")]

    def verify_op(self) -> None:
        require_one_element_type(*self.sources, self.dst, self.old)
        require_element_type("dst", self.dst, ("i8", *ARITHMETIC, "bf16"))
        require(space_of(self.dst.type) in (None, AddressSpace.GM), "needs 'dst' in gm")
        for field, values in (("src", self.sources), ("the result", self.results)):
            for value in values:
                if isinstance(value.type, ir.ShapedType):
                    shapes.require_shape(field, value, shapes.shape_of(self.dst))


class AtomicRMWOp(AtomicOp, name="hir.atomic_rmw"):
    """Combines each element of `dst` with that of `src`.

    hivm.hir.atomic_rmw ins(%a : memref<8xi32>) outs(%y : memref<8xi32>) atomic_kind = <or>
    """

    atomic_kind = Attr(ATOMIC_KIND)

    format = f"attr-dict {INS} {OUTS} `atomic_kind` `=` $atomic_kind {_OLD}"

    def verify_op(self) -> None:
        super().verify_op()
        kind = self.atomic_kind
        require(kind is not AtomicKind.NONE, "needs an 'atomic_kind' other than none")
        if kind not in (AtomicKind.ADD, AtomicKind.MAX, AtomicKind.MIN):
            require_element_type(kind.value, self.dst, INTEGERS)


class AtomicXchgOp(AtomicOp, name="hir.atomic_xchg"):
    """Replaces the elements of `dst`, or those where `mask` is true.

    hivm.hir.atomic_xchg ins(%a : memref<8xi32>) outs(%y : memref<8xi32>)
    """

    mask = OptionalOperand(types.SHAPED)

    format = f"attr-dict {INS} {OUTS} {optional_list('mask')} {_OLD}"

    def verify_op(self) -> None:
        super().verify_op()
        if self.mask is not None:
            require_element_type("mask", self.mask, ("i1", "i8"))
            shapes.require_shape("mask", self.mask, shapes.shape_of(self.dst))


class AtomicCasOp(AtomicOp, name="hir.atomic_cas"):
    """Replaces the elements of `dst` that equal the first input by those of the second.

    hivm.hir.atomic_cas ins(%expected, %new : memref<8xi32>, memref<8xi32>) outs(%y : memref<8xi32>)
    """

    src = Operands(types.SHAPED, mixed=3)

    format = f"attr-dict {INS} {OUTS} {_OLD}"

    def verify_op(self) -> None:
        require_count("src", self.src, 2)
        super().verify_op()
