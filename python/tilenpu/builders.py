"""Builds arithmetic, loops, tiles and buffers at the insertion point. See docs/pass-api.md."""

from tilenpu._builders.memrefs import allocate, sizes_of, subview
from tilenpu._builders.views import part_of
from tilenpu._ir import (
    broadcast,
    constant,
    inline,
    only_element,
    recreate,
    reshape,
    shaped,
    splat,
    splat_scalar,
)
from tilenpu._ir.arith import (
    Expr,
    Index,
    add,
    div,
    index_value,
    known,
    maximum,
    minimum,
    mul,
    rem,
    sub,
    to_index,
)
from tilenpu._ir.control import branch, carrying_loop, loop, when

__all__ = [
    "Expr",
    "Index",
    "add",
    "allocate",
    "branch",
    "broadcast",
    "carrying_loop",
    "constant",
    "div",
    "index_value",
    "inline",
    "known",
    "loop",
    "maximum",
    "minimum",
    "mul",
    "only_element",
    "part_of",
    "recreate",
    "rem",
    "reshape",
    "shaped",
    "sizes_of",
    "splat",
    "splat_scalar",
    "sub",
    "subview",
    "to_index",
    "when",
]
