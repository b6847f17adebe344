"""Turns the probes of a `tile` kernel into stores to logs, which become its last arguments.

The probes between two pieces of control flow are a *segment*. A program counts the segments that it
runs, and the count says which row of each log a probe writes. So the logs are right however the
compiler splits, moves or shares out the stores.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from tilenpu import _ir
from tilenpu._builders.carried import pass_on, with_more_results
from tilenpu._builders.elements import load, store
from tilenpu._ir.arith import Expr
from tilenpu._ir.dtypes import dtype_of
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import erase, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_PROBE = "tilenpu.probe "
_CONTROL_FLOW = ("scf.for", "scf.while", "scf.if")

START, LIMIT, COUNT = range(3)
"""The columns of the table of programs: its first row, how many it may use, and how many it would.

Row 0 of each log takes what is not wanted.
"""


def probe_prefix(number: int) -> str:
    """A print with this prefix is a probe."""
    return f"{_PROBE}{number}"


class Log(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class Probe(NamedTuple):
    number: int
    logs: range
    """One for each of its values."""


@dataclass(frozen=True)
class Layout:
    """The kernel takes the table of programs, the segment of each row from 1 on, and the logs."""

    segments: list[list[Probe]]
    logs: list[Log]


def write_probes_to_logs(kernel: ir.OpView, each_alone: bool) -> Layout:
    """A probe that is a segment alone is logged even if the next op faults.

    Other prints go, since the real launch makes them.
    """
    for op in _ir.find(kernel, tile.PrintOp):
        if not op.prefix.startswith(_PROBE):
            erase(op)
    return _Writer(kernel, each_alone).layout


class _Writer:
    def __init__(self, kernel: ir.OpView, each_alone: bool) -> None:
        self._each_alone = each_alone
        self.layout = Layout([], [])
        self._kernel = kernel
        [self._entry] = _ir.blocks_of(kernel)
        with _ir.before(self._entry.operations[0]):
            self._programs, self._rows = self._argument("i32"), self._argument("i32")
            program = Expr(_ir.constant(0, "i32"))
            for axis in range(3):
                size, place = tile.NumProgramsOp(axis=axis), tile.ProgramIdOp(axis=axis)
                program = program * Expr(size.result) + Expr(place.result)
            self._line = program.cast("index_cast", "index") * 3
            self._start, self._limit = (
                Expr(load(self._programs, [(self._line + column).value]))
                for column in (START, LIMIT)
            )
            zero = _ir.constant(0, "i32")
        self._write_block(self._entry, zero)

    def _argument(self, element: str) -> ir.Value:
        argument = self._entry.add_argument(
            ir.Type.parse(f"memref<?x{element}>"), self._kernel.location
        )
        attributes = self._kernel.attributes
        name = ir.StringAttr.get(f"log{argument.arg_number}")
        attributes["arg_attrs"] = ir.ArrayAttr.get(
            [*attributes["arg_attrs"], ir.DictAttr.get({tile.ARGUMENT_NAME: name})]
        )
        signature = ir.FunctionType.get(self._entry.arguments.types, [])
        attributes["function_type"] = ir.TypeAttr.get(signature)
        return argument

    def _write_block(self, block: ir.Block, count: ir.Value) -> ir.Value:
        """Returns the count of segments at its end."""
        probes: list[ir.OpView] = []
        for op in list(block.operations):
            if isinstance(op, tile.PrintOp):
                probes.append(op)
                if self._each_alone:
                    count, probes = self._write_segment(probes, count), []
            elif op.regions and (inner := _ir.find(op, tile.PrintOp)):
                if _ir.name_of(op) not in _CONTROL_FLOW:
                    message = "cannot stop in a function that combines or maps elements"
                    raise UnsupportedError.at(inner[0], message)
                count, probes = self._carry_through(op, self._write_segment(probes, count)), []
        return self._write_segment(probes, count)

    def _carry_through(self, old: ir.OpView, count: ir.Value) -> ir.Value:
        is_branch = _ir.name_of(old) == "scf.if"
        new = with_more_results(old, [] if is_branch else [count], [count.type])
        for block in _ir.blocks_of(new):
            first = count if is_branch else block.add_argument(count.type, new.location)
            pass_on(block, [self._write_block(block, first)])
        return new.results[len(new.results) - 1]

    def _write_segment(self, probes: list[ir.OpView], count: ir.Value) -> ir.Value:
        if not probes:
            return count
        with _ir.before(probes[0]):
            is_wanted = Expr(count) < self._limit
            row = is_wanted.select(self._start + Expr(count), 0).cast("index_cast", "index")
        self.layout.segments.append([self._write_probe(probe, row) for probe in probes])
        with _ir.before(probes[-1]):  # last, so that a fault leaves no half of a segment
            store(_ir.constant(len(self.layout.segments), "i32"), self._rows, [row.value])
            count = (Expr(count) + 1).value
            store(count, self._programs, [(self._line + COUNT).value])
        for probe in probes:
            erase(probe)
        return count

    def _write_probe(self, probe: ir.OpView, row: Expr) -> Probe:
        logs = self.layout.logs
        first = len(logs)
        with _ir.before(probe):
            for value in probe.values:
                shape = shape_of(value)
                logs.append(Log(dtype_of(value), tuple(shape)))
                stored = Expr(value).cast("extui", "i8") if Expr(value).width == 1 else Expr(value)
                log, offset = self._argument(stored.element), (row * math.prod(shape)).value
                if not shape:
                    store(stored.value, log, [offset])
                    continue
                steps = list(accumulate(shape[:0:-1], mul, initial=1))[::-1]
                strides = [_ir.constant(step, "index") for step in steps]
                tile.StoreOp(log, offset, strides, [], [], None, None, stored.value)
        return Probe(int(probe.prefix.removeprefix(_PROBE)), range(first, len(logs)))
