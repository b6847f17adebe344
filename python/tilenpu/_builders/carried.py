"""Changes which values loops and branches pass on, and in what type."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilenpu._analysis.control_flow import Slot, terminator, uses_of
from tilenpu._ir import after_definition, before, name_of, recreate, replace
from tilenpu_dialects import erase
from tilenpu_dialects.mlir import ir


def carry_as(
    slots: Sequence[Slot],
    type_for: Callable[[ir.Value], ir.Type],
    encode: Callable[[ir.Value], ir.Value],
    decode: Callable[[ir.Value], ir.Value],
) -> None:
    """`encode` builds a value of the new type from one of the old, and `decode` the reverse."""
    for target in (target for slot in slots for target in slot.targets):
        uses = uses_of(target)
        target.set_type(type_for(target))
        with after_definition(target), target.location:
            decoded = decode(target)
        for user, position in uses:
            user.operands[position] = decoded
    for source in (source for slot in slots for source in slot.sources):
        with before(source.op):
            source.op.operands[source.position] = encode(source.value)


def with_more_results(
    old: ir.OpView, initial: Sequence[ir.Value], types: Sequence[ir.Type]
) -> ir.OpView:
    """Replaces a loop or a branch by one with more operands and results.

    The caller adds the arguments of its blocks, and uses `pass_on` for each block.
    """
    with before(old):
        new = ir.Operation.create(
            name_of(old),
            [*old.results.types, *types],
            [*old.operands, *initial],
            dict(old.attributes.items()),
            regions=len(old.regions),
        )
        for source, target in zip(old.regions, new.regions, strict=True):
            if len(source.blocks):
                source.blocks[0].append_to(target)
            else:
                with ir.InsertionPoint(target.blocks.append()):
                    ir.Operation.create("scf.yield")
    replace(old, list(new.results)[: len(old.results)])
    return new.opview


def pass_on(block: ir.Block, values: Sequence[ir.Value]) -> None:
    """Adds operands to the block's terminator."""
    end = terminator(block)
    with before(end):
        recreate(end, [*end.operands, *values], [])
    erase(end)
