"""The pass that says what finished HIVM is."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._driver import Pass
from tilenpu._hivm.abi import entries_of, signature_of
from tilenpu._hivm.legality import require_legal
from tilenpu._hivm.levels import Level, require_finished, update_level
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class VerifyTarget(Pass, name="hivm-verify-target"):
    """Refuses HIVM that is not finished, or that its chip could not run.

    Expects: any module.
    Guarantees: no op changes. The module has one kernel, with the vendor's calling convention;
    no tensor, unplanned buffer, composite op or op of a dialect that the chip does not know; and
    only units and data paths that the chip has. Addresses and flags are judged at launch.
    """

    def run(self, module: ir.Operation) -> None:
        require_finished(module)
        entries = entries_of(module)
        signature_of(module, entries)
        require_legal(module, entries)
        update_level(module, Level.HIVM)
