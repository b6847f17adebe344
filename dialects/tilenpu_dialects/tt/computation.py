"""Ops that combine the elements of tiles."""

from math import prod

from tilenpu_dialects.base import (
    Attr,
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
from tilenpu_dialects.tt.dialect import (
    TILE,
    VALUES,
    Precision,
    ScaledFormat,
    TritonOp,
    mask_like,
    shape_of,
    tile_type,
)


def _require_product(a: list[int], b: list[int], c: list[int]) -> None:
    require(len(a) == len(b) == len(c) and len(c) in (2, 3), "needs operands of rank 2, or 3")
    require(a[-1] == b[-2], "needs as many columns on the left as rows on the right")
    require(
        a[:-2] == b[:-2] and c == [*a[:-1], b[-1]], "needs an accumulator of the product's shape"
    )


class DotOp(TritonOp, name="dot"):
    """The matrix product a * b + c, of two matrices or of two batches of them.

    %d = tt.dot %a, %b, %c : tensor<16x8xf16> * tensor<8x16xf16> -> tensor<16x16xf32>
    """

    a = Operand(TILE)
    b = Operand(TILE)
    c = Operand(like="result")
    result = Result(TILE)
    precision = Attr(attrs.integer_enum(Precision), Precision.IEEE, key="inputPrecision")
    format = (
        "$a `,` $b `,` $c (`,` `inputPrecision` `=` $precision^)?"
        " attr-dict `:` type($a) `*` type($b) `->` type($result)"
    )
    pure = True

    def verify_op(self) -> None:
        _require_product(self.a.type.shape, self.b.type.shape, self.c.type.shape)


class DotScaledOp(TritonOp, name="dot_scaled"):
    """A matrix product in which groups of elements along K share a scale.

    A scale is a float, or an i8 that holds a biased power of two. Its last axis is K for both
    sides. An i8 of format e2m1 holds two elements, the first in its low bits.

    %d = tt.dot_scaled %a scale %s, %b, %c lhs = e2m1 rhs = bf16 {fastMath = false}
        : tensor<16x32xi8>, tensor<16x2xi8> * tensor<64x16xbf16> -> tensor<16x16xf32>
    """

    a = Operand(TILE)
    b = Operand(TILE)
    c = Operand(like="result")
    a_scale = OptionalOperand(TILE)
    b_scale = OptionalOperand(TILE)
    result = Result(TILE)
    a_format = Attr(attrs.integer_enum(ScaledFormat), key="a_elem_type")
    b_format = Attr(attrs.integer_enum(ScaledFormat), key="b_elem_type")
    fast_math = Attr(attrs.BOOL, key="fastMath")
    lhs_k_pack = Attr(attrs.BOOL, True)
    rhs_k_pack = Attr(attrs.BOOL, True)
    format = (
        "$a (`scale` $a_scale^)? `,` $b (`scale` $b_scale^)? `,` $c"
        " `lhs` `=` $a_format `rhs` `=` $b_format attr-dict `:`"
        " type($a) (`,` type($a_scale)^)? `*` type($b) (`,` type($b_scale)^)? `->` type($result)"
    )
    pure = True

    @property
    def packed_axes(self) -> tuple[int | None, int | None]:
        """For each side, the axis (from the end) along which a byte holds two elements."""
        a = (-1 if self.lhs_k_pack else -2) if self.a_format is ScaledFormat.E2M1 else None
        b = (-2 if self.rhs_k_pack else -1) if self.b_format is ScaledFormat.E2M1 else None
        return a, b

    def verify_op(self) -> None:
        a, b = (
            [size * (2 if axis == packed else 1) for axis, size in enumerate(shape, -len(shape))]
            for shape, packed in zip(
                (self.a.type.shape, self.b.type.shape), self.packed_axes, strict=True
            )
        )
        _require_product(a, b, self.c.type.shape)


class HistogramOp(TritonOp, name="histogram"):
    """Counts how often each of 0, 1, 2... occurs among the elements whose mask is true.

    %counts = tt.histogram %x, %mask : tensor<64xi32> -> tensor<8xi32>
    """

    src = Operand(TILE)
    mask = OptionalOperand(like="src", derive=mask_like)
    result = Result(TILE)
    format = "$src (`,` $mask^)? attr-dict `:` type($src) `->` type($result)"
    pure = True

    def verify_op(self) -> None:
        tiles = (self.src.type, self.result.type)
        require(
            all(tile.rank == 1 and isinstance(tile.element_type, ir.IntegerType) for tile in tiles),
            "needs vectors of integers",
        )


class RegionReturnOp(TritonOp):
    values = Operands()
    format = "attr-dict ($values^ `:` type($values))?"
    traits = (ir.IsTerminatorTrait,)
    pure = True


class ReduceReturnOp(RegionReturnOp, name="reduce.return"):
    """Ends the combiner of a `tt.reduce`."""


class ScanReturnOp(RegionReturnOp, name="scan.return"):
    """Ends the combiner of a `tt.scan`."""


class MapReturnOp(RegionReturnOp, name="map_elementwise.return"):
    """Ends the function of a `tt.map_elementwise`."""


class _RegionOp(TritonOp):
    """Its region may call functions that print or assert, so it is not marked as pure."""

    srcs = Operands(TILE)
    outputs = Results(VALUES)
    body = Region()

    def verify_region(self, arguments: list[ir.Type], returned: list[ir.Type]) -> None:
        require(len({shape_of(src.type) for src in self.srcs}) == 1, "needs tiles of one shape")
        require(len(self.body.blocks) == 1, "needs a region of one block")
        block = self.body.blocks[0]
        require(block.arguments.types == arguments, "has a region with the wrong arguments")
        end = block.operations[-1]
        require(
            end.name == f"{self.name}.return"
            and [value.type for value in end.operands] == returned,
            f"needs a region that ends in '{self.name}.return' of its element types",
        )


class _Combination(_RegionOp):
    axis = Attr(attrs.I32)

    def result_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape

    def verify_op(self) -> None:
        elements = [src.type.element_type for src in self.srcs]
        self.verify_region(elements * 2, elements)
        shape = shape_of(self.srcs[0].type)
        require(0 <= self.axis < len(shape), f"has no axis {self.axis}")
        expected = [tile_type(self.result_shape(shape), element) for element in elements]
        require(self.results.types == expected, "has the wrong result types")


class ReduceOp(_Combination, name="reduce"):
    """Combines tiles along an axis, which it drops. The region takes two elements of each tile.

    %sum = "tt.reduce"(%x) <{axis = 0 : i32}> ({
    ^bb0(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      tt.reduce.return %c : f32
    }) : (tensor<8xf32>) -> f32
    """

    def result_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[: self.axis] + shape[self.axis + 1 :]


class ScanOp(_Combination, name="scan"):
    """As `tt.reduce`, but gives the combination of every prefix, or with `reverse` of every suffix.

    %sums = "tt.scan"(%x) <{axis = 0 : i32, reverse = false}> ({...})
        : (tensor<8xf32>) -> tensor<8xf32>
    """

    reverse = Attr(attrs.BOOL)


class MapElementwiseOp(_RegionOp, name="map_elementwise"):
    """Applies a scalar function to `pack` neighbouring elements of each tile at a time.

    %y = "tt.map_elementwise"(%x) <{pack = 1 : i32}> ({...}) : (tensor<8xf32>) -> tensor<8xf32>
    """

    pack = Attr(attrs.I32)

    def verify_op(self) -> None:
        arguments, returned = (
            [types.element_of(value.type) for value in values for _ in range(self.pack)]
            for values in (self.srcs, self.outputs)
        )
        self.verify_region(arguments, returned)
        shape = shape_of(self.srcs[0].type)
        require(all(shape_of(out.type) == shape for out in self.outputs), "must keep the shape")
        require(self.pack > 0 and prod(shape) % self.pack == 0, "needs a whole number of packs")
