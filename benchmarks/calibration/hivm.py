"""Just enough of a builder to write finished HIVM, with its own addresses and flags."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

import tilenpu

_DTYPES = {"f8E5M2": ml_dtypes.float8_e5m2, "f16": np.float16, "f32": np.float32, "i32": np.int32}
BYTES = {name: np.dtype(dtype).itemsize for name, dtype in _DTYPES.items()}


@dataclass(frozen=True)
class Value:
    """An SSA value. Python's operators on one of type `index` build arithmetic."""

    function: Function
    name: str
    type: str

    def apply(self, op: str, other: Index) -> Value:
        right = self.function.index(other)
        return self.function.value(f"arith.{op} {self}, {right} : {self.type}", self.type)

    def cast(self, type: str) -> Value:
        return self.function.value(f"arith.index_cast {self} : {self.type} to {type}", type)

    def __add__(self, other: Index) -> Value:
        return self.apply("addi", other)

    def __sub__(self, other: Index) -> Value:
        return self.apply("subi", other)

    def __mul__(self, other: Index) -> Value:
        return self.apply("muli", other)

    def __floordiv__(self, other: int) -> Value:
        if other.bit_count() == 1:
            return self.apply("shrui", other.bit_length() - 1)
        return self.apply("divui", other)

    def __mod__(self, other: int) -> Value:
        if other.bit_count() == 1:
            return self.apply("andi", other - 1)
        return self.apply("remui", other)

    def __str__(self) -> str:
        return self.name


Index = Value | int


def memref(sizes: Sequence[Index | None], element: str, space: str, layout: str = "") -> str:
    shape = "".join(f"{size}x" if isinstance(size, int) else "?x" for size in sizes)
    return f"memref<{shape}{element}{layout}, #hivm.address_space<{space}>>"


def element_of(buffer: Value) -> str:
    return buffer.type.partition(",")[0].rpartition("x")[2]


def typed(values: Sequence[Value]) -> str:
    return f"{', '.join(map(str, values))} : {', '.join(value.type for value in values)}"


class Function:
    def __init__(self, name: str, types: Sequence[str], attributes: str) -> None:
        self.name = name
        self.arguments = [Value(self, f"%arg{i}", type) for i, type in enumerate(types)]
        self._attributes = attributes
        self._lines: list[str] = []

    def __str__(self) -> str:
        parameters = ", ".join(f"{value}: {value.type}" for value in self.arguments)
        header = f"func.func @{self.name}({parameters}) attributes {{{self._attributes}}} {{"
        return "\n".join([header, *self._lines, "return", "}"])

    def emit(self, text: str) -> None:
        self._lines.append(text)

    def value(self, text: str, type: str) -> Value:
        result = Value(self, f"%{len(self._lines)}", type)
        self.emit(f"{result} = {text}")
        return result

    def constant(self, number: float, type: str) -> Value:
        return self.value(f"arith.constant {number} : {type}", type)

    def index(self, number: Index) -> Value:
        return self.constant(number, "index") if isinstance(number, int) else number

    def query(self, what: str) -> Value:
        return self.value(f"hivm.hir.get_{what} -> i64", "i64").cast("index")

    def length(self, buffer: Value) -> Value:
        return self.value(f"memref.dim {buffer}, {self.index(0)} : {buffer.type}", "index")

    @contextmanager
    def loop(self, start: Index, stop: Index, step: Index = 1) -> Iterator[Value]:
        start, stop, step = map(self.index, (start, stop, step))
        variable = Value(self, f"%{len(self._lines)}", "index")
        self.emit(f"scf.for {variable} = {start} to {stop} step {step} {{")
        yield variable
        self.emit("}")

    def buffer(self, space: str, address: Index, sizes: Sequence[Index], element: str) -> Value:
        at = self.index(address).cast("i64")
        dynamic = ", ".join(str(size) for size in sizes if isinstance(size, Value))
        type = memref(sizes, element, space)
        return self.value(
            f"hivm.hir.pointer_cast({at}) {dynamic and f'[{dynamic}]'} : {type}", type
        )

    def window(self, array: Value, offset: Index, sizes: Sequence[Index], pitch: int = 0) -> Value:
        """A row of an array in GM, or rows that are `pitch` elements apart."""
        strides = [pitch, 1][-len(sizes) :]
        type = memref(sizes, element_of(array), "gm", f", strided<{strides}, offset: ?>")
        return self.value(
            f"memref.reinterpret_cast {array} to offset: [{self.index(offset)}], "
            f"sizes: [{', '.join(map(str, sizes))}], strides: {strides} : {array.type} to {type}",
            type,
        )

    def op(self, name: str, inputs: Sequence[Value], output: Value, suffix: str = "") -> None:
        self.emit(f"hivm.hir.{name} ins({typed(inputs)}) outs({typed([output])}) {suffix}")

    def load(self, buffer: Value, index: Index) -> Value:
        place = f"{buffer}[{self.index(index)}] : {buffer.type}"
        return self.value(f"memref.load {place}", element_of(buffer))

    def store(self, value: Value, buffer: Value, index: Index) -> None:
        self.emit(f"memref.store {value}, {buffer}[{self.index(index)}] : {buffer.type}")

    def call(self, callee: Function, arguments: Sequence[Value]) -> None:
        names, types = typed(arguments).split(" : ")
        self.emit(f"func.call @{callee.name}({names}) : ({types}) -> ()")

    def flag(self, action: str, source: str, target: str, event: Index = 0) -> None:
        number = f"<EVENT_ID{event}>" if isinstance(event, int) else event.cast("i64")
        self.emit(f"hivm.hir.{action}_flag[<PIPE_{source}>, <PIPE_{target}>, {number}]")

    def hand_over(self, source: str, target: str, event: Index = 0) -> None:
        self.flag("set", source, target, event)
        self.flag("wait", source, target, event)

    def barrier(self, pipe: str = "ALL") -> None:
        self.emit(f"hivm.hir.pipe_barrier[<PIPE_{pipe}>]")

    @contextmanager
    def primed(self, pairs: Sequence[tuple[str, str]], events: int) -> Iterator[None]:
        """Sets the flags that say that buffers are free, and takes them back at the end."""
        flags = [(*pair, event) for pair in pairs for event in range(events)]
        for flag in flags:
            self.flag("set", *flag)
        yield
        for flag in flags:
            self.flag("wait", *flag)


@dataclass
class Kernel:
    """A module, and the launch of it that was measured."""

    target: str
    blocks: int
    arrays: list[np.ndarray]
    scale: float = 1
    """How many times over the measured launch did the same steady work."""
    functions: list[Function] = field(default_factory=list)

    @property
    def has_registers(self) -> bool:
        return self.target.startswith("Ascend950")

    @property
    def array_types(self) -> list[str]:
        names = {np.dtype(dtype): name for name, dtype in _DTYPES.items()}
        return [memref([None], names[array.dtype], "gm") for array in self.arrays]

    def function(self, name: str, types: Sequence[str], attributes: str) -> Function:
        self.functions.append(Function(name, types, attributes))
        return self.functions[-1]

    def entry(self, core: str, name: str = "kernel") -> Function:
        attributes = f"hacc.entry, hivm.func_core_type = #hivm.func_core_type<{core}>"
        return self.function(name, self.array_types, attributes)

    def launch(self) -> None:
        tilenpu.load(str(self)).launch(self.blocks, *self.arrays)

    def __str__(self) -> str:
        header = f'module attributes {{hacc.target = #hacc.target<"{self.target}">}} {{'
        return "\n".join([header, *map(str, self.functions), "}"])


def zeros(element: str, *shape: int) -> np.ndarray:
    """Time does not depend on the values, unless they are addresses."""
    return np.zeros(math.prod(shape), _DTYPES[element])
