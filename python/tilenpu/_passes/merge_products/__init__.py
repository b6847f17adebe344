"""Runs the products of neighbouring programs as one, since L2 is too slow for small tiles."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

from tilenpu._analysis.control_flow import FOR_BOUNDS, enclosing_loop
from tilenpu._analysis.effects import is_ordered_in_time
from tilenpu._analysis.hazards import Hazards, accesses_in
from tilenpu._driver import AliasAware, remark, run_pipeline
from tilenpu._hivm.abi import MERGES_FROM
from tilenpu._hivm.entry import placed_cores
from tilenpu._ir import (
    append_block,
    blocks_of,
    constant,
    erase_dead_ops,
    find,
    is_used,
    kernels,
    name_of,
    producer,
    replace,
    walk,
)
from tilenpu._ir.arith import Expr, index_expr, to_index
from tilenpu._ir.room import MERGED_PRODUCTS
from tilenpu._passes.merge.variation import UnmergeableError
from tilenpu._passes.merge_products.cube_work import RESULT, CubeWork, is_crossing
from tilenpu._passes.merge_products.neighbours import Neighbours
from tilenpu._passes.merge_products.schedule import Ids, Schedule, Share
from tilenpu._passes.merge_products.shape import Shape, choose_shape
from tilenpu._passes.merge_products.wide_tiles import WideTiles, require_plain_crossings
from tilenpu._targets import target_of
from tilenpu_dialects import erase, hivm, tile
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class MergeProducts(AliasAware, name="tile-merge-products"):
    """Multiplies the tiles of neighbouring programs at once, so that they share their operands.

    Expects: `tile` kernels whose dots have been placed, and whose grid is not yet folded.
    Guarantees: the whole kernel is in a `tile.per_block`, which runs groups of programs: first the
    cube's work on tiles that fill L0C, and then each program's vector work. It leaves memory as the
    programs would, if they do not race. Each group is one program unless the launch has a block for
    each cube core, and more programs than that. A remark says what was merged, or why not.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            if placed_cores(kernel) is not hivm.FuncCoreType.AIV and _is_like_a_matmul(kernel):
                try:
                    _merge(kernel)
                except UnmergeableError as refusal:
                    remark(refusal.op, f"programs' products are not merged: {refusal.reason}")


def _merge(kernel: ir.OpView) -> None:
    dots = [op for op in find(kernel, tile.DotOp) if tile.CUBE in op.attributes]
    hazards, target = Hazards(kernel), target_of(kernel)
    [entry] = blocks_of(kernel)
    # What is copied whole must take its ids from outside, where they are seen and replaced.
    for op in [op for op in walk(kernel) if isinstance(op, tile.ProgramIdOp)]:
        if op.operation.block != entry:
            op.move_before(entry.operations[0])
    for op in entry.operations:
        if name_of(op) == "scf.for" and isinstance(producer(op.operands[0]), tile.ProgramIdOp):
            raise UnmergeableError(op, "each has many tiles in this loop; launch one for each tile")
    work = CubeWork(kernel, hazards)
    _require_free_order(kernel, work, hazards)
    require_plain_crossings(work)
    neighbours = Neighbours(kernel, work)
    if not neighbours.steps:
        raise UnmergeableError(dots[0], "their tiles do not lie side by side")
    shape = choose_shape(work, neighbours.steps, target)
    if math.prod(shape.programs) == 1:
        return
    rows, columns = shape.of(dots[0].result, RESULT)
    remark(
        dots[0],
        f"up to {' x '.join(map(str, shape.programs))} programs share a product of {rows} x "
        f"{columns}, in a grid of more than {target.cube_cores}; keep_tiles=True keeps them apart",
    )
    _run_in_groups(kernel, work, neighbours, shape)
    i64 = ir.IntegerType.get_signless(64)
    kernel.attributes[MERGES_FROM] = ir.IntegerAttr.get(i64, target.cube_cores + 1)
    kernel.attributes[MERGED_PRODUCTS] = ir.UnitAttr.get()
    run_pipeline(kernel, ["cse"])


def _is_like_a_matmul(kernel: ir.OpView) -> bool:
    """Attention, whose products feed one another through the vector core, gets no remark."""
    ops = list(walk(kernel))
    crossings = [op for op in ops if isinstance(op, tile.AccessOp) and is_crossing(op)]
    in_loops = {
        name_of(op) for op in crossings if tile.CUBE in op.attributes and enclosing_loop(op)
    }
    return len(in_loops) < 2 and any(isinstance(op, tile.ProgramIdOp) for op in ops)


def _require_free_order(kernel: ir.OpView, work: CubeWork, hazards: Hazards) -> None:
    """Programs run in another order, and the cube's work ahead of the rest."""
    others = []
    for op in walk(kernel):
        if isinstance(op, tile.AtomicOp):
            if is_used(op.result):
                raise UnmergeableError(op, "they may communicate through this atomic")
        elif name_of(op) == "scf.while":
            raise UnmergeableError(op, "they may wait for one another in this loop")
        elif is_ordered_in_time(op) or isinstance(op, tile.PerBlockOp):
            raise UnmergeableError(op, f"this '{name_of(op)}' must keep its place")
        if not op.regions:
            others += accesses_in([op])
    for store in (op for op in work.stores if not is_crossing(op)):
        [written] = accesses_in([store])
        for other in others:
            if other.op not in work.stores and hazards.may_share_array(written, other):
                raise UnmergeableError(other.op, "this may access the array of a product")


def _run_in_groups(kernel: ir.OpView, work: CubeWork, neighbours: Neighbours, shape: Shape) -> None:
    [entry] = blocks_of(kernel)
    *ops, _ = entry.operations

    def build(share: Share) -> None:
        tiles = WideTiles(work, shape)

        def rest(ids: Ids, place: list[Expr]) -> None:
            block = ir.InsertionPoint.current.block
            for op in ops:
                block.append(op)
            tiles.redirect_readers(place)
            _leave_vector_work(block, work, ids)

        share.for_each_group(functools.partial(tiles.build_group, ops))
        if tile.MIXED in kernel.attributes:
            share.for_each_program(rest)
        else:
            for op in reversed(ops):
                erase(op)

    i64 = ir.IntegerType.get_signless(64)
    with ir.InsertionPoint.at_block_begin(entry), kernel.location:
        body = append_block(tile.PerBlockOp().body, [i64, i64])
        with ir.InsertionPoint(body):
            block, blocks = (index_expr(to_index(each)) for each in body.arguments)
            Schedule(neighbours, shape, target_of(kernel).cube_cores, block, blocks).run(build)
            tile.YieldOp([constant(1, "i1")])
    erase_dead_ops(kernel)


def _leave_vector_work(block: ir.Block, work: CubeWork, ids: Ids) -> None:
    """Makes the kernel's body that of one program in a group, whose products are done."""
    with ir.InsertionPoint.at_block_begin(block):
        nothing = constant(0, "i1")
    for store in (*work.stores, *work.feeds):
        erase(store)
    # Loops may have vector work too, so they stay, and carry a constant in place of each sum.
    for op in reversed(list(walk(block.owner))):
        if isinstance(op, tile.ProgramIdOp):
            replace(op, ids[op.axis])
        elif isinstance(op, tile.DotOp) and tile.CUBE in op.attributes:
            replace(op, op.acc)
        elif tile.CUBE in op.attributes:
            replace(op, nothing)
    for loop in (op for op in walk(block.owner) if name_of(op) == "scf.for"):
        carried = zip(blocks_of(loop)[0].arguments[1:], loop.results, strict=True)
        for first, values in zip(loop.operands[FOR_BOUNDS:], carried, strict=True):
            for value in values:
                value.set_type(first.type)
