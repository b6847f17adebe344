"""The pass that gives SIMT functions and their calls the form that the vendor's back end takes."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._driver import Pass
from tilenpu._hivm.functions import device_functions, function_name
from tilenpu._ir import name_of, walk
from tilenpu._targets import target_of
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class LowerSimtLaunches(Pass, name="hivm-lower-simt-launches"):
    """Turns each SIMT function into an `llvm.func` on pointers, and each call into a launch.

    Expects `func.call`, with addresses and synchronisation in place. Guarantees `hivm.vf_mode` on
    each entry of a chip with registers, and `ascend_dpx` ops for a thread's accesses, atomics and
    f32 maths. A function whose memrefs cannot become pointers stays as it is, with a remark.
    """

    def run(self, module: ir.Operation) -> None:
        functions = device_functions(module)
        if not functions or target_of(functions[0]).registers is None:
            return
        threads = {function_name(f): f for f in functions if hivm.is_simt_function(f)}
        calls: dict[str, list[ir.OpView]] = {}
        for caller in functions:
            own = [op for op in walk(caller) if _callee(op) in threads] if threads else []
            for call in own:
                calls.setdefault(_callee(call), []).append(call)
            if "hacc.entry" in caller.attributes and hivm.VF_MODE not in caller.attributes:
                mode = hivm.VFMode.MIX if own else hivm.VFMode.SIMD
                if "nvvm.reqntid" in caller.attributes:  # The kernel itself runs on threads.
                    mode = hivm.VFMode.SIMT
                caller.attributes[hivm.VF_MODE] = mode.attribute
        for name, its_calls in calls.items():
            from tilenpu._passes.outline.simt_entries import launch  # Few kernels need its imports.

            launch(threads[name], its_calls)


def _callee(op: ir.OpView) -> str:
    return str(op.attributes["callee"].value) if name_of(op) == "func.call" else ""
