"""The pass that says what finished HIVM is."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._driver import Pass, option
from tilenpu._hivm.abi import entries_of, signature_of
from tilenpu._hivm.legality import require_legal
from tilenpu._hivm.levels import Level, require_finished, update_level
from tilenpu._ir import name_of, walk
from tilenpu._passes.wrong_forms import faults_of
from tilenpu._support.errors import CompileError
from tilenpu._targets import target_of
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class VerifyTarget(Pass, name="hivm-verify-target"):
    """Refuses HIVM that is not finished, or that its chip could not run.

    Expects: any module.
    Guarantees: no op changes. The module has one kernel, with the vendor's calling convention;
    no tensor, unplanned buffer, composite op or op of a dialect that the chip does not know; and
    only units and data paths that the chip has. Nor has it a scalar store or atomic in global
    memory, or a DMA, cast, sort or product beyond what the vendor's library gets right. Addresses
    and flags are judged at launch.
    """

    hand_written: bool = option(False, "leave the limits of the vendor's library to the checker")

    def run(self, module: ir.Operation) -> None:
        require_finished(module)
        entries = entries_of(module)
        signature_of(module, entries)
        require_legal(module, entries)
        target = target_of(module)
        for kernel in [] if self.hand_written else entries.functions:
            for op in walk(kernel):
                if fault := next(faults_of(op, target), None):
                    raise CompileError.at(op, f"'{name_of(op)}' {fault}")
        update_level(module, Level.HIVM)
