"""Lets kernels reuse the global memory of tensors that are no longer needed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tilenpu.dialects import ir, tile
from tilenpu.passes import Pass, blocks_of, name_of, replace, users, walk


@dataclass(frozen=True)
class ReuseBuffers(Pass, name="graph-reuse-buffers"):
    """Gives a new tensor the smallest buffer that is large enough, and whose last use is past.

    Expects: a `tile.host` function whose allocations are 1-D.
    Guarantees: a buffer that does not leave its block is freed after its last use. No launch reads
    one tensor and writes another in the same buffer.
    """

    def run(self, module: ir.Operation) -> None:
        for function in blocks_of(module)[0].operations:
            if tile.HOST in function.attributes:
                for block in [b for op in (function, *walk(function)) for b in blocks_of(op)]:
                    _reuse_in(block)


def _reuse_in(block: ir.Block) -> None:
    ops = list(block.operations)
    # The hash of an op changes with its operands, so all lifetimes are found first.
    positions = {
        nested.operation: position for position, op in enumerate(ops) for nested in (op, *walk(op))
    }
    lifetimes = []
    for op in ops:
        if name_of(op) == "memref.alloc":
            uses = list(_uses(op.result))
            if uses and not any(name_of(use).startswith(("scf.", "func.")) for use in uses):
                times = [positions[use.operation] for use in uses]
                lifetimes.append((op, min(times), max(times)))
    last_uses: dict[ir.Value, int] = {}
    for op, first, last in lifetimes:
        free = [each for each, end in last_uses.items() if end < first and _holds(each, op.result)]
        buffer = min(free, key=lambda each: each.type.shape[0], default=op.result)
        if free:
            replace(op, buffer)
        last_uses[buffer] = last
    for buffer, last in last_uses.items():
        with ir.InsertionPoint.after(ops[last]), buffer.location:
            ir.Operation.create("memref.dealloc", operands=[buffer])


def _uses(buffer: ir.Value) -> Iterator[ir.OpView]:
    for op in users(buffer):
        yield op
        if name_of(op) == "memref.reinterpret_cast":
            yield from _uses(op.result)


def _holds(buffer: ir.Value, other: ir.Value) -> bool:
    if buffer.type.element_type != other.type.element_type:
        return False
    if buffer.type.has_static_shape and other.type.has_static_shape:
        return bool(buffer.type.shape[0] >= other.type.shape[0])
    return buffer.type == other.type and list(buffer.owner.operands) == list(other.owner.operands)
