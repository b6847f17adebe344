"""Turns a SIMT function into an `llvm.func` on pointers, and its calls into launches."""

from __future__ import annotations

import math

from tilenpu._analysis.control_flow import terminator
from tilenpu._analysis.layout import Layout
from tilenpu._driver import run_pipeline
from tilenpu._driver.remarks import remark
from tilenpu._hivm.functions import function_name, runs_on_vector_pipe
from tilenpu._ir import before, blocks_of, constant, is_memref, name_of, rewrite, walk
from tilenpu._ir.arith import Expr
from tilenpu._passes.outline.pointers import (
    ASKS_FOR_SIZES,
    View,
    obstacle_in,
    pointer_to,
    pointer_type,
    use_pointers,
)
from tilenpu._passes.outline.thread_maths import as_thread_maths
from tilenpu_dialects import ascend_dpx as dpx
from tilenpu_dialects import erase, mlir
from tilenpu_dialects import hivm_regbaseintrins as intrinsics
from tilenpu_dialects.mlir import ir

_DERIVED_VIEWS = ("memref.subview", "memref.collapse_shape", "memref.expand_shape")


def launch(function: ir.OpView, calls: list[ir.OpView]) -> None:
    """Replaces the function and all its calls, if it can."""
    if _can_launch(function, calls):
        _lower(function, calls)


def _is_in_threads(op: ir.OpView) -> bool:
    while name_of(op) != "func.func":
        op = op.parent.opview
    return runs_on_vector_pipe(op) or dpx.BLOCK_SHAPE in op.attributes


def _block_shape(function: ir.OpView) -> list[int] | None:
    given = function.attributes.get(dpx.BLOCK_SHAPE)
    if given is None:
        return [dpx.DEFAULT_THREADS, 1, 1]
    is_valid = isinstance(given, ir.DenseI32ArrayAttr) and 1 <= len(given) <= 3 and min(given) > 0
    return [*given, 1, 1][:3] if is_valid else None


def _can_launch(function: ir.OpView, calls: list[ir.OpView]) -> bool:
    """A later check says what is wrong with one that is no proper SIMT function."""
    if function.type.results or len(blocks_of(function)) != 1 or not _block_shape(function):
        return False
    if any(map(_is_in_threads, calls)) or "memref.alloc" in map(name_of, walk(function)):
        return False
    if any(name_of(op) in _DERIVED_VIEWS for op in walk(function)):
        run_pipeline(function, ["expand-strided-metadata", "lower-affine"])
    if (obstacle := obstacle_in(function)) is not None:
        remark(obstacle, "this needs a memref, so the vendor's back end cannot take the function")
    return obstacle is None


def _lower(function: ir.OpView, calls: list[ir.OpView]) -> None:
    [body], shape = blocks_of(function), _block_shape(function) or []
    old = list(body.arguments)
    with_sizes = any(name_of(op) in ASKS_FOR_SIZES for op in walk(function))
    views: dict[ir.Value, View] = {}
    with ir.InsertionPoint.at_block_begin(body), function.location:
        for argument in old:
            if is_memref(argument):
                views[argument] = _receive_view(body, argument, with_sizes)
            else:
                argument.replace_all_uses_with(_receive(body, argument.type))
    use_pointers(function, views)
    rewrite(function, as_thread_maths)
    for _ in old:
        body.erase_argument(0)
    end = terminator(body)
    ir.Operation.create("llvm.return", loc=end.location, ip=ir.InsertionPoint(end))
    erase(end)
    name, threads = function_name(function), math.prod(shape)
    signature = f"!llvm.func<void ({', '.join(map(str, body.arguments.types))})>"
    attributes = {
        "sym_name": ir.StringAttr.get(name),
        "function_type": ir.TypeAttr.get(ir.Type.parse(signature)),
        intrinsics.CALLING_CONVENTION: intrinsics.simt_entry(threads),
        "nvvm.kernel": ir.Attribute.parse("1 : ui1"),
        dpx.BLOCK_SHAPE: ir.DenseI32ArrayAttr.get(shape if threads > shape[0] else [threads]),
    }
    with before(function):
        body.append_to(ir.Operation.create("llvm.func", [], [], attributes, regions=1).regions[0])
    erase(function)
    for call in calls:
        with before(call):
            words = [word for operand in call.operands for word in _passed_for(operand, with_sizes)]
            intrinsics.LaunchFuncOp(*(constant(size, "i64") for size in shape), words, kernel=name)
        erase(call)


def _receive(body: ir.Block, type: ir.Type) -> ir.Value:
    """A new argument. An index travels as an i64."""
    if not isinstance(type, ir.IndexType):
        return body.add_argument(type, ir.Location.current)
    return Expr(_receive(body, ir.Type.parse("i64"))).cast("index_cast", type).value


def _extents(memref: ir.Value, with_sizes: bool) -> list[int | None]:
    """The offset, the sizes and the strides. None stands for one that is passed."""
    layout = Layout.of(memref)
    sizes = layout.shape if with_sizes else [0] * len(layout.shape)
    return [layout.offset, *sizes, *layout.strides]


def _receive_view(body: ir.Block, memref: ir.Value, with_sizes: bool) -> View:
    pointer, rank = _receive(body, pointer_type(memref)), memref.type.rank
    offset, *axes = (
        _receive(body, ir.IndexType.get()) if extent is None else extent
        for extent in _extents(memref, with_sizes)
    )
    return View(pointer, offset, axes[:rank], axes[rank:])


def _passed_for(operand: ir.Value, with_sizes: bool) -> list[ir.Value]:
    if isinstance(operand.type, ir.IndexType):
        return [Expr(operand).cast("index_cast", "i64").value]
    if not is_memref(operand):
        return [operand]
    passed, extents = [pointer_to(operand)], _extents(operand, with_sizes)
    if None in extents:
        _, *values = mlir.memref.ExtractStridedMetadataOp(operand).results
        for value, extent in zip(values, extents, strict=True):
            passed += _passed_for(value, with_sizes) if extent is None else []
    return passed
