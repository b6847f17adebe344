"""Removes ops and carried values that may use one another, all at once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from tilenpu._analysis.control_flow import Slot, slots_of
from tilenpu._ir import before, blocks_of, constant, name_of, replace, walk
from tilenpu_dialects import erase
from tilenpu_dialects.mlir import ir


def prune(
    function: ir.OpView, ops: Sequence[ir.OpView], is_dead: Callable[[ir.Value], bool]
) -> None:
    """Erases `ops`, none of which holds another, and stops carrying the values that are dead.

    Nothing else may use their results, or those values.
    """
    with ir.InsertionPoint.at_block_begin(blocks_of(function)[0]):
        stand_in = constant(0, "i1")
    for op in ops:
        replace(op, [stand_in] * len(op.results))
    for op in reversed([op for op in walk(function) if len(op.regions)]):
        if dead := [slot for slot in slots_of(op) if is_dead(slot.targets[0])]:
            _drop_slots(op, dead, stand_in)
    erase(stand_in.owner)


def _drop_slots(op: ir.OpView, slots: Sequence[Slot], stand_in: ir.Value) -> None:
    targets = [target for slot in slots for target in slot.targets]
    positions: dict[ir.OpView, set[int]] = {op: set()}
    for slot in slots:
        for user, position in slot.sources:
            positions.setdefault(user, set()).add(position)
    # An op's hash follows its operands, so the keys do not survive what comes next.
    users = list(positions.items())
    for target in targets:
        target.replace_all_uses_with(stand_in)
    arguments = [ir.BlockArgument(t) for t in targets if isinstance(t.owner, ir.Block)]
    for user, dropped in reversed(users):
        _rebuild(user, dropped, targets)
    for argument in reversed(arguments):
        argument.owner.erase_argument(argument.arg_number)


def _rebuild(op: ir.OpView, operands: Collection[int], results: Collection[ir.Value]) -> None:
    """Replaces an op by one without those operands and results."""
    kept = [result for result in op.results if result not in results]
    with before(op):
        new = ir.Operation.create(
            name_of(op),
            [result.type for result in kept],
            [value for position, value in enumerate(op.operands) if position not in operands],
            dict(op.attributes.items()),
            regions=len(op.regions),
        )
    for old_region, new_region in zip(op.regions, new.regions, strict=True):
        for block in list(old_region.blocks):
            block.append_to(new_region)
    for old_result, new_result in zip(kept, new.results, strict=True):
        old_result.replace_all_uses_with(new_result)
    erase(op)
