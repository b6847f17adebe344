"""Spares the commands that compile the import of NumPy, which was a third of a short run."""

import importlib
import sys
from types import ModuleType
from typing import Any


class _NumPyOnDemand(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("numpy"), name)


def import_bindings() -> None:
    """MLIR's bindings want NumPy for four attribute builders, which now import it when called."""
    if "numpy" in sys.modules:
        return
    sys.modules["numpy"] = _NumPyOnDemand("numpy")
    try:
        importlib.import_module("tilenpu_dialects.mlir")
    finally:
        del sys.modules["numpy"]
