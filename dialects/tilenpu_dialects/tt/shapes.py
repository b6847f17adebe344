"""Ops that make tiles, or move their elements."""

from math import prod

from tilenpu_dialects.base import Attr, Flag, Operand, Result, attrs, require, types
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tt.dialect import TILE, VALUES, TritonOp, shape_of


class MakeRangeOp(TritonOp, name="make_range"):
    """The integers from `start` up to, but not including, `end`.

    %i = tt.make_range {end = 8 : i32, start = 0 : i32} : tensor<8xi32>
    """

    result = Result(TILE)
    start = Attr(attrs.I32)
    end = Attr(attrs.I32)
    format = "attr-dict `:` type($result)"
    pure = True

    def verify_op(self) -> None:
        expected = f"tensor<{self.end - self.start}xi32>"
        require(str(self.result.type) == expected, f"must have type {expected}")


class _Rearrangement(TritonOp):
    src = Operand(TILE)
    result = Result(TILE)
    format = "$src attr-dict `:` type($src) `->` type($result)"
    pure = True

    def maps(self, source: tuple[int, ...], result: tuple[int, ...]) -> bool:
        """Whether the op can turn the one shape into the other."""
        raise NotImplementedError

    def verify_op(self) -> None:
        source, result = self.src.type, self.result.type
        require(types.element_of(source) == types.element_of(result), "must keep the element type")
        if not self.maps(shape_of(source), shape_of(result)):
            require(False, f"cannot turn {source} into {result}")


class SplatOp(_Rearrangement, name="splat"):
    """A tile with a scalar in every element.

    %t = tt.splat %x : f32 -> tensor<8xf32>
    """

    src = Operand(VALUES)

    def maps(self, source: tuple[int, ...], result: tuple[int, ...]) -> bool:
        return not source


class UnsplatOp(_Rearrangement, name="unsplat"):
    """The only element of a tile.

    %x = tt.unsplat %t : tensor<1xf32>
    """

    result = Result(like="src", derive=types.element_of)
    format = "$src attr-dict `:` type($src)"

    def maps(self, source: tuple[int, ...], result: tuple[int, ...]) -> bool:
        return prod(source) == 1


class ExpandDimsOp(_Rearrangement, name="expand_dims"):
    """Inserts an axis of size 1.

    %column = tt.expand_dims %t {axis = 1 : i32} : tensor<8xf32> -> tensor<8x1xf32>
    """

    axis = Attr(attrs.I32)

    def maps(self, source: tuple[int, ...], result: tuple[int, ...]) -> bool:
        axis = self.axis
        return 0 <= axis <= len(source) and result == (*source[:axis], 1, *source[axis:])


class ReshapeOp(_Rearrangement, name="reshape"):
    """The same elements, in row-major order, in another shape.

    %m = tt.reshape %t : tensor<8xf32> -> tensor<2x4xf32>
    """

    allow_reorder = Flag()
    efficient_layout = Flag()
    format = (
        "$src (`allow_reorder` $allow_reorder^)? (`efficient_layout` $efficient_layout^)?"
        " attr-dict `:` type($src) `->` type($result)"
    )

    def maps(self, source: tuple[int, ...], result: tuple[int, ...]) -> bool:
        return prod(source) == prod(result)


class BroadcastOp(_Rearrangement, name="broadcast"):
    """Repeats a tile along its axes of size 1.

    %m = tt.broadcast %column : tensor<8x1xf32> -> tensor<8x4xf32>
    """

    def maps(self, source: tuple[int, ...], result: tuple[int, ...]) -> bool:
        sizes = zip(source, result, strict=False)
        return len(source) == len(result) and all(old in (1, new) for old, new in sizes)


class TransOp(_Rearrangement, name="trans"):
    """Permutes axes: axis k of the result is axis `order[k]` of the source.

    %m = tt.trans %t {order = array<i32: 1, 0>} : tensor<2x4xf32> -> tensor<4x2xf32>
    """

    order = Attr(attrs.I32_ARRAY)

    def maps(self, source: tuple[int, ...], result: tuple[int, ...]) -> bool:
        is_permutation = sorted(self.order) == list(range(len(source)))
        return is_permutation and result == tuple(source[axis] for axis in self.order)


class _Combination(_Rearrangement):
    second = Operand(like="src")
    format = "$src `,` $second attr-dict `:` type($src) `->` type($result)"


class CatOp(_Combination, name="cat"):
    """The elements of two vectors, in any order.

    %both = tt.cat %a, %b : tensor<4xf32> -> tensor<8xf32>
    """

    def maps(self, source: tuple[int, ...], result: tuple[int, ...]) -> bool:
        return len(source) == 1 and result == (2 * source[0],)


class JoinOp(_Combination, name="join"):
    """Pairs the elements of two tiles along a new last axis.

    %pairs = tt.join %a, %b : tensor<4xf32> -> tensor<4x2xf32>
    """

    def maps(self, source: tuple[int, ...], result: tuple[int, ...]) -> bool:
        return result == (*source, 2)


class SplitOp(_Rearrangement, name="split"):
    """The inverse of `tt.join`.

    %a, %b = tt.split %pairs : tensor<4x2xf32> -> tensor<4xf32>
    """

    second = Result(like="result")

    def maps(self, source: tuple[int, ...], result: tuple[int, ...]) -> bool:
        return source == (*result, 2)


class GatherOp(TritonOp, name="gather"):
    """Picks elements along one axis, as `numpy.take_along_axis` does.

    %y = tt.gather %x[%i] {axis = 0 : i32} : (tensor<8xf32>, tensor<4xi32>) -> tensor<4xf32>
    """

    src = Operand(TILE)
    indices = Operand(TILE)
    result = Result(TILE)
    axis = Attr(attrs.I32)
    format = "$src `[` $indices `]` attr-dict `:` functional-type(operands, results)"
    pure = True

    def verify_op(self) -> None:
        source, indices = self.src.type, self.indices.type
        require(isinstance(indices.element_type, ir.IntegerType), "needs integer indices")
        require(0 <= self.axis < source.rank == indices.rank, "needs an axis of both operands")
        sizes = enumerate(zip(source.shape, indices.shape, strict=True))
        require(
            all(a == b for axis, (a, b) in sizes if axis != self.axis),
            "needs indices of the source's size along the other axes",
        )
        expected = ir.RankedTensorType.get(indices.shape, source.element_type)
        require(self.result.type == expected, "must give an element for each index")
