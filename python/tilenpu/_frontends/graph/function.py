"""Builds the function of a kernel, and its launch."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tilenpu._frontends.graph.expressions import Node, Polynomial, Symbol, on_device
from tilenpu._frontends.graph.shapes import on_host
from tilenpu._ir import blocks_of, build
from tilenpu._ir.arith import Expr, Index, add, div, index_value, mul, rem, to_index
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import erase, tile
from tilenpu_dialects.mlir import ir

Grid = Sequence[tuple[Polynomial, int]]
"""The size of each axis that programs share out, and of its tile."""
_STORABLE = {
    *("i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"),
    *("f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ"),
}


def in_memory(element: ir.Type) -> ir.Type:
    """The type that a kernel sees in a buffer of these elements."""
    stored = ir.IntegerType.get_signless(8) if str(element) == "i1" else on_device(element)
    if str(stored) not in _STORABLE:
        raise UnsupportedError.at(ir.Location.current, f"the chip cannot store {element} elements")
    return stored


def from_memory(stored: ir.Value, element: ir.Type) -> ir.Value:
    if isinstance(element, ir.IndexType):
        return Expr(stored).cast("index_cast", element).value
    return Expr(stored).differs(0).value if str(element) == "i1" else stored


def to_memory(value: Expr) -> ir.Value:
    if value.element == "index":
        return value.cast("index_cast", "i64").value
    return (value.cast("extui", "i8") if value.element == "i1" else value).value


def count_of(size: Index, tile_size: int) -> Index:
    return div(add(size, tile_size - 1), tile_size)


class KernelFunction:
    """A kernel under construction. It gains an argument for each host value that it asks for."""

    def __init__(self, module: ir.Operation) -> None:
        attributes = {tile.KERNEL: ir.UnitAttr.get(), "sym_name": ir.StringAttr.get("kernel")}
        inside = ir.InsertionPoint(blocks_of(module)[0])
        self.op = ir.Operation.create("func.func", attributes=attributes, regions=1, ip=inside)
        self._body = self.op.regions[0].blocks.append()
        self.passed: dict[ir.Value, ir.Value] = {}
        self.grid: list[tuple[Polynomial, int]] = []

    @contextmanager
    def building(self) -> Iterator[None]:
        with ir.InsertionPoint(self._body):
            yield
            ir.Operation.create("func.return")
        type = ir.FunctionType.get(list(self._body.arguments.types), [])
        self.op.attributes["function_type"] = ir.TypeAttr.get(type)

    def argument(self, host_value: ir.Value) -> ir.Value:
        if host_value not in self.passed:
            type = host_value.type
            if isinstance(type, ir.MemRefType):
                size = ir.ShapedType.get_dynamic_size()
                type = ir.MemRefType.get([size], in_memory(type.element_type))
            self.passed[host_value] = self._body.add_argument(on_device(type), self.op.location)
        return self.passed[host_value]

    def index(self, size: Polynomial) -> Index:
        """A polynomial in the host's scalars."""

        def index_of(atom: Node) -> Index:
            assert isinstance(atom, Symbol)
            return to_index(self.argument(atom.value))

        return size.build(index_of)

    def share_out(self, grid: Grid) -> list[Index]:
        """Runs a program for each tile of these sizes, and returns where its own starts."""
        self.grid = list(grid)
        return self.starts_of(to_index(tile.ProgramIdOp(axis=0).result), grid) if grid else []

    def starts_of(self, number: Index, grid: Grid) -> list[Index]:
        """Of the tile with that number."""
        starts: list[Index] = []
        rest = number
        for size, tile_size in reversed(grid[1:]):
            count = count_of(self.index(size), tile_size)
            starts.insert(0, mul(rem(rest, count), tile_size))
            rest = div(rest, count)
        return [mul(rest, grid[0][1]), *starts] if grid else []


class Launcher:
    """Launches kernels from the host function, keeping one of each that are alike."""

    def __init__(self, host: ir.Operation) -> None:
        self._host = host
        self._names: dict[str, str] = {}
        self._symbols = {
            op.attributes["sym_name"].value
            for op in blocks_of(host.parent)[0]
            if "sym_name" in op.attributes
        }

    def unique_name(self, stem: str) -> str:
        names = (f"{stem}_{number}" for number in itertools.count())
        name = next(name for name in names if name not in self._symbols)
        self._symbols.add(name)
        return name

    def launch(self, kernel: KernelFunction, kind: str) -> None:
        text = kernel.op.get_asm(print_generic_op_form=True, use_local_scope=True)
        if text in self._names:
            erase(kernel.op)
        else:
            self._names[text] = self.unique_name(kind)
            kernel.op.attributes["sym_name"] = ir.StringAttr.get(self._names[text])
            kernel.op.move_before(self._host)
        programs: Index = 1
        for size, tile_size in kernel.grid:
            known = size.number
            programs = mul(programs, count_of(on_host(size) if known is None else known, tile_size))
        i64 = ir.IntegerType.get_signless(64)
        arguments = [
            build("arith.index_cast", [value], i64) if str(value.type) == "index" else value
            for value in kernel.passed
        ]
        tile.LaunchOp(grid=index_value(programs), arguments=arguments, kernel=self._names[text])
