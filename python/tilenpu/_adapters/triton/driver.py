"""Triton's view of the simulator: one synchronous device for each chip."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase

from tilenpu._adapters.triton import autotuning, timing
from tilenpu._adapters.triton.compiler import NAME, LaunchOptions
from tilenpu._adapters.triton.launcher import Launcher, load_program

if TYPE_CHECKING:
    from tilenpu._runtime.program import Program
    from tilenpu._targets import Target

_MAX_THREADS = 2048  # in a SIMT function


def _chip() -> Target:
    from tilenpu._simulator import current_target

    return current_target()


class Utilities:
    """What Triton calls through `driver.active.utils`."""

    def get_device_properties(self, device: object = None) -> dict[str, int]:
        from tilenpu._targets.timing_figures import timing_of

        chip = _chip()
        costs = timing_of(chip)
        return {
            # Triton takes twice their product for the bandwidth of memory.
            "mem_bus_width": round(costs.memory.hbm_rate * 4),
            "mem_clock_rate": costs.megahertz * 1000,
            "max_shared_mem": chip.ub_size,
            "multiprocessor_count": chip.vector_cores,
            "warpSize": LaunchOptions.warp_size,
        }

    def load_binary(
        self, name: str, binary: bytes, shared: int, device: object
    ) -> tuple[Program, Program, int, int, int]:
        """The module, the function, registers used and spilled, and the most threads."""
        program = load_program(binary, name)
        return program, program, 0, 0, _MAX_THREADS

    def unload_module(self, module: Program) -> None:
        """A program is freed with its last reference."""


class Driver(DriverBase):
    launcher_cls = Launcher
    utils = Utilities()

    @classmethod
    def is_active(cls) -> bool:
        if chosen := os.environ.get("TRITON_DEFAULT_BACKEND"):
            return chosen == NAME
        from triton.backends import backends

        return not any(other.driver.is_active() for name, other in backends.items() if name != NAME)

    def get_current_target(self) -> GPUTarget:
        return GPUTarget(NAME, _chip().spelling, LaunchOptions.warp_size)

    def get_current_device(self) -> str:
        """Triton keeps compiled kernels by device, so each chip is a device of its own."""
        return _chip().spelling

    def set_current_device(self, device: object) -> None:
        """`tilenpu.device` chooses the chip."""

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def map_python_to_cpp_type(self, ty: str) -> str:
        raise NotImplementedError("tilenpu launches kernels without generating C++")

    def get_benchmarker(self) -> Any:
        return autotuning.sparing(autotuning.benchmark_config)

    # For triton.testing.do_bench.

    def get_device_interface(self) -> Any:
        return timing

    def get_empty_cache_for_benchmark(self) -> None:
        return None

    def clear_cache(self, cache: None) -> None:
        timing.clear_cache()
