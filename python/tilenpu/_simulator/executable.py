"""A kernel that is ready to launch."""

from __future__ import annotations

import functools
import math
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

import tilenpu_dialects
from tilenpu import _native
from tilenpu._hivm.legality import unlowerable_forms
from tilenpu._native import RegionKind
from tilenpu._simulator import faults, memory, unwritten, vendor
from tilenpu._simulator.arguments import Binder, Bound, normalize_grid
from tilenpu._simulator.devices import Device, Launch, Stopwatch, current_device
from tilenpu._simulator.jit import MachineCode, load_blas
from tilenpu._simulator.lowering import lower
from tilenpu._simulator.origins import count_launch
from tilenpu._simulator.written import arrays_only_read
from tilenpu._support.diagnostics import Diagnostic, Trace, trace_of
from tilenpu._support.errors import ArgumentError, DeviceError, FaultKind, UnsupportedError
from tilenpu._targets import Target, target_of
from tilenpu_dialects import mlir
from tilenpu_dialects.mlir import ir

if TYPE_CHECKING:
    from tilenpu._profile.profile import Profile, Site
    from tilenpu._simulator.l2 import Timed

_L0C_ALIGNMENT = 64  # What the chip needs. Compilers align more.
_REGISTER_BYTES = 128  # Room for those that lib/isa/isa.h lists.


def llvm_ir(module: ir.Module) -> str:
    """The LLVM IR that finished HIVM runs as. Consumes the module."""
    return str(mlir.llvm.translate_module_to_llvmir(lower(module).module.operation))


class Executable:
    """Made inside the MLIR context from finished HIVM, of which `parse` gives a fresh copy.

    `tile_ir` tells which arrays are written. It and `remarks` are also for profiles.
    """

    def __init__(
        self,
        parse: Callable[[], ir.Module],
        tile_ir: str | None = None,
        remarks: tuple[Diagnostic, ...] = (),
        with_vendor_library: bool = False,
    ) -> None:
        module = parse()
        self._origin = tile_ir, remarks
        self._parse = parse
        self._with_vendor_library = with_vendor_library
        self._target = target_of(module.operation)
        self._warnings = list(unlowerable_forms(module.operation))
        lowered = lower(module, with_vendor_library)
        self._signature = lowered.signature
        self._binder = Binder(lowered.signature)
        self._kernel = lowered.sites.kernel
        self._locations = lowered.sites.locations
        self._uses_addresses = lowered.sites.uses_addresses
        self._tables = {
            name: np.frombuffer(data, np.uint8) for name, data in lowered.sites.tables.items()
        }
        self._code = MachineCode(lowered.module, lowered.sites.symbols)
        cube, vector = (self._code.address_of(name) if name else 0 for name in lowered.entries)
        self._kernel.set_code(cube, vector, self._signature.sub_blocks, lowered.sites.is_folded)
        if "mmad" in lowered.sites.operations:
            load_blas()
        self.name = self._signature.name
        self.parameters = self._binder.parameters

    def launch(
        self,
        grid: int | Sequence[int],
        args: Sequence[Any],
        if_overlapping: Callable[[], Executable] | None = None,
        program: object = None,
    ) -> Launch:
        """Runs the kernel on the current device, and returns when it has finished.

        `if_overlapping` gives what to run instead when an array that the kernel writes may share
        memory with another.
        """
        device = current_device()
        if device.library == "vendor" and not self._with_vendor_library:
            return self._on_vendor_library.launch(grid, args, if_overlapping, program)
        launch, bound = self._bind(grid, args, program)
        if if_overlapping and self._has_hazard(bound.regions):
            return if_overlapping().launch(grid, args, program=program)
        count_launch()
        target = self._target_on(device)
        if device.check:
            for warning in self._warnings:
                warnings.warn(str(warning), RuntimeWarning, stacklevel=3)
        is_timed = device.timing or Stopwatch.running
        timed = device._l2_of(target).for_launch(args) if is_timed else None
        self._add_other_memory(bound)
        run = self._run_merged if self._may_merge(math.prod(launch.grid)) else self._run
        if not unwritten.any_storage():
            estimate = run(target, launch, bound, bool(device.check), timed)
        elif device.check:
            with unwritten.shadows_of(bound.regions) as bound.unwritten:
                estimate = run(target, launch, bound, True, timed)
        else:
            unwritten.forget_all(bound.regions)
            estimate = run(target, launch, bound, False, timed)
        if estimate:
            launch = replace(launch, _profile=self._profile(target, estimate, launch.grid, args))
        device.launches.append(launch)
        return launch

    def rehearse(self, grid: Sequence[int], args: Sequence[Any]) -> None:
        """Runs the kernel, but the device does not check, time or list the launch."""
        launch, bound = self._bind(grid, args)
        self._add_other_memory(bound)
        self._run(self._target_on(current_device()), launch, bound, False, None)

    def reach(self, grid: Sequence[int], args: Sequence[Any]) -> list[memory.Region]:
        """The caller's memory that a launch could access."""
        _, bound = self._bind(grid, args)
        regions = [region for region in bound.regions if region.name.startswith("argument")]
        others = memory.registered() if self._follows_addresses(bound) else []
        return regions + [memory.region_of(storage, "a registered array") for storage in others]

    def _bind(
        self, grid: int | Sequence[int], args: Sequence[Any], program: object = None
    ) -> tuple[Launch, Bound]:
        try:
            sizes = normalize_grid(grid)
            programs = math.prod(sizes)
            blocks = min(programs, self._signature.max_blocks or programs)
            launch = Launch(self.name, sizes, blocks, program=program)
            return launch, self._binder.bind(args, sizes, blocks)
        except (TypeError, ValueError, OverflowError) as error:
            raise ArgumentError(str(error), self._signature.trace) from None

    def _follows_addresses(self, bound: Bound) -> bool:
        return self._uses_addresses or RegionKind.ADDRESS in [each.kind for each in bound.regions]

    @functools.cached_property
    def _on_vendor_library(self) -> Executable:
        vendor.require_available(self._target)
        with tilenpu_dialects.context():
            return Executable(self._parse, *self._origin, with_vendor_library=True)

    def _has_hazard(self, regions: list[memory.Region]) -> bool:
        if not memory.may_overlap(regions):
            return False
        read = [region for region in regions if region.name in self._only_read]
        others = [region for region in regions if region.name not in self._only_read]
        return not read or any(memory.may_overlap([*others, region]) for region in read)

    @functools.cached_property
    def _only_read(self) -> frozenset[str]:
        """The names of the regions of the arrays that the kernel never writes."""
        if (tile_ir := self._origin[0]) is None:
            return frozenset()
        with tilenpu_dialects.context():
            return frozenset(f"argument {name!r}" for name in arrays_only_read(tile_ir))

    def _add_other_memory(self, bound: Bound) -> None:
        for name, data in self._tables.items():
            bound.regions.append(memory.region_of(data, f"@{name}"))
        if self._follows_addresses(bound):
            for storage in memory.registered():
                bound.owners.append(storage)
                bound.regions.append(memory.region_of(storage, "a registered array"))

    def _target_on(self, device: Device) -> Target:
        target = device.chosen or self._target
        if target.family != self._target.family:
            message = f"'{self.name}' is compiled for {self._target.name}, not for {target.name}"
            raise UnsupportedError(message)
        return target

    def _may_merge(self, programs: int) -> bool:
        least, blocks = self._signature.merges_from, self._signature.max_blocks or 0
        return least is not None and programs >= least and blocks > 1

    def _run_merged(
        self, target: Target, launch: Launch, bound: Bound, check: bool, timed: Timed | None
    ) -> _native.Estimate | None:
        """Merged programs share their instructions, so faults are looked for with each apart."""
        apart = replace(launch, blocks=launch.blocks - 1)
        if check:
            with memory.restored(bound.regions):
                self._run(target, apart, bound, check, None)
        try:
            return self._run(target, launch, bound, check, timed)
        except DeviceError as error:
            if not check:
                with memory.restored(bound.regions):
                    try:
                        self._run(target, apart, bound, check, None)
                    except DeviceError as exact:
                        raise (exact if exact.kind == error.kind else error) from None
            raise

    def _run(
        self, target: Target, launch: Launch, bound: Bound, check: bool, timed: Timed | None
    ) -> _native.Estimate | None:
        printed: list[str] = []
        device = current_device() if check else None
        suppressions = faults.current_suppressions() if check else ()
        collects = device is not None and device.check == "all"
        passed: list[Any] | None = [] if collects or suppressions else None
        try:
            outcome = self._kernel.launch(
                _chip(target),
                launch.grid,
                launch.blocks,
                bound.words,
                bound.regions,
                bound.unwritten,
                check,
                _host_threads() if launch.blocks > 1 else 1,
                printed,
                passed,
                *(timed or ()),
            )
        finally:
            if printed:
                print("".join(printed), end="", file=sys.stdout, flush=True)
        if passed is None:
            if isinstance(outcome, tuple):
                raise self._error(*outcome)
            return outcome
        errors = [self._error(*each) for each in passed]
        errors = [e for e in errors if not any(each.covers(e) for each in suppressions)]
        last = [self._error(*outcome)] if isinstance(outcome, tuple) else []
        if device and collects:
            for error in faults.add_distinct(device.faults, errors):
                if device.faults is faults.of_process:  # which nobody may ever look at
                    print(error, file=sys.stderr, flush=True)
            faults.add_distinct(device.faults, last)
        elif errors:
            raise errors[0]
        if isinstance(outcome, tuple):
            raise last[0]
        return outcome

    def _error(
        self,
        kind: FaultKind,
        message: str,
        site: int | None,
        core: str,
        block: int,
        notes: list[tuple[int | None, str]],
    ) -> DeviceError:
        attached = tuple(Diagnostic("note", text, self._trace(at)) for at, text in notes)
        error = DeviceError(kind, message, self._trace(site), attached, core=core, block=block)
        error.kernel = self.name
        return error

    def _profile(
        self,
        target: Target,
        estimate: _native.Estimate,
        grid: tuple[int, int, int],
        args: Sequence[Any],
    ) -> Profile:
        from tilenpu._profile.profile import Profile

        scalars = tuple(int(arg) if isinstance(arg, int | np.integer) else None for arg in args)
        profile = Profile(
            self.name, target, estimate, self._describe_site, *self._origin, grid, scalars
        )
        Stopwatch.add_to_all(profile)
        return profile

    def _describe_site(self, index: int) -> Site:
        from tilenpu._profile.profile import Site

        return Site(self._kernel.site_name(index), self._trace(index))

    def _trace(self, site: int | None) -> Trace:
        with tilenpu_dialects.context():
            return trace_of(None if site is None else self._locations[site])


@functools.cache
def _chip(target: Target) -> _native.Chip:
    return _native.Chip(
        cube_cores=target.cube_cores,
        vector_cores=target.vector_cores,
        sizes=(
            *(target.ub_size, target.l1_size, target.l0c_size, target.l0a_size, target.l0b_size),
            *(target.bias_table_size, _REGISTER_BYTES),
        ),
        # The chip's own instructions check their addresses in the other memories.
        alignments=(target.ub_alignment, target.l1_alignment, _L0C_ALIGNMENT, 1, 1, 1, 1),
        event_ids=target.event_ids,
        cross_core_ids=target.cross_core_flag_ids,
        cross_core_limit=target.cross_core_flag_limit,
        vector_pipe_is_ordered=target.vector_pipe_is_ordered,
        has_library_limits=vendor.runs_on(target),
    )


def _host_threads() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
