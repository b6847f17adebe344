"""How a module of finished HIVM is launched: its entry functions and their parameters."""

from __future__ import annotations

from dataclasses import dataclass

from tilenpu._analysis.layout import is_row_major, static_layout
from tilenpu._hivm.functions import functions_of
from tilenpu._ir import blocks_of, constant_of, name_of, walk
from tilenpu._support.diagnostics import Trace, trace_of
from tilenpu._support.errors import CompileError, UnsupportedError
from tilenpu_dialects import hacc, hivm
from tilenpu_dialects.mlir import ir

SUPPLIED = (hacc.ArgType.FFTS_BASE_ADDRESS, hacc.ArgType.SYNC_BLOCK_LOCK, hacc.ArgType.WORKSPACE)
"""The parameters that the launcher fills in."""

MERGES_FROM = "tilenpu.merges_from"
"""On a kernel that may merge programs: the smallest grid in which it does. It never does on fewer
blocks than `tilenpu.max_blocks`."""

TASK_TYPES = {(0, 1): 10, (1, 0): 20, (1, 1): 31, (1, 2): 32}
"""What `infer_task_type_function` returns, by the cube and vector cores that run one block."""


@dataclass(frozen=True)
class Parameter:
    name: str | None
    element: str
    shape: tuple[int | None, ...] | None
    """None for a scalar. A size is None if it is dynamic."""
    strides: tuple[int | None, ...]
    """Empty if the layout is row-major."""
    supplied: hacc.ArgType | None

    @property
    def is_array(self) -> bool:
        return self.shape is not None


@dataclass(frozen=True)
class Signature:
    """Plain data, which outlives the module."""

    name: str
    trace: Trace
    parameters: tuple[Parameter, ...]
    sub_blocks: int
    max_blocks: int | None
    merges_from: int | None
    workspace_bytes: int
    """For each block."""
    lock_words: int
    lock_value: int


@dataclass(frozen=True)
class Entries:
    """The functions that the cube core and the vector cores of a block run."""

    cube: ir.OpView | None
    vector: ir.OpView | None

    @property
    def functions(self) -> list[ir.OpView]:
        return [function for function in (self.cube, self.vector) if function is not None]

    @property
    def is_mixed(self) -> bool:
        return len(self.functions) == 2


def entries_of(module: ir.Operation) -> Entries:
    functions = [op for op in functions_of(module) if "hacc.host_func_type" not in op.attributes]
    marked = [op for op in functions if "hacc.entry" in op.attributes] or _never_called(functions)
    if not marked:
        raise CompileError.at(module, "the module has no kernel")
    found: dict[bool, ir.OpView] = {}
    for function in marked:
        if function.function_type.value.results:
            raise CompileError.at(function, "a kernel returns nothing; it writes to its arguments")
        if found.setdefault(runs_on_cube(function), function) != function:
            raise CompileError.at(function, "the module has more than one kernel")
        if function.function_type != marked[0].function_type:
            raise CompileError.at(function, "the halves of a mixed kernel take the same arguments")
    return Entries(found.get(True), found.get(False))


def signature_of(module: ir.Operation, entries: Entries) -> Signature:
    function = entries.functions[0]
    name = function.attributes["sym_name"].value
    host = _host_constants(module)
    stated = module.attributes.get("tilenpu.task_type")
    if stated is not None and not isinstance(stated, ir.IntegerAttr):
        raise CompileError.at(module, "'tilenpu.task_type' must be an integer")
    task_type = host.get(hacc.HostFuncType.TASK_TYPE) if stated is None else stated.value
    shares_vector_work = task_type != TASK_TYPES[1, 1]
    return Signature(
        name=name.removesuffix("_mix_aic") if entries.is_mixed else name,
        trace=trace_of(function),
        parameters=tuple(map(parameter_of, function.regions[0].blocks[0].arguments)),
        sub_blocks=2 if entries.is_mixed and shares_vector_work else 1,
        max_blocks=_count(function, "tilenpu.max_blocks"),
        merges_from=_count(function, MERGES_FROM),
        workspace_bytes=host.get(hacc.HostFuncType.WORKSPACE_SHAPE, 0),
        lock_words=host.get(hacc.HostFuncType.SYNC_BLOCK_LOCK_NUM, 0),
        lock_value=host.get(hacc.HostFuncType.SYNC_BLOCK_LOCK_INIT, 0),
    )


def _count(function: ir.OpView, name: str) -> int | None:
    if (attribute := function.attributes.get(name)) is None:
        return None
    if not (isinstance(attribute, ir.IntegerAttr) and attribute.value > 0):
        raise CompileError.at(function, f"'{name}' must be a positive integer")
    return int(attribute.value)


def _never_called(functions: list[ir.OpView]) -> list[ir.OpView]:
    calls = (op for function in functions for op in walk(function) if name_of(op) == "func.call")
    called = {op.attributes["callee"].value for op in calls}
    return [op for op in functions if op.attributes["sym_name"].value not in called]


def runs_on_cube(function: ir.OpView) -> bool:
    attribute = function.attributes.get("hivm.func_core_type")
    core = None if attribute is None else hivm.FuncCoreType.of(attribute)
    if core is hivm.FuncCoreType.MIX:
        raise CompileError.at(function, "a mixed kernel must be split first; use tilenpu.compile")
    return core is hivm.FuncCoreType.AIC


def _host_constants(module: ir.Operation) -> dict[hacc.HostFuncType, int]:
    """What each host function returns."""
    constants = {}
    for function in functions_of(module):
        attribute = function.attributes.get("hacc.host_func_type")
        kind = None if attribute is None else hacc.HostFuncType.of(attribute)
        if kind is None:
            continue
        *_, terminator = blocks_of(function)[-1].operations
        values = [constant_of(value) for value in terminator.operands]
        if len(values) != 1 or values[0] is None or values[0] < 0:
            message = "a host function must return one constant that is not negative"
            raise UnsupportedError.at(function, message)
        constants[kind] = int(values[0])
    return constants


def parameter_of(argument: ir.BlockArgument) -> Parameter:
    listed = argument.owner.owner.attributes.get("arg_attrs")
    attributes = {named.name: named.attr for named in listed[argument.arg_number]} if listed else {}
    name = attributes["tile.name"].value if "tile.name" in attributes else None
    kind = hacc.ArgType.of(attributes["hacc.arg_type"]) if "hacc.arg_type" in attributes else None
    supplied = kind if kind in SUPPLIED else None
    type = argument.type
    if not isinstance(type, ir.MemRefType):
        return Parameter(name, str(type), None, (), supplied)
    if hivm.space_of(type) not in (None, hivm.AddressSpace.GM):
        raise CompileError.at(argument, "the arrays of a kernel are in global memory")
    sizes, strides, _ = static_layout(type)
    layout = () if is_row_major(type) else tuple(strides)
    return Parameter(name, str(type.element_type), tuple(sizes), layout, supplied)
