"""Which accesses to global memory may meet, in one function or in the halves of a kernel."""

from __future__ import annotations

from collections.abc import Set
from typing import TypeAlias

from tilenpu._analysis.aliases import Aliases
from tilenpu._ir import producer
from tilenpu._ir.aliasing import arguments_may_alias
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir

Array: TypeAlias = "int | ir.Value | None"
"""The number of an argument, a buffer of the function's own, or None for any argument."""


class Arrays:
    def __init__(self, function: ir.OpView) -> None:
        self._aliases = Aliases(function)
        self._arguments_alias = arguments_may_alias(function)

    def of(self, memref: ir.Value) -> set[Array]:
        return set(map(self._array, self._aliases.roots(memref)))

    def _array(self, root: ir.Value) -> Array:
        if (op := producer(root)) is None:
            return None if self._arguments_alias else int(ir.BlockArgument(root).arg_number)
        return None if isinstance(op, hivm.PointerCastOp) else root


def may_meet(some: Set[Array], others: Set[Array]) -> bool:
    return bool(some and others) and (None in some or None in others or not some.isdisjoint(others))
