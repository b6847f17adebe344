"""Launches a kernel in C++, whose arguments are already bytes."""

from __future__ import annotations

import array
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tilenpu._ascendc.kernels import Kernel
from tilenpu._ascendc.unit import Loaded, Unit
from tilenpu._native import RegionKind
from tilenpu._simulator import memory
from tilenpu._simulator.arguments import Bound
from tilenpu._simulator.devices import Launch
from tilenpu._simulator.jit import load_blas
from tilenpu._simulator.launcher import Launcher
from tilenpu._support.diagnostics import Trace
from tilenpu._support.errors import ArgumentError, DeviceError

if TYPE_CHECKING:
    from tilenpu._profile.profile import Site

_MOST_BLOCKS = 65535
_TILE_BYTES = 128 << 10  # All of L0C, which a Matmul may hand to a vector core through GM.


class CppLauncher(Launcher):
    def __init__(self, unit: Unit, loaded: Loaded, kernel: Kernel, name: str | None = None) -> None:
        self.name = name or kernel.name
        self._target, self._adds_sync = unit.target, unit.adds_sync
        self._loaded, self._declared = loaded, kernel
        self._kernel = loaded.code.kernel(
            bool(kernel.cores.cube), kernel.cores.vector, unit.draws_tickets
        )
        self._scratch_bytes = _TILE_BYTES if unit.serves_matmul and min(kernel.cores) else 0
        if kernel.cores.cube:
            load_blas()

    def launch(
        self,
        launch: Launch,
        thunks: tuple[int, int],
        arguments: bytes,
        bound: Bound,
        arrays: Sequence[Any],
    ) -> Launch:
        """`thunks` are for the cube core and the vector cores. `bound` has the regions."""
        if launch.blocks > _MOST_BLOCKS:
            message = f"a launch has at most {_MOST_BLOCKS} blocks, not {launch.blocks}"
            raise ArgumentError(message, self._declared.trace)
        scratch_region = len(bound.regions)
        if self._scratch_bytes:
            size = self._scratch_bytes * self._declared.cores.vector * launch.blocks
            bound.owners.append(scratch := np.zeros(size, np.uint8))
            region = memory.region_of(scratch, "the workspace of Matmul")
            bound.regions.append(region._replace(kind=RegionKind.WORKSPACE))
        words = array.array("q", arguments + bytes(-len(arguments) % 8))
        # As `Word` in lib/ascendc/code.h lists them.
        bound.words = [*thunks, self._adds_sync, self._scratch_bytes, scratch_region, *words]
        return self._perform(launch, bound, arrays, self._run)

    def _error(self, *fault: Any) -> DeviceError:
        return super()._error(*self._loaded.sites.reworded(fault))

    def _describe_site(self, index: int) -> Site:
        from tilenpu._profile.profile import Site

        return Site(self._loaded.sites[index].name, self._trace(index))

    def _trace(self, site: int | None) -> Trace:
        return self._loaded.sites[site].trace or (() if site is None else self._declared.trace)
