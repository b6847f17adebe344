"""Reads the vendor's launch of a SIMT function as a call that passes memrefs.

A pointer does not say which buffer it is into. The passes and the simulator need to know, so the
ops that make each pointer move from the kernel into the function.
"""

from __future__ import annotations

import math

from tilenpu._ir import (
    before,
    blocks_of,
    clone,
    constant_of,
    find,
    is_used,
    name_of,
    producer,
)
from tilenpu._support.errors import CompileError, UnsupportedError
from tilenpu_dialects import erase, hivm
from tilenpu_dialects.mlir import ir

LAUNCH = "hivm_regbaseintrins.intrins.launch_func"
_ADDRESS = "memref.extract_aligned_pointer_as_index"


def raise_launches(module: ir.Operation) -> None:
    """Replaces each `launch_func` by a `func.call`, and its `llvm.func` by a SIMT `func.func`."""
    ops = list(blocks_of(module)[0].operations)
    if not any(name_of(op) == "llvm.func" for op in ops):
        return
    symbols = ir.SymbolTable(module)
    launched: dict[str, ir.OpView] = {}
    for kernel in (op for op in ops if name_of(op) == "func.func"):
        launches = find(kernel, LAUNCH)
        for launch in launches:
            if launch.kernel not in launched:
                launched[launch.kernel] = _take_function(launch, symbols)
            _raise(launch, launched[launch.kernel], symbols)
    for function in launched.values():
        erase(function)


def _take_function(launch: ir.OpView, symbols: ir.SymbolTable) -> ir.OpView:
    """Finds the launch's function, and frees its name."""
    name = launch.kernel
    if name not in symbols or name_of(function := symbols[name]) != "llvm.func":
        raise CompileError.at(launch, f"there is no 'llvm.func' named '{name}' to launch")
    if len(blocks_of(function)) != 1:
        raise UnsupportedError.at(function, "a SIMT function must be one block; use 'scf' ops")
    unnamed = function.operation.clone(ip=ir.InsertionPoint(function))
    del symbols[name]
    return unnamed


def _block_shape(launch: ir.OpView, function: ir.OpView) -> list[int]:
    from tilenpu_dialects.hivm_regbaseintrins import CALLING_CONVENTION, SimtEntryAttr

    convention = function.attributes.get(CALLING_CONVENTION)
    if not isinstance(convention, SimtEntryAttr):
        message = f"'{launch.kernel}' needs '{CALLING_CONVENTION}' to be a 'simt_entry'"
        raise CompileError.at(launch, message)
    sizes = [constant_of(size) for size in (launch.x, launch.y, launch.z)]
    if None in sizes:
        raise UnsupportedError.at(launch, "the numbers of threads must be 'arith' constants")
    shape = [int(size or 0) for size in sizes]
    most = min(ir.IntegerAttr(convention.threads).value, 2**31 - 1)
    if min(shape) < 1 or math.prod(shape) > most:
        message = f"'{launch.kernel}' is for 1 to {most} threads, but is launched with {shape}"
        raise CompileError.at(launch, message)
    return shape


def _raise(launch: ir.OpView, function: ir.OpView, symbols: ir.SymbolTable) -> None:
    from tilenpu_dialects import ascend_dpx

    shape, [old] = _block_shape(launch, function), blocks_of(function)
    if [value.type for value in launch.args] != list(old.arguments.types):
        raise CompileError.at(launch, f"the arguments are not of the types of '{launch.kernel}'")
    attributes = {
        "sym_name": ir.StringAttr.get(launch.kernel),
        hivm.VF_MODE: hivm.VFMode.SIMT.attribute,
        ascend_dpx.BLOCK_SHAPE: ir.DenseI32ArrayAttr.get(shape),
        "hivm.func_core_type": hivm.FuncCoreType.AIV.attribute,
    }
    with before(function):
        raised = ir.Operation.create("func.func", attributes=attributes, regions=1)
    body = raised.regions[0].blocks.append()
    passed: list[ir.Value] = []
    moved: list[ir.OpView] = []
    inside: dict[ir.Value, ir.Value] = {}

    def receive(value: ir.Value) -> ir.Value:
        if value in inside:
            return inside[value]
        if (op := producer(value)) is not None and _makes_pointer(op):
            for operand in op.operands:
                receive(operand)
            clone(op, inside)
            moved.append(op)
        else:
            passed.append(value)
            inside[value] = body.add_argument(value.type, function.location)
        return inside[value]

    with ir.InsertionPoint(body):
        mapping = dict(zip(old.arguments, map(receive, launch.args), strict=True))
        *ops, end = old.operations
        for op in ops:
            clone(op, mapping)
        ir.Operation.create("func.return", loc=end.location)
    type = ir.FunctionType.get([value.type for value in passed], [])
    raised.attributes["function_type"] = ir.TypeAttr.get(type)
    callee = ir.FlatSymbolRefAttr.get(symbols.insert(raised).value)  # renamed, if it is a second
    with before(launch):
        ir.Operation.create("func.call", [], passed, {"callee": callee})
    erase(launch)
    for op in reversed(moved):
        if not is_used(op.result):
            erase(op)


def _makes_pointer(op: ir.OpView) -> bool:
    name = name_of(op)
    if name in ("arith.index_cast", "arith.index_castui"):
        return name_of(producer(op.operands[0])) == _ADDRESS
    return name in (_ADDRESS, "llvm.inttoptr", "llvm.getelementptr", "llvm.addrspacecast")
