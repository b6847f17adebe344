"""TILENPU_COMPAT enables its mode as torch is imported, in any script and in its children."""

import os
import sys
from importlib.machinery import ModuleSpec
from typing import Any

from tilenpu import compat


def enable_when_possible() -> None:
    """A mode imports from torch, Triton and tilenpu, so it waits until those are whole."""
    if compat._lock.locked():  # `enable` is what imports torch
        return
    frame: Any = sys._getframe()
    outermost = None
    while frame := frame.f_back:
        spec = frame.f_globals.get("__spec__")
        if getattr(spec, "_initializing", False) and spec.name.partition(".")[0] in _NEEDED:
            outermost = spec
    if type(outermost) is ModuleSpec:
        outermost.__class__ = _Watched
    else:
        _enable()


_NEEDED = ("tilenpu", "torch", "triton")


class _Watched(ModuleSpec):
    """Python has no hook for the end of an import, but it clears this flag then."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "_initializing" and self.name in sys.modules:  # or else the import has failed
            object.__setattr__(self, "__class__", ModuleSpec)
            _enable()


def _enable() -> None:
    try:
        compat.enable(os.environ["TILENPU_COMPAT"])
    except ValueError as error:
        raise ValueError(f"TILENPU_COMPAT: {error}") from None
