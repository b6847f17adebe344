"""The pass that tiles whole matrix products."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu import UnsupportedError
from tilenpu.builders import (
    Expr,
    Index,
    add,
    allocate,
    div,
    index_value,
    loop,
    minimum,
    mul,
    rem,
    sizes_of,
    sub,
    subview,
    to_index,
)
from tilenpu.dialects import hivm, ir
from tilenpu.passes import Pass, before, element_type, erase, name_of, walk

# Along m, k and n. Two accumulators of this size fill L0C, and f32 inputs half of L1.
_TILE = 128


@dataclass(frozen=True)
class TileMatmul(Pass, name="hivm-tile-matmul"):
    """Expands `matmul` into loops in which the blocks of a launch take tiles of the result in turn.

    Expects no tensors. Guarantees no `matmul`: `nd2nz`, `mmadL1` and `fixpipe` on plain matrices
    stand for it.
    """

    def run(self, module: ir.Operation) -> None:
        for op in walk(module, hivm.MatmulOp):
            if op.descale is not None:
                raise UnsupportedError.at(op, f"'{name_of(op)}' with 'descale' is not supported")
            with before(op):
                _tile(op)
            erase(op)


@dataclass(frozen=True)
class _Range:
    start: Index
    size: Index

    @classmethod
    def tile(cls, start: Index, total: Index) -> _Range:
        return cls(start, minimum(sub(total, start), _TILE))


def _part(whole: ir.Value, *ranges: _Range) -> ir.Value:
    starts, sizes = [each.start for each in ranges], [each.size for each in ranges]
    return subview(whole, starts, sizes, [1] * len(ranges), len(ranges))


def _tile(op: hivm.MatmulOp) -> None:
    height, width = sizes_of(op.c)
    down, across = (div(add(size, _TILE - 1), _TILE) for size in (height, width))
    block, blocks = to_index(hivm.GetBlockIdxOp().result), to_index(hivm.GetBlockNumOp().result)
    with loop(block, mul(down, across), blocks) as number:
        rows = _Range.tile(mul(div(number, across), _TILE), height)
        columns = _Range.tile(mul(rem(number, across), _TILE), width)
        total = _accumulate(op, rows, columns)
        hivm.FixpipeOp(
            total, _part(op.c, rows, columns), enable_nz2nd=True, pre_quant=_narrowing(op)
        )


def _accumulate(op: hivm.MatmulOp, rows: _Range, columns: _Range) -> ir.Value:
    accumulator = ir.Type.parse(hivm.ACCUMULATORS[str(element_type(op.a))])
    total = allocate([_TILE, _TILE], accumulator, hivm.AddressSpace.L0C)
    bias = None
    if op.bias is not None:
        bias = allocate([_TILE], element_type(op.bias), hivm.AddressSpace.L1)
        hivm.LoadOp(_part(op.bias, columns), _part(bias, _Range(0, columns.size)))
    depth = sizes_of(op.a)[0 if op.a_transpose else 1]
    with loop(0, depth, _TILE) as start:
        inner = _Range.tile(start, depth)
        hivm.MmadL1Op(
            a=_load(op.a, *([inner, rows] if op.a_transpose else [rows, inner])),
            b=_load(op.b, *([columns, inner] if op.b_transpose else [inner, columns])),
            c=total,
            init_condition=Expr(index_value(start)).equals(0).value,
            real_m=index_value(rows.size),
            real_k=index_value(inner.size),
            real_n=index_value(columns.size),
            per_channel_bias=bias,
            a_transpose=op.a_transpose,
            b_transpose=op.b_transpose,
        )
    return total


def _load(matrix: ir.Value, rows: _Range, columns: _Range) -> ir.Value:
    buffer = allocate([_TILE, _TILE], element_type(matrix), hivm.AddressSpace.L1)
    hivm.ND2NZOp(_part(matrix, rows, columns), buffer, dst_continuous=True)
    return buffer


def _narrowing(op: hivm.MatmulOp) -> hivm.PreQuant | None:
    source, target = str(element_type(op.a)), str(element_type(op.c))
    accumulator = hivm.ACCUMULATORS[source]
    if target != accumulator and not (accumulator == "f32" and target in hivm.NARROWINGS):
        raise UnsupportedError.at(op, f"a product of {source} cannot be stored as {target}")
    return hivm.NARROWINGS.get(target)
