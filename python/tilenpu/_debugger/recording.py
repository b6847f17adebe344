"""Compiles a kernel with probes, runs it, and reads its logs."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

import tilenpu_dialects
from tilenpu._compile.options import Options
from tilenpu._debugger.logs import COUNT, LIMIT, START, write_probes_to_logs
from tilenpu._driver import run_pipeline
from tilenpu._driver.source import Source
from tilenpu._frontends.triton.convert import ConvertTritonToTile
from tilenpu._frontends.triton.spare_lanes import MaskSpareLanes
from tilenpu._ir import kernels
from tilenpu._ir.dtypes import dtype_of
from tilenpu._runtime.program import KernelProgram, compile_cached
from tilenpu._runtime.snapshots import Array
from tilenpu._simulator import memory
from tilenpu._support.errors import DeviceError
from tilenpu._targets import Target
from tilenpu_dialects import syntax
from tilenpu_dialects.mlir import ir

ProgramId: TypeAlias = tuple[int, ...]
Event: TypeAlias = tuple[int, list[Array]]
"""A probe's number, and the values that it was given."""

_BATCH_BYTES = 1 << 30
"""Of logs. Most of their pages are never touched."""


@dataclass(frozen=True)
class Call:
    """A launch of the real kernel."""

    program: KernelProgram
    grid: tuple[int, int, int]
    args: Sequence[Any]
    _owners: list[Any] = field(default_factory=memory.registered)
    """Keeps the memory of the regions alive."""

    @cached_property
    def regions(self) -> list[memory.Region]:
        return self.program._executable.reach(self.grid, self.args)

    @cached_property
    def storages(self) -> list[tuple[str, Array]]:
        """A view of all the memory behind each array argument, with that one's name and type."""
        arrays = [each for each in self.program._executable.parameters if each.is_array]
        found = []
        for parameter, region in zip(arrays, self.regions, strict=False):
            if size := region.end - region.begin:
                data = (ctypes.c_char * size).from_address(region.pointer + region.begin)
                dtype = dtype_of(parameter.element)
                found.append(
                    (region.name, np.frombuffer(memoryview(data), dtype, size // dtype.itemsize))
                )
        return found


class Recorder:
    """A kernel in Triton's IR, with the probes that it has and those that `add_probes` gives it."""

    def __init__(
        self,
        ttir: str,
        options: Options,
        add_probes: Callable[[ir.OpView], None] | None = None,
    ) -> None:
        steps = ConvertTritonToTile().steps()
        first_change = steps.index(MaskSpareLanes())  # until then, ops are as they were written
        with tilenpu_dialects.context():
            parsed = Source.from_text(ttir).parse()
            module = parsed.operation
            run_pipeline(module, steps[:first_change])
            if add_probes:
                add_probes(parsed.body.operations[0])
            run_pipeline(module, steps[first_change:])
            self._layout = write_probes_to_logs(kernels(module)[0], each_alone=not add_probes)
            self._source = Source.from_text(syntax.print_op(module, locations=True))
        self._options = replace(options, split_tiles=True)  # probes take room
        self._programs: dict[str, KernelProgram] = {}

    def record(
        self, call: Call, wanted: Sequence[ProgramId] | None = None
    ) -> Iterator[tuple[ProgramId, Iterator[Event]]]:
        """The events of these programs, or of all. Memory is as it was whenever one is given."""
        table = np.zeros((math.prod(call.grid), 3), np.int32)
        self._run(call, table)
        counts = table[:, COUNT].copy()
        places = np.flatnonzero(counts)
        if wanted is not None:
            places = np.intersect1d(places, [np.ravel_multi_index(p, call.grid) for p in wanted])
        row_bytes = sum(math.prod(log.shape) * log.dtype.itemsize for log in self._layout.logs) + 4
        ends = np.cumsum(counts[places], dtype=np.int64) * row_bytes // _BATCH_BYTES
        for batch in np.split(places, np.flatnonzero(np.diff(ends)) + 1) if places.size else ():
            table[:] = 0
            table[batch, LIMIT] = counts[batch]
            table[batch, START] = 1 + np.cumsum(counts[batch]) - counts[batch]
            segments, logs = self._run(call, table)
            for place in batch:
                rows = range(table[place, START], table[place, START] + counts[place])
                program = tuple(map(int, np.unravel_index(place, call.grid)))
                yield program, self._events(rows, segments, logs)

    def _events(self, rows: range, segments: Array, logs: list[Array]) -> Iterator[Event]:
        for row in rows:
            if not segments[row]:  # it took another way this time, or another program faulted
                return
            for probe in self._layout.segments[segments[row] - 1]:
                yield probe.number, [logs[index][row, ...] for index in probe.logs]

    def _run(self, call: Call, table: Array) -> tuple[Array, list[Array]]:
        rows = 1 + int(table[:, LIMIT].sum())
        segments = np.zeros(rows, np.int32)
        logs = [np.zeros((rows, *log.shape), log.dtype) for log in self._layout.logs]
        target = call.program.target
        if target not in self._programs:
            program = compile_cached(self._source, Target.of(target), self._options)
            assert isinstance(program, KernelProgram)
            self._programs[target] = program
        program = self._programs[target]
        if memory.may_overlap(call.regions) and program._contents.recipe:
            program = program._for_overlaps
        # The real launch reports any fault. What was logged before it may show why.
        with memory.restored(call.regions), suppress(DeviceError):
            program._executable.rehearse(call.grid, [*call.args, table, segments, *logs])
        return segments, logs
