"""Puts probes on the floats of a Triton kernel, and says what each means for following them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from tilenpu import _ir
from tilenpu._analysis.control_flow import slots_of
from tilenpu._debugger.logs import probe_prefix
from tilenpu._frontends.triton.translator import argument_name
from tilenpu._runtime.snapshots import Array
from tilenpu._support.diagnostics import Trace, trace_of
from tilenpu_dialects import tt
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

Key: TypeAlias = int
"""Stands for a value of the kernel."""


class Computed(NamedTuple):
    """The probe has the results, and then the condition of a select or the mask of a load."""

    op: str
    trace: Trace
    results: list[Key]
    operands: list[Key]
    """Only the floats. Of a load, its `other`."""
    axis: int = 0
    is_reversed: bool = False


class Stored(NamedTuple):
    """The probe has the value, and then the mask if there is one."""

    trace: Trace
    value: Key


class Passed(NamedTuple):
    """Control flow is about to give values other names. The probe has none."""

    sources: dict[Key, Key]


class Rearranged(NamedTuple):
    """A value that needs no probe, as NumPy can move the elements."""

    source: Key
    move: Callable[[Array], Array]


class Constant(NamedTuple):
    trace: Trace
    array: Array


@dataclass
class Dataflow:
    """With `only_stores`, it tells what a kernel stores, but not where that comes from."""

    only_stores: bool
    probes: list[Computed | Stored | Passed] = field(default_factory=list)
    derived: dict[Key, Rearranged | Constant] = field(default_factory=dict)
    _keys: dict[ir.Value, Key] = field(default_factory=dict)

    def add_probes(self, function: ir.OpView) -> None:
        [entry] = _ir.blocks_of(function)
        ops = list(entry.operations)
        for argument in () if self.only_stores else _floats(entry.arguments):
            name = f"argument '{argument_name(argument, argument.arg_number)}'"
            with _ir.before(ops[0]):
                self._probe(
                    Computed(name, trace_of(function), [self._key(argument)], []), [argument]
                )
        self._visit(ops)
        self._keys.clear()

    def _key(self, value: ir.Value) -> Key:
        return self._keys.setdefault(value, len(self._keys))

    def _probe(
        self, meaning: Computed | Stored | Passed, values: Sequence[ir.Value | None]
    ) -> None:
        given = [value for value in values if value is not None]
        prefix = probe_prefix(len(self.probes))
        tt.PrintOp(given, prefix=prefix, hex=False, is_signed=[1] * len(given))
        self.probes.append(meaning)

    def _visit(self, ops: Iterable[ir.OpView]) -> None:
        for op in ops:
            if _ir.name_of(op).startswith("scf."):
                for block in _ir.blocks_of(op):
                    self._visit(list(block.operations))
                if not self.only_stores:
                    self._follow_control_flow(op)
                continue
            if isinstance(op, tt.MemoryOp) and (stored := getattr(op, "value", None)) is not None:
                for value in _floats([stored]):
                    with _ir.before(op):
                        mask = getattr(op, "mask", None)
                        self._probe(Stored(trace_of(op), self._key(value)), [value, mask])
            if not self.only_stores and (results := _floats(op.results)):
                self._follow(op, results)

    def _follow_control_flow(self, op: ir.OpView) -> None:
        """Every name of a carried value is given it, since only the right one is then used."""
        edges: dict[ir.OpView, dict[Key, Key]] = {}
        for slot in slots_of(op):
            for source in slot.sources:
                for target in _floats(slot.targets):
                    edges.setdefault(source.op, {})[self._key(target)] = self._key(source.value)
        for place, sources in edges.items():
            with _ir.before(place):
                self._probe(Passed(sources), [])

    def _follow(self, op: ir.OpView, results: list[ir.Value]) -> None:
        name, key = _ir.name_of(op), self._key(results[0])
        if name == "arith.constant" and (number := _ir.constant_of(results[0])) is not None:
            array = np.broadcast_to(number, shape_of(results[0]))
            self.derived[key] = Constant(trace_of(op), array)
        elif move := _rearrangement(op):
            self.derived[key] = Rearranged(self._key(op.operands[0]), move)
        else:
            is_access = isinstance(op, tt.MemoryOp)
            operands = [getattr(op, "other", None)] if is_access else op.operands
            chooser = op.operands[0] if name == "arith.select" else None
            meaning = Computed(
                getattr(op, "symbol", "tt.load" if is_access else name),
                trace_of(op),
                list(map(self._key, results)),
                [self._key(each) for each in _floats(operands)],
                getattr(op, "axis", 0),
                getattr(op, "reverse", False),
            )
            with _ir.after(op):
                self._probe(
                    meaning, [*results, getattr(op, "mask", None) if is_access else chooser]
                )


def _floats(values: Iterable[ir.Value | None]) -> list[ir.Value]:
    given = (each for each in values if each is not None)
    return [each for each in given if isinstance(_ir.element_type(each), ir.FloatType)]


def _rearrangement(op: ir.OpView) -> Callable[[Array], Array] | None:
    shape = shape_of(op.results[0])
    match _ir.name_of(op):
        case "tt.splat" | "tt.broadcast":
            return lambda array: np.broadcast_to(array, shape)
        case "tt.expand_dims" | "tt.reshape" | "tt.unsplat":
            return lambda array: array.reshape(shape)
        case "tt.trans":
            order = list(op.order)
            return lambda array: array.transpose(order)
    return None
