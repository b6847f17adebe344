"""How far a module has been lowered.

A module that we have compiled says so in an attribute. Other input is recognised by its ops.
"""

from __future__ import annotations

import functools
from enum import IntEnum

from tilenpu._hivm.functions import runs_on_vector_pipe
from tilenpu._ir import ancestors, name_of, walk
from tilenpu._support.errors import CompileError
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir

_ATTRIBUTE = "tilenpu.level"
_FINISHED_DIALECTS = frozenset(
    (
        *("affine", "arith", "builtin", "cf", "func", "llvm", "math", "memref", "scf", "ub"),
        *("vector", "annotation", "ascend_dpx", "ave", "hivm", "hivm_regbaseintrins"),
        *("memref_ext", "scope"),
    )
)


class Level(IntEnum):
    TRITON = 0
    LINALG = 1
    TILE = 2
    UNFINISHED_HIVM = 3
    HIVM = 4


_SOURCES = {"tt": Level.TRITON, "linalg": Level.LINALG, "hfusion": Level.LINALG, "tile": Level.TILE}
_RECORDED = {"tile": Level.TILE, "unfinished-hivm": Level.UNFINISHED_HIVM, "hivm": Level.HIVM}
_SPELLINGS = {level: name for name, level in _RECORDED.items()}


def recorded_level(module: ir.Operation) -> Level | None:
    if (attribute := module.attributes.get(_ATTRIBUTE)) is None:
        return None
    if not isinstance(attribute, ir.StringAttr) or attribute.value not in _RECORDED:
        choices = ", ".join(f'"{name}"' for name in _RECORDED)
        raise CompileError.at(module, f"'{_ATTRIBUTE}' must be one of {choices}, not {attribute}")
    return _RECORDED[attribute.value]


def record_level(module: ir.Operation, level: Level) -> None:
    module.attributes[_ATTRIBUTE] = ir.StringAttr.get(_SPELLINGS[level])


def update_level(module: ir.Operation, level: Level) -> None:
    """For a pass that reaches a level: keeps the record true, if the module has one."""
    if _ATTRIBUTE in module.attributes:
        record_level(module, level)


def level_of(module: ir.Operation) -> tuple[Level, ir.Operation]:
    """The earliest level that the module or any of its ops is at, and the first that is."""
    recorded = recorded_level(module)
    found = _earliest(module, is_foreign=recorded is None)
    return found if recorded is None or found[0] <= recorded else (recorded, module)


def require_finished(module: ir.Operation, advice: str = "") -> None:
    """Goes by the ops alone: whether addresses and flags are right is judged at launch."""
    level, op = _earliest(module, is_foreign=False)
    if level is not Level.HIVM:
        if op.name == "memref.alloc" and runs_on_vector_pipe(ancestors(op.opview)[-2]):
            advice = "; allocate it in the kernel, and pass it"
        raise CompileError.at(op, f"'{op.name}' does not belong in finished HIVM{advice}")


def _earliest(module: ir.Operation, is_foreign: bool) -> tuple[Level, ir.Operation]:
    earliest, first, has_function = Level.HIVM, module, False
    for op in walk(module):
        name = name_of(op)
        level = _level_of_name(name)
        if name in ("func.func", "tt.func"):
            level, has_function = min(level, _level_of_function(op, is_foreign)), True
        elif level is earliest is Level.HIVM and _is_unfinished(op):
            level = Level.UNFINISHED_HIVM
        if level < earliest:
            earliest, first = level, op.operation
    if not has_function:
        raise CompileError.at(module, "the module has no kernel")
    return earliest, first


@functools.cache
def _level_of_name(name: str) -> Level:
    dialect = name.partition(".")[0]
    if name in ("memref.alloc", "memref_ext.alloc_workspace"):
        return Level.UNFINISHED_HIVM
    return (
        Level.HIVM
        if dialect in _FINISHED_DIALECTS
        else _SOURCES.get(dialect, Level.UNFINISHED_HIVM)
    )


def _level_of_function(function: ir.OpView, is_foreign: bool) -> Level:
    attributes = function.attributes
    if "global_kernel" in attributes:
        return Level.LINALG
    if tile.KERNEL in attributes:
        return Level.TILE
    # Triton marks each function, which is all there is to go by in one that has no pointers.
    is_marked = is_foreign and "noinline" in attributes and "hacc.entry" not in attributes
    if is_marked:
        return Level.TRITON
    takes_tensors = ir.RankedTensorType in map(type, attributes["function_type"].value.inputs)
    return Level.UNFINISHED_HIVM if takes_tensors else Level.HIVM


def _is_unfinished(op: ir.OpView) -> bool:
    return ir.RankedTensorType in map(type, op.results.types) or getattr(op, "is_composite", False)
