"""Translates the body of a vector function into steps, through a table of rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tilenpu._analysis.layout import static_layout
from tilenpu._ir import blocks_of, name_of
from tilenpu._ir.dtypes import dtype_of
from tilenpu._native import Function, Pipe, Role, Space, Type
from tilenpu._simulator.lowering.function import FunctionLowering, refuse
from tilenpu._simulator.lowering.views import View, scalar_type, type_and_space
from tilenpu._simulator.lowering.words import Word, integer_type
from tilenpu._simulator.registers.control import Control
from tilenpu._simulator.registers.program import (
    INTEGERS,
    WORD_BYTES,
    Program,
    Scalar,
    Slot,
    bytes_of,
    width,
)
from tilenpu._support.errors import CompileError
from tilenpu_dialects import ave
from tilenpu_dialects.mlir import ir

Value: TypeAlias = "Slot | Scalar"
Rule: TypeAlias = Callable[["Translation", Any], "Value | list[Value]"]
"""Adds the steps of an op, and returns its results."""

_AnyRule = TypeVar("_AnyRule", bound=Rule)
RULES: dict[str, Rule] = {}
_DROPPED = -1


def rule(*ops: str | type[ir.OpView]) -> Callable[[_AnyRule], _AnyRule]:
    def register(function: _AnyRule) -> _AnyRule:
        RULES.update({op if isinstance(op, str) else op.OPERATION_NAME: function for op in ops})
        return function

    return register


def bits_of(number: float, type: ir.Type) -> int:
    """A number as an element of `type`."""
    if not isinstance(type, ir.FloatType):
        return int(number)
    encoded = np.array(number, np.float64).astype(dtype_of(type)).tobytes()
    return int.from_bytes(encoded, "little", signed=True)


def element(vector: ir.Value) -> Type:
    """The type of the lanes. A mask has a byte for each byte of a register."""
    type = scalar_type(vector.type.element_type, vector)
    return Type.I8 if type is Type.I1 else type


def size_of(value: ir.Value) -> int:
    return bytes_of(element(value)) if isinstance(value.type, ir.VectorType) else WORD_BYTES


class Translation:
    """What the rules build with."""

    def __init__(self, caller: FunctionLowering, function: ir.OpView) -> None:
        self.program = Program()
        self.control = Control.of(function)
        self.values: dict[ir.Value, Value] = {}
        self.memrefs = FunctionLowering(function, caller.sites, is_mixed=False)
        """Views are derived as in a kernel. The `region` of each is the first word of its root."""
        self.written: set[Word] = set()
        """The regions that are stored to."""
        self._body = blocks_of(function)[0]
        self._argument_slots: list[Slot] = []
        self._are_shadows: list[bool] = []

    def run(self) -> Function:
        for argument in list(self._body.arguments):
            self._receive(argument)
        roots = list(self.memrefs.views.values())
        self.translate(list(self._body.operations)[:-1])
        for view in roots:
            role = Role.WRITE if view.region in self.written else Role.READ
            self.program.native.add_buffer(view.region, len(view.sizes), view.type, role)
        self.program.finish(self._argument_slots, self._are_shadows)
        return self.program.native

    def translate(self, ops: Iterable[ir.OpView]) -> None:
        for op in ops:
            found = RULES.get(name_of(op))
            if found is None:
                raise refuse(op, "in a vector function")
            results = found(self, op)
            given = results if isinstance(results, list) else [results]
            self.values.update(zip(op.results, given, strict=False))

    def register(self, value: ir.Value) -> Slot:
        slot = self.values[value]
        assert isinstance(slot, int)
        return slot

    def scalar(self, word: Word) -> Scalar:
        if isinstance(word, int):
            return Scalar(word)
        if word not in self.values:
            # Deriving a view has built this op.
            self.translate([word.owner.opview])
        scalar = self.values[word]
        assert isinstance(scalar, Scalar)
        return scalar

    def slot(self, value: ir.Value) -> Slot:
        """Of a register or a scalar."""
        if isinstance(value.type, ir.VectorType):
            return self.register(value)
        return self.program.slot_of(self.scalar(value))

    def only_active(self, op: ave.AVEOp, result: Slot, type: Type) -> Slot:
        """The op's result. Its other lanes are zero here, but to the checker they are undefined."""
        program, mask = self.program, self.register(op.mask)
        result = program.masked(result, mask, type)
        # The gaps between narrow elements are not lanes, and tracking them would be slow.
        lane = INTEGERS[max(width(type), op.lane_bits(op.results[0].type) // 8)]
        if not program.is_all_active(mask, lane):
            program.add("spoil_inactive", type, [result, mask])
        return result

    def site(self, op: ir.OpView, what: str, role: Role | None = None) -> int:
        """For a step that may find `what` uninitialised, or that touches UB in a `role`."""
        operands = [] if role is None else [(role, View(Type.U8, Space.UB, 0, 0, 0, [], []))]
        return self.memrefs.sites.add(op, pipe=Pipe.V, operands=operands, text=what)

    def _receive(self, argument: ir.BlockArgument) -> None:
        """Takes the words that `FunctionLowering.call` passes for an argument."""
        if not isinstance(argument.type, ir.MemRefType):
            slot = self._receive_word(argument)
            self._argument_slots.append(slot)
            self._are_shadows.append(True)
            return
        type, space = type_and_space(argument)
        if space is not Space.UB:
            raise CompileError.at(argument, "the memrefs of a vector function are in UB")
        sizes, strides, offset = static_layout(argument.type)
        known = View(type, space, len(self._argument_slots), None, offset, sizes, strides)
        words: list[Word] = []
        for word in known.words():
            if word is None:
                words.append(self._body.add_argument(integer_type(64), argument.location))
                self._receive_word(words[-1])
            else:
                words.append(word)
                self._argument_slots.append(_DROPPED)
                self._are_shadows.append(False)
        self.memrefs.views[argument] = known.with_words(words, 0)

    def _receive_word(self, value: ir.Value) -> Slot:
        slot = self.program.new(WORD_BYTES)
        self.values[value] = Scalar.at(slot)
        self._argument_slots.append(slot)
        self._are_shadows.append(False)
        return slot
