"""A kernel that is ready to launch."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

import tilenpu_dialects
from tilenpu import _native
from tilenpu._hivm.legality import unlowerable_forms
from tilenpu._native import RegionKind
from tilenpu._simulator import memory, vendor
from tilenpu._simulator.arguments import Binder, Bound, normalize_grid
from tilenpu._simulator.devices import Launch, current_device
from tilenpu._simulator.jit import MachineCode, load_blas
from tilenpu._simulator.launcher import Launcher
from tilenpu._simulator.lowering import lower
from tilenpu._simulator.written import arrays_only_read
from tilenpu._support.diagnostics import Diagnostic, Trace, trace_of
from tilenpu._support.errors import ArgumentError, DeviceError, UnsupportedError
from tilenpu._targets import Target, target_of
from tilenpu_dialects import mlir
from tilenpu_dialects.mlir import ir

if TYPE_CHECKING:
    from tilenpu._profile.profile import Site
    from tilenpu._simulator.l2 import Timed


def llvm_ir(module: ir.Module) -> str:
    """The LLVM IR that finished HIVM runs as. Consumes the module."""
    return str(mlir.llvm.translate_module_to_llvmir(lower(module).module.operation))


class Executable(Launcher):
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
        if device.check:
            for warning in self._warnings:
                warnings.warn(str(warning), RuntimeWarning, stacklevel=3)
        self._add_other_memory(bound)
        run = self._run_merged if self._may_merge(math.prod(launch.grid)) else self._run
        return self._perform(launch, bound, args, run)

    def rehearse(self, grid: Sequence[int], args: Sequence[Any]) -> None:
        """Runs the kernel, but the device does not check, time or list the launch."""
        launch, bound = self._bind(grid, args)
        self._add_other_memory(bound)
        if self._is_on_node(bound):
            message = "a kernel that other ranks can see cannot be run twice, as the debugger must"
            raise UnsupportedError(message, self._signature.trace)
        self._run(self._target_on(current_device()), launch, bound, False, None)

    def reach(self, grid: Sequence[int], args: Sequence[Any]) -> list[memory.Region]:
        """The caller's memory that a launch could access."""
        _, bound = self._bind(grid, args)
        regions = [region for region in bound.regions if region.name.startswith("argument")]
        others = memory.registered() if self._follows_addresses(bound) else []
        return regions + [memory.region_of(storage, "a registered array") for storage in others]

    def follows_addresses(self, grid: int | Sequence[int], args: Sequence[Any]) -> bool:
        """Whether a launch could reach memory through an integer."""
        return self._follows_addresses(self._bind(grid, args)[1])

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

    def _may_merge(self, programs: int) -> bool:
        least, blocks = self._signature.merges_from, self._signature.max_blocks or 0
        return least is not None and programs >= least and blocks > 1

    def _run_merged(
        self, target: Target, launch: Launch, bound: Bound, check: bool, timed: Timed | None
    ) -> _native.Estimate | None:
        """Merged programs share their instructions, so faults are looked for with each apart."""
        apart = replace(launch, blocks=launch.blocks - 1)
        if self._is_on_node(bound):
            return self._run(target, apart if check else launch, bound, check, timed)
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

    def _describe_site(self, index: int) -> Site:
        from tilenpu._profile.profile import Site

        return Site(self._kernel.site_name(index), self._trace(index))

    def _traces(self) -> list[Trace]:
        with tilenpu_dialects.context():
            return list(map(functools.cache(trace_of), self._locations))

    def _trace(self, site: int | None) -> Trace:
        with tilenpu_dialects.context():
            return trace_of(None if site is None else self._locations[site])
