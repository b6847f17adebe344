"""Runs finished HIVM: lowers it to LLVM IR, compiles that, and launches it on the native core."""

from tilenpu._simulator.devices import (
    Device,
    Launch,
    Stopwatch,
    current_device,
    current_target,
    device,
)
from tilenpu._simulator.executable import Executable, llvm_ir
from tilenpu._simulator.memory import asarray, register
from tilenpu._simulator.origins import Origin, current_origin, launches_so_far, set_origin

__all__ = [
    "Device",
    "Executable",
    "Launch",
    "Origin",
    "Stopwatch",
    "asarray",
    "current_device",
    "current_origin",
    "current_target",
    "device",
    "launches_so_far",
    "llvm_ir",
    "register",
    "set_origin",
]
