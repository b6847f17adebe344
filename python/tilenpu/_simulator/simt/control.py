"""Rules for branches, loops and calls, any of which the threads may take differently."""

from __future__ import annotations

from collections.abc import Sequence

from tilenpu._driver import run_pipeline
from tilenpu._ir import blocks_of, name_of, producer, walk
from tilenpu._simulator.lowering.function import refuse
from tilenpu._simulator.simt.program import Opcode
from tilenpu._simulator.simt.translation import (
    Translation,
    Value,
    registers_of,
    rule,
    with_registers,
)
from tilenpu._support.errors import CompileError
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir

_VIEWS = ("memref.subview", "memref.collapse_shape", "memref.expand_shape")


def run_function(
    translation: Translation, function: ir.OpView, arguments: Sequence[Value]
) -> list[Value]:
    if any(name_of(op) in _VIEWS for op in walk(function)):
        run_pipeline(function, ["expand-strided-metadata", "lower-affine"])
    translation.callers.append(function.attributes["sym_name"].value)
    results = translation.run(blocks_of(function)[0], arguments)
    translation.callers.pop()
    return results


@rule("func.call")
def _call(translation: Translation, op: ir.OpView) -> list[Value]:
    name = op.attributes["callee"].value
    callee = translation.caller.symbols[name]
    if hivm.is_vector_function(callee):
        raise CompileError.at(op, f"a thread cannot call the vector function '{name}'")
    if name in translation.callers:
        raise refuse(op, "recursively")
    if len(blocks_of(callee)) != 1:
        raise refuse(op, "unless the function is one block")
    return run_function(translation, callee, [translation.values[value] for value in op.operands])


@rule("scf.if")
def _if(translation: Translation, op: ir.OpView) -> list[Value]:
    sides = [lambda block=block: translation.run(block) for block in blocks_of(op)]
    return translation.branch(op, translation[op.operands[0]], *sides)


@rule("scf.for")
def _for(translation: Translation, op: ir.OpView) -> list[Value]:
    program = translation.program
    lower, upper, step, *initial = op.operands
    index = program.copy(translation[lower])
    carried = translation.variables([translation.values[value] for value in initial])
    below = "ult" if "unsignedCmp" in op.attributes else "slt"
    with program.loop():
        stays = program.compute(below, index, translation[upper], is_wide=False)
        program.emit(Opcode.STAY, stays, site=translation.site(op))
        translation.assign(op, carried, translation.run(blocks_of(op)[0], [index, *carried]))
        # Threads that have left have no use for theirs, so the index can stay a formula.
        program.emit(Opcode.MOVE, program.compute("addi", index, translation[step]), output=index)
    return carried


@rule("scf.while")
def _while(translation: Translation, op: ir.OpView) -> list[Value]:
    program = translation.program
    before, after = blocks_of(op)
    translation.polls |= _deciders(op)
    carried = translation.variables([translation.values[value] for value in op.operands])
    site, reads = translation.site(op), translation.memory_reads
    with program.loop():
        condition, *forwarded = translation.run(before, carried)
        results = [
            with_registers(value, [program.outlasting(r) for r in registers_of(value)])
            for value in forwarded
        ]
        translation.assign(op, results, forwarded)
        program.emit(Opcode.STAY, *registers_of(condition), site=site)
        translation.assign(op, carried, translation.run(after, results))
        if translation.memory_reads > reads:
            program.emit(Opcode.RETRY, site=site)
    return results


def _deciders(loop: ir.OpView) -> set[ir.Value]:
    """The values inside a `while` loop that its condition is computed from."""
    before, after = blocks_of(loop)
    condition, again = (list(block.operations)[-1].operands for block in (before, after))
    sources = dict(zip(before.arguments, again, strict=True))
    sources |= zip(after.arguments, list(condition)[1:], strict=True)
    inside = {result for op in walk(loop) for result in op.results}
    found, pending = set(), [condition[0]]
    while pending:
        value = pending.pop()
        if value in found:
            continue
        found.add(value)
        if value in sources:
            pending.append(sources[value])
        elif value in inside and (op := producer(value)):
            pending += op.operands
            pending += (v for block in blocks_of(op) for v in list(block.operations)[-1].operands)
    return found & inside
