"""The kernels of `graph.sort`. Each block of a long row sends its leaders to a next round."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tilenpu._frontends.graph.expressions import Polynomial, product
from tilenpu._frontends.graph.function import KernelFunction, count_of
from tilenpu._frontends.graph.host import Host
from tilenpu._ir import broadcast, constant, element_type, reshape, shaped, splat
from tilenpu._ir.arith import Expr, Index, add, index_expr, index_value, minimum, mul, sub
from tilenpu_dialects import graph, tile
from tilenpu_dialects.mlir import ir

_DIGIT = 16
_LEAST_NORMAL = 1 << 23
"""From here on, up to infinity's, the bits of an f32 are in the order of their values."""
_SHORTEST_BLOCK, _MOST_ROWS = 32, 8


def launch_sort(op: graph.SortOp, host: Host) -> None:
    *outer, row = host.shapes[op.source]
    rows, length, count = product(outer), row.number or 0, op.values.type.shape[-1]
    buffers = [host.buffer(op.source)]
    while True:
        block = min(max(1 << (length - 1).bit_length(), _SHORTEST_BLOCK), graph.LONGEST_SORT)
        kept = length // block * count + min(length % block, count)
        shape = [rows, Polynomial.of(kept)]
        results = [host.allocate(shape, element_type(each)) for each in op.results]
        if kept:
            _Round(host, rows, block).launch(buffers, length, results, kept, count, op.descending)
        buffers, length, is_last = results, kept, length <= block
        if is_last:
            break
    for result, buffer in zip(op.results, buffers, strict=True):
        host.shapes.declare(result, [*outer, Polynomial.of(count)])
        host.values[result] = buffer


class _Round:
    def __init__(self, host: Host, rows: Polynomial, block: int) -> None:
        self._host, self._rows, self._function = host, rows, KernelFunction(host.module)
        share = -(-rows.number // host.target.vector_cores) if rows.number else _MOST_ROWS
        self._shape = [min(graph.LONGEST_SORT // block, _MOST_ROWS, share), block]

    def launch(
        self,
        sources: Sequence[ir.Value],
        length: int,
        results: Sequence[ir.Value],
        kept: int,
        count: int,
        descending: bool,
    ) -> None:
        """`sources` are the values, and after the first round their places too."""
        function, (height, block) = self._function, self._shape
        with function.building():
            blocks = Polynomial.of(count_of(length, block))
            row, number = function.share_out([(self._rows, height), (blocks, 1)])
            first, rows = mul(number, block), sub(function.index(self._rows), row)
            columns = minimum(sub(length, first), block)

            def address(buffer: ir.Value, stride: int, start: Index, end: Index) -> dict[str, Any]:
                return {
                    "base": function.argument(buffer),
                    "offset": index_value(add(mul(row, stride), start)),
                    "strides": [index_value(stride), index_value(1)],
                    "upper": [index_value(rows), index_value(end)],
                }

            def load(buffer: ir.Value) -> Expr:
                element = element_type(function.argument(buffer))
                where, zero = address(buffer, length, first, columns), constant(0, element)
                type = shaped(self._shape, element)
                return Expr(tile.LoadOp(result=type, other=zero, **where).result)

            values, *places = map(load, sources)
            order = self._order(_keys(values, descending), self._filled(columns))
            moved = _gather(places[0], order) if places else order + self._filled(first)
            for buffer, value in zip(results, (_gather(values, order), moved), strict=True):
                where = address(buffer, kept, mul(number, count), minimum(columns, count))
                tile.StoreOp(value=value.value, **where)
        self._host.launcher.launch(function, "sort")

    def _filled(self, index: Index) -> Expr:
        return Expr(splat(index_expr(index).cast("index_cast", "i32").value, self._shape))

    def _order(self, keys: tuple[Expr, int], length: Expr) -> Expr:
        """A radix sort, as the chip sorts only floats: each digit, above the present order."""
        (key, bits), block = keys, self._shape[1]
        arange = tile.ArangeOp(constant(0, "i32"), result=shaped([block], "i32")).result
        order = columns = Expr(broadcast(reshape(arange, [1, block]), self._shape))
        for shift in range(0, bits, _DIGIT):
            digit = (key >> shift if shift else key).cast("trunci", "i32")
            if shift + _DIGIT == bits:
                digit = (columns < length).select(digit + (1 << _DIGIT - 1), 1 << _DIGIT)
            else:
                digit &= (1 << _DIGIT) - 1
            codes = (_gather(digit, order) if shift else digit) * block + columns + _LEAST_NORMAL
            ordered = tile.SortOp(codes.cast("bitcast", "f32").value, axis=1).result
            moves = Expr(ordered).cast("bitcast", "i32") & block - 1
            order = _gather(order, moves) if shift else moves
        return order


def _keys(x: Expr, descending: bool) -> tuple[Expr, int]:
    """Signed integers that ascend in the wanted order, and the bits that they need."""
    x = x.cast("extf", "f16") if x.is_float and x.width < _DIGIT else x
    key = x.cast("bitcast", f"i{x.width}").cast("extsi", f"i{max(x.width, 32)}")
    if x.is_float:
        most = (1 << x.width - 1) - 1
        fraction = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}[x.element]
        size = key & most
        is_number = size <= most >> fraction << fraction
        key = is_number.select((key < 0).select(0 - size, size), most)
    return ~key if descending else key, max(x.width, _DIGIT)


def _gather(source: Expr, columns: Expr) -> Expr:
    return Expr(tile.GatherOp(source.value, columns.value, axis=1).result)
