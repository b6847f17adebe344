"""Ops that combine the elements of tiles. Element-wise work is upstream's `arith` and `math`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tilenpu_dialects.base import (
    Attr,
    Flag,
    Operand,
    Operands,
    OptionalOperand,
    Region,
    Result,
    Results,
    attrs,
    require,
    types,
)
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile.dialect import (
    TILE,
    TileOp,
    require_axis,
    require_result,
    shape_of,
    tile_of,
)

_SIGNATURE = "attr-dict `:` type($inputs) `->` type($outputs) $body"


class YieldOp(TileOp, name="yield"):
    """Ends the region of a `map`, `reduce`, `scan` or `per_block`.

    tile.yield %sum : f32
    """

    values = Operands(types.SCALAR)
    pure = True
    traits = (ir.IsTerminatorTrait,)
    format = "$values attr-dict `:` type($values)"


class RegionOp(TileOp):
    """An op over tiles of one shape, whose region computes on their elements without effects."""

    inputs = Operands(TILE)
    outputs = Results(TILE)
    body = Region()
    pure = True

    @property
    def block(self) -> ir.Block:
        return self.body.blocks[0]

    def verify_op(self) -> None:
        shapes = {tuple(shape_of(tile)) for tile in self.inputs}
        require(len(shapes) == 1, "needs one or more inputs, all of one shape")

    def verify_region(self, arguments: Sequence[ir.Type], shape: Sequence[int]) -> None:
        require(len(self.body.blocks) == 1, "needs a region of one block")
        require(
            list(self.block.arguments.types) == list(arguments),
            f"region must take ({', '.join(map(str, arguments))})",
        )
        last = self.block.operations[-1]
        require(isinstance(last, YieldOp), "region must end in 'tile.yield'")
        require(
            len(last.operands) == len(self.outputs),
            f"has {len(self.outputs)} results, but its region yields {len(last.operands)}",
        )
        for output, value in zip(self.outputs, last.operands, strict=True):
            require_result(output, shape, value.type)


class MapOp(RegionOp, name="map"):
    """Applies scalar code, which may branch and loop, to each element.

    %y = tile.map %x : tensor<8xf32> -> tensor<8xf32> { ^bb0(%e: f32): ... tile.yield %r : f32 }
    """

    format = f"$inputs {_SIGNATURE}"

    def verify_op(self) -> None:
        super().verify_op()
        elements = [tile.type.element_type for tile in self.inputs]
        self.verify_region(elements, shape_of(self.inputs[0]))


class CombineOp(RegionOp):
    """An op that runs an associative combiner along an axis.

    The region takes what has been combined so far, then the next element of each input.
    """

    axis = Attr(attrs.I64)
    format = f"$inputs `axis` `=` $axis {_SIGNATURE}"

    @classmethod
    def output_shape(cls, shape: list[int], axis: int) -> list[int]:
        return shape

    @classmethod
    def infer_results(cls, given: Mapping[str, Any]) -> list[ir.Type]:
        shape = cls.output_shape(shape_of(given["inputs"][0]), given["axis"])
        return [ir.RankedTensorType.get(shape, tile.type.element_type) for tile in given["inputs"]]

    @property
    def combiner(self) -> str | None:
        """The name of the one op that the region applies to its two arguments, if that is all."""
        operations = list(self.block.operations)
        if len(self.inputs) != 1 or len(operations) != 2:
            return None
        combine, end = operations
        is_direct = list(end.operands) == list(combine.results) and (
            set(combine.operands) == set(self.block.arguments)
        )
        return str(combine.operation.name) if is_direct else None

    def verify_op(self) -> None:
        super().verify_op()
        require_axis(self.axis, self.inputs[0])
        elements = [tile.type.element_type for tile in self.inputs]
        require(
            [tile.type.element_type for tile in self.outputs] == elements,
            "must return one tile for each input, of the same element type",
        )
        self.verify_region(elements * 2, self.output_shape(shape_of(self.inputs[0]), self.axis))


class ReduceOp(CombineOp, name="reduce"):
    """Combines all elements along an axis, which stays with size 1.

    %sums = tile.reduce %x axis = 1 : tensor<8x64xf32> -> tensor<8x1xf32> {
    ^bb0(%a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      tile.yield %sum : f32
    }
    """

    @classmethod
    def output_shape(cls, shape: list[int], axis: int) -> list[int]:
        return [1 if k == axis else size for k, size in enumerate(shape)]


class ScanOp(CombineOp, name="scan"):
    """The inclusive prefix combinations along an axis, from its far end if `reverse`.

    %sums = tile.scan %x axis = 0 {reverse} : tensor<64xf32> -> tensor<64xf32> { ... }
    """

    reverse = Flag()


class SortOp(TileOp, name="sort"):
    """Sorts along an axis. Integers are signed, unless `unsigned`.

    %sorted = tile.sort %x axis = 0 {descending} : tensor<64xf32>
    """

    source = Operand(TILE)
    result = Result(like="source")
    axis = Attr(attrs.I64)
    descending = Flag()
    unsigned = Flag()
    pure = True
    format = "$source `axis` `=` $axis attr-dict `:` type($source)"

    def verify_op(self) -> None:
        require_axis(self.axis, self.source)


class HistogramOp(TileOp, name="histogram"):
    """Counts how often each bin's index occurs. Other values, and masked ones, are not counted.

    %counts = tile.histogram %x : tensor<256xi32> -> tensor<32xi32>
    """

    source = Operand(tile_of("i8", "i16", "i32", "i64"))
    mask = OptionalOperand(tile_of("i1"))
    result = Result(tile_of("i32"))
    pure = True
    format = """$source (`mask` `(` $mask^ `:` type($mask) `)`)?
        attr-dict `:` type($source) `->` type($result)"""

    def verify_op(self) -> None:
        require(self.source.type.rank == self.result.type.rank == 1, "takes and returns 1-D tiles")
        require(
            self.mask is None or shape_of(self.mask) == shape_of(self.source),
            "'mask' must have the shape of the source",
        )


class DotOp(TileOp, name="dot"):
    """`acc + lhs @ rhs`, of matrices or of batches of them. Integers are signed.

    %c = tile.dot %a, %b, %acc : tensor<16x32xf16>, tensor<32x64xf16> -> tensor<16x64xf32>
    """

    lhs = Operand(TILE)
    rhs = Operand(TILE)
    acc = Operand(like="result")
    result = Result(TILE)
    pure = True
    format = "$lhs `,` $rhs `,` $acc attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)"

    @classmethod
    def infer_results(cls, given: Mapping[str, Any]) -> list[ir.Type]:
        return [given["acc"].type]

    def verify_op(self) -> None:
        lhs, rhs = shape_of(self.lhs), shape_of(self.rhs)
        require(len(lhs) == len(rhs) and len(lhs) in (2, 3), "takes two 2-D or two 3-D tiles")
        require(lhs[:-2] == rhs[:-2] and lhs[-1] == rhs[-2], f"cannot multiply {lhs} by {rhs}")
        require_result(self.result, [*lhs[:-1], rhs[-1]], self.result.type.element_type)
        tiles = (self.lhs, self.rhs, self.result)
        kinds = {isinstance(tile.type.element_type, ir.FloatType) for tile in tiles}
        require(len(kinds) == 1, "cannot mix floats and integers")
