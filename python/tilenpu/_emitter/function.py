"""Emits one function, through a table of rules."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from tilenpu._emitter.code import Code
from tilenpu._emitter.elements import bits_of, c_type, is_known, per_block
from tilenpu._emitter.events import Events
from tilenpu._emitter.numbers import Binding, Index, Number, any_of, high, spell
from tilenpu._emitter.origins import Origins
from tilenpu._emitter.views import View, dense_strides
from tilenpu._hivm.abi import runs_on_cube
from tilenpu._ir import element_type, name_of
from tilenpu._support.errors import UnsupportedError
from tilenpu._targets import target_of
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm import AddressSpace
from tilenpu_dialects.mlir import ir

Scalar: TypeAlias = Index | str
"""A float is the text of an atom."""

Rule: TypeAlias = Callable[["Function", Any], None]
_AnyRule = TypeVar("_AnyRule", bound=Rule)
UNKNOWN_SIZE = Number("\0")
"""Of an array that is a parameter."""
_RULES: dict[str, Rule] = {}
_POSITIONS = {AddressSpace.UB: "VECCALC", AddressSpace.L1: "A1", AddressSpace.L0C: "CO1"}
_UNCITED = (hivm.SetFlagOp, hivm.WaitFlagOp, hivm.PipeBarrierOp)


def rule(*ops: str | type[ir.OpView]) -> Callable[[_AnyRule], _AnyRule]:
    """Registers what writes the code of ops with these classes or names."""

    def register(function: _AnyRule) -> _AnyRule:
        for op in ops:
            _RULES[op if isinstance(op, str) else op.OPERATION_NAME] = function
        return function

    return register


def element_of(value: ir.Value) -> str:
    return str(element_type(value))


class Function:
    """What the rules write with."""

    def __init__(self, function: ir.OpView, code: Code, sub_blocks: int, is_mixed: bool) -> None:
        self.code = code
        self.origins = Origins()
        self.events = Events(function)
        self._target = target_of(function)
        self.is_cube = runs_on_cube(function)
        self.is_mixed = is_mixed
        self.sub_blocks = 1 if self.is_cube else sub_blocks
        self.scalars: dict[ir.Value, Scalar] = {}
        self.views: dict[ir.Value, View] = {}
        self.cells: dict[ir.Value, str] = {}
        """The variable for each memref of one scalar on the stack."""
        self.rows: dict[ir.Operation, View] = {}
        """For a scalar access in a loop, its memref from the last place that the loop fixes."""
        self.op = function
        """The one that is being emitted."""

    def emit(self, ops: Iterable[ir.OpView]) -> None:
        outer = self.op
        for self.op in ops:
            if (found := _RULES.get(name_of(self.op))) is None:
                raise self.refusal()
            for result in self.op.results:
                if isinstance(result.type, ir.VectorType) or not is_known(element_of(result)):
                    raise self.refusal(f"with a result of type {result.type}")
            if not isinstance(self.op, _UNCITED) and (line := self.origins.citation(self.op)):
                self.code.note(line)
            known = len(self.code.lines)
            found(self, self.op)
            if any(UNKNOWN_SIZE.text in line for line in self.code.lines[known:]):
                raise self.refusal("as it needs the size of an array, and only gets a pointer")
        self.op = outer

    def memory_size(self, space: AddressSpace) -> int:
        chip = self._target
        sizes = {AddressSpace.UB: chip.ub_size, AddressSpace.L1: chip.l1_size}
        return sizes.get(space, chip.l0c_size)

    def refusal(self, what: str = "") -> UnsupportedError:
        message = f"'{name_of(self.op)}' cannot be emitted as Ascend C {what}"
        return UnsupportedError.at(self.op, message.rstrip())

    def require(self, condition: Index, what: str) -> None:
        """Refuses the op unless the condition holds: now if it is known, and else on the chip."""
        if condition == 0:
            raise self.refusal(what)
        if isinstance(condition, Number):
            self.code.add(f"if (!{spell(condition, Binding.ATOM)}) Trap();")

    def integer(self, value: ir.Value | None, default: int = 0) -> Index:
        number = default if value is None else self.scalars[value]
        assert not isinstance(number, str)
        return number

    def typed(self, scalar: Scalar, element: str) -> str:
        """With exactly that type, as templates need it."""
        if isinstance(scalar, str):
            return scalar
        if isinstance(scalar, int) and element == "i32" and scalar > -(2**31):
            return str(scalar)
        return f"{c_type(element)}({spell(scalar)})"

    def define(self, result: ir.Value, value: Scalar) -> None:
        """Gives a scalar a variable."""
        element = element_of(result)
        name = self.code.variable(c_type(element), self.origins.name(result), str(value))
        if isinstance(value, Number):
            wide = bits_of(element) > 32
            self.scalars[result] = replace(value, text=name, is_wide=wide, binding=Binding.ATOM)
        else:
            self.scalars[result] = unknown(name, element)

    def tensor(self, view: View) -> str:
        """A tensor that starts at the view's first element, or for bits at their byte."""
        name = self.whole(view)
        offset = view.offset // 8 if view.bits == 1 else view.offset
        return name if offset == 0 else f"{name}[{spell(offset)}]"

    def whole(self, view: View) -> str:
        """The tensor of the view's buffer."""
        buffer, code = view.buffer, self.code
        type = "uint8_t" if view.bits == 1 else c_type(view.element)
        if (buffer, type) in code.declared:
            return code.declared[buffer, type]
        if buffer.space is AddressSpace.GM:
            name = code.variable(f"GlobalTensor<{type}>", f"{buffer.name}_gm")
            shift = "" if buffer.start == 0 else f" + {spell(buffer.start, Binding.PRODUCT)}"
            pointer = f"({buffer.pointer}{shift})" if shift else buffer.pointer
            code.add(f"{name}.SetGlobalBuffer((__gm__ {type}*){pointer});")
        else:
            name = code.name(buffer.name or "tile")
            size = -(-buffer.size // 32) * 256 // max(view.bits, 8)
            position = f"TPosition::{_POSITIONS[buffer.space]}"
            code.call(f"LocalTensor<{type}> {name}", position, buffer.start, size)
        code.declared[buffer, type] = name
        return name

    def read(self, view: View) -> str:
        """The view's first element."""
        if view.bits == 1:
            return f"readBit({self.whole(view)}, {view.offset})"
        return f"{self.whole(view)}.GetValue({view.offset})"

    def write(self, view: View, value: Scalar) -> None:
        if view.bits == 1:
            self.code.call("writeBit", self.whole(view), view.offset, value)
        else:
            text = self.typed(value, view.element)
            self.code.call(f"{self.whole(view)}.SetValue", view.offset, text)

    def barrier(self, pipe: str = "V") -> None:
        self.code.add(f"PipeBarrier<PIPE_{pipe}>();")

    def hand_over(self, source: str, target: str) -> None:
        """Holds one pipe until another has done what it was given."""
        pair = f"{source}_{target}"
        if (id := self.events.spare(pair)) is None:
            self.barrier("ALL")
        else:
            self.code.call(f"setAndWait<HardEvent::{pair}>", id)

    @contextmanager
    def by_scalar_unit(self, pipe: str = "V") -> Iterator[None]:
        """For accesses to UB that the kernel's flags take to be those of another pipe."""
        self.hand_over(pipe, "S")
        yield
        self.hand_over("S", pipe)

    def scratch(self, element: str, count: int) -> View:
        """So many elements at the start of the op's `temp_buffer`."""
        if self.scratch_room(element) < count:
            raise self.refusal(f"without a temp_buffer of {count} elements of {element}")
        return self.views[self.op.temp_buffer].typed(element).shaped([count])

    def scratch_like(self, view: View, element: str = "") -> View:
        """A tile of the same sizes there, whose rows start blocks."""
        element = element or view.element
        *rows, length = map(high, view.sizes)
        shape = [*rows, length + -length % per_block(element)]
        return self.scratch(element, math.prod(shape)).shaped(view.sizes, dense_strides(shape))

    def scratch_room(self, element: str) -> int:
        temporary = getattr(self.op, "temp_buffer", None)
        if temporary is None or not isinstance(count := self.views[temporary].count, int):
            return 0
        return -(-count * self.views[temporary].bits // 256) * 256 // bits_of(element)


def unknown(text: str, element: str) -> Scalar:
    """An atom of that type."""
    if element in ("f16", "bf16", "f32"):
        return text
    signed = f"int{bits_of(element)}_t({text})" if element.startswith("u") else text
    return any_of(signed, bits_of(element))
