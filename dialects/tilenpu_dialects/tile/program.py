"""Ops about the running program: its place in the grid, its ordering and its messages."""

from __future__ import annotations

from tilenpu_dialects.base import (
    Attr,
    Effect,
    Flag,
    Operand,
    Operands,
    Region,
    Result,
    attrs,
    require,
    types,
)
from tilenpu_dialects.tile.compute import YieldOp
from tilenpu_dialects.tile.dialect import KERNEL, TILE_OR_SCALAR, TileOp, tile_of


class GridOp(TileOp):
    """A question about one of the grid's three axes."""

    result = Result(types.I32)
    axis = Attr(attrs.I64)
    pure = True
    format = "$axis attr-dict"

    def verify_op(self) -> None:
        require(0 <= self.axis < 3, f"axis must be 0, 1 or 2, but is {self.axis}")


class ProgramIdOp(GridOp, name="program_id"):
    """This program's index along an axis of the grid.

    %row = tile.program_id 0
    """


class NumProgramsOp(GridOp, name="num_programs"):
    """The grid's size along an axis.

    %rows = tile.num_programs 0
    """


class SubBlockIdOp(TileOp, name="sub_block_id"):
    """Which of the vector sub-blocks that share this program's work is running.

    %half = tile.sub_block_id
    """

    result = Result(types.I32)
    pure = True
    format = "attr-dict"


class PerBlockOp(TileOp, name="per_block"):
    """First in a kernel: code that each block of the launch runs once, ahead of any program.

    It is given the block's index and the number of blocks, and has no program id. If it yields
    true, it has done the work of the programs, and none runs. All blocks must agree on that.

    tile.per_block { ^bb0(%block: i64, %blocks: i64): ... tile.yield %is_done : i1 }
    """

    body = Region()
    format = "$body attr-dict"

    def verify_op(self) -> None:
        ops = (op for op in self.operation.block if op.operation.name != "arith.constant")
        is_first = KERNEL in self.operation.parent.attributes and next(ops) == self
        require(is_first, "must be the first op of a kernel, constants aside")
        require(len(self.body.blocks) == 1, "needs a region of one block")
        block = self.body.blocks[0]
        require(list(map(str, block.arguments.types)) == ["i64"] * 2, "region must take (i64, i64)")
        last = block.operations[-1]
        yields = [str(value.type) for value in last.operands] if isinstance(last, YieldOp) else []
        require(yields == ["i1"], "region must end in a 'tile.yield' of one i1")


class BarrierOp(TileOp, name="barrier"):
    """Finishes this program's earlier accesses before any later one starts.

    tile.barrier
    """

    format = "attr-dict"
    side_effects = (Effect.FENCE,)


class GridBarrierOp(TileOp, name="grid_barrier"):
    """Waits until every program has finished what comes before. All must fit the chip at once.

    tile.grid_barrier
    """

    format = "attr-dict"
    side_effects = (Effect.FENCE,)


class PrintOp(TileOp, name="print"):
    """Prints the prefix and the values. Integers are signed, except at the `unsigned` positions.

    tile.print "x: "(%x : tensor<4xf32>)
    """

    values = Operands(TILE_OR_SCALAR)
    prefix = Attr(attrs.STRING)
    hex = Flag()
    unsigned = Attr(attrs.I64_ARRAY, ())
    format = "$prefix (`(` $values^ `:` type($values) `)`)? attr-dict"
    side_effects = (Effect.STATE,)


class AssertOp(TileOp, name="assert"):
    """Stops the launch with the message, unless every element of the condition holds.

    tile.assert %in_range, "index out of range" : tensor<64xi1>
    """

    condition = Operand(tile_of("i1") | types.I1)
    message = Attr(attrs.STRING)
    format = "$condition `,` $message attr-dict `:` type($condition)"
    side_effects = (Effect.STATE,)


class LaunchOp(TileOp, name="launch"):
    """In a host function: runs `grid` programs of a kernel, and waits for them all.

    Each memref is dense, and reaches the kernel as the 1-D memref of its elements.

    tile.launch @add[%grid](%x, %sum, %n : memref<?x8xf32>, memref<?xf32>, i64)
    """

    grid = Operand(types.INDEX)
    arguments = Operands(types.MEMREF | types.SCALAR)
    kernel = Attr(attrs.SYMBOL)
    format = "$kernel `[` $grid `]` `(` $arguments `:` type($arguments) `)` attr-dict"
