"""The fallback that can compute anything: a loop on the scalar unit, one element at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tilenpu._analysis.integers import variable
from tilenpu._analysis.rearrangement import in_whole, source_indices
from tilenpu._analysis.symbolic import Symbolic
from tilenpu._builders.elements import store
from tilenpu._builders.masks import mask_to_bytes, stored_bytes
from tilenpu._builders.memrefs import allocate
from tilenpu._builders.views import as_tile
from tilenpu._driver import remark
from tilenpu._ir import (
    build,
    element_type,
    is_elementwise,
    is_splat,
    is_tile,
    name_of,
    producer,
    recreate,
    splat_scalar,
    users,
)
from tilenpu._ir.arith import Expr, Index, index_expr, index_value, to_index
from tilenpu._ir.control import loop_nest
from tilenpu._ir.room import record_scalar_loop
from tilenpu._passes import buffer_instructions
from tilenpu._passes.units import VectorUnit
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

Lowering: TypeAlias = Callable[[VectorUnit, Any], "ir.Value | Sequence[ir.Value] | None"]
"""A rule for one kind of op, given the chip's vector unit."""
Reader: TypeAlias = Callable[[Sequence[Index]], ir.Value]
"""Builds the element at some indices. It is made ahead of a loop, and called inside."""


def explain(op: ir.OpView, reason: str, has_own_loop: bool = True) -> None:
    tiles = [value for value in (*op.operands, *op.results) if is_tile(value)]
    marks = buffer_instructions.FALLBACK, buffer_instructions.ON_SCALARS
    steps = max((math.prod(shape_of(each)) for each in tiles), default=1)
    if steps > 1 and not any(mark in op.attributes for mark in marks):
        if has_own_loop:
            record_scalar_loop(op, steps)
        remark(op, f"this runs as a scalar loop: {reason}")


def everywhere(shape: Sequence[int]) -> list[tuple[Index, Index]]:
    return [(0, size) for size in shape]


def replaced(indices: Sequence[Index], axis: int, index: Index) -> list[Index]:
    return [*indices[:axis], index, *indices[axis + 1 :]]


class Output:
    """A tile that scalar code writes, element by element."""

    def __init__(self, unit: VectorUnit, type: ir.Type) -> None:
        self._unit = unit
        self._is_mask = str(type.element_type) == "i1"
        stored = ir.F16Type.get() if self._is_mask else type.element_type
        self.buffer = allocate(type.shape, stored)

    def write(self, value: ir.Value, indices: Sequence[Index]) -> None:
        stored = Expr(value).cast("uitofp", "f16").value if self._is_mask else value
        store(stored, self.buffer, indices)

    def finish(self) -> ir.Value:
        value = as_tile(self.buffer)
        return self._unit.halves_to_mask(value) if self._is_mask else value


def generate_all(
    unit: VectorUnit,
    types: Sequence[ir.Type],
    compute: Callable[[Sequence[Index]], Sequence[ir.Value]],
) -> list[ir.Value]:
    """Tiles of one shape, from code that builds an element of each."""
    outputs = [Output(unit, type) for type in types]
    with loop_nest(everywhere(types[0].shape)) as indices:
        for output, value in zip(outputs, compute(indices), strict=True):
            output.write(value, indices)
    return [output.finish() for output in outputs]


def generate(unit: VectorUnit, type: ir.Type, read: Reader) -> ir.Value:
    return generate_all(unit, [type], lambda indices: [read(indices)])[0]


def as_loop(unit: VectorUnit, op: ir.OpView, reason: str) -> ir.Value:
    """The result of an op that `computed` knows."""
    explain(op, reason)
    return generate(unit, op.result.type, computed(unit, op))


def reader(unit: VectorUnit, value: ir.Value, repeatedly: bool = False) -> Reader:
    """Reads a tile, or computes its elements on the spot where that saves making it.

    Arithmetic is not done on the spot if each element is read `repeatedly`.
    """
    if not is_tile(value) or is_splat(value):
        scalar = splat_scalar(value) if is_tile(value) else value
        return lambda indices: scalar
    op = producer(value)
    if op is not None and _is_absorbed(unit, op, repeatedly):
        if is_elementwise(op):
            explain(op, missing_instruction(op), has_own_loop=False)
        return computed(unit, op)
    if stored_bytes(value) is not None:
        read_byte = stored(mask_to_bytes(value))
        return lambda indices: Expr(read_byte(indices)).differs(0).value
    if str(element_type(value)) == "i1":
        halves = stored(unit.unpacked(value, "f16"))
        return lambda indices: Expr(halves(indices)).cast("fptosi", "i32").differs(0).value
    return stored(value)


def stored(value: ir.Value) -> Reader:
    element = element_type(value)
    return lambda indices: build("tensor.extract", [value, *map(index_value, indices)], element)


def broadcast_reader(unit: VectorUnit, value: ir.Value, repeatedly: bool = False) -> Reader:
    """Reads a tile at the indices of a larger one that it broadcasts to."""
    read, shape = reader(unit, value, repeatedly), shape_of(value)
    return lambda at: read([0 if size == 1 else i for size, i in zip(shape, at, strict=True)])


def missing_instruction(op: ir.OpView) -> str:
    source, result = element_type(op.operands[-1]), element_type(op.results[0])
    types = source if source == result or "cmp" in name_of(op) else f"{source} to {result}"
    return f"the vector unit has no '{name_of(op)}' for {types}"


def _is_absorbed(unit: VectorUnit, op: ir.OpView, repeatedly: bool) -> bool:
    if isinstance(op, tile.ArangeOp | tile.BroadcastOp | tile.TransposeOp | tile.FlipOp):
        return True
    if isinstance(op, tile.ReshapeOp):
        return op.source_indices() is not None
    if buffer_instructions.ON_SCALARS in op.attributes:
        return True
    if repeatedly or not is_elementwise(op) or len(op.results) != 1 or unit.executes(op):
        return False
    [user, *others] = users(op.result)
    return not others and user.operation.block == op.operation.block


def computed(unit: VectorUnit, op: ir.OpView) -> Reader:
    """Computes the elements of an op's result from those of its operands."""
    if is_elementwise(op):
        operands, element = [reader(unit, each) for each in op.operands], element_type(op.result)
        return lambda indices: recreate(op, [read(indices) for read in operands], [element])[0]
    if isinstance(op, tile.ArangeOp):
        return lambda at: (index_expr(at[0]).cast("index_cast", "i32") + Expr(op.start)).value
    read = reader(unit, op.operands[0], repeatedly=isinstance(op, tile.BroadcastOp))
    picks = reader(unit, op.indices) if isinstance(op, tile.GatherOp) else None

    def read_moved(indices: Sequence[Index]) -> ir.Value:
        there = _built(source_indices(op.result, list(map(variable, indices)), _as_variable))
        return read(replaced(there, op.axis, to_index(picks(indices))) if picks else there)

    return read_moved


def inserted_indices(op: ir.OpView, indices: Sequence[Index]) -> list[Index]:
    """Where `tensor.insert_slice` puts an element of the slice."""
    at = list(map(variable, indices))
    return _built(in_whole(op, op.operands[0], shape_of(op.result), at, _as_variable))


def _as_variable(index: Index, size: int) -> Symbolic:
    return variable(index)


def _built(indices: Sequence[Symbolic]) -> list[Index]:
    return [index.build() for index in indices]
