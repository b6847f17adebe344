"""A kernel that is itself a SIMT function."""

from __future__ import annotations

from tilenpu._ir import before, blocks_of
from tilenpu_dialects import erase, hivm
from tilenpu_dialects.hivm.attributes import VFMode
from tilenpu_dialects.mlir import ir


def call_threads(kernel: ir.OpView) -> None:
    """Moves the kernel's body to a function, which the kernel then only calls."""
    body = blocks_of(kernel)[0]
    *ops, last = body.operations
    name = f"{kernel.attributes['sym_name'].value}.threads"
    with before(kernel):
        threads = kernel.operation.clone()
    threads.attributes["sym_name"] = ir.StringAttr.get(name)
    threads.attributes["hivm.vf_mode"] = VFMode.SIMT.attribute
    if "hacc.entry" in threads.attributes:
        del threads.attributes["hacc.entry"]
    # The compiler ends a kernel by draining its pipes, which is not for threads to do.
    if ops and isinstance(ops[-1], hivm.PipeBarrierOp):
        erase(list(blocks_of(threads)[0].operations)[-2])
        last = ops.pop()
    for op in reversed(ops):
        erase(op)
    with before(last):
        callee = {"callee": ir.FlatSymbolRefAttr.get(name)}
        ir.Operation.create("func.call", [], list(body.arguments), callee)
