"""Loads and stores between UB and registers.

An access starts at the element that `indices` name and runs over consecutive addresses, whatever
the strides of `base`. A memref of `i1` holds one bit for each lane.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from tilenpu_dialects.ave.attributes import LoadDist, StoreDist, UnalignedAttr
from tilenpu_dialects.ave.base import INTEGERS, MASK, REGISTER, STORABLE, AVEOp
from tilenpu_dialects.base import (
    Attr,
    Effect,
    Operand,
    Operands,
    OptionalResult,
    Result,
    attrs,
    require,
    types,
)
from tilenpu_dialects.hivm.attributes import AddressSpace, space_of
from tilenpu_dialects.hivm.base import require_element_type, require_one_element_type
from tilenpu_dialects.mlir import ir

_UNALIGNED: attrs.Codec[bool] = attrs.Codec(
    "#ave.unaligned_ub_access",
    lambda _: UnalignedAttr.get(),
    lambda _: True,
    lambda attribute: isinstance(attribute, UnalignedAttr),
)
_ADDRESS = "$base `[` $indices `]`"
_STORED = "$mask `,` $val attr-dict `:` type($base) `,` type($mask) `,` type($val)"


class AccessOp(AVEOp):
    base = Operand(types.MEMREF)
    indices = Operands(types.INDEX)
    unaligned = Attr(_UNALIGNED, False, key="ave.unaligned_ub_access")

    pure = False
    effect: ClassVar[Effect] = Effect.READ
    element_types: ClassVar[tuple[str, ...]] = STORABLE

    @property
    def needs_alignment(self) -> bool:
        """Whether the access must start a 32-byte block."""
        return not self.unaligned

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        return [(self.effect, self.base)]

    def verify_operands(self) -> None:
        rank, count = self.base.type.rank, len(self.indices)
        require(count == rank, f"needs {rank} indices, but has {count}")
        space = space_of(self.base.type) or AddressSpace.UB
        require(space is AddressSpace.UB, f"needs 'base' in ub, but it is in {space.value}")
        require_one_element_type(self.base, getattr(self, self.typed_field))


class StoreOp(AccessOp):
    mask = Operand(MASK)
    val = Operand(REGISTER)

    effect = Effect.WRITE
    typed_field = "val"


class VLoadOp(AccessOp, name="hir.vload"):
    """Fills a register, or two for a DINTLV pattern. Lanes past the end of `base` are undefined.

    %0 = ave.hir.vload <NORM> %a[%i] : memref<256xf32> into vector<64xf32>
    """

    pattern = Attr(attrs.keyword_enum(LoadDist))
    res = Result(REGISTER)
    res1 = OptionalResult(like="res")

    format = f"$pattern {_ADDRESS} attr-dict `:` type($base) `into` type($res) (`,` type($res1)^)?"
    element_types = ("i1", *STORABLE)

    @property
    def needs_alignment(self) -> bool:
        return not self.unaligned and not self.pattern.name.startswith("BRC")

    def verify_operands(self) -> None:
        super().verify_operands()
        count = 2 if "DINTLV" in self.pattern.name else 1
        require(len(self.results) == count, f"has {count} results for {self.pattern.name}")


class MaskedStoreOp(StoreOp, name="hir.masked_store"):
    """Writes the active lanes of a register.

    ave.hir.masked_store <NORM_B32> %a[%i], %mask, %0
        : memref<256xf32>, vector<64xi1>, vector<64xf32>
    """

    pattern = Attr(attrs.keyword_enum(StoreDist))

    format = f"$pattern {_ADDRESS} `,` {_STORED}"
    element_types = ("i1", *STORABLE)

    @property
    def needs_alignment(self) -> bool:
        return not self.unaligned and not self.pattern.name.startswith("ONEPT")


class UnalignedStoreOp(StoreOp, name="hir.unaligned.masked.store"):
    """A plain store at any element's address.

    ave.hir.unaligned.masked.store %a[%i], %mask, %0 : memref<9xf32>, vector<64xi1>, vector<64xf32>
    """

    format = f"{_ADDRESS} `,` {_STORED}"

    @property
    def needs_alignment(self) -> bool:
        return False


class StoreWithStrideOp(StoreOp, name="hir.store_with_stride"):
    """Stores the register's 32-byte blocks `stride` elements apart.

    ave.hir.store_with_stride %a[%i, %j], %stride, %mask, %0
        : memref<8x16xf16, strided<[272, 1]>>, vector<128xi1>, vector<128xf16>
    """

    stride = Operand(types.INDEX)

    leading_fields = ("base", "indices", "stride")
    format = f"{_ADDRESS} `,` $stride `,` {_STORED}"


class IndexedOp(AccessOp):
    """Lane `i` is `index_vec[i]` elements after the first. The indices are unsigned, and each
    element has the lane of its index."""

    index_vec = Operand(types.instance_of("a vector", ir.VectorType))
    mask = Operand(MASK)

    @property
    def needs_alignment(self) -> bool:
        return False

    def verify_operands(self) -> None:
        super().verify_operands()
        require_element_type("index_vec", self.index_vec, (*INTEGERS[1:], "index"))
        type = self.index_vec.type
        fits = type.rank == 1 and type.shape[0] <= (128 if str(type.element_type) == "i16" else 64)
        require(fits, "needs an 'index_vec' that fits a register")


class VGatherOp(IndexedOp, name="hir.vgather"):
    """Reads an element for each active lane.

    %1 = ave.hir.vgather %a[%i] [%0], %mask
        : memref<256xf32>, vector<64xi32>, vector<64xi1> into vector<64xf32>
    """

    res = Result(REGISTER)

    format = f"""{_ADDRESS} ` ` `[` $index_vec `]` `,` $mask attr-dict
        `:` type($base) `,` type($index_vec) `,` type($mask) `into` type($res)"""


class VScatterOp(IndexedOp, name="hir.vscatter"):
    """Writes an element for each active lane. Of those with one index, the last wins.

    ave.hir.vscatter %a[%i] [%0], %mask, %1
        : memref<256xf32>, vector<64xindex>, vector<64xi1>, vector<64xf32>
    """

    val = Operand(REGISTER)

    format = f"""{_ADDRESS} ` ` `[` $index_vec `]` `,` $mask `,` $val attr-dict
        `:` type($base) `,` type($index_vec) `,` type($mask) `,` type($val)"""
    effect = Effect.WRITE
    typed_field = "val"
    substitute = "a SIMT function"


class MemBarOp(AVEOp, name="hir.membar"):
    """Orders the function's earlier accesses before its later ones.

    ave.hir.membar %kind
    """

    kind = Operand(types.I32)

    format = "$kind attr-dict"
    pure = False
