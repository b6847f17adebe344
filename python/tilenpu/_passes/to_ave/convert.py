"""The pass that builds vector functions."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._builders.masks import carry_as_bytes
from tilenpu._builders.reshapes import lower_reshapes
from tilenpu._driver import Pass, run_pipeline
from tilenpu._hivm.functions import device_functions
from tilenpu._ir import before, blocks_of, erase_dead_ops, walk
from tilenpu._passes.outline.builder import Outliner
from tilenpu._passes.to_ave.fills import build_fill, is_fill
from tilenpu._passes.to_ave.groups import Groups, Node, closure
from tilenpu._passes.to_ave.nest import Nest
from tilenpu._passes.to_ave.phases import Plan
from tilenpu._passes.to_ave.pressure import hoist_invariants, peak
from tilenpu._passes.to_ave.storage import Storage
from tilenpu._targets import Registers, target_of
from tilenpu_dialects import erase, hivm, outlined
from tilenpu_dialects.mlir import ir

# Of UB: what may wait for further loads, so that one function can take them all.
_WAITING_SHARE = 4


@dataclass(frozen=True)
class ConvertTileToAve(Pass, name="convert-tile-to-ave"):
    """Fuses element-wise work, rearrangements and reductions into vector functions.

    Expects: what `convert-tile-to-hivm` leaves on a chip with vector registers.
    Guarantees: no `tile` op and no arithmetic on tiles. Each function is loops over whole
    registers, needs no more registers than the chip has, and is run by an `outlined.call`. Masks
    in UB are bytes. A chip without registers is left alone.
    """

    def run(self, module: ir.Operation) -> None:
        for kernel in device_functions(module):
            target = target_of(kernel)
            if target.registers is None:
                return
            carry_as_bytes(kernel)
            _outline_fills(kernel, target.registers)
            _Vectorizer(kernel, target.registers, target.ub_size // _WAITING_SHARE).run()
            erase_dead_ops(kernel)
            lower_reshapes(kernel)
            erase_dead_ops(kernel)
            run_pipeline(kernel, ["cse"])


def _marks() -> dict[str, ir.Attribute]:
    """Of a vector function, and of its call."""
    return dict.fromkeys((hivm.VECTOR_FUNCTION, "no_inline"), ir.UnitAttr.get())


def _outline_fills(kernel: ir.OpView, registers: Registers) -> None:
    for op in list(filter(is_fill, walk(kernel))):
        with before(op):
            outliner = Outliner(kernel, "fill", _marks())
            build_fill(op, outliner, registers)
            outliner.call(_marks())
        erase(op)


class _Vectorizer:
    def __init__(self, kernel: ir.OpView, registers: Registers, budget: int) -> None:
        self._kernel, self._registers = kernel, registers
        self._groups = Groups(kernel, budget)
        self._made: dict[ir.Value, ir.Value] = {}

    def run(self) -> None:
        pending = self._groups.members[::-1]
        while pending:
            members = pending.pop()
            if not self._outline(members):
                first, second = members[: len(members) // 2], members[len(members) // 2 :]
                self._groups.needed.update(node.value for node in closure(second)[1])
                pending += second, first
        for old, new in self._made.items():
            old.replace_all_uses_with(new)

    def _outline(self, members: list[Node]) -> bool:
        """Builds nothing, if the function would need too many registers or arguments."""
        outputs = [node for node in members if node.value in self._groups.needed]
        if not outputs:
            return True
        with outputs[-1].value.location:
            outliner = Outliner(self._kernel, "vf", _marks())
            storage = Storage(outliner, outputs, self._made)
            plan = Plan(closure(members)[0], outputs)
            with outliner.body:
                for number in range(len(plan.phases)):
                    Nest(plan, number, storage, self._registers.width).build()
        if not self._allocate_registers(outliner.function) and len(members) > 1:
            erase(outliner.function)
            return False
        with ir.InsertionPoint(members[-1].op), outputs[-1].value.location:
            tiles = outliner.call(_marks(), storage.overwrites)
        self._made.update((node.value, tiles[storage.written[node]]) for node in outputs)
        return True

    def _allocate_registers(self, function: ir.OpView) -> bool:
        [body] = blocks_of(function)
        hoist_invariants(body, self._registers)
        run_pipeline(function, ["cse"])  # which lengthens lives, so it comes before the count
        return len(body.arguments) <= outlined.MOST_OPERANDS and peak(body).fits(self._registers)
