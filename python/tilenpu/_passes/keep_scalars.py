"""The pass that keeps what a reduction gives on the vector unit."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._analysis.control_flow import Slot, slots_of, uses_of
from tilenpu._builders.carried import carry_as
from tilenpu._driver import Pass
from tilenpu._ir import (
    before,
    broadcast,
    erase_dead_ops,
    find,
    is_elementwise,
    is_tile,
    kernels,
    long_axes,
    name_of,
    only_element,
    producer,
    recreate,
    replace,
    reshape,
    shaped,
    splat,
    users,
    walk,
)
from tilenpu._ir.arith import index_value
from tilenpu._ir.shapes import elements
from tilenpu._passes.buffer_instructions import ELEMENTS
from tilenpu._targets import target_of
from tilenpu_dialects import erase, outlined, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_BROADCASTING = {
    f"arith.{name}" for name in ("addf", "subf", "mulf", "divf", "maximumf", "minimumf")
}
"""A 910B's instructions for these repeat a single element as they read it."""
_SHORT = {
    *_BROADCASTING,
    *(f"arith.{name}" for name in ("negf", "extf", "truncf", "maxnumf", "minnumf")),
    *(f"math.{name}" for name in ("absf", "exp", "exp2", "log", "log2", "sqrt", "rsqrt")),
}


@dataclass(frozen=True)
class KeepScalarsInTiles(Pass, name="tile-keep-scalars-in-tiles"):
    """Computes on tiles of one element what would make the scalar unit wait for the vector pipe.

    Expects: `tile` kernels, not yet legalised.
    Guarantees: a scalar that arithmetic made from the only element of a tile is a tile where it is
    broadcast or stored, and where a loop or a branch carries it as a float. One vector function
    can then both reduce a tile and use the result. On a 910B, where each op is an instruction, a
    kernel changes only if that spares the scalar unit all such waits.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            scalars = [op.result for op in find(kernel, "tensor.extract") if _is_extraction(op)]
            if not scalars or not (target_of(kernel).registers or _suit_instructions(scalars)):
                continue
            while slots := _slots_to_change(kernel):
                carry_as(slots, _tile_type, lambda scalar: splat(scalar, [1]), only_element)
            _use_tiles(kernel)
            erase_dead_ops(kernel)


def _suit_instructions(scalars: list[ir.Value]) -> bool:
    """Whether these and all that is made of them can be tiles, for a few instructions each."""
    pending, seen = list(scalars), set(scalars)
    while pending:
        scalar = pending.pop()
        if str(scalar.type) not in ("f32", "f16", "bf16"):
            return False
        for use in uses_of(scalar):
            op, name = use.op, name_of(use.op)
            if name == "tensor.splat":
                if elements(op.result) > 1 and not _BROADCASTING.issuperset(
                    map(name_of, users(op.result))
                ):
                    return False
                continue
            slots = slots_of(op.parent.opview if name == "scf.yield" else op)
            made = [value for slot in slots if use in slot.sources for value in slot.targets]
            if name in _SHORT:
                made.append(op.result)
            elif not made and not (name == "memref.store" and len(op.operands) == 3):
                return False
            pending += (value for value in made if value not in seen)
            seen.update(made)
    return True


def _tile_type(scalar: ir.Value) -> ir.Type:
    return shaped([1], scalar.type)


def _is_extraction(op: ir.OpView) -> bool:
    """What a SIMT function has made is left to the scalar unit, as its threads' work is."""
    if name_of(op) != "tensor.extract" or str(op.result.type) not in ELEMENTS:
        return False
    source = op.operands[0]
    while isinstance(maker := producer(source), tile.ReshapeOp):
        source = maker.source
    return not long_axes(shape_of(source)) and not isinstance(maker, outlined.CallOp)


def _from_tiles(kernel: ir.OpView) -> dict[ir.Value, None]:
    """The scalars that could be tiles of one element, in order."""
    found: dict[ir.Value, None] = {}
    for op in walk(kernel):
        is_derived = is_elementwise(op) and any(value in found for value in op.operands)
        if is_derived and len(op.results) == 1 and not is_tile(op.result):
            if all(str(value.type) in ELEMENTS for value in (*op.operands, op.result)):
                found[op.result] = None
        elif _is_extraction(op):
            found[op.result] = None
    return found


def _slots_to_change(kernel: ir.OpView) -> list[Slot]:
    """Integers mostly steer the scalar unit."""
    found = _from_tiles(kernel)
    return [
        slot
        for op in walk(kernel)
        for slot in slots_of(op)
        if isinstance(slot.targets[0].type, ir.FloatType)
        and any(source.value in found for source in slot.sources)
    ]


def _use_tiles(kernel: ir.OpView) -> None:
    tiles: dict[ir.Value, ir.Value] = {}
    for scalar in _from_tiles(kernel):
        op = scalar.owner.opview
        with before(op):
            if name_of(op) == "tensor.extract":
                tiles[scalar] = reshape(op.operands[0], [1])
            else:
                operands = [tiles[v] if v in tiles else splat(v, [1]) for v in op.operands]
                [tiles[scalar]] = recreate(op, operands, [_tile_type(scalar)])
    for scalar, single in tiles.items():
        for user in [use.owner.opview for use in scalar.uses]:
            with before(user):
                _use_instead(user, single)


def _use_instead(user: ir.OpView, single: ir.Value) -> None:
    if name_of(user) == "tensor.splat":
        shape = shape_of(user.result)
        replace(user, broadcast(reshape(single, [1] * len(shape)), shape))
    elif name_of(user) == "memref.store" and len(user.operands) == 3:
        _, base, offset = user.operands
        tile.StoreOp(base=base, offset=offset, strides=[index_value(1)], value=single)
        erase(user)
