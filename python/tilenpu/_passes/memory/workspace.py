"""The workspace: scratch GM that a launch provides, of which each block has a part."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._analysis.arguments import ROLE, argument_of
from tilenpu._analysis.control_flow import terminator
from tilenpu._driver import Pass
from tilenpu._hivm.functions import (
    add_host_function,
    device_functions,
    host_constant_function,
    update_signature,
)
from tilenpu._ir import before, blocks_of, build, constant_of, find, replace
from tilenpu._ir.arith import Expr
from tilenpu._support.errors import CompileError
from tilenpu_dialects import erase, hacc, hivm, memref_ext
from tilenpu_dialects.mlir import ir


def declare_workspace(function: ir.OpView, size: int) -> ir.Value:
    """Asks for that many bytes for each block, and returns the argument that holds them."""
    if old := host_constant_function(function, hacc.HostFuncType.WORKSPACE_SHAPE):
        erase(old)
    add_host_function(function, hacc.HostFuncType.WORKSPACE_SHAPE, size, "index")
    return supplied_argument(function, hacc.ArgType.WORKSPACE)


def supplied_argument(function: ir.OpView, kind: hacc.ArgType) -> ir.Value:
    """The bytes that a launch supplies for a purpose. The argument is added if there is none."""
    if found := argument_of(function, kind):
        return found
    body = blocks_of(function)[0]
    attributes = function.attributes.get("arg_attrs", [ir.DictAttr.get()] * len(body.arguments))
    role = ir.DictAttr.get({ROLE: kind.attribute})
    function.attributes["arg_attrs"] = ir.ArrayAttr.get([*attributes, role])
    type = ir.MemRefType.get(
        [ir.ShapedType.get_dynamic_size()],
        ir.IntegerType.get_signless(8),
        memory_space=hivm.AddressSpace.GM.attribute,
    )
    argument = body.add_argument(type, function.location)
    update_signature(function, function.attributes["function_type"].value.results)
    return argument


@dataclass(frozen=True)
class LowerWorkspace(Pass, name="hivm-lower-workspace"):
    """Turns each workspace buffer into a view of its block's part of the workspace argument.

    Expects one offset for each `alloc_workspace`, and the host function for the size.
    Guarantees that none is left.
    """

    def run(self, module: ir.Operation) -> None:
        for function in device_functions(module):
            ops = find(function, memref_ext.AllocWorkspaceOp)
            for op in ops:
                with before(op):
                    replace(op, [_view(op, function)])


def _view(op: memref_ext.AllocWorkspaceOp, function: ir.OpView) -> ir.Value:
    host = host_constant_function(function, hacc.HostFuncType.WORKSPACE_SHAPE)
    size = host and constant_of(terminator(blocks_of(host)[0]).operands[0])
    if size is None or op.workspace_arg is None or len(op.offset) != 1:
        raise CompileError.at(op, "run hivm-plan-memory and hivm-enable-multi-buffer first")
    block = Expr(hivm.GetBlockIdxOp().result).cast("index_cast", "index")
    start = block * size + Expr(op.offset[0])
    return build("memref.view", [op.workspace_arg, start.value, *op.dynamic_sizes], op.result.type)
