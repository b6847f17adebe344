"""Turns a Triton-style kernel, run once for each program, into one run once for each core."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._driver import Pass, option
from tilenpu._hivm.entry import add_launch_arguments, placed_cores
from tilenpu._ir import CARRIES_PROGRAM, PROGRAM_LOOP, blocks_of, find, kernels, replace
from tilenpu._ir.arith import Expr
from tilenpu._ir.control import branch, carrying_loop
from tilenpu._passes.program_order import Order, choose_order, place_of
from tilenpu._targets import target_of
from tilenpu_dialects import erase, hivm, tile
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class FoldGrid(Pass, name="tile-fold-grid"):
    """Deals the programs of any grid out to the chip's cores.

    Expects: `tile` kernels whose dots have been placed.
    Guarantees: each kernel takes the vendor's launch arguments and runs its programs in a loop
    marked `tilenpu.program_loop`, on at most `tilenpu.max_blocks` blocks. Nothing asks for a
    program id or the grid's size. Programs that meet at a barrier or exchange signals cannot take
    turns on a core, so such a kernel keeps one block for each. A `tile.per_block` runs ahead of
    the loop. A loop that is marked `tilenpu.carries_program` too deals the programs in another
    order.
    """

    reorder: bool = option(False, "balance programs of unequal length, and order them for L2")

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            if not find(kernel, tile.GridBarrierOp, tile.RankSyncOp):
                _limit_blocks(kernel)
            order = choose_order(kernel) if self.reorder else None
            _loop_over_programs(kernel, add_launch_arguments(kernel), order)


def _limit_blocks(kernel: ir.OpView) -> None:
    target = target_of(kernel)
    is_vector_only = placed_cores(kernel) is hivm.FuncCoreType.AIV
    cores = target.vector_cores if is_vector_only else target.cube_cores
    i64 = ir.IntegerType.get_signless(64)
    kernel.attributes["tilenpu.max_blocks"] = ir.IntegerAttr.get(i64, cores)


def _loop_over_programs(kernel: ir.OpView, grid: list[ir.Value], order: Order | None) -> None:
    *body, end = blocks_of(kernel)[0].operations
    with ir.InsertionPoint(end), kernel.location:
        x, y, z = (Expr(size).cast("extsi", "i64") for size in grid)
        first, blocks = hivm.GetBlockIdxOp().result, hivm.GetBlockNumOp().result
        count = x * y * z
        for k, op in enumerate(body):
            if isinstance(op, tile.PerBlockOp):
                count = Expr(_run_once(op, [first, blocks], end)).select(count.like(0), count)
                body = body[k + 1 :]
                break
        programs = _loop(Expr(first), count, Expr(blocks), [x, y, z], order)
    program = Expr(programs.arguments[-1])
    with ir.InsertionPoint.at_block_begin(programs), kernel.location:
        # The vendor's order: z runs fastest.
        ids = [program / (y * z), (program / z).apply("arith.remsi", y)]
        ids.append(program.apply("arith.remsi", z))
        ids = [each.cast("trunci", "i32") for each in ids]
    next_program = programs.operations[-1]
    for op in body:
        op.move_before(next_program)
    for op in find(kernel, tile.GridOp):
        replace(op, ids[op.axis].value if isinstance(op, tile.ProgramIdOp) else grid[op.axis])


def _loop(
    first: Expr, count: Expr, blocks: Expr, sizes: list[Expr], order: Order | None
) -> ir.Block:
    """Its body, whose last argument is the program's number."""
    bodies = []

    def at(turn: Expr) -> list[ir.Value]:
        if order is None:
            return []
        return branch(
            (count > blocks).value,
            [turn.value.type],
            lambda: [order.program(turn, sizes, blocks).value],
            lambda: [turn.value],
        )

    def advance(turn: ir.Value, _: list[ir.Value]) -> list[ir.Value]:
        bodies.append(turn.owner)
        return at(Expr(turn) + blocks) if order else []

    end = count
    if order:
        last = count / blocks * blocks + first
        end = (place_of(last, blocks) < count).select(last + 1, last)
    carrying_loop(first.value, end.value, at(first), advance, blocks.value)
    [body] = bodies
    for mark in (PROGRAM_LOOP, CARRIES_PROGRAM) if order else (PROGRAM_LOOP,):
        body.owner.attributes[mark] = ir.UnitAttr.get()
    return body


def _run_once(op: tile.PerBlockOp, arguments: list[ir.Value], end: ir.OpView) -> ir.Value:
    """Moves its body to the end of the kernel, and returns what that yields."""
    block = op.body.blocks[0]
    for argument, value in zip(block.arguments, arguments, strict=True):
        argument.replace_all_uses_with(value)
    *ops, terminator = block.operations
    is_done: ir.Value = terminator.operands[0]
    for each in ops:
        each.move_before(end)
    erase(op)
    return is_done
