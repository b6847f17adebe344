"""The arguments of Triton-Ascend's kernels: two buffers, the user's own, the grid and the ids."""

from __future__ import annotations

from dataclasses import replace

from tilenpu import _ir
from tilenpu._frontends.linalg.views import Global
from tilenpu._frontends.triton.affine import base_type
from tilenpu._frontends.triton.translator import argument_name, kernel_body, start_function
from tilenpu._support.errors import CompileError
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

KERNEL = "global_kernel"
UNKNOWN_SIZE = -1
"""The length of an argument, which is only a pointer."""

# Attributes that give the positions of buffers for the vendor's own compiler.
_RESERVED = ("SyncBlockLockArgIdx", "WorkspaceArgIdx")
_GRID = [(op, axis) for op in (tile.NumProgramsOp, tile.ProgramIdOp) for axis in range(3)]


def start_kernel(function: ir.OpView) -> tuple[ir.Block, dict[ir.Value, ir.Value]]:
    """The entry block of a `tile` kernel, and what the old arguments are in it."""
    arguments = list(kernel_body(function).arguments)
    others, grid = arguments[: -len(_GRID)], arguments[-len(_GRID) :]
    if [str(each.type) for each in grid] != ["i32"] * len(_GRID):
        message = "a kernel's last six arguments must be i32: the grid's sizes and the program ids"
        raise CompileError.at(function, message)
    reserved = [getattr(function.attributes.get(name), "value", None) for name in _RESERVED]
    for argument in others:
        if argument.arg_number in reserved and _ir.is_used(argument):
            raise CompileError.at(_ir.users(argument)[0], "the lock and workspace are reserved")
    own = [argument for argument in others if argument.arg_number not in reserved]
    names = [argument_name(argument, position) for position, argument in enumerate(own)]
    labels = [ir.DictAttr.get({tile.ARGUMENT_NAME: ir.StringAttr.get(name)}) for name in names]
    attributes = {tile.KERNEL: ir.UnitAttr.get(), "arg_attrs": ir.ArrayAttr.get(labels)}
    entry = start_function(function, [(_type(each), each.location) for each in own], **attributes)
    values = dict(zip(own, entry.arguments, strict=True))
    with ir.InsertionPoint(entry), function.location:
        for argument, (op, axis) in zip(grid, _GRID, strict=True):
            if _ir.is_used(argument):
                values[argument] = op(axis=axis).result
    return entry, values


def _type(argument: ir.BlockArgument) -> ir.Type:
    type = argument.type
    if not isinstance(type, ir.ShapedType):
        return type
    is_dense = isinstance(type, ir.MemRefType) and not isinstance(type.layout, ir.StridedLayoutAttr)
    if not is_dense or min(type.shape[1:], default=1) < 1:
        message = f"a kernel takes scalars, and dense memrefs with static rows, but not {type}"
        raise CompileError.at(argument, message)
    return base_type(type.element_type)


def view_of_argument(old: ir.Value, base: ir.Value) -> Global:
    """All of a dense memref that starts at `base`."""
    view = Global.dense(base, old.type.shape)
    if old.type.has_static_shape:
        return view
    sizes, capacity = (UNKNOWN_SIZE, *view.sizes[1:]), (float("inf"), *view.capacity[1:])
    return replace(view, sizes=sizes, capacity=capacity)
