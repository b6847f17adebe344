"""Index tiles that a loop only advances and hands to its next iteration, which MLIR keeps."""

from dataclasses import dataclass

from tilenpu import _ir
from tilenpu._analysis.control_flow import slots_of
from tilenpu._builders.pruning import prune
from tilenpu._driver import Pass
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class DropDeadTiles(Pass, name="tt-drop-dead-tiles"):
    """Stops carrying tiles that feed only themselves.

    Expects: `tile` kernels.
    Guarantees: each index tile that a loop carries reaches more than arithmetic and shape ops.
    """

    def run(self, module: ir.Operation) -> None:
        for kernel in _ir.kernels(module):
            ops = list(_ir.walk(kernel))
            if any(map(_may_carry_dead_tiles, ops)):
                _drop_dead_tiles(kernel, ops)


def _may_carry_dead_tiles(op: ir.OpView) -> bool:
    if _ir.name_of(op) != "scf.for":
        return _ir.name_of(op) == "scf.while"
    tiles = filter(_ir.is_tile, op.results)
    return any(isinstance(_ir.element_type(each), ir.IntegerType) for each in tiles)


def _drop_dead_tiles(kernel: ir.OpView, ops: list[ir.OpView]) -> None:
    live = _live_values(ops)
    dead = [op for op in ops if _only_computes_a_tile(op) and op.results[0] not in live]
    prune(kernel, dead, lambda value: _ir.is_tile(value) and value not in live)


def _only_computes_a_tile(op: ir.OpView) -> bool:
    is_simple = _ir.is_elementwise(op) or isinstance(op, tile.RearrangeOp)
    return is_simple and len(op.results) == 1 and _ir.is_tile(op.results[0])


def _live_values(ops: list[ir.OpView]) -> set[ir.Value]:
    slots = [slot for op in ops for slot in slots_of(op)]
    # A slot's names live and die together.
    needs = {
        target: [*slot.targets, *(use.value for use in slot.sources)]
        for slot in slots
        for target in slot.targets
    }
    pending = []
    for op in ops:
        if _only_computes_a_tile(op):
            needs[op.results[0]] = list(op.operands)
        elif not _ir.name_of(op).startswith("scf."):
            pending += op.operands
    live = set()
    while pending:
        if (value := pending.pop()) not in live:
            live.add(value)
            pending += needs.get(value, ())
    return live
