"""An MLIR tile compiler and simulator for Ascend NPUs.

`import triton` imports this package, so every name is loaded on first use: importing it starts
no thread and loads no MLIR.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tilenpu import analysis, compat, dialects, passes, testing
    from tilenpu._runtime.program import compile, load
    from tilenpu._simulator import asarray, device
    from tilenpu._support.errors import CompileError, DeviceError
    from tilenpu._tuning import tune

__all__ = [
    "CompileError",
    "DeviceError",
    "analysis",
    "asarray",
    "compat",
    "compile",
    "device",
    "dialects",
    "load",
    "passes",
    "testing",
    "tune",
]

_HOMES = {
    "CompileError": "_support.errors",
    "DeviceError": "_support.errors",
    "asarray": "_simulator",
    "compile": "_runtime.program",
    "device": "_simulator",
    "load": "_runtime.program",
    "tune": "_tuning",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name not in _HOMES:
        return import_module(f"{__name__}.{name}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
