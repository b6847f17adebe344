"""What the vendor's back end expects at the start of a kernel."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._analysis.arguments import argument_of
from tilenpu._driver import Pass
from tilenpu._hivm.abi import entries_of
from tilenpu._hivm.meetings import is_barrier_of_ranks
from tilenpu._ir import blocks_of, find, is_memref
from tilenpu._targets import target_of
from tilenpu_dialects import hacc, hivm
from tilenpu_dialects.mlir import ir

_RELEVANT = hivm.CrossCoreFlagOp, hivm.SyncBlockOp, hivm.SetFFTSBaseAddrOp, hivm.SetMaskNormOp


@dataclass(frozen=True)
class InitEntryKernel(Pass, name="hivm-init-entry-kernel"):
    """Sets up the state that a core may have kept from the kernel before.

    Expects kernels that each run on one core.
    Guarantees `func_dyn_memref_args` on each; `set_ffts_base_addr` first in one that has cross-core
    flags; and `set_mask_norm` on a chip whose vector unit has a mask register.
    """

    def run(self, module: ir.Operation) -> None:
        for kernel in entries_of(module).functions:
            body, kinds = blocks_of(kernel)[0], set(map(type, find(kernel, *_RELEVANT)))
            if dynamic := [is_memref(a) and not a.type.has_static_shape for a in body.arguments]:
                flags = f"dense<{str(dynamic).lower()}> : vector<{len(dynamic)}xi1>"
                kernel.attributes["func_dyn_memref_args"] = ir.Attribute.parse(flags)
            base = argument_of(kernel, hacc.ArgType.FFTS_BASE_ADDRESS)
            signals = any(issubclass(k, hivm.CrossCoreFlagOp | hivm.SyncBlockOp) for k in kinds)
            signals |= any(map(is_barrier_of_ranks, find(kernel, hivm.CustomOp)))
            with ir.InsertionPoint.at_block_begin(body), kernel.location:
                if signals and base is not None and hivm.SetFFTSBaseAddrOp not in kinds:
                    hivm.SetFFTSBaseAddrOp(base)
                if target_of(kernel).registers is None and hivm.SetMaskNormOp not in kinds:
                    hivm.SetMaskNormOp()
