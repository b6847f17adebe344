"""MLIR dialects defined in Python, and the context that holds them."""

from __future__ import annotations

import functools
import gc
import importlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tilenpu_dialects.mlir import bindings, ir

__all__ = ["DIALECTS", "context", "erase", "load_imported", "load_named_in"]

# Each is a module of this package, named after the dialect that it defines. Defining them
# all takes longer than most commands do, so each waits until code imports it or text names it.
DIALECTS = (
    "annotation",
    "ascend_dpx",
    "ave",
    "graph",
    "hacc",
    "hfusion",
    "hivm",
    "hivm_regbaseintrins",
    "memref_ext",
    "outlined",
    "scope",
    "tile",
    "tt",
    "ttg",
)

_lock = threading.RLock()
# A child would inherit the lock, and half-changed IR, from a thread that it does not have.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def context() -> Iterator[ir.Context]:
    """Enters the process's MLIR context and an unknown location, one thread at a time."""
    with _lock, _rare_collections(), _shared_context() as shared, ir.Location.unknown():
        load_imported()
        yield shared


def load_named_in(text: str) -> None:
    """Loads the dialects that MLIR text may use into the current context."""
    for name in DIALECTS:
        if f"{name}." in text or f"#{name}<" in text:
            importlib.import_module(f"{__name__}.{name}")
    if "memref.collapse_shape" in text:  # some forms of it are read as an op of ours
        importlib.import_module(f"{__name__}.memref_ext")
    load_imported()


def load_imported() -> None:
    """Loads the dialects that have been imported into the current context."""
    from tilenpu_dialects.base import Dialect

    for name, dialect in list(Dialect.registry.items()):
        if not dialect.is_loaded:
            if name in DIALECTS:  # another thread may be halfway through its ops
                importlib.import_module(f"{__name__}.{name}")
            with ir.Location.unknown():
                dialect.load()


def erase(op: ir.Operation | ir.OpView) -> None:
    """Erases an op. Left to MLIR, erasing one that is still used crashes the process."""
    for result in op.results:
        for use in result.uses:
            user = use.owner.operation.name
            raise ValueError(f"cannot erase '{op.operation.name}': '{user}' still uses its result")
    op.erase()


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Work on IR makes many objects and few cycles: collecting took a tenth of a first launch."""
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and max(thresholds[0], _ALLOCATIONS_BETWEEN_COLLECTIONS))
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@functools.cache
def _shared_context() -> ir.Context:
    shared = ir.Context()
    # Verifiers are Python code: on MLIR's threads they would wait for the GIL forever.
    shared.enable_multithreading(False)
    # The bindings import a dialect's module whenever they meet its attributes, and remember
    # only the imports that succeed.
    bindings.globals.dialect_search_modules = [__name__, *bindings.globals.dialect_search_modules]
    importlib.import_module(f"{__name__}.hacc")  # any module may be given a target
    return shared
