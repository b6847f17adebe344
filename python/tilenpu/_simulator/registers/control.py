"""What the control register holds when each vector function is called."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from tilenpu._ir import before, blocks_of, name_of, walk
from tilenpu._simulator.lowering.function import refuse
from tilenpu_dialects import hivm
from tilenpu_dialects.ave import ControlBit
from tilenpu_dialects.mlir import ir

_CONTROL = "tilenpu.control"
# What is known of a bit.
_CLEAR, _SET, _UNTOUCHED, _VARIES = range(4)
_Bits: TypeAlias = dict[int, int]


@dataclass(frozen=True)
class Control:
    """The control register, for one vector function."""

    bits: _Bits
    follows_chip: bool
    """Whether the kernel has a `set_ctrl`, as all that the vendor and we compile do.

    Without one it is from an earlier release, or written by hand. Its ops then do as they say,
    and the checker reports where the chip would not.
    """

    @staticmethod
    def of(function: ir.OpView) -> Control:
        if (known := function.attributes.get(_CONTROL)) is None:
            return Control(dict.fromkeys(ControlBit, _UNTOUCHED), follows_chip=False)
        return Control(dict(zip(ControlBit, known, strict=True)), follows_chip=True)

    def is_set(self, bit: ControlBit, op: ir.OpView) -> bool:
        if self.bits[bit] == _VARIES:
            raise refuse(op, f"where ctrl[{bit}] depends on a branch or a loop of the kernel")
        if self.bits[bit] == _UNTOUCHED:
            return bit is ControlBit.OVERRIDES_SATURATION
        return self.bits[bit] == _SET

    def is_chosen(self, *bits: ControlBit) -> bool:
        """Whether the kernel has set or cleared any of them."""
        return any(self.bits[bit] != _UNTOUCHED for bit in bits)


def mark_callees(kernel: ir.OpView) -> None:
    """Leaves on each vector function what `Control.of` reads, and copies one that needs two."""
    if not _sets_bits(kernel):
        return
    calls: list[tuple[ir.OpView, _Bits]] = []
    _follow(blocks_of(kernel)[0], dict.fromkeys(ControlBit, _UNTOUCHED), calls)
    symbols = ir.SymbolTable(kernel.parent)
    versions: dict[tuple[str, ir.Attribute], ir.OpView] = {}
    for call, bits in calls:
        name, known = call.attributes["callee"].value, ir.DenseI8ArrayAttr.get(list(bits.values()))
        if not hivm.is_vector_function(callee := symbols[name]):
            continue
        if (name, known) not in versions:
            if _CONTROL in callee.attributes:
                with before(callee):
                    callee = callee.operation.clone()
                callee.attributes["sym_name"] = ir.StringAttr.get(f"{name}\0{len(versions)}")
            callee.attributes[_CONTROL] = known
            versions[name, known] = callee
        version = versions[name, known].attributes["sym_name"].value
        call.attributes["callee"] = ir.FlatSymbolRefAttr.get(version)


def _sets_bits(parent: ir.OpView) -> bool:
    return any(isinstance(op, hivm.SetCtrlOp) for op in walk(parent))


def _follow(block: ir.Block, bits: _Bits, calls: list[tuple[ir.OpView, _Bits]]) -> _Bits:
    """Lists each call with the bits that it sees, and returns the bits at the block's end."""
    for op in block.operations:
        if isinstance(op, hivm.SetCtrlOp) and op.idx in bits:
            bits = bits | {op.idx: _SET if op.enable else _CLEAR}
        elif name_of(op) == "func.call":
            calls.append((op, bits))
        elif blocks := blocks_of(op):
            after = bits
            for inner in blocks if _sets_bits(op) else ():
                ending = _follow(inner, bits, [])
                after = {bit: at if at == ending[bit] else _VARIES for bit, at in after.items()}
            for inner in blocks:  # A loop's body may follow itself.
                _follow(inner, bits if name_of(op) == "scf.if" else after, calls)
            bits = after
    return bits
