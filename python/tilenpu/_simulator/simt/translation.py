"""Turns the ops of a SIMT function into steps, through a table of rules."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from tilenpu._ir import name_of
from tilenpu._native import Space
from tilenpu._simulator.lowering.function import FunctionLowering, refuse
from tilenpu._simulator.simt.program import Opcode, Program, Register
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import ascend_dpx
from tilenpu_dialects.mlir import ir

STACK = Space.IMMEDIATE


@dataclass(frozen=True)
class Memory:
    """A memref, or a pointer, which has no axes."""

    space: Space
    root: int | None
    """The argument that it is derived from, if that is known."""
    region: Register
    address: Register
    offset: Register
    sizes: Sequence[Register] = ()
    strides: Sequence[Register] = ()


Value: TypeAlias = Register | Memory
Rule: TypeAlias = Callable[["Translation", Any], "Value | Sequence[Value] | None"]
"""Emits the steps of an op, and returns its results."""

_AnyRule = TypeVar("_AnyRule", bound=Rule)

RULES: dict[str, Rule] = {}


def rule(*ops: str | type[ir.OpView]) -> Callable[[_AnyRule], _AnyRule]:
    """Registers a rule for op names, or for classes and all their subclasses."""

    def register(function: _AnyRule) -> _AnyRule:
        classes = tuple(op for op in ops if not isinstance(op, str))
        derived = (op for op in ascend_dpx.AscendDPX.operations if issubclass(op, classes))
        names = (*(op for op in ops if isinstance(op, str)), *(op.OPERATION_NAME for op in derived))
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


@dataclass(frozen=True)
class Scalar:
    """What the rules need to know of a type."""

    name: str
    width: int
    is_float: bool

    @property
    def is_wide(self) -> bool:
        return self.width > 32


@functools.cache
def _describe(type: ir.Type) -> Scalar | None:
    name = str(type)
    if name in ("f8E4M3FN", "f8E5M2", "f16", "bf16", "f32", "f64"):
        return Scalar(name, type.width, True)
    if isinstance(type, ir.IndexType):
        return Scalar(name, 64, False)
    is_integer = isinstance(type, ir.IntegerType) and type.width in (1, 8, 16, 32, 64)
    return Scalar(name, type.width, False) if is_integer else None


def scalar_of(value: ir.Value) -> Scalar:
    if (found := _describe(value.type)) is None:
        raise UnsupportedError.at(value, f"a thread has no register for the type {value.type}")
    return found


def registers_of(value: Value) -> list[Register]:
    if isinstance(value, Memory):
        return [value.region, value.address, value.offset, *value.sizes, *value.strides]
    return [value]


def with_registers(value: Value, registers: Sequence[Register]) -> Value:
    """One like `value` that may come from anywhere in the same space."""
    if not isinstance(value, Memory):
        return registers[0]
    region, address, offset, *axes = registers
    sizes, strides = axes[: len(value.sizes)], axes[len(value.sizes) :]
    return Memory(value.space, None, region, address, offset, sizes, strides)


class Translation:
    """What the rules build with."""

    def __init__(self, caller: FunctionLowering, block_shape: Sequence[int]) -> None:
        self.caller = caller
        self.block_shape = block_shape
        self.program = Program()
        self.values: dict[ir.Value, Value] = {}
        self.regions: dict[int | None, int] = {}
        """By root: its region of GM, where the call knows it."""
        self.written: set[int | None] = set()
        """The roots that are stored to."""
        self.widened: dict[tuple[Register, str], Register] = {}
        """The f32 of each narrow float that has one in scope."""
        self.stack_bytes = 0
        self.memory_reads = 0
        self.polls: set[ir.Value] = set()
        """The values that decide whether a `while` loop goes on."""
        self.callers: list[str] = []

    def __getitem__(self, value: ir.Value) -> Register:
        register = self.values[value]
        if isinstance(register, Memory):
            raise UnsupportedError.at(value, f"a thread cannot compute on {value.type}")
        return register

    def memory(self, value: ir.Value) -> Memory:
        memory = self.values[value]
        assert isinstance(memory, Memory)
        return memory

    def run(self, block: ir.Block, arguments: Sequence[Value] = ()) -> list[Value]:
        """Translates a block, and returns the operands of its terminator."""
        outer = self.widened
        self.widened = dict(outer)
        self.values.update(zip(block.arguments, arguments, strict=True))
        *body, terminator = block.operations
        for op in body:
            if (found := RULES.get(name_of(op))) is None:
                raise refuse(op, "in a SIMT function")
            if (results := found(self, op)) is not None:
                listed = [results] if isinstance(results, int | Memory) else results
                self.values.update(zip(op.results, listed, strict=True))
        self.widened = outer
        return [self.values[value] for value in terminator.operands]

    def site(self, op: ir.OpView, text: str = "") -> int:
        return self.caller.sites.add(op, text=text)

    def variables(self, initial: Sequence[Value]) -> list[Value]:
        """Copies that a later `assign` may change."""
        copy = self.program.copy
        return [with_registers(v, [copy(r) for r in registers_of(v)]) for v in initial]

    def assign(self, op: ir.OpView, variables: Sequence[Value], values: Sequence[Value]) -> None:
        """All at once, and only in the active threads."""
        pairs: list[tuple[Register, Register]] = []
        for variable, value in zip(variables, values, strict=True):
            require_one_space(op, variable, value)
            pairs += zip(registers_of(variable), registers_of(value), strict=True)
        pairs = [(target, source) for target, source in pairs if target != source]
        targets = {target for target, _ in pairs}
        saved = [self.program.copy(source) if source in targets else source for _, source in pairs]
        for (target, _), source in zip(pairs, saved, strict=True):
            self.program.emit(Opcode.YIELD, source, output=target)

    def branch(
        self,
        op: ir.OpView,
        condition: Register,
        then: Callable[[], Sequence[Value]],
        otherwise: Callable[[], Sequence[Value]] = tuple,
    ) -> list[Value]:
        opening = self.program.emit(Opcode.IF, condition, site=self.site(op))
        results = self.variables(then())
        opening.option = len(self.program.steps)
        other_side = self.program.emit(Opcode.ELSE)
        self.assign(op, results, otherwise())
        self.program.end(other_side)
        return results


def require_one_space(op: ir.OpView, first: Value, second: Value) -> None:
    if isinstance(first, Memory) and isinstance(second, Memory) and first.space != second.space:
        raise refuse(op, "if it chooses between memories of different kinds")
