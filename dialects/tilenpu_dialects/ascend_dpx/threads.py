"""What a thread knows of its place, and how threads meet: barriers, shuffles and reductions."""

from __future__ import annotations

from typing import ClassVar

from tilenpu_dialects.ascend_dpx.dialect import DPXOp
from tilenpu_dialects.base import Operand, Result, types

_SHUFFLED = types.Constraint(
    "i32, i64, f16 or f32", lambda type: str(type) in ("i32", "i64", "f16", "f32")
)
_REDUCED = types.Constraint("i32, f16 or f32", lambda type: str(type) in ("i32", "f16", "f32"))


class QueryOp(DPXOp):
    res = Result(types.I32)

    format = "attr-dict"
    pure = True


class AxisQueryOp(QueryOp):
    axis: ClassVar[int]


class ThreadIdOp(AxisQueryOp):
    """The thread's index in its block. Warps are cut from the threads with x varying fastest.

    %0 = ascend_dpx.thread_id_x
    """


class BlockDimOp(AxisQueryOp):
    """The number of threads in the block."""


class BlockIdOp(AxisQueryOp):
    """The program's index in the grid of the launch."""


class GridDimOp(AxisQueryOp):
    """The number of programs in the grid of the launch."""


class ThreadIdXOp(ThreadIdOp, name="thread_id_x"):
    axis = 0


class ThreadIdYOp(ThreadIdOp, name="thread_id_y"):
    axis = 1


class ThreadIdZOp(ThreadIdOp, name="thread_id_z"):
    axis = 2


class BlockDimXOp(BlockDimOp, name="block_dim_x"):
    axis = 0


class BlockDimYOp(BlockDimOp, name="block_dim_y"):
    axis = 1


class BlockDimZOp(BlockDimOp, name="block_dim_z"):
    axis = 2


class BlockIdxXOp(BlockIdOp, name="block_idx_x"):
    axis = 0


class BlockIdxYOp(BlockIdOp, name="block_idx_y"):
    axis = 1


class BlockIdxZOp(BlockIdOp, name="block_idx_z"):
    axis = 2


class GridDimXOp(GridDimOp, name="grid_dim_x"):
    axis = 0


class GridDimYOp(GridDimOp, name="grid_dim_y"):
    axis = 1


class GridDimZOp(GridDimOp, name="grid_dim_z"):
    axis = 2


class BlockIdxOp(QueryOp, name="block_idx"):
    """The index of the block in the launch, as `hivm.hir.get_block_idx` gives it."""


class SyncThreadsOp(DPXOp, name="sync_threads"):
    """Waits for every thread of the block, and publishes what each has written."""

    format = "attr-dict"


class YieldOp(DPXOp, name="yield"):
    """Lets the other warps run."""

    format = "attr-dict"


class ShuffleOp(DPXOp):
    """Gives each thread the `src` of another lane of its warp, or its own if that is out of range.

    The bits of `lane_mask` divide the warp into segments, and `clamp` is the last lane in range
    within one (for `shfl.up`, the first). Across a whole warp they are 0 and 31 (0 and 0).

    %1 = ascend_dpx.shfl.bfly %0, %c0, %c31, %c16 : (f32, i32, i32, i32) -> f32
    """

    src = Operand(_SHUFFLED)
    lane_mask = Operand(types.I32)
    clamp = Operand(types.I32)
    index = Operand(types.I32)
    res = Result(like="src")

    format = (
        "$src `,` $lane_mask `,` $clamp `,` $index attr-dict `:` functional-type(operands, results)"
    )


class ShuffleUpOp(ShuffleOp, name="shfl.up"):
    """From `index` lanes below."""


class ShuffleDownOp(ShuffleOp, name="shfl.down"):
    """From `index` lanes above."""


class ShuffleButterflyOp(ShuffleOp, name="shfl.bfly"):
    """From the lane whose number differs in the bits of `index`."""


class ShuffleIndexOp(ShuffleOp, name="shfl.idx"):
    """From lane `index` of the segment."""


class WarpReduceOp(DPXOp):
    """Gives each thread the reduction of `src` over the active lanes of its warp.

    %1 = ascend_dpx.reduce.add %0 : (f32) -> f32
    """

    src = Operand(_REDUCED)
    res = Result(like="src")

    format = "$src attr-dict `:` functional-type(operands, results)"


class ReduceAddOp(WarpReduceOp, name="reduce.add"):
    """The sum."""


class ReduceMaxOp(WarpReduceOp, name="reduce.max"):
    """The signed maximum. A NaN wins."""


class ReduceMinOp(WarpReduceOp, name="reduce.min"):
    """The signed minimum. A NaN wins."""


class ReduceUMaxOp(WarpReduceOp, name="reduce.umax"):
    src = Operand(types.I32)


class ReduceUMinOp(WarpReduceOp, name="reduce.umin"):
    src = Operand(types.I32)
