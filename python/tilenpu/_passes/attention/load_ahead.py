"""The products of a step are short, and with two buffers each would wait for its load."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._analysis.control_flow import inputs_of, needed_for
from tilenpu._analysis.layout import byte_size, slice_of
from tilenpu._builders import memrefs
from tilenpu._builders.views import flat_view, strided_view, window
from tilenpu._driver import Pass
from tilenpu._ir import (
    APART,
    before,
    blocks_of,
    clone,
    erase_dead_ops,
    kernels,
    name_of,
    users,
    walk,
)
from tilenpu._ir.arith import add, index_value, mul
from tilenpu._ir.control import loop
from tilenpu._ir.shapes import elements
from tilenpu._passes.attention.groups import STEPS
from tilenpu._passes.memory.multi_buffer import mark_copies
from tilenpu._targets import target_of
from tilenpu_dialects import erase, hivm
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_FILLS = (hivm.ND2NZOp, hivm.VBrcOp)


@dataclass(frozen=True)
class LoadAhead(Pass, name="tile-load-ahead"):
    """Loads the cube's operands for all the steps of a group before its first product.

    Expects: `tile` kernels after `convert-dots-to-hivm`.
    Guarantees: a loop marked `tile.steps` that loads into L1 comes after one that does those loads,
    each step into a part of its own, as far as L1 has room. No such mark remains.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            if not (sweeps := [op for op in walk(kernel) if STEPS in op.attributes]):
                continue
            spare = target_of(kernel).l1_size - 2 * _bytes_in(list(walk(kernel)))
            for sweep in sweeps:
                steps = sweep.attributes[STEPS].value
                del sweep.attributes[STEPS]
                more = (steps - 2) * _bytes_in(list(blocks_of(sweep)[0].operations))
                if 0 < more <= spare and _split(sweep, steps):
                    spare -= more
            erase_dead_ops(kernel)


def _is_in_l1(op: ir.OpView) -> bool:
    return name_of(op) == "memref.alloc" and hivm.space_of(op.result.type) is hivm.AddressSpace.L1


def _bytes_in(ops: list[ir.OpView]) -> int:
    return sum(byte_size(op.result.type) for op in ops if _is_in_l1(op))


def _only_fills(op: ir.OpView) -> bool:
    work = [each for each in (op, *walk(op)) if isinstance(each, hivm.StructuredOp)]
    return bool(work) and all(isinstance(each, _FILLS) for each in work)


def _split(sweep: ir.OpView, steps: int) -> bool:
    [body] = blocks_of(sweep)
    index, *carried = body.arguments
    ops = list(body.operations)
    fills, buffers = list(filter(_only_fills, ops)), list(filter(_is_in_l1, ops))
    needed = {*needed_for(ops, (value for op in fills for value in inputs_of(op))), *fills}
    if not set(carried).isdisjoint(value for op in needed for value in inputs_of(op)):
        return False
    for op in buffers:
        blocks, *rest = shape_of(op.result)
        with before(sweep):
            whole = memrefs.allocate(
                [steps * blocks, *rest], op.result.type.element_type, hivm.AddressSpace.L1
            )
            mark_copies(whole, 1)
        with before(op):
            start = mul(index, elements(op.result))
            for view in users(op.result):
                if name_of(view) == "memref.reinterpret_cast":  # which counts from the allocation
                    [offset], sizes, strides = slice_of(view)
                    with before(view):
                        _replace_view(
                            view.result, strided_view(whole, add(start, offset), sizes, strides)
                        )
            _replace_view(op.result, window(whole, [mul(index, blocks), 0, 0, 0], [blocks, *rest]))
    ops = list(body.operations)
    needed = {*needed_for(ops, (value for op in fills for value in inputs_of(op))), *fills}
    with before(sweep), loop(*sweep.operands[:3]) as step:
        mapping = {index: step}
        index_value(step).owner.owner.attributes[APART] = ir.UnitAttr.get()
        for op in filter(needed.__contains__, ops):
            clone(op, mapping)
    for op in fills:
        erase(op)
    return True


def _replace_view(old: ir.Value, new: ir.Value) -> None:
    """The views of it are made again, as their types tell where they start."""
    for user in dict.fromkeys(users(old)):
        with before(user):
            if name_of(user) == "memref.subview":
                _replace_view(
                    user.result, memrefs.subview(new, *slice_of(user), user.result.type.rank)
                )
            elif name_of(user) == "memref.collapse_shape":
                _replace_view(user.result, flat_view(new))
            elif isinstance(user, hivm.BitcastOp):
                _replace_view(user.result, memrefs.bitcast(new, user.result.type.element_type))
    old.replace_all_uses_with(new)
    erase(old.owner)
