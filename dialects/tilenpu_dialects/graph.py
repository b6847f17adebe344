"""The `graph` dialect: what a tensor program needs that `linalg` cannot say."""

from tilenpu_dialects.base import (
    Attr,
    Dialect,
    Flag,
    Op,
    Operand,
    OptionalAttr,
    Result,
    attrs,
    require,
    types,
)
from tilenpu_dialects.mlir import ir

LONGEST_SORT = 2048
"""What the chip sorts at once. Of a longer row, `graph.sort` keeps at most half as many."""
COMBINERS = (
    *("addf", "addi", "mulf", "muli", "andi", "ori", "xori"),
    *("maximumf", "maxsi", "maxui", "minimumf", "minsi", "minui"),
)
_TENSOR = types.Constraint("a ranked tensor", lambda type: isinstance(type, ir.RankedTensorType))


class Graph(Dialect, name="graph"):
    """Sorts and scatters of whole tensors, which the importers of models produce."""


def can_sort(length: int, count: int) -> bool:
    return 0 <= count <= length and (length <= LONGEST_SORT or count <= LONGEST_SORT // 2)


class SortOp(Op, dialect=Graph, name="sort"):
    """The first elements of each row in order, and where they were. It is stable.

    Integers are signed, and NaN is greatest.

    %top, %at = graph.sort %x {descending} : tensor<?x99xf32> -> tensor<?x5xf32>, tensor<?x5xi32>
    """

    source = Operand(_TENSOR)
    values = Result(_TENSOR)
    places = Result(_TENSOR)
    descending = Flag()

    pure = True
    format = "$source attr-dict `:` type($source) `->` type($values) `,` type($places)"

    def verify_op(self) -> None:
        source, values, places = (each.type for each in (self.source, self.values, self.places))
        require(
            0 < source.rank == values.rank
            and values.shape == places.shape
            and values.shape[:-1] == source.shape[:-1]
            and (values.element_type, str(places.element_type)) == (source.element_type, "i32"),
            "must return the source's rows, and as many places in i32",
        )
        require(
            can_sort(source.shape[-1], values.shape[-1]),
            f"needs static rows, and keeps {LONGEST_SORT // 2} at most of one over {LONGEST_SORT}",
        )


class ScatterOp(Op, dialect=Graph, name="scatter"):
    """The destination, with each update put in its place, or combined with what is there.

    `starts` are row-major offsets in the destination. An update whose start is negative is dropped.
    `axes` has, for each axis of the updates, the destination's axis that it moves along, where
    `starts` has size 1; or else -1. `combiner` names an op of `arith`, and they come in any order.
    Without one, no two updates may have the same place.

    %y = graph.scatter %rows into %x[%starts] {axes = array<i64: -1, 1>, combiner = "addf"}
         : tensor<9x8xf32>, tensor<4x8xf32>, tensor<9x1xi32>
    """

    updates = Operand(_TENSOR)
    destination = Operand(_TENSOR)
    starts = Operand(_TENSOR)
    result = Result(like="destination")
    axes = Attr(attrs.I64_ARRAY)
    combiner = OptionalAttr(attrs.STRING)

    pure = True
    format = """$updates `into` $destination `[` $starts `]` attr-dict
        `:` type($updates) `,` type($destination) `,` type($starts)"""

    def verify_op(self) -> None:
        updates, whole, starts = (x.type for x in (self.updates, self.destination, self.starts))
        require(updates.element_type == whole.element_type, "needs updates of the same type")
        require(str(starts.element_type) in ("i32", "i64"), "needs starts in i32 or i64")
        require(
            len(self.axes) == updates.rank and all(-1 <= k < whole.rank for k in self.axes),
            "needs an axis of the destination, or -1, for each axis of the updates",
        )
        shape = [size if k < 0 else 1 for k, size in zip(self.axes, updates.shape, strict=True)]
        require(starts.shape == shape, f"needs starts of the shape {shape}")
        is_float = isinstance(whole.element_type, ir.FloatType)
        known = [name for name in COMBINERS if name.endswith("f") == is_float]
        require(self.combiner in (None, *known), f"'combiner' must be one of {', '.join(known)}")
