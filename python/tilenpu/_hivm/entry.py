"""Gives a `tile` kernel the arguments and attributes that the vendor's runtime expects."""

from __future__ import annotations

from tilenpu._hivm.abi import TASK_TYPES
from tilenpu._hivm.functions import add_host_function, set_core_type, update_signature
from tilenpu._ir import ancestors, blocks_of, walk
from tilenpu_dialects import hacc, hivm, tile
from tilenpu_dialects.mlir import ir


def placed_cores(kernel: ir.OpView) -> hivm.FuncCoreType:
    """The cores that a `tile` kernel needs, once its dots are placed."""
    if tile.MIXED in kernel.attributes:
        return hivm.FuncCoreType.MIX
    return hivm.FuncCoreType.AIC if tile.CUBE in kernel.attributes else hivm.FuncCoreType.AIV


def kernel_around(op: ir.OpView) -> ir.OpView:
    return next(each for each in ancestors(op) if tile.KERNEL in each.attributes)


def in_global_memory(type: ir.Type) -> ir.Type:
    space = hivm.AddressSpace.GM.attribute
    return ir.MemRefType.get(type.shape, type.element_type, type.layout, space)


def place_in_global_memory(kernel: ir.OpView) -> None:
    """A `tile` kernel's memrefs have no address space, and are all in global memory."""
    for op in (kernel, *walk(kernel)):
        for value in (*op.results, *(value for b in blocks_of(op) for value in b.arguments)):
            if isinstance(value.type, ir.MemRefType) and hivm.space_of(value.type) is None:
                value.set_type(in_global_memory(value.type))
    update_signature(kernel, kernel.type.results)


def add_launch_arguments(kernel: ir.OpView) -> list[ir.Value]:
    """Puts the runtime's three arguments first and the grid's sizes last, and returns those."""
    entry = blocks_of(kernel)[0]
    own = list(entry.arguments)
    bytes_type = in_global_memory(ir.Type.parse("memref<?xi8>"))
    supplied = {
        hacc.ArgType.FFTS_BASE_ADDRESS: ir.Type.parse("i64"),
        hacc.ArgType.SYNC_BLOCK_LOCK: bytes_type,
        hacc.ArgType.WORKSPACE: bytes_type,
    }
    # Arguments can only be appended, so the kernel's own are made again behind the new ones.
    for type in supplied.values():
        entry.add_argument(type, kernel.location)
    for argument in own:
        argument.replace_all_uses_with(entry.add_argument(argument.type, argument.location))
    for _ in own:
        entry.erase_argument(0)
    grid = [entry.add_argument(ir.Type.parse("i32"), kernel.location) for _ in range(3)]

    plain = ir.DictAttr.get({})
    kernel.attributes["arg_attrs"] = ir.ArrayAttr.get(
        [
            *(ir.DictAttr.get({"hacc.arg_type": role.attribute}) for role in supplied),
            *kernel.attributes.get("arg_attrs", [plain] * len(own)),
            *[plain] * len(grid),
        ]
    )
    update_signature(kernel, kernel.type.results)
    return grid


def mark_as_entry(kernel: ir.OpView) -> None:
    """Replaces the marks of a `tile` kernel by those of an HIVM one."""
    core_type, attributes = placed_cores(kernel), kernel.attributes
    cube_cores = int(core_type is not hivm.FuncCoreType.AIV)
    vector_cores = (core_type is not hivm.FuncCoreType.AIC) + (
        tile.SHARED_VECTOR_WORK in attributes
    )
    for mark in (tile.KERNEL, tile.MIXED, tile.CUBE, tile.SHARED_VECTOR_WORK):
        if mark in attributes:
            del attributes[mark]
    attributes["hacc.entry"] = ir.UnitAttr.get()
    attributes["hacc.function_kind"] = hacc.FunctionKind.DEVICE.attribute
    set_core_type(kernel, core_type)
    module_type = hivm.ModuleCoreType[core_type.name]
    kernel.parent.attributes["hivm.module_core_type"] = module_type.attribute
    task_type = TASK_TYPES[cube_cores, vector_cores]
    add_host_function(kernel, hacc.HostFuncType.TASK_TYPE, task_type, "i8")
