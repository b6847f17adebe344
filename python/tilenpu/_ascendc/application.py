"""Runs the `main` of a file, and answers its calls of AscendCL."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilenpu._ascendc.launcher import CppLauncher
from tilenpu._ascendc.sites import line_of
from tilenpu._ascendc.unit import Unit
from tilenpu._native import Request
from tilenpu._simulator import memory, unwritten
from tilenpu._simulator.arguments import Bound
from tilenpu._simulator.devices import Launch, Stopwatch
from tilenpu._support.errors import Error, UnsupportedError

_TRAILER = """
extern "C" __attribute__((visibility("default"))) int tilenpu_main(int count, char** words) {
  return reinterpret_cast<int (*)(int, char**)>(&main)(count, words);
}"""
_BLOCK = 32  # AscendCL rounds each allocation up to it.


class Application:
    def __init__(self, unit: Unit) -> None:
        if unit.differs_between_cores:
            raise UnsupportedError(
                f"{unit.path} has a main, and tests a macro such as __DAV_CUBE__;"
                " write `if ASCEND_IS_AIC` instead, or launch its kernel from Python"
            )
        self._unit, self._loaded = unit, unit.load(_TRAILER)
        self._launchers = {
            name: CppLauncher(unit, self._loaded, kernel) for name, kernel in unit.kernels.items()
        }
        self._allocations: dict[int, tuple[np.ndarray[Any, Any], memory.Region]] = {}
        self._stopwatch: Stopwatch | None = None

    def run(self, arguments: Sequence[str]) -> int:
        """Returns its exit status."""
        sys.stdout.flush()
        code, sites = self._loaded.code, self._loaded.sites
        words = [str(self._unit.path), *arguments]
        outcome = code.run_main(code.address_of(0, "tilenpu_main"), words, self._answer)
        if isinstance(outcome, int):
            return outcome
        fault = sites.reworded(outcome)
        raise Error(f"on the host, {fault[1]}", sites[fault[2]].trace, sites.notes_of(fault))

    def _answer(
        self, kind: Request, name: str, first: int, second: int, data: bytes, site: int
    ) -> int:
        match kind:
            case Request.ALLOCATE:
                return self._allocate(second, site)
            case Request.RELEASE:
                if self._allocations.pop(first, None) is None:
                    raise self._misuse(
                        site, "is given an address that is free, or not of aclrtMalloc"
                    )
            case Request.READ | Request.WRITE | Request.FILL:
                self._access(kind, first, second, site)
            case Request.LAUNCH:
                self._launch(name, first, second, data, site)
            case Request.PICOSECONDS:
                self._stopwatch = self._stopwatch or Stopwatch()
                return round(self._stopwatch.microseconds * 1e6)
            case Request.FIGURE:
                return int(getattr(self._unit.target, name))
        return 0

    def _allocate(self, size: int, site: int) -> int:
        try:
            array = np.zeros(size + -size % _BLOCK, np.uint8)
        except (MemoryError, ValueError):
            return 0
        region = memory.region_of(array, f"the memory from {line_of(site)}")
        self._allocations[region.pointer] = array, region
        unwritten.allocated(array, region.pointer, array.size)
        unwritten.written(region.pointer, size, (array.size - size,), (1,))
        return region.pointer

    def _access(self, kind: Request, address: int, size: int, site: int) -> None:
        for start, (array, _) in self._allocations.items():
            if start <= address < start + array.size:
                if (over := address + size - start - array.size) > 0:
                    raise self._misuse(site, f"runs {over} bytes past the end of its device memory")
                if kind is not Request.READ:
                    unwritten.written(start, address - start, (size,), (1,))
                return
        if size and kind is not Request.FILL:
            raise self._misuse(site, "is given an address that is not in device memory")

    def _launch(self, name: str, blocks: int, thunk: int, arguments: bytes, site: int) -> None:
        if name not in self._launchers or blocks < 1:
            why = (
                f"has {blocks} blocks"
                if name in self._launchers
                else "is of no __global__ function"
            )
            raise Error(f"the launch of '{name}' {why}", self._loaded.sites[site].trace)
        arrays = [array for array, _ in self._allocations.values()]
        bound = Bound([], [region for _, region in self._allocations.values()], [])
        launch = Launch(name, (blocks, 1, 1), blocks)
        self._launchers[name].launch(launch, (thunk, thunk), arguments, bound, arrays)

    def _misuse(self, site: int, what: str) -> Error:
        name, trace = self._loaded.sites[site]
        return Error(f"'{name}' {what}", trace)
