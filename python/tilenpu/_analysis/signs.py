"""Which scalar integers cannot be negative, if their arithmetic does not overflow."""

from __future__ import annotations

from tilenpu._analysis.control_flow import Use, slots_of, uses_of
from tilenpu._ir import block_of, constant_of, name_of, producer
from tilenpu_dialects.mlir import ir

_COUNTS = ("tile.program_id", "tile.num_programs", "tt.get_program_id", "tt.get_num_programs")
_LIKE_OPERANDS = ("arith.addi", "arith.muli", "arith.minsi", "arith.divsi", "arith.select")
_LIKE_FIRST = ("arith.extsi", "arith.index_cast", "arith.remsi", "arith.shrsi", "arith.shli")


def is_natural(value: ir.Value, divisors_are_positive: bool = False) -> bool:
    """Whether it is made from program ids, loop counters and constants in a way that keeps it so.

    Unlike a range, this follows what loops carry: a counter that only grows stays natural.
    """
    pending, seen = [value], {value}
    while pending:
        sources = _sources(pending.pop(), divisors_are_positive)
        if sources is None:
            return False
        pending += (source for source in sources if source not in seen)
        seen.update(sources)
    return True


def _sources(value: ir.Value, divisors_are_positive: bool) -> list[ir.Value] | None:
    """The value is natural if all of these are."""
    if (number := constant_of(value)) is not None:
        return [] if number >= 0 else None
    if divisors_are_positive and any(map(_divides_program_id, uses_of(value))):
        return []
    op = producer(value) or block_of(value).owner.opview
    name = name_of(op)
    if name in _COUNTS or name == "arith.extui":
        return []
    if name.startswith("arith.") and getattr(value.type, "width", 64) < 32:
        return None  # short integers wrap too soon
    if name in _LIKE_FIRST or (name == "arith.divsi" and divisors_are_positive):
        return [op.operands[0]]
    if name in _LIKE_OPERANDS:
        return list(op.operands)[-2:]
    if name in ("arith.maxsi", "arith.andi"):
        return [max(op.operands, key=lambda each: constant_of(each) is not None)]
    if name == "scf.for" and value == op.regions[0].blocks[0].arguments[0]:
        return None if "unsignedCmp" in op.attributes else [op.operands[0]]
    slot = next((slot for slot in slots_of(op) if value in slot.targets), None)
    return slot and [use.value for use in slot.sources]


def _divides_program_id(use: Use) -> bool:
    is_divisor = name_of(use.op) == "arith.divsi" and use.position == 1
    return is_divisor and name_of(producer(use.op.operands[0])) in _COUNTS
