"""Ops whose elements depend on their positions, or on others along an axis."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from tilenpu_dialects.base import (
    Attr,
    Effect,
    Operand,
    Operands,
    OptionalOperand,
    Result,
    Results,
    attrs,
    require,
    types,
)
from tilenpu_dialects.hfusion.dialect import (
    OUTS,
    RESULT,
    DestinationOp,
    HFusionOp,
    ReduceKind,
    ins,
    require_axes,
    require_same_elements,
    require_shape,
    tensor_of,
)
from tilenpu_dialects.mlir import ir

_INTEGERS = tensor_of("integers", ir.IntegerType)
ALL_CHANNELS = -1
_CHANNEL = replace(
    attrs.I64,
    shorten=lambda text: f"<{attrs.I64.shorten(text).replace(str(ALL_CHANNELS), 'all')}>",
    lengthen=lambda text: attrs.I64.lengthen(text.strip("<> ").replace("all", str(ALL_CHANNELS))),
)


class ArangeOp(DestinationOp, name="arange"):
    """Element `i` is `offset + sum(i[k] * strides[k])`.

    %i = hfusion.arange offset[%c0] strides[%c1] outs(%e : tensor<8xi32>) -> tensor<8xi32>
    """

    offset = OptionalOperand(types.INDEX)
    strides = Operands(types.INDEX)
    init = Operand(types.SHAPED)
    format = f"attr-dict (`offset` `[` $offset^ `]`)? `strides` `[` $strides `]` {OUTS} {RESULT}"

    def verify_op(self) -> None:
        super().verify_op()
        require(len(self.strides) == self.init.type.rank, "needs a stride for each axis")


class GatherOp(DestinationOp, name="gather"):
    """Picks elements along an axis: for axis 1, `result[i, j] = source[i, indices[i, j]]`.

    %y = hfusion.gather ins(%x, %at : ...) outs(%e : tensor<4x8xf32>) axis = 1 -> tensor<4x8xf32>
    """

    source = Operand(types.TENSOR)
    indices = Operand(_INTEGERS)
    init = Operand(types.TENSOR)
    axis = Attr(attrs.I64)
    format = f"attr-dict {ins('source', 'indices')} {OUTS} `axis` `=` $axis {RESULT}"

    def verify_op(self) -> None:
        super().verify_op()
        shape = self.init.type.shape
        require_shape(self.indices, shape)
        shape[require_axes([self.axis], self.init)] = -1
        require_shape(self.source, shape)
        require_same_elements(self.source, self.init)


class ReduceWithIndexOp(HFusionOp, name="reduce_with_index"):
    """The extreme along an axis and its position, or its entry in a second input.

    %max, %at = hfusion.reduce_with_index {tie_break_left = true} <max> ins(%x : tensor<4x8xf32>)
        outs(%e, %f : tensor<4xf32>, tensor<4xi32>) dimensions = [1] -> tensor<4xf32>, tensor<4xi32>
    """

    inputs = Operands(types.SHAPED, mixed=2)
    inits = Operands(types.SHAPED, mixed=2)
    outputs = Results(types.TENSOR, mixed=2)
    reduce_kind = Attr(attrs.keyword_enum(ReduceKind))
    dimensions = Attr(attrs.I64_ARRAY)
    tie_break_left = Attr(attrs.BOOL, True)
    unsigned_src = Attr(attrs.BOOL, False)
    has_implied_body = True
    format = """attr-dict $reduce_kind `ins` `(` $inputs `:` type($inputs) `)`
        `outs` `(` $inits `:` type($inits) `)` `dimensions` `=` $dimensions
        (`->` type($outputs)^)?"""

    def verify_op(self) -> None:
        require(bool(self.inputs) and len(self.inits) == 2, "needs an input and two outputs")
        shape = self.inputs[0].type.shape
        require_shape(self.inputs[-1], shape)
        del shape[require_axes(self.dimensions, self.inputs[0])]
        for init in self.inits:
            require_shape(init, shape)
        for pair in zip(self.inputs, self.inits, strict=False):
            require_same_elements(*pair)
        require(types.INTEGER.accepts(self.inits[1].type.element_type), "needs integer indices")
        tensors = [init.type for init in self.inits if types.TENSOR.accepts(init.type)]
        require(list(self.results.types) == tensors, "must return 'outs' if those are tensors")

    def effects(self) -> Iterable[tuple[Effect, ir.Value | None]]:
        return [] if self.outputs else [(Effect.READ, None), (Effect.WRITE, None)]


class CumulativeOp(HFusionOp):
    source = Operand(types.TENSOR)
    result = Result(like="source")
    cum_dims = Attr(attrs.I64_ARRAY)
    reverse = Attr(attrs.BOOL, False)
    pure = True
    format = """$source attr-dict `:` type($source) `cum_dims` `=` $cum_dims
        `reverse` `=` $reverse `->` type($result)"""

    def verify_op(self) -> None:
        require_axes(self.cum_dims, self.source)


class CumsumOp(CumulativeOp, name="cumsum"):
    """The inclusive prefix sums along an axis.

    %y = hfusion.cumsum %x : tensor<8xf32> cum_dims = [0] reverse = false -> tensor<8xf32>
    """


class CumprodOp(CumulativeOp, name="cumprod"):
    """The inclusive prefix products along an axis.

    %y = hfusion.cumprod %x : tensor<8xf32> cum_dims = [0] reverse = false -> tensor<8xf32>
    """


class SortOp(HFusionOp, name="sort"):
    """Sorts along an axis.

    %y = hfusion.sort ins(%x : tensor<8xf32>) descending = true sort_axis = 0 -> tensor<8xf32>
    """

    source = Operand(types.TENSOR)
    result = Result(like="source")
    descending = Attr(attrs.BOOL, False)
    sort_axis = Attr(attrs.I64)
    pure = True
    format = f"""attr-dict {ins("source")} `descending` `=` $descending
        `sort_axis` `=` $sort_axis `->` type($result)"""

    def verify_op(self) -> None:
        require_axes([self.sort_axis], self.source)


class FlipOp(HFusionOp, name="flip"):
    """Reverses along an axis.

    %y = hfusion.flip %x : tensor<4x8xf32> flip_axis = 1 -> tensor<4x8xf32>
    """

    source = Operand(types.TENSOR)
    result = Result(like="source")
    flip_axis = Attr(attrs.I64)
    pure = True
    format = "$source attr-dict `:` type($source) `flip_axis` `=` $flip_axis `->` type($result)"

    def verify_op(self) -> None:
        require_axes([self.flip_axis], self.source)


def _require_pairs(half: ir.Value, whole: ir.Value) -> None:
    require(half.type.rank > 0, "needs at least one axis")
    *rows, length = half.type.shape
    require_shape(whole, [*rows, 2 * max(length, -1)])
    require_same_elements(half, whole)


class InterleaveOp(HFusionOp, name="interleave"):
    """Takes elements from two tensors in turn, along the last axis.

    %z = hfusion.interleave %x, %y : tensor<8xf32>, tensor<8xf32> -> tensor<16xf32>
    """

    lhs = Operand(types.TENSOR)
    rhs = Operand(like="lhs")
    result = Result(types.TENSOR)
    pure = True
    format = "$lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)"

    def verify_op(self) -> None:
        _require_pairs(self.lhs, self.result)


class DeinterleaveOp(HFusionOp, name="deinterleave"):
    """The even elements along the last axis, the odd ones, or with `channel<all>` both.

    %odd = hfusion.deinterleave %z channel<1> : tensor<16xf32> -> tensor<8xf32>
    """

    source = Operand(types.TENSOR)
    outputs = Results(types.TENSOR, mixed=2)
    channel = Attr(_CHANNEL, key="channelIndex")
    pure = True
    format = "$source `channel` `` $channel attr-dict `:` type($source) `->` type($outputs)"

    def verify_op(self) -> None:
        require(self.channel in (ALL_CHANNELS, 0, 1), "has channels 0, 1 and all")
        count = 2 if self.channel == ALL_CHANNELS else 1
        require(len(self.outputs) == count, "must return one tensor for each channel")
        for output in self.outputs:
            _require_pairs(output, self.source)


class HistogramOp(HFusionOp, name="histogram"):
    """Counts how often each bin's index occurs, among the elements that the mask keeps.

    %counts = hfusion.histogram %x, 32 : tensor<256xi32> -> tensor<32xi32>
    """

    source = Operand(_INTEGERS)
    mask = OptionalOperand(_INTEGERS)
    result = Result(_INTEGERS)
    num_bins = Attr(attrs.I64)
    pure = True
    format = """$source `,` $num_bins (`,` $mask^)? attr-dict
        `:` type($source) (`,` type($mask)^)? `->` type($result)"""

    def verify_op(self) -> None:
        require(self.result.type.shape == [self.num_bins], "must return a count for each bin")
        if self.mask is not None:
            require_shape(self.mask, self.source.type.shape)
