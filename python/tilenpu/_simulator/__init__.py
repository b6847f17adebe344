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

__all__ = [
    "Device",
    "Executable",
    "Launch",
    "Stopwatch",
    "asarray",
    "current_device",
    "current_target",
    "device",
    "llvm_ir",
    "register",
]
