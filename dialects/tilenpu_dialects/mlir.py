"""The one seam to MLIR's Python bindings: `from tilenpu_dialects.mlir import ir, arith`.

Everything but `ir` is imported on first use, since some of the generated modules are large.
"""

import importlib
from typing import Any

from torch_mlir import ir
from torch_mlir._mlir_libs import _mlir as bindings

__all__ = ["bindings", "ir"]

_TOP_LEVEL = ("execution_engine", "passmanager", "rewrite", "runtime")


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    package = "torch_mlir" if name in _TOP_LEVEL else "torch_mlir.dialects"
    module = globals()[name] = importlib.import_module(f"{package}.{name}")
    return module
