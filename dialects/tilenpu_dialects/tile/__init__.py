"""The `tile` dialect: what every frontend produces, and what is lowered to a chip.

A kernel is a `func.func` marked `tile.kernel`, whose pointer arguments are 1-D memrefs. Tiles are
static tensors. Element-wise work and control flow are upstream's `arith`, `math`, `tensor` and
`scf`, and single elements of memory are reached with `memref.load` and `memref.store`.
"""

from tilenpu_dialects.tile.access import (
    AccessOp,
    AddressOfOp,
    AtomicKind,
    AtomicOp,
    FromAddressOp,
    LoadOp,
    ReinterpretOp,
    StoreOp,
    WorkspaceOp,
)
from tilenpu_dialects.tile.compute import (
    CombineOp,
    DotOp,
    HistogramOp,
    MapOp,
    ReduceOp,
    RegionOp,
    ScanOp,
    SortOp,
    YieldOp,
)
from tilenpu_dialects.tile.dialect import ARGUMENT_NAME, KERNEL, Tile, TileOp, shape_of
from tilenpu_dialects.tile.program import (
    AssertOp,
    BarrierOp,
    GridBarrierOp,
    GridOp,
    NumProgramsOp,
    PrintOp,
    ProgramIdOp,
)
from tilenpu_dialects.tile.shape import (
    ArangeOp,
    BroadcastOp,
    FlipOp,
    GatherOp,
    JoinOp,
    RearrangeOp,
    ReshapeOp,
    SplitOp,
    TransposeOp,
)

__all__ = [
    "ARGUMENT_NAME",
    "KERNEL",
    "AccessOp",
    "AddressOfOp",
    "ArangeOp",
    "AssertOp",
    "AtomicKind",
    "AtomicOp",
    "BarrierOp",
    "BroadcastOp",
    "CombineOp",
    "DotOp",
    "FlipOp",
    "FromAddressOp",
    "GatherOp",
    "GridBarrierOp",
    "GridOp",
    "HistogramOp",
    "JoinOp",
    "LoadOp",
    "MapOp",
    "NumProgramsOp",
    "PrintOp",
    "ProgramIdOp",
    "RearrangeOp",
    "ReduceOp",
    "RegionOp",
    "ReinterpretOp",
    "ReshapeOp",
    "ScanOp",
    "SortOp",
    "SplitOp",
    "StoreOp",
    "Tile",
    "TileOp",
    "TransposeOp",
    "WorkspaceOp",
    "YieldOp",
    "shape_of",
]
