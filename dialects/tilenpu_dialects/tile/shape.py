"""Ops that make a tile from nothing, or from the elements of others moved about."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from tilenpu_dialects.base import Attr, Operand, Result, attrs, require, types
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile.dialect import (
    TILE,
    TileOp,
    require_axis,
    require_result,
    shape_of,
    tile_of,
)

_CONVERSION = "attr-dict `:` type($source) `->` type($result)"


class ArangeOp(TileOp, name="arange"):
    """The integers from `start` on.

    %i = tile.arange %c0_i32 : tensor<128xi32>
    """

    start = Operand(types.I32)
    result = Result(tile_of("i32"))
    pure = True
    format = "$start attr-dict `:` type($result)"

    def verify_op(self) -> None:
        require(self.result.type.rank == 1, "must return a 1-D tile")


class SourceIndex(NamedTuple):
    """An index into a source: `start`, plus `step` times the result's index along `axis`."""

    axis: int | None
    step: int = 1
    start: int = 0


def _unmoved(value: ir.Value) -> list[SourceIndex]:
    return [SourceIndex(axis) for axis in range(value.type.rank)]


class RearrangeOp(TileOp):
    """An op whose result holds elements of `source`, unchanged."""

    source = Operand(TILE)
    pure = True

    def source_indices(self, result: int = 0) -> list[SourceIndex] | None:
        """Where an element of that result comes from. None if only row-major order can say."""
        raise NotImplementedError

    def verify_op(self) -> None:
        element = self.source.type.element_type
        require(self.results[0].type.element_type == element, "cannot change the element type")


class BroadcastOp(RearrangeOp, name="broadcast"):
    """Repeats a tile along its axes of size 1.

    %wide = tile.broadcast %column : tensor<8x1xf32> -> tensor<8x64xf32>
    """

    result = Result(TILE)
    format = f"$source {_CONVERSION}"

    def source_indices(self, result: int = 0) -> list[SourceIndex]:
        return [
            SourceIndex(k if size > 1 else None) for k, size in enumerate(shape_of(self.source))
        ]

    def verify_op(self) -> None:
        super().verify_op()
        before, after = shape_of(self.source), shape_of(self.result)
        require(
            len(before) == len(after)
            and all(size in (1, full) for size, full in zip(before, after, strict=True)),
            f"cannot broadcast {before} to {after}",
        )


class ReshapeOp(RearrangeOp, name="reshape"):
    """The same elements, in row-major order, in another shape.

    %rows = tile.reshape %flat : tensor<512xf32> -> tensor<8x64xf32>
    """

    result = Result(TILE)
    format = f"$source {_CONVERSION}"

    def source_indices(self, result: int = 0) -> list[SourceIndex] | None:
        before, after = shape_of(self.source), shape_of(self.result)
        if [size for size in before if size > 1] != [size for size in after if size > 1]:
            return None
        long = (axis for axis, size in enumerate(after) if size > 1)
        return [SourceIndex(next(long) if size > 1 else None) for size in before]

    def verify_op(self) -> None:
        super().verify_op()
        before, after = math.prod(shape_of(self.source)), math.prod(shape_of(self.result))
        require(before == after, f"cannot turn {before} elements into {after}")


class TransposeOp(RearrangeOp, name="transpose"):
    """Permutes axes: axis `k` of the result is axis `permutation[k]` of the source.

    %t = tile.transpose %x [1, 0] : tensor<8x64xf32> -> tensor<64x8xf32>
    """

    result = Result(TILE)
    permutation = Attr(attrs.I64_ARRAY)
    format = f"$source $permutation {_CONVERSION}"

    @classmethod
    def infer_results(cls, given: Mapping[str, Any]) -> list[ir.Type]:
        source = given["source"].type
        shape = [source.shape[axis] for axis in given["permutation"]]
        return [ir.RankedTensorType.get(shape, source.element_type)]

    def source_indices(self, result: int = 0) -> list[SourceIndex]:
        order = list(self.permutation)
        return [SourceIndex(order.index(axis)) for axis in range(len(order))]

    def verify_op(self) -> None:
        shape, order = shape_of(self.source), list(self.permutation)
        require(
            sorted(order) == list(range(len(shape))),
            f"{order} is not a permutation of {len(shape)} axes",
        )
        require_result(self.result, [shape[axis] for axis in order], self.source.type.element_type)


class FlipOp(RearrangeOp, name="flip"):
    """Reverses a tile along an axis.

    %back = tile.flip %x axis = 1 : tensor<8x64xf32>
    """

    result = Result(like="source")
    axis = Attr(attrs.I64)
    format = "$source `axis` `=` $axis attr-dict `:` type($source)"

    def source_indices(self, result: int = 0) -> list[SourceIndex]:
        indices = _unmoved(self.source)
        indices[self.axis] = SourceIndex(self.axis, -1, shape_of(self.source)[self.axis] - 1)
        return indices

    def verify_op(self) -> None:
        require_axis(self.axis, self.source)


class GatherOp(RearrangeOp, name="gather"):
    """Picks elements along an axis: for axis 1, `result[i, j] = source[i, indices[i, j]]`.

    %picked = tile.gather %x[%at] axis = 0 : tensor<64xf32>, tensor<8xi32> -> tensor<8xf32>
    """

    indices = Operand(tile_of("i8", "i16", "i32", "i64"))
    result = Result(TILE)
    axis = Attr(attrs.I64)
    format = """$source `[` $indices `]` `axis` `=` $axis
        attr-dict `:` type($source) `,` type($indices) `->` type($result)"""

    @classmethod
    def infer_results(cls, given: Mapping[str, Any]) -> list[ir.Type]:
        element = given["source"].type.element_type
        return [ir.RankedTensorType.get(shape_of(given["indices"]), element)]

    def source_indices(self, result: int = 0) -> list[SourceIndex]:
        """Those of the start of the line that `indices` picks from."""
        indices = _unmoved(self.source)
        indices[self.axis] = SourceIndex(None)
        return indices

    def verify_op(self) -> None:
        require_axis(self.axis, self.source)
        source, indices = shape_of(self.source), shape_of(self.indices)
        require_result(self.result, indices, self.source.type.element_type)
        source[self.axis : self.axis + 1] = indices[self.axis : self.axis + 1]
        require(source == indices, f"source and indices may differ only on axis {self.axis}")


def _joined(half: ir.Type) -> ir.Type:
    return ir.RankedTensorType.get([*half.shape, 2], half.element_type)


def _halved(pairs: ir.Type) -> ir.Type:
    return ir.RankedTensorType.get(pairs.shape[:-1], pairs.element_type)


class JoinOp(TileOp, name="join"):
    """Pairs two tiles along a new last axis of size 2.

    %pairs = tile.join %real, %imaginary : tensor<64xf32>
    """

    lhs = Operand(TILE)
    rhs = Operand(like="lhs")
    result = Result(like="lhs", derive=_joined)
    pure = True
    format = "$lhs `,` $rhs attr-dict `:` type($lhs)"


class SplitOp(RearrangeOp, name="split"):
    """Undoes `join`.

    %real, %imaginary = tile.split %pairs : tensor<64x2xf32>
    """

    lhs = Result(TILE, like="source", derive=_halved)
    rhs = Result(TILE, like="source", derive=_halved)
    format = "$source attr-dict `:` type($source)"

    def source_indices(self, result: int = 0) -> list[SourceIndex]:
        return [*_unmoved(self.lhs), SourceIndex(None, start=result)]

    def verify_op(self) -> None:
        require(shape_of(self.source)[-1] == 2, "needs a last axis of size 2")
