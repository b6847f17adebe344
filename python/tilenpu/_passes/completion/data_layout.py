"""The pass that lays out the cube's plain matrices as fractals."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tilenpu._analysis.layout import slice_of
from tilenpu._builders.memrefs import sizes_of, subview
from tilenpu._builders.views import flat_view
from tilenpu._driver import Pass
from tilenpu._ir import before, element_type, name_of, producer, replace, users, walk
from tilenpu._ir.arith import Index, is_number, known
from tilenpu._ir.control import loop
from tilenpu._passes.cube.fractals import Fractals
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import erase, hivm
from tilenpu_dialects.mlir import ir

_VIEWS = ("memref.subview", "memref.cast", "hivm.hir.convert_layout")
_PLAIN_RANKS = (2, 3)


@dataclass(frozen=True)
class InferDataLayout(Pass, name="hivm-infer-data-layout"):
    """Turns the row-major buffers that the cube's ops work on into fractals.

    Expects no tensors, and address spaces. A plain matrix must be a `memref.alloc`, or its top left
    corner. Guarantees fractals for `nd2nz`, `mmadL1`, `fixpipe` and `nz2nd`, `nd2nz` in place of a
    `load` into them, and no `batchMmadL1` or `convert_layout`.
    """

    def run(self, module: ir.Operation) -> None:
        ops = list(walk(module))
        plain = dict.fromkeys(root for op in ops for root in _plain_buffers(op))
        fractals = {root: _lay_out(root) for root in plain}
        views = [view for root in plain for view in _views_of(root)]
        for op in dict.fromkeys(user for view in views for user in users(view)):
            if name_of(op) not in _VIEWS:
                with before(op):
                    _rebuild(op, fractals)
                erase(op)
        for view in reversed(views):
            erase(view.owner)
        for op in walk(module) if views else ops:
            if isinstance(op, hivm.ConvertLayoutOp):
                _drop_conversion(op)


def _root(matrix: ir.Value) -> ir.Value:
    while name_of(producer(matrix)) in _VIEWS:
        matrix = matrix.owner.operands[0]
    return matrix


def _plain_buffers(op: ir.OpView) -> Iterator[ir.Value]:
    match op:
        case hivm.LocalMatmulOp():
            matrices = [op.a, op.b, op.c]
        case hivm.ND2NZOp() if op.src.type.rank not in _PLAIN_RANKS:
            raise UnsupportedError.at(op, f"'{name_of(op)}' needs a matrix, or a batch of them")
        case hivm.ND2NZOp():
            matrices = [op.dst]
        case hivm.FixpipeOp() | hivm.NZ2NDOp():
            matrices = [op.src]
        case _:
            return
    for matrix in matrices:
        root = _root(matrix)
        if root.type.rank not in _PLAIN_RANKS:
            continue
        if name_of(producer(root)) == "memref.alloc" and root.type.has_static_shape:
            yield root
        elif matrix.type.rank in _PLAIN_RANKS:
            message = (
                f"'{name_of(op)}' needs fractals, or a matrix in a memref.alloc of static shape"
            )
            raise UnsupportedError.at(op, message)


def _views_of(matrix: ir.Value) -> Iterator[ir.Value]:
    """The matrix and its views, each before those made from it."""
    yield matrix
    for op in users(matrix):
        if name_of(op) == "memref.subview" and not _is_corner(op):
            raise UnsupportedError.at(
                op, "only the top left corner of a cube's matrix can be sliced"
            )
        if name_of(op) in _VIEWS:
            yield from _views_of(op.result)


def _is_corner(op: ir.OpView) -> bool:
    offsets, _, steps = slice_of(op)
    return (
        op.result.type.rank == len(offsets)
        and all(is_number(known(offset), 0) for offset in offsets)
        and all(is_number(known(step), 1) for step in steps)
    )


def _lay_out(root: ir.Value) -> Fractals:
    space = hivm.space_of(root.type)
    if space is None:
        raise UnsupportedError.at(
            root, "this buffer has no address space: run hivm-bufferize first"
        )
    with before(root.owner):
        return Fractals.allocate(root.type.shape, element_type(root), space)


def _rebuild(op: ir.OpView, fractals: dict[ir.Value, Fractals]) -> None:
    def laid_out(matrix: ir.Value, index: Index) -> ir.Value:
        root = _root(matrix)
        return fractals[root].matrix(index) if root in fractals else matrix

    match op:
        case hivm.LocalMatmulOp():
            given = {
                name: getattr(op, name) for name in op.definition.fields if name != "result_tensors"
            }
            with loop(0, _batch(_root(op.c))) as index:
                matrices = {name: laid_out(given[name], index) for name in ("a", "b", "c")}
                hivm.MmadL1Op(**given | matrices)
        case hivm.LoadOp() | hivm.ND2NZOp():
            with loop(0, _batch(op.src)) as index:
                source = _matrix(op.src, index)
                hivm.ND2NZOp(source, laid_out(op.dst, index), dst_continuous=True)
        case hivm.FixpipeOp() | hivm.NZ2NDOp() if (
            hivm.space_of(op.dst.type) is hivm.AddressSpace.GM
        ):
            # A plain matrix has no other way out than as rows.
            layout = {"enable_nz2nd": True} if isinstance(op, hivm.FixpipeOp) else {}
            with loop(0, _batch(op.dst)) as index:
                op.rebuild(src=laid_out(op.src, index), dst=_matrix(op.dst, index), **layout)
        case hivm.VBrcOp() if op.dst in fractals:
            op.rebuild(dst=flat_view(fractals[op.dst].buffer))
        case _ if name_of(op) not in ("annotation.mark", "memref.dealloc"):
            raise UnsupportedError.at(
                op, f"'{name_of(op)}' cannot use a matrix of the cube this way"
            )


def _batch(matrices: ir.Value) -> Index:
    return sizes_of(matrices)[0] if matrices.type.rank == 3 else 1


def _matrix(matrices: ir.Value, index: Index) -> ir.Value:
    if matrices.type.rank == 2:
        return matrices
    return subview(matrices, [index, 0, 0], [1, *sizes_of(matrices)[1:]], [1, 1, 1], 2)


def _drop_conversion(op: hivm.ConvertLayoutOp) -> None:
    if op.source.type != op.result.type:
        raise UnsupportedError.at(
            op, f"'{name_of(op)}' needs a plain matrix that the cube works on"
        )
    replace(op, op.source)
