"""Runs many small programs as one, since the chip wants long copies and long vectors."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._analysis.effects import is_ordered_in_time
from tilenpu._analysis.hazards import Hazards
from tilenpu._analysis.symbolic import Symbolic
from tilenpu._driver import AliasAware, option, remark
from tilenpu._hivm.abi import MERGES_FROM
from tilenpu._hivm.entry import placed_cores
from tilenpu._ir import ancestors, append_block, blocks_of, find, is_used, kernels, name_of, walk
from tilenpu._ir.arith import Expr
from tilenpu._ir.room import MERGED_ELEMENTS
from tilenpu._passes.merge.choice import Merge, choose, is_small
from tilenpu._passes.merge.groups import GridGroups
from tilenpu._passes.merge.iterations import LoopGroups, variation_of
from tilenpu._passes.merge.variation import UnmergeableError, Variation
from tilenpu._passes.simplify import Simplify
from tilenpu._targets import target_of
from tilenpu_dialects import hivm, tile
from tilenpu_dialects.mlir import ir

_OPT_OUT = "keep_tiles=True keeps them apart"
_OBSTACLES = {
    "scf.while": "they may wait for one another in this loop",
    "tile.grid_barrier": "they wait for one another here",
    **dict.fromkeys(("tile.barrier_all", "tile.notify", "tile.wait"), "they signal or wait here"),
    "tile.symm_at": "this pointer is to another rank",
    "tile.print": "each prints",
    "tile.from_address": "this pointer is made from an integer",
    "tile.workspace": "each has a workspace",
    "tile.dot": "each has a product of its own",
    "tile.per_block": "they are merged already",
}


@dataclass(frozen=True)
class MergePrograms(AliasAware, name="tile-merge-programs"):
    """Gives a kernel with small tiles a second body, which runs a group of programs at once.

    Expects: `tile` kernels whose dots have been placed, and whose grid is not yet folded.
    Guarantees: that body is in a `tile.per_block`, and runs when the grid is large enough and
    the launch has a block for each vector core. It leaves memory as the programs would, if they do
    not race. The kernel's own body is unchanged. If a loop with other bounds in each program
    prevents that, its iterations are merged instead, where their stores lie apart. A remark says
    what was merged, or why not.
    """

    optional = True

    most_elements: int = option(0, "of a merged tile; 0 leaves that to the pass")

    def run(self, module: ir.Operation) -> None:
        merged = [self._merge(kernel) for kernel in kernels(module)]
        if any(merged):
            Simplify().run(module)

    def _merge(self, kernel: ir.OpView) -> bool:
        if placed_cores(kernel) is not hivm.FuncCoreType.AIV:
            return False
        ids = find(kernel, tile.ProgramIdOp)
        if not ids or not is_small(kernel, self.most_elements):
            return False
        hazards, target = Hazards(kernel), target_of(kernel)
        try:
            _require_independent(kernel)
            merge = choose(_along_grid(kernel, ids, hazards), target, self.most_elements)
        except UnmergeableError as refusal:
            if name_of(refusal.op) == "scf.for" and self._merge_iterations(refusal.op, hazards):
                return True
            remark(refusal.op, f"programs are small, but are not merged: {refusal.reason}")
            return False
        if merge is not None:
            _add_merged_body(kernel, merge, ids)
        return merge is not None

    def _merge_iterations(self, loop: ir.OpView, hazards: Hazards) -> bool:
        """For a loop with other bounds in each program, such as one over a share of the rows."""
        try:
            merge = choose([variation_of(loop, hazards)], target_of(loop), self.most_elements)
        except UnmergeableError:
            return False
        if merge is not None:
            remark(loop, f"up to {merge.programs} iterations of this loop run as one; {_OPT_OUT}")
            _record_size(ancestors(loop)[-2], merge)
            LoopGroups.replace(merge, loop)
        return merge is not None


def _along_grid(
    kernel: ir.OpView, ids: list[tile.ProgramIdOp], hazards: Hazards
) -> list[Variation]:
    """Raises UnmergeableError if no axis will do."""
    found, refusals = [], []
    for axis in sorted({op.axis for op in ids}):
        counters = {op.result: Symbolic.of(int(op.axis == axis)) for op in ids}
        try:
            found.append(Variation(kernel, counters, hazards, axis))
        except UnmergeableError as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    return found


def _record_size(kernel: ir.OpView, merge: Merge) -> None:
    size = merge.programs * merge.largest
    kernel.attributes[MERGED_ELEMENTS] = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), size)


def _require_independent(kernel: ir.OpView) -> None:
    for op in walk(kernel):
        if reason := _OBSTACLES.get(name_of(op)):
            raise UnmergeableError(op, reason)
        if isinstance(op, tile.AtomicOp):
            is_sum = op.kind is tile.AtomicKind.ADD and Expr(op.value).element in ("f32", "i32")
            if is_used(op.result) or not is_sum:
                raise UnmergeableError(op, "they may communicate through this atomic")
        elif is_ordered_in_time(op) and not isinstance(op, tile.BarrierOp | tile.AssertOp):
            raise UnmergeableError(op, f"nothing is known of what '{name_of(op)}' does")


def _add_merged_body(kernel: ir.OpView, merge: Merge, ids: list[tile.ProgramIdOp]) -> None:
    [entry], cores = blocks_of(kernel), target_of(kernel).vector_cores
    i64 = ir.IntegerType.get_signless(64)
    with ir.InsertionPoint.at_block_begin(entry), kernel.location:
        body = append_block(tile.PerBlockOp().body, [i64, i64])
        with ir.InsertionPoint(body):
            tile.YieldOp([GridGroups(merge).build(cores, *body.arguments)])
    least = merge.fewest * cores
    kernel.attributes[MERGES_FROM] = ir.IntegerAttr.get(i64, least)
    _record_size(kernel, merge)
    axis = merge.variation.axis
    remark(
        next(op for op in ids if op.axis == axis),
        f"up to {merge.programs} programs along axis {axis} run as one, "
        f"in a grid of {least} or more; {_OPT_OUT}",
    )
