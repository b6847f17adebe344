"""The sites of a kernel, and the calls from its code into the native core."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TypeAlias

from tilenpu import _native
from tilenpu._ir import name_of
from tilenpu._native import DYNAMIC, Pipe, Role
from tilenpu._simulator.jit import entry_points
from tilenpu._simulator.lowering.views import Immediate, View
from tilenpu._simulator.lowering.words import Word, is_static, materialize
from tilenpu._simulator.vendor.conversion import ORIGIN
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects.mlir import ir

Operand: TypeAlias = "tuple[Role, View | Immediate]"

# The functions of lib/machine/entry_points.cpp.
_SIGNATURES = {
    "issue": "void (i64, ...)",
    "call_library": "void (i64, ...)",
    "load": "struct<(i64, i64)> (i64, i64, i64, i64)",
    "store": "void (i64, i64, i64, i64, i64, i64)",
    "begin_atomic": "i64 (i64, i64, i64, i64, i64)",
    "end_atomic": "void (i64, i64, i64, i64, i64)",
    "rank": "i64 ()",
    "rank_count": "i64 ()",
    "on_rank": "struct<(i64, i64)> (i64, i64, i64)",
    "notify": "void (i64, i64, i64, i64, i64, i64, i64)",
    "await_signals": "void (i64, i64, i64, i64, i64, i64, i64)",
    "meet_ranks": "void (i64, i64, i64)",
    "require_defined": "void (i64, i64)",
    "argument": "i64 (i64)",
    "region_address": "i64 (i64)",
    "block_index": "i64 ()",
    "block_count": "i64 ()",
    "sub_block_index": "i64 ()",
    "sub_block_count": "i64 ()",
    "enter_program": "void (i64)",
    "iterate_for": "void (i64)",
    "enter_while": "void (i64)",
    "iterate_while": "void (i64, i64, ...)",
}


class Sites:
    def __init__(self, module: ir.Module, calls_library: bool = False) -> None:
        self.module = module
        self.calls_library = calls_library
        """Whether the tile ops have become calls into the vendor's library."""
        self.kernel = _native.Kernel()
        self.locations: list[ir.Location] = []
        """By site."""
        self.operations: set[str] = set()
        self.symbols: dict[str, int] = {}
        """The address of each function that the module declares."""
        self.is_folded = False
        self.uses_addresses = False
        """Whether it makes GM memrefs from integers."""
        self.functions: dict[str, _native.Function] = {}
        """Those that have been called, by symbol."""
        self.tables: dict[str, bytes] = {}
        """The constants in GM that the kernel reads, by symbol."""
        self.has_flags_per_vector_core = False
        self._callees: dict[str, tuple[list[ir.Type], dict[str, ir.Attribute]]] = {}

    def add(
        self,
        op: ir.OpView,
        operation: str = "scalar",
        pipe: Pipe = Pipe.S,
        operands: Sequence[Operand] = (),
        parameters: Sequence[Word] = (),
        text: str = "",
        name: str = "",
    ) -> int:
        """Records a site for `op`, and returns its index."""
        described = [
            (role, operand.type, operand.space, _known(operand.words()))
            for role, operand in operands
        ]
        is_call = self.calls_library and ORIGIN in op.attributes
        name = op.attributes[ORIGIN].value if is_call else name or name_of(op)
        try:
            index = self.kernel.add_site(name, operation, pipe, described, _known(parameters), text)
        except ValueError as error:
            raise UnsupportedError.at(op, f"cannot execute '{name}': {error}") from None
        sizes = [operand.buffer_size if isinstance(operand, View) else 0 for _, operand in operands]
        if any(sizes):  # a buffer beyond any memory is refused at launch
            self.kernel.set_buffer_sizes(index, [min(size, sys.maxsize) for size in sizes])
        self.locations.append(op.location)
        self.operations.add(operation)
        return index

    def add_call(self, op: ir.OpView, function: _native.Function, words: Sequence[Word]) -> int:
        self.locations.append(op.location)
        return self.kernel.add_call(name_of(op), function, _known(words))

    def call(self, entry: str, *words: Word, alias: str | None = None) -> ir.Value | None:
        """Calls an entry point of the native core. In the IR it may go by an `alias`."""
        symbol = alias or f"tilenpu.{entry}"
        if symbol not in self._callees:
            self._callees[symbol] = self._declare(symbol, entry)
        results, attributes = self._callees[symbol]
        segments = {"operandSegmentSizes": ir.DenseI32ArrayAttr.get([len(words), 0])}
        operands = [materialize(word) for word in words]
        call = ir.Operation.create("llvm.call", results, operands, attributes | segments)
        return call.result if results else None

    def _declare(self, symbol: str, entry: str) -> tuple[list[ir.Type], dict[str, ir.Attribute]]:
        signature = _SIGNATURES[entry]
        type = ir.TypeAttr.get(ir.Type.parse(f"!llvm.func<{signature}>"))
        ir.Operation.create(
            "llvm.func",
            attributes={"sym_name": ir.StringAttr.get(symbol), "function_type": type},
            regions=1,
            ip=ir.InsertionPoint.at_block_begin(self.module.body),
        )
        self.symbols[symbol] = entry_points()[entry]
        attributes = {
            "callee": ir.FlatSymbolRefAttr.get(symbol),
            "op_bundle_sizes": ir.DenseI32ArrayAttr.get([]),
        }
        if "..." in signature:
            attributes["var_callee_type"] = type
        result = signature.rpartition(" (")[0].replace("struct", "!llvm.struct")
        return [] if result == "void" else [ir.Type.parse(result)], attributes


def _known(words: Sequence[Word]) -> list[int]:
    return [word if is_static(word) else DYNAMIC for word in words]
