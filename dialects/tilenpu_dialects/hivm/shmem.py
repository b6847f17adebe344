"""The routines of the vendor's SHMEM library that a `custom` op may call."""

from __future__ import annotations

from enum import Enum

from tilenpu_dialects.base import require
from tilenpu_dialects.mlir import ir

SIGNAL_SPACING = 64
"""In bytes, between the signals of one wait."""
SIGNAL_OP, SET, ADD = "sigOp", 1, 2
"""The attribute that says what a notify does, and its values."""

_NAMES = {"f16": "half", "bf16": "bfloat16", "f32": "float"}


class Shmem(Enum):
    """The symbol, with a gap for the name of the first operand's element type."""

    RANK = "aclshmem_my_pe"
    RANKS = "aclshmem_n_pes"
    POINTER = "aclshmem_ptr_{}"
    NOTIFY = "aclshmem_{}_p"
    WAIT = "aclshmem_wait_{}"
    BARRIER = "aclshmem_barrier_all"
    VECTOR_BARRIER = "aclshmemx_barrier_all_vec"

    @staticmethod
    def called(callee: str) -> Shmem | None:
        return _BY_CALLEE.get(callee)

    def symbol(self, operands: list[ir.Value]) -> str:
        element = getattr(operands[0].type, "element_type", None) if operands else None
        return self.value.format(_NAMES.get(str(element)) or f"int{getattr(element, 'width', '')}")

    @property
    def synchronises(self) -> bool:
        return self not in (Shmem.RANK, Shmem.RANKS, Shmem.POINTER)

    def verify(self, callee: str, operands: list[ir.Value], results: list[ir.Value]) -> None:
        wanted, gives = _SIGNATURES.get(self, ("", ""))
        found = "".join(map(_kind, operands)), "".join(map(_kind, results))
        symbol = callee.removeprefix("dist.")
        is_right = found == (wanted, gives) and symbol == self.symbol(operands)
        require(is_right, f"does not have the types of {symbol}")
        if self in (Shmem.NOTIFY, Shmem.WAIT):
            element = operands[0].type.element_type
            require(str(element) in ("i32", "i64"), f"needs a signal of i32 or i64, not {element}")


def _kind(value: ir.Value) -> str:
    return {ir.MemRefType: "m", ir.IntegerType: "i"}.get(type(value.type), "?")


_ELEMENTS = *_NAMES.values(), *(f"int{bits}" for bits in (1, 8, 16, 32, 64))
_BY_CALLEE = {f"dist.{each.value.format(name)}": each for each in Shmem for name in _ELEMENTS}
# Operands and results: a memref or an integer each.
_SIGNATURES = {
    Shmem.RANK: ("", "i"),
    Shmem.RANKS: ("", "i"),
    Shmem.POINTER: ("mi", "m"),
    Shmem.NOTIFY: ("mii", ""),
    Shmem.WAIT: ("mii", "i"),
}
