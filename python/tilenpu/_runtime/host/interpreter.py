"""Runs a host function: allocates global memory, works out sizes and launches kernels.

A saved program holds one, so the ops here are all that a file can make the host do. None reaches
beyond the program's own arrays, and any other op is refused before anything runs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

import tilenpu_dialects
from tilenpu._importers.model import Array
from tilenpu._ir import blocks_of, name_of
from tilenpu._ir.dtypes import dtype_of
from tilenpu._runtime.host.scalars import converter, evaluator
from tilenpu._support.diagnostics import trace_of
from tilenpu._support.errors import ArgumentError, CompileError, UnsupportedError
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

Launcher: TypeAlias = Callable[[str, int, Sequence[Any]], None]
"""Launches the named kernel on a grid, with arguments."""


@dataclass
class _Frame:
    launch: Launcher
    values: dict[int, Any] = field(default_factory=dict)


_Action: TypeAlias = Callable[..., Sequence[Any]]
"""From the frame and an op's operands to its results."""


@dataclass(frozen=True)
class _Step:
    action: _Action
    operands: list[int]
    results: list[int]
    location: ir.Location


@dataclass(frozen=True)
class _Block:
    arguments: list[int]
    steps: list[_Step]
    yielded: list[int]

    def __call__(self, frame: _Frame, *arguments: Any) -> list[Any]:
        values = frame.values
        values.update(zip(self.arguments, arguments, strict=True))
        for step in self.steps:
            try:
                results = step.action(frame, *(values[slot] for slot in step.operands))
            except ArgumentError:
                raise
            except (ArithmeticError, LookupError, MemoryError, ValueError) as error:
                message = f"the program cannot run on these inputs: {error}"
                with tilenpu_dialects.context():
                    raise ArgumentError(message, trace_of(step.location)) from None
            values.update(zip(step.results, results, strict=True))
        return [values[slot] for slot in self.yielded]


class HostFunction:
    """Made inside the MLIR context, which is not held while it runs."""

    def __init__(
        self, function: ir.OpView, kernels: Collection[str], constants: Mapping[str, Array]
    ) -> None:
        self._kernels, self._constants = kernels, constants
        self._slots: dict[ir.Value, int] = {}
        self.launch_sites = 0
        self._body = self._block(blocks_of(function)[0])
        self._slots.clear()

    def __call__(self, arguments: Sequence[Any], launch: Launcher) -> list[Any]:
        with np.errstate(all="ignore"):
            return self._body(_Frame(launch), *arguments)

    def _number(self, values: Sequence[ir.Value]) -> list[int]:
        return [self._slots.setdefault(value, len(self._slots)) for value in values]

    def _block(self, block: ir.Block) -> _Block:
        *ops, terminator = block.operations
        if name_of(terminator) not in ("func.return", "scf.yield", "scf.condition"):
            raise _refusal(terminator)
        steps = [
            _Step(
                self._action(op), self._number(op.operands), self._number(op.results), op.location
            )
            for op in ops
        ]
        return _Block(self._number(block.arguments), steps, self._number(terminator.operands))

    def _action(self, op: ir.OpView) -> _Action:
        name = name_of(op)
        if isinstance(op, tile.LaunchOp):
            return self._launch(op)
        if name == "memref.get_global":
            return self._global(op)
        if name == "memref.dealloc":
            return self._dealloc(op)
        if name in _CONTROL_FLOW:
            return _CONTROL_FLOW[name](*map(self._block, blocks_of(op)))
        if name in _OPS:
            return _OPS[name](op)
        if evaluate := evaluator(op):
            return lambda _, *operands: [evaluate(*operands)]
        raise _refusal(op)

    def _launch(self, op: tile.LaunchOp) -> _Action:
        kernel = op.kernel
        if kernel not in self._kernels:
            raise CompileError.at(op, f"the program has no kernel '{kernel}'")
        self.launch_sites += 1

        def launch(frame: _Frame, grid: int, *arguments: Any) -> Sequence[Any]:
            if grid:
                frame.launch(kernel, grid, arguments)
            return []

        return launch

    def _global(self, op: ir.OpView) -> _Action:
        name = op.attributes["name"].value
        if name not in self._constants:
            raise CompileError.at(op, f"the constant '{name}' has no value")
        constant = self._constants[name]
        return lambda _: [constant]

    def _dealloc(self, op: ir.OpView) -> _Action:
        (slot,) = self._number(op.operands)

        def dealloc(frame: _Frame, _: Array) -> Sequence[Any]:
            del frame.values[slot]
            return []

        return dealloc


def _refusal(op: ir.OpView) -> CompileError:
    return UnsupportedError.at(op, f"'{name_of(op)}' cannot run in a host function")


def _for(body: _Block) -> _Action:
    def loop(frame: _Frame, start: int, stop: int, step: int, *carried: Any) -> Sequence[Any]:
        values: Sequence[Any] = carried
        for index in range(start, stop, step):
            values = body(frame, index, *values)
        return values

    return loop


def _if(then: _Block, otherwise: _Block | None = None) -> _Action:
    return lambda frame, holds: then(frame) if holds else otherwise(frame) if otherwise else []


def _while(test: _Block, body: _Block) -> _Action:
    def loop(frame: _Frame, *carried: Any) -> Sequence[Any]:
        again, *values = test(frame, *carried)
        while again:
            again, *values = test(frame, *body(frame, *values))
        return values

    return loop


def static_shape(type: ir.Type) -> tuple[int | None, ...]:
    return tuple(
        None if type.is_dynamic_dim(axis) else size for axis, size in enumerate(type.shape)
    )


def _filled(shape: Sequence[int | None], sizes: Sequence[int]) -> list[int]:
    dynamic = iter(sizes)
    filled = [next(dynamic) if size is None else size for size in shape]
    if min(filled, default=0) < 0:
        raise ValueError(f"an array would have the shape {filled}")
    return filled


def _alloc(op: ir.OpView) -> _Action:
    shape, dtype = static_shape(op.result.type), dtype_of(op.result, op)
    # Zeros, so that nothing else of this process can be read through it.
    return lambda _, *sizes: [np.zeros(_filled(shape, sizes), dtype)]


def _reinterpret(op: ir.OpView) -> _Action:
    shape = [None if ir.ShapedType.is_dynamic_size(size) else size for size in op.static_sizes]
    if list(op.static_offsets) != [0]:
        raise _refusal(op)

    def view(_: _Frame, array: Array, *sizes_and_strides: int) -> Sequence[Any]:
        sizes = _filled(shape, sizes_and_strides)
        return [array.reshape(-1)[: math.prod(sizes)].reshape(sizes)]

    return view


def _position(indices: tuple[int, ...]) -> tuple[int, ...]:
    if min(indices, default=0) < 0:
        raise IndexError(f"the index {list(indices)} is negative")
    return indices


def _load(op: ir.OpView) -> _Action:
    convert = converter(op.result.type, op)
    return lambda _, array, *indices: [convert(array[_position(indices)])]


def _assert(op: ir.OpView) -> _Action:
    message = op.attributes["msg"].value

    def check(_: _Frame, holds: int) -> Sequence[Any]:
        if not holds:
            raise ValueError(message)
        return []

    return check


_CONTROL_FLOW: dict[str, Callable[..., _Action]] = {
    "scf.for": _for,
    "scf.if": _if,
    "scf.while": _while,
}
_OPS: dict[str, Callable[[ir.OpView], _Action]] = {
    "arith.select": lambda _: lambda _, holds, a, b: [a if holds else b],
    "cf.assert": _assert,
    "memref.alloc": _alloc,
    "memref.cast": lambda _: lambda _, array: [array],
    "memref.dim": lambda _: lambda _, array, axis: [array.shape[axis]],
    "memref.load": _load,
    "memref.reinterpret_cast": _reinterpret,
}
