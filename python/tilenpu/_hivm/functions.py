"""The functions of a HIVM module: their kinds, and the arguments that a launch supplies."""

from __future__ import annotations

from collections.abc import Sequence

from tilenpu._analysis.pipes import home_cores
from tilenpu._ir import before, blocks_of, constant, name_of, walk
from tilenpu_dialects import hacc, hivm, outlined
from tilenpu_dialects.mlir import ir

_KIND = "hacc.function_kind"
_HOST_TYPE = "hacc.host_func_type"
_CORE_TYPE = "hivm.func_core_type"


def function_name(function: ir.OpView) -> str:
    return str(function.attributes["sym_name"].value)


def functions_of(module: ir.Operation) -> list[ir.OpView]:
    ops = blocks_of(module)[0].operations
    return [op for op in ops if name_of(op) == "func.func" and blocks_of(op)]


def device_functions(module: ir.Operation) -> list[ir.OpView]:
    """The kernels: neither host functions, nor those that the vector pipe runs."""
    return [
        function
        for function in functions_of(module)
        if hacc.FunctionKind.of(function.attributes.get(_KIND)) != hacc.FunctionKind.HOST
        and outlined.FUNCTION not in function.attributes
    ]


def runs_on_vector_pipe(function: ir.OpView) -> bool:
    return hivm.is_vector_function(function) or hivm.is_simt_function(function)


def mixed_functions(module: ir.Operation) -> list[ir.OpView]:
    return [f for f in device_functions(module) if core_type_of(f) is hivm.FuncCoreType.MIX]


def core_type_of(function: ir.OpView) -> hivm.FuncCoreType:
    """AIC, AIV or MIX: as the function says, or else as its ops show."""
    declared = hivm.FuncCoreType.of(function.attributes.get(_CORE_TYPE))
    if declared not in (None, hivm.FuncCoreType.AIC_OR_AIV):
        return declared
    cores = {core for op in walk(function) for core in home_cores(op)}
    if hivm.CoreType.CUBE not in cores:
        return hivm.FuncCoreType.AIV
    return hivm.FuncCoreType.MIX if hivm.CoreType.VECTOR in cores else hivm.FuncCoreType.AIC


def set_core_type(function: ir.OpView, core_type: hivm.FuncCoreType) -> None:
    function.attributes[_CORE_TYPE] = core_type.attribute


def update_signature(function: ir.OpView, results: Sequence[ir.Type]) -> None:
    """Makes the function's type follow the arguments of its body."""
    inputs = [argument.type for argument in blocks_of(function)[0].arguments]
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, results))


def host_constant_function(kernel: ir.OpView, kind: hacc.HostFuncType) -> ir.OpView | None:
    name = _host_name(kernel, kind)
    return next((f for f in functions_of(kernel.parent) if function_name(f) == name), None)


def add_host_function(kernel: ir.OpView, kind: hacc.HostFuncType, value: int, type: str) -> None:
    """Adds a function that tells the launcher a constant about the kernel."""
    attributes = {
        "sym_name": ir.StringAttr.get(_host_name(kernel, kind)),
        "function_type": ir.TypeAttr.get(ir.FunctionType.get([], [ir.Type.parse(type)])),
        _KIND: hacc.FunctionKind.HOST.attribute,
        _HOST_TYPE: kind.attribute,
    }
    with before(kernel):
        function = ir.Operation.create("func.func", attributes=attributes, regions=1)
        with ir.InsertionPoint(function.regions[0].blocks.append()):
            ir.Operation.create("func.return", operands=[constant(value, type)])


def _host_name(kernel: ir.OpView, kind: hacc.HostFuncType) -> str:
    name = function_name(kernel).removesuffix("_mix_aic").removesuffix("_mix_aiv")
    return f"{name}_{kind.value}"
