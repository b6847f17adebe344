"""Rules for control flow.

The ops stay. Whatever a value carries besides itself (the words of a view, whether a scalar is
initialised) crosses their edges in stack slots, and a memref is replaced by a dummy.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilenpu._analysis.layout import static_layout
from tilenpu._ir import CARRIES_PROGRAM, OF_PROGRAM, PROGRAM_LOOP, before, blocks_of, name_of
from tilenpu._native import NO_PROGRAM, Space
from tilenpu._simulator.lowering.function import FunctionLowering, refuse, rule
from tilenpu._simulator.lowering.views import View, type_and_space
from tilenpu._simulator.lowering.words import (
    integer_type,
    is_static,
    load,
    materialize,
    store,
    word_of,
)
from tilenpu._simulator.scalar_work import scalar_work
from tilenpu_dialects.mlir import ir


class _Channel:
    """Carries values like `values` from the operands of some ops to arguments or results."""

    def __init__(self, lowering: FunctionLowering, values: Sequence[ir.Value]) -> None:
        self._lowering = lowering
        self._templates = [self._template(value) for value in values]
        tracked = lowering.loads_scalars
        self._undefined = [lowering.new_slot() if tracked else 0 for _ in values]

    def _template(self, value: ir.Value) -> View | None:
        """A view with a slot for each word that the type leaves open."""
        if not isinstance(value.type, ir.MemRefType):
            return None
        element, space = type_and_space(value)
        sizes, strides, _ = static_layout(value.type)
        known = View(element, space, None if space is Space.GM else 0, None, None, sizes, strides)
        slots = [self._lowering.new_slot() if word is None else word for word in known.words()]
        return known.with_words(slots, 0)

    def send(self, op: ir.OpView, first: int = 0) -> None:
        """Takes the operands of `op` from `first` on."""
        lowering = self._lowering
        with before(op):
            for position, template in enumerate(self._templates):
                value = op.operands[first + position]
                if template is None:
                    store(self._undefined[position], lowering.undefined_in([value]))
                    continue
                view = lowering.views[value]
                if view.space is not template.space:
                    raise refuse(op, "on a memref that was cast to another memory")
                store(self._undefined[position], view.undefined)
                for slot, word in zip(template.words(), view.words(), strict=True):
                    store(slot, word)
                op.operands[first + position] = materialize(0)

    def receive(self, values: Sequence[ir.Value]) -> None:
        for value, template, slot in zip(values, self._templates, self._undefined, strict=True):
            if template is None:
                self._lowering.undefined[value] = load(slot)
                continue
            loaded = [load(word) for word in template.words()]
            self._lowering.views[value] = template.with_words(loaded, load(slot))
            value.set_type(integer_type(64))

    def receive_results(self, op: ir.OpView) -> None:
        with ir.InsertionPoint.after(op):
            self.receive(list(op.results))


@rule("func.return")
def _return(lowering: FunctionLowering, op: ir.OpView) -> None:
    ir.Operation.create("llvm.return")


@rule("scf.if", "scf.index_switch", "scf.execute_region")
def _branch(lowering: FunctionLowering, op: ir.OpView) -> None:
    if any(len(region.blocks) > 1 for region in op.regions):
        raise refuse(op, "with more than one block")
    lowering.keep()
    lowering.require_defined(op, "the condition", lowering.undefined_in(op.operands))
    results = _Channel(lowering, list(op.results))
    for block in blocks_of(op):
        *body, terminator = block.operations
        lowering.lower(body)
        results.send(terminator)
    results.receive_results(op)


@rule("scope.scope")
def _scope(lowering: FunctionLowering, op: ir.OpView) -> None:
    body = [nested for block in blocks_of(op) for nested in block.operations]
    if body and name_of(body[-1]) == "scope.return":
        for result, value in zip(op.results, body.pop().operands, strict=True):
            result.replace_all_uses_with(value)
    for nested in body:
        nested.move_before(op)
    lowering.keep()
    op.erase()
    lowering.lower(body)


@rule("scf.for")
def _for(lowering: FunctionLowering, op: ir.OpView) -> None:
    lowering.keep()
    sites = lowering.sites
    site = sites.add(op, parameters=scalar_work(op))
    lowering.require_defined(op, "a bound", lowering.undefined_in(list(op.operands)[:3]))
    block = blocks_of(op)[0]
    index, *arguments = block.arguments
    *body, terminator = ops = list(block.operations)
    carried = _Channel(lowering, arguments)
    carried.send(op, first=3)
    with before(ops[0]):
        carried.receive(arguments)
        sites.call("iterate_for", site)
        if PROGRAM_LOOP in op.attributes:
            is_carried = CARRIES_PROGRAM in op.attributes and arguments
            sites.call("enter_program", word_of(arguments[0] if is_carried else index))
    lowering.lower(body)
    carried.send(terminator)
    carried.receive_results(op)
    if PROGRAM_LOOP in op.attributes:
        sites.is_folded = True
        with ir.InsertionPoint.after(op):
            sites.call("enter_program", NO_PROGRAM)


@rule("annotation.mark")
def _mark(lowering: FunctionLowering, op: ir.OpView) -> None:
    """Any other is a hint."""
    if OF_PROGRAM in op.attributes:
        lowering.sites.call("enter_program", word_of(op.operands[0]))


@rule("scf.while")
def _while(lowering: FunctionLowering, op: ir.OpView) -> None:
    lowering.keep()
    head, tail = blocks_of(op)
    site = lowering.sites.add(op, parameters=scalar_work(op))
    lowering.sites.call("enter_while", site)
    carried = _Channel(lowering, list(head.arguments))
    passed = _Channel(lowering, list(tail.arguments))
    carried.send(op)

    *body, condition = ops = list(head.operations)
    with before(ops[0]):
        carried.receive(list(head.arguments))
        state = [word for value in head.arguments for word in lowering.operand(value).words()]
        state = [word for word in state if not is_static(word)]
        lowering.sites.call("iterate_while", site, len(state), *state)
    lowering.lower(body)
    with before(condition):
        undefined = lowering.undefined_in([condition.operands[0]])
        lowering.require_defined(op, "the condition", undefined)
    passed.send(condition, first=1)

    *body, terminator = ops = list(tail.operations)
    with before(ops[0]):
        passed.receive(list(tail.arguments))
    lowering.lower(body)
    carried.send(terminator)
    passed.receive_results(op)
