"""The bits of the control register that vector functions rely on."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._analysis.control_flow import terminator
from tilenpu._driver import Pass
from tilenpu._hivm.functions import device_functions, runs_on_vector_pipe
from tilenpu._ir import before, blocks_of, find
from tilenpu._targets import target_of
from tilenpu_dialects import ave, hivm
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class SetControlBits(Pass, name="hivm-set-control-bits"):
    """Turns off the saturation that a chip with vector registers starts with.

    Expects HIVM. Guarantees that each kernel lets a conversion's own `sat` decide, keeps
    infinities and NaN in 16-bit floats, and gives the choice back before it returns. A kernel
    that has a `set_ctrl` already is left alone, and so is a chip without registers.
    """

    def run(self, module: ir.Operation) -> None:
        for kernel in device_functions(module):
            if runs_on_vector_pipe(kernel) or target_of(kernel).registers is None:
                continue
            if find(kernel, hivm.SetCtrlOp):
                continue
            body = blocks_of(kernel)[0]
            with ir.InsertionPoint.at_block_begin(body), kernel.location:
                hivm.SetCtrlOp(enable=False, idx=ave.ControlBit.OVERRIDES_SATURATION)
                hivm.SetCtrlOp(enable=True, idx=ave.ControlBit.FLOATS_OVERFLOW)
            with before(terminator(body)):
                hivm.SetCtrlOp(enable=True, idx=ave.ControlBit.OVERRIDES_SATURATION)
