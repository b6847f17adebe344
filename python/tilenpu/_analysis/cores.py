"""Which ops of a mixed kernel each core runs."""

from __future__ import annotations

from tilenpu._analysis.control_flow import Slot, Use, slots_of, terminator
from tilenpu._analysis.pipes import home_cores
from tilenpu._ir import OF_PROGRAM, blocks_of, name_of, producer, users, walk
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir

RECEIVED = "tilenpu.received"
"""Marks the load by which the cube core gets a scalar that the vector core just stored."""


class CoreSlice:
    """The ops that belong to a core, and all that they need: operands, loops and branches."""

    def __init__(self, function: ir.OpView, core: hivm.CoreType) -> None:
        self.ops: set[ir.OpView] = {function}
        self.values: set[ir.Value] = set()
        self.foreign: list[ir.Value] = []
        """Values that it needs, but only the other core can compute."""
        self._core = core
        self._pending: list[ir.Value] = []
        self._slots: dict[ir.Value, Slot] = {}
        self._passed: set[Use] = set()
        ops = list(walk(function))
        for op in ops:
            for slot in slots_of(op):
                self._slots.update(dict.fromkeys(slot.targets, slot))
                self._passed.update(slot.sources)
        self._add_op(terminator(blocks_of(function)[0]))
        for op in ops:
            if core in home_cores(op):
                self._add_op(op)
        self._close()
        # Such as barriers: they are no reason for a core to enter a loop or a branch.
        for op in ops:
            has_no_result = isinstance(op, hivm.HIVMOp) and not len(op.results)
            is_for_both = has_no_result or OF_PROGRAM in op.attributes
            if is_for_both and not home_cores(op) and op.parent.opview in self.ops:
                self._add_op(op)
        self._close()

    def _add_op(self, op: ir.OpView) -> None:
        if op in self.ops:
            return
        self.ops.add(op)
        self._pending += (v for i, v in enumerate(op.operands) if Use(op, i) not in self._passed)
        self._add_op(op.parent.opview)
        for block in blocks_of(op):
            self._add_op(terminator(block))

    def _close(self) -> None:
        while self._pending:
            value = self._pending.pop()
            if value in self.values:
                continue
            self.values.add(value)
            op = producer(value)
            if slot := self._slots.get(value):
                self._pending += (*slot.targets, *(source.value for source in slot.sources))
                self._add_op(op or value.owner.owner.opview)
            elif (
                op is not None and RECEIVED in op.attributes and self._core is hivm.CoreType.VECTOR
            ):
                self._pending.append(sent_value(op))
            elif op is not None and home_cores(op) not in ((), (self._core,)):
                self.foreign.append(value)
            elif op is not None:
                self._add_op(op)


def sent_value(load: ir.OpView) -> ir.Value:
    """What the vector core stored for a load that is marked RECEIVED."""
    (dma,) = (user for user in users(load.operands[0]) if isinstance(user, hivm.StoreOp))
    (store,) = (user for user in users(dma.src) if name_of(user) == "memref.store")
    return store.operands[0]
