"""Compiles a module of the LLVM dialect for the host."""

from __future__ import annotations

import ctypes
import functools
import importlib.metadata
from collections.abc import Mapping

from tilenpu import _native
from tilenpu_dialects import mlir
from tilenpu_dialects.mlir import ir


class MachineCode:
    """Owns the code of a module whose external functions are at `symbols`."""

    def __init__(self, module: ir.Module, symbols: Mapping[str, int]) -> None:
        _require_headroom("to compile the kernel for the host", 32 << 20)
        # A kernel spends its time in the library, so optimising it would only delay the launch.
        self._engine = mlir.execution_engine.ExecutionEngine(
            module, opt_level=0, enable_object_dump=False, enable_pic=True
        )
        compiler_runtime = {
            name: address for name, address in entry_points().items() if name.startswith("__")
        }
        for name, address in (compiler_runtime | dict(symbols)).items():
            self._engine.raw_register_runtime(name, ctypes.c_void_p(address))

    def address_of(self, function: str) -> int:
        address: int = self._engine.raw_lookup(function)
        assert address, f"the JIT could not compile {function}"
        return address


entry_points = functools.cache(_native.entry_points)


@functools.cache
def load_blas() -> None:
    """Gives the cube its GEMM. Only kernels that multiply pay for loading it."""
    _require_headroom("to load BLAS", 192 << 20)
    # Importing the package would make its symbols global, and so replace SciPy's own copy.
    files = importlib.metadata.files("scipy-openblas32") or []
    library = next(file for file in files if file.name.startswith("libscipy_openblas"))
    blas = ctypes.CDLL(str(library.locate()))
    # Blocks already run on all the host's cores.
    blas.scipy_openblas_set_num_threads(1)
    address = ctypes.cast(blas.scipy_cblas_sgemm, ctypes.c_void_p).value
    assert address is not None
    _native.use_sgemm(address)


def _require_headroom(purpose: str, size: int) -> None:
    """LLVM and BLAS end the process when they run out."""
    if not _native.has_headroom(size):
        raise MemoryError(f"the process lacks the {size >> 20} MiB {purpose}")
