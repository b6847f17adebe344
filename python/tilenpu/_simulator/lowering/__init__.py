"""Lowers finished HIVM to the LLVM dialect.

Scalar arithmetic and control flow stay as they are, for MLIR's own conversions. Every other op has
a rule, in the module for its kind. A memref disappears into the words that describe it. A tile op
becomes a site, which is a record in the native kernel of all that is known now, and one call with
the words that are not.
"""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._driver import run_pipeline
from tilenpu._hivm.abi import Signature, entries_of, signature_of
from tilenpu._hivm.launches import raise_launches
from tilenpu._hivm.legality import require_legal
from tilenpu._simulator.lowering import (
    calls,
    control,
    cube,
    memrefs,
    ranks,
    scalar,
    sequences,
    sync,
    tiles,
)
from tilenpu._simulator.lowering.function import FunctionLowering
from tilenpu._simulator.lowering.sites import Sites
from tilenpu._simulator.vendor.conversion import convert_to_calls
from tilenpu._targets import target_of
from tilenpu_dialects.mlir import ir

__all__ = [
    "Lowered",
    "calls",
    "control",
    "cube",
    "lower",
    "memrefs",
    "ranks",
    "scalar",
    "sequences",
    "sync",
    "tiles",
]

_TO_LLVM = (
    "cse,convert-math-to-funcs,convert-math-to-llvm,convert-math-to-libm,"
    # Some hosts have an instruction that rounds to bf16, but flushes subnormals to zero.
    "arith-expand{include-bf16=true},"
    "convert-scf-to-cf,convert-arith-to-llvm,convert-ub-to-llvm,"
    "convert-func-to-llvm,convert-cf-to-llvm,reconcile-unrealized-casts"
)


@dataclass(frozen=True)
class Lowered:
    module: ir.Module
    signature: Signature
    sites: Sites
    entries: tuple[str | None, str | None]
    """The symbols that a cube core and a vector core run."""


def lower(source: ir.Module, with_vendor_library: bool = False) -> Lowered:
    """Consumes `source`. Raises UnsupportedError for an op that cannot be executed.

    A module for the vendor's library must have been found legal by a lowering without it.
    """
    raise_launches(source.operation)
    entries = entries_of(source.operation)
    signature = signature_of(source.operation, entries)
    if with_vendor_library:
        convert_to_calls(source.operation)
        entries = entries_of(source.operation)
    if entries.vector is not None and target_of(source.operation).registers:
        from tilenpu._simulator.registers.control import mark_callees

        mark_callees(entries.vector)
    # First, so that the divisions in affine maps are guarded like any other.
    run_pipeline(source.operation, ["lower-affine"])
    if entries.vector is not None and "nvvm.reqntid" in entries.vector.attributes:
        from tilenpu._simulator.simt.entry import call_threads

        call_threads(entries.vector)
    if not with_vendor_library:
        require_legal(source.operation, entries)
    module = ir.Module.create()
    sites = Sites(module, with_vendor_library)
    if entries.cube is not None:
        sites.has_flags_per_vector_core = sync.names_one_vector_core(entries.cube)
    cube_entry, vector_entry = (
        None if function is None else FunctionLowering(function, sites, entries.is_mixed).run()
        for function in (entries.cube, entries.vector)
    )
    run_pipeline(module.operation, [_TO_LLVM])
    return Lowered(module, signature, sites, (cube_entry, vector_entry))
