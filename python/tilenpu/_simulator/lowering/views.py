"""Views: what a memref is at run time, as words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilenpu._native import Space, Type
from tilenpu._simulator.lowering.words import Word, multiply
from tilenpu._support import limits
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import hivm
from tilenpu_dialects.base.types import spelled
from tilenpu_dialects.mlir import ir

_TYPES = {
    **{type.name.lower(): type for type in Type if not type.name.startswith("U")},
    **{f"ui{bits}": Type[f"U{bits}"] for bits in (8, 16, 32, 64)},
    "index": Type.I64,
    # These can only be moved.
    **dict.fromkeys(("f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ"), Type.U8),
}
_SPACES = {
    hivm.AddressSpace.UB: Space.UB,
    hivm.AddressSpace.L1: Space.L1,
    hivm.AddressSpace.L0C: Space.L0C,
    hivm.AddressSpace.GM: Space.GM,
    None: Space.GM,
}
# As in lib/data/float8.h.
FLOAT8_FORMATS = {"f8E4M3FN": 0, "f8E5M2": 1}
UNSIGNED = {Type.I8: Type.U8, Type.I16: Type.U16, Type.I32: Type.U32, Type.I64: Type.U64}


@dataclass(frozen=True)
class View:
    type: Type
    space: Space
    region: Word
    """In GM, the argument that it is derived from. Elsewhere, see `owned_by`."""
    address: Word
    """In bytes, from the start of the buffer or the argument."""
    offset: Word
    sizes: Sequence[Word]
    strides: Sequence[Word]
    undefined: Word = 0
    """Not zero if any of the above came from uninitialised data."""
    buffer_size: int = 0
    """The bytes from `address` to the end of the buffer on the chip, or 0 if that is not known."""

    def words(self) -> list[Word]:
        axes = (word for axis in zip(self.sizes, self.strides, strict=True) for word in axis)
        return [self.region, self.address, self.offset, *axes]

    def with_words(self, words: Sequence[Word], undefined: Word) -> View:
        region, address, offset, *axes = words
        return View(
            self.type, self.space, region, address, offset, axes[::2], axes[1::2], undefined
        )

    def permuted(self, order: Sequence[int]) -> View:
        sizes, strides = ([words[axis] for axis in order] for words in (self.sizes, self.strides))
        return replace(self, sizes=sizes, strides=strides)


@dataclass(frozen=True)
class Immediate:
    """A scalar operand of an instruction."""

    type: Type
    bits: Word
    undefined: Word = 0
    space = Space.IMMEDIATE

    def words(self) -> list[Word]:
        return [self.bits, self.undefined]


def as_unsigned(operand: View | Immediate) -> View | Immediate:
    return replace(operand, type=UNSIGNED.get(operand.type, operand.type))


def owned_by(view: View, position: int) -> View:
    """The same place in the buffer of another core of the block. The cube is at position 0."""
    return replace(view, region=position + 1)


def row_major_strides(sizes: Sequence[Word]) -> list[Word]:
    strides: list[Word] = [1] * len(sizes)
    for axis in reversed(range(len(sizes) - 1)):
        strides[axis] = multiply(strides[axis + 1], sizes[axis + 1])
    return strides


def scalar_type(type: ir.Type, where: ir.Value) -> Type:
    if (found := _TYPES.get(spelled(type))) is None:
        raise UnsupportedError.at(where, f"the simulator has no type {type}")
    return found


def type_and_space(memref: ir.Value) -> tuple[Type, Space]:
    type = memref.type
    space = hivm.space_of(type)
    if space not in _SPACES:
        raise UnsupportedError.at(memref, "only hivm.hir.mmadL1 reaches L0A and L0B")
    if type.rank > limits.RANK:
        raise UnsupportedError.at(memref, f"rank {type.rank} is above the limit of {limits.RANK}")
    element = scalar_type(type.element_type, memref)
    # The host keeps a bool in a byte.
    return Type.U8 if (element, _SPACES[space]) == (Type.I1, Space.GM) else element, _SPACES[space]
