"""The `tile` dialect, and the type constraints that its ops share."""

from __future__ import annotations

from collections.abc import Sequence

from tilenpu_dialects.base import Dialect, Op, require, types
from tilenpu_dialects.mlir import ir

KERNEL = "tile.kernel"
"""The unit attribute that marks a `func.func` as a kernel."""

HOST = "tile.host"
"""Marks the `func.func` that allocates global memory and launches the module's kernels in order."""

MIXED = "tile.mixed"
"""Marks a kernel with work for both the cube and the vector cores."""

CUBE = "tile.cube"
"""Marks an op that runs on the cube core."""

SHARED_VECTOR_WORK = "tile.shared_vector_work"
"""Marks a mixed kernel whose vector work every sub-block has a part of."""

ARGUMENT_NAME = "tile.name"
"""A kernel argument's name in the user's source."""


class Tile(Dialect, name="tile"):
    """Whole tiles as values, and strided accesses to global memory, with no chip in sight."""


TILE = types.Constraint(
    "a tile (a static, non-empty tensor of rank 1 or more)",
    lambda type: isinstance(type, ir.RankedTensorType) and type.rank > 0 and min(type.shape) > 0,
)
TILE_OR_SCALAR = TILE | types.SCALAR
BASE = types.Constraint(
    "a 1-D memref", lambda type: isinstance(type, ir.MemRefType) and type.rank == 1
)


def tile_of(*elements: str) -> types.Constraint:
    return types.Constraint(
        f"a tile of {' or '.join(elements)}",
        lambda type: TILE.accepts(type) and str(type.element_type) in elements,
    )


class TileOp(Op, dialect=Tile):
    """An op of the `tile` dialect."""


def shape_of(value: ir.Value) -> list[int]:
    """The shape of a tile or a memref. A scalar has no axes."""
    type = value.type
    return list(type.shape) if isinstance(type, ir.ShapedType) else []


def require_axis(axis: int, tile: ir.Value) -> None:
    rank = tile.type.rank
    require(0 <= axis < rank, f"axis {axis} is out of range for a tile of rank {rank}")


def require_result(result: ir.Value, shape: Sequence[int], element: ir.Type) -> None:
    expected = ir.RankedTensorType.get(list(shape), element)
    require(result.type == expected, f"must return {expected}, but returns {result.type}")
