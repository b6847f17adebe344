"""Our Triton backend under the name of another, with that one's options and properties."""

import os
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget

from tilenpu._adapters.patches import patch
from tilenpu._adapters.torch.shared_memory import current
from tilenpu._adapters.triton.compiler import NAME, Backend, LaunchOptions
from tilenpu._adapters.triton.driver import Driver, Utilities
from tilenpu.compat import _runtime

_REGISTERS = 65536  # of a CUDA multiprocessor, for code that computes an occupancy


class _Utilities(Utilities):
    def get_device_properties(self, device: object = None) -> dict[str, int]:
        chip = _runtime.chip()
        return super().get_device_properties(device) | {
            "num_aicore": chip.cube_cores,
            "num_vectorcore": chip.vector_cores,
            "max_num_regs": _REGISTERS,
        }

    def load_binary(self, *args: Any) -> Any:
        """Reports one register in use, since such code divides by the count."""
        module, function, _, spills, threads = super().load_binary(*args)
        return module, function, 1, spills, threads


def _with_shared_memory(stage: Callable[..., str], text: str, metadata: dict[str, Any]) -> str:
    """Reports a byte of shared memory in use, for the same reason as the register."""
    metadata["shared"] = max(metadata["shared"], 1)
    return stage(text, metadata)


def activate(
    device: torch.device, arch: Callable[[], int | str], ignored_options: frozenset[str]
) -> None:
    """Makes ours the only backend, for a target named after `device`."""
    warned: set[str] = set()

    class CompatBackend(Backend):
        @staticmethod
        def supports_target(target: GPUTarget) -> bool:
            return bool(target.backend == device.type)

        @property
        def chip(self) -> str:
            return _runtime.chip().spelling

        def parse_options(self, options: Mapping[str, Any]) -> LaunchOptions:
            parsed = super().parse_options(options)
            ignored = ignored_options & options.keys()
            if new := sorted(ignored - warned):
                warned.update(new)
                warnings.warn(f"tilenpu ignores the option {', '.join(new)}", stacklevel=1)
            vars(parsed).update(dict.fromkeys(ignored))  # Triton refuses a keyword that is not here
            return parsed

        def add_stages(self, stages: dict[str, Callable[..., Any]], *args: Any) -> None:
            super().add_stages(stages, *args)
            stages["hivm"] = partial(_with_shared_memory, stages["hivm"])

    class CompatDriver(Driver):
        utils = _Utilities()

        def get_current_target(self) -> GPUTarget:
            return GPUTarget(device.type, arch(), LaunchOptions.warp_size)

        def get_active_torch_device(self) -> torch.device:
            return torch.device(device.type, current.index)

    os.environ["TRITON_DEFAULT_BACKEND"] = NAME
    patch("triton.backends:backends", {NAME: triton.backends.Backend(CompatBackend, CompatDriver)})
    triton.runtime.driver.set_active(CompatDriver())
