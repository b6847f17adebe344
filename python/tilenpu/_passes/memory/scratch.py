"""The pass that gives vector ops the scratch buffers that the vendor's library needs."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu.builders import allocate
from tilenpu.dialects import hivm, ir
from tilenpu.passes import Pass, before, erase, walk


@dataclass(frozen=True)
class AllocExtraBuffer(Pass, name="hivm-alloc-extra-buffer"):
    """Allocates a `temp_buffer` for each op that needs one and has none.

    Expects no tensors. Guarantees one of the op's `scratch_type()`, in UB.
    """

    def run(self, module: ir.Operation) -> None:
        for op in walk(module, hivm.StructuredOp):
            if "temp_buffer" in op.definition.fields:
                _add_scratch(op)


def _add_scratch(op: hivm.StructuredOp) -> None:
    if not op.values_of("temp_buffer") and (type := op.scratch_type()) is not None:
        with before(op):
            op.rebuild(temp_buffer=allocate(type.shape, type.element_type, hivm.AddressSpace.UB))
        erase(op)
